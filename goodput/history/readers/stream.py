"""A history's text, read once from start to end in blocks, under stated limits."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from goodput.errors import InputError, located
from goodput.files.text import Readable, encoding_of, name_of, open_bytes, open_text
from goodput.history.inputs import can_reopen

MAX_ROWS = 5_000_000
MAX_LINE = 1_000_000
"""In characters."""
HEAD = 100_000
"""The format is told from this many characters."""

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("goodput-windows-1252", _as_windows_1252)


class Text:
    """An open file whose start can be looked at first, even on standard input."""

    def __init__(self, name: str, stream: TextIO, file: Readable | None = None) -> None:
        self.name = name
        self.head = stream.read(HEAD)
        self._stream, self._file = stream, file

    def pieces(self) -> Iterator[str]:
        """The whole text, cut anywhere."""
        yield self.head
        while piece := self._stream.read(MAX_LINE):
            yield piece

    def blocks(self) -> Iterator[str]:
        """The whole text, cut after line ends."""
        rest = ""
        for piece in self.pieces():
            first_end = piece.find("\n")
            if len(rest) + (len(piece) if first_end < 0 else first_end) > MAX_LINE:
                raise InputError(
                    f"a line is longer than {MAX_LINE:,} characters, the limit. Check that this "
                    "is the file you meant."
                )
            block, newline, rest = (rest + piece).rpartition("\n")
            if newline:
                yield block + newline
        if rest:
            yield rest + "\n"

    def lines(self) -> Iterator[str]:
        """Each line, without its end. There may be `MAX_ROWS`."""
        self._count_ahead()
        seen = 0
        for block in self.blocks():
            lines = block[:-1].split("\n")
            check_rows(seen := seen + len(lines))
            yield from lines

    def _count_ahead(self) -> None:
        """Counting lines is many times quicker than parsing them, so a refusal comes at once."""
        if len(self.head) == HEAD and self._file is not None and can_reopen(self._file):
            with open_text(self._file) as stream:
                rows = 0
                while "\n" in (piece := stream.read(MAX_LINE)):
                    check_rows(rows := rows + piece.count("\n"))


def check_rows(rows: int) -> None:
    """Refuse a history that has grown past the limit."""
    if rows > MAX_ROWS:
        raise InputError(f"there are over {MAX_ROWS:,} rows, the limit. Export a shorter period.")


@contextmanager
def opened(file: Readable) -> Iterator[Iterator[Text]]:
    """The text of `file`, or of each sheet of a workbook. Errors inside get the file's name."""
    name = name_of(file)
    with open_bytes(file) as stream, located(name):
        start = stream.peek(200)
        if start.startswith(_OLD_EXCEL):
            raise InputError("this is an old or encrypted Excel file. Save it as .xlsx or CSV.")
        if start.startswith(_ZIP):
            from goodput.history.readers.workbook import sheets_as_csv

            yield (Text(name, io.StringIO(sheet)) for sheet in sheets_as_csv(stream))
        else:
            decoded = io.TextIOWrapper(stream, encoding_of(start), "goodput-windows-1252")
            yield iter([Text(name, decoded, file)])
