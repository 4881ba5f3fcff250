"""CSV that a spreadsheet shows and never runs."""

import csv
import io
from collections.abc import Iterable, Sequence

from goodput.spelling import printable


def dump_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """The rows as CSV. Text that starts like a formula gets an apostrophe in front."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    for row in (header, *rows):
        writer.writerow(_inert(cell) if isinstance(cell, str) else cell for cell in row)
    return out.getvalue()


def _inert(text: str) -> str:
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
