"""Results on standard output; warnings and progress on standard error."""

import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Protocol

import typer

from goodput.spelling import printable

if TYPE_CHECKING:
    from goodput.formats.base import Notice

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


class Result(Protocol):
    """What a command computes. Its `str` is the report."""

    @property
    def warnings(self) -> Iterable["Notice"]: ...

    def to_json(self) -> str: ...


def show(result: Result, as_json: bool, text: str | None = None) -> None:
    """Print a result, as JSON or as `text` (by default its report), and then its warnings."""
    report = result.to_json() if as_json else printable(str(result) if text is None else text)
    print(report.rstrip("\n"), flush=True)
    for warning in result.warnings:
        say(str(warning))


def say(message: str) -> None:
    """Print to standard error, wrapped on a terminal and whole in a log."""
    for line in printable(message).splitlines():
        if sys.stderr.isatty():
            width = min(shutil.get_terminal_size().columns, 100)
            line = textwrap.fill(
                line, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
            )
        print(line, file=sys.stderr, flush=True)


@contextmanager
def progress(label: str) -> Iterator[Callable[[str], None]]:
    """Show a spinner on a terminal while work goes on. Call the yielded function to relabel it."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(printable(label))) as status:
        yield lambda text: status.update(Text(printable(text)))
