"""Text on the page. Streamlit reads most text as Markdown, so users' text goes through here."""

import html
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import streamlit as st

from goodput.errors import InputError, RunError
from goodput.formats.base import Notice
from goodput.spelling import printable


@dataclass(frozen=True)
class Key:
    """A name with the colour that it has in a chart."""

    name: str
    colour: str
    shape: str = "box"
    """Or `line`, `dashes`, `dot`, `cross` or `tick`."""


@dataclass(frozen=True)
class Card:
    """One figure, with the lines that qualify it."""

    label: str
    value: str
    details: Sequence[str] = ()
    wide: bool = False


def title(text: str, below: str) -> None:
    """The page's heading."""
    st.html(f'<div class="gp-title">{_tag("h1", text)}{_tag("p", below)}</div>')


def heading(text: str, below: str = "") -> None:
    """A section's heading, and a line on how to read it."""
    st.html(f'<div class="gp-heading">{_tag("h2", text)}{below and _tag("p", below)}</div>')


def note(text: str) -> None:
    """Small print."""
    st.html(_tag("p", text, "gp-note"))


def hint(text: str) -> None:
    """What to do where there is nothing to show yet."""
    st.html(_tag("div", text, "gp-box gp-hint"))


def error(text: str) -> None:
    """A refusal. The library names a field by its flag, which means nothing here."""
    message = _text(text.replace("--set ", ""))
    st.html(f'<div role="alert" class="gp-box gp-error">{message}</div>')


def warnings(notices: Iterable[Notice]) -> None:
    """Each warning, with its code."""
    rows = [f"<p>{_tag('b', notice.code)} {_text(notice.message)}</p>" for notice in notices]
    if rows:
        st.html(f'<div class="gp-box gp-warning">{"".join(rows)}</div>')


def cards(figures: Iterable[Card]) -> None:
    """Figures in a row."""
    boxes = (
        f'<div class="gp-card{" gp-wide" * card.wide}">{_tag("div", card.label, "gp-label")}'
        f"{_tag('div', card.value, 'gp-value')}"
        f"{''.join(_tag('div', line, 'gp-detail') for line in card.details if line)}</div>"
        for card in figures
    )
    st.html(f'<div class="gp-cards">{"".join(boxes)}</div>')


def facts(rows: Iterable[tuple[str, str]]) -> None:
    """Labelled sentences, one below the other."""
    items = "".join(_tag("dt", label) + _tag("dd", text) for label, text in rows)
    st.html(f'<dl class="gp-facts">{items}</dl>')


def table(header: Sequence[str], rows: Iterable[Sequence[str | Key]], left: int = 1) -> None:
    """The first `left` columns are words, and the others figures."""

    def line(cell: str, values: Sequence[str | Key]) -> str:
        cells = (
            f'<{cell} class="{"gp-words" if index < left else "gp-figure"}">'
            f"{_key(value) if isinstance(value, Key) else _text(value)}</{cell}>"
            for index, value in enumerate(values)
        )
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(line("td", row) for row in rows)
    st.html(f'<div class="gp-table"><table>{line("th", header)}{body}</table></div>')


def legend(keys: Iterable[Key]) -> None:
    """A chart's legend, which wraps where Vega's would be clipped."""
    st.html(f'<div class="gp-legend">{"".join(map(_key, keys))}</div>')


def bar(share: float, text: str, below: str) -> None:
    """A figure over a bar that is `share` of the width."""
    fill = f'<div class="gp-bar"><i style="width:{min(max(share, 0), 1):.1%}"></i></div>'
    st.html(f"{_tag('b', text)} &nbsp;{_tag('span', below, 'gp-note')}{fill}")


def item(text: str, below: str) -> None:
    """One entry of a list, with its small print."""
    st.html(f'<div class="gp-item">{_tag("b", text)}{_tag("span", below, "gp-note")}</div>')


@contextmanager
def in_place() -> Iterator[None]:
    """Show the library's refusal where its result would have been."""
    try:
        yield
    except (InputError, RunError) as refusal:
        error(str(refusal))


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], object]]:
    """A bar that appears once the yielded function is told a share done. `label` is our own."""
    place = st.empty()
    try:
        yield lambda share: place.progress(share, label)
    finally:
        place.empty()


def _key(key: Key) -> str:
    mark = f'<i class="gp-{key.shape}-mark" style="color:{key.colour}"></i>'
    return f'<span class="gp-key">{mark}{_text(key.name)}</span>'


def _tag(name: str, text: str, kind: str = "") -> str:
    return f'<{name} class="{kind}">{_text(text)}</{name}>'


def _text(text: str) -> str:
    return html.escape(printable(text)).replace("\n", "<br>")
