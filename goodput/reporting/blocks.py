"""What a report is made of. Every string here is plain text, which the page escapes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from matplotlib.figure import Figure

from goodput.formats.base import Notice


@dataclass(frozen=True)
class Text:
    """A paragraph, a `heading`, a small `note` or a listing of `code`."""

    KIND: ClassVar = "text"
    text: str
    style: str = "paragraph"


@dataclass(frozen=True)
class Card:
    """One figure of the answer."""

    label: str
    value: str
    details: Sequence[str]


@dataclass(frozen=True)
class Cards:
    """Side by side."""

    KIND: ClassVar = "cards"
    cards: Sequence[Card]


@dataclass(frozen=True)
class Warnings:
    """Each with its code."""

    KIND: ClassVar = "warnings"
    notices: Sequence[Notice]


@dataclass(frozen=True)
class Picture:
    """A chart, and its description for those who cannot see it."""

    KIND: ClassVar = "picture"
    figure: Figure
    description: str


@dataclass(frozen=True)
class Cell:
    """Text in a table, with a colour swatch before it or a bar (0 to 1) in its place."""

    text: str = ""
    swatch: str | None = None
    bar: float | None = None


Row = Mapping[str, str | Cell | None]
"""By the name of each column."""


@dataclass(frozen=True)
class Table:
    """Rows under a header. The first `left` columns are words, and the rest are figures."""

    KIND: ClassVar = "table"
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    left: int
    marked: int | None
    """The row that stands for the plan."""

    @classmethod
    def of(cls, rows: Iterable[Row], left: int = 1, marked: int | None = None) -> "Table":
        """From a mapping for each row. A column that is None throughout is left out."""
        listed = list(rows)
        header = [key for key in listed[0] if any(row[key] is not None for row in listed)]
        cells = [[_cell(row[key]) for key in header] for row in listed]
        return cls(header, cells, sum(key in header for key in list(listed[0])[:left]), marked)


def _cell(value: str | Cell | None) -> Cell:
    return value if isinstance(value, Cell) else Cell("-" if value is None else value)


Block = Text | Cards | Warnings | Picture | Table


@dataclass(frozen=True)
class Section:
    """A part of the report, with the name that links to it."""

    anchor: str
    title: str
    blocks: Sequence[Block]
