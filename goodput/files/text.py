"""Users' text files, however they were saved: any Unicode form, any line ends, gzip, stdin."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

from goodput.errors import InputError
from goodput.spelling import format_size


@dataclass(frozen=True)
class Upload:
    """A file that is already in memory."""

    name: str
    content: bytes


Readable = str | os.PathLike[str] | Upload
"""A path, `-` for standard input, or an upload."""

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def name_of(file: Readable) -> str:
    """What to call `file` in a message."""
    if isinstance(file, Upload):
        return file.name
    return "standard input" if file == "-" else os.fspath(file)


def encoding_of(head: bytes) -> str:
    """The encoding that a file's first bytes show: by its byte-order mark, or its zero bytes."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[0:200:2], head[1:200:2]
    if odd and odd.count(0) > len(odd) / 2 and not even.count(0):
        return "utf-16-le"
    if odd and even.count(0) > len(even) / 2 and not odd.count(0):
        return "utf-16-be"
    return "utf-8"


@contextmanager
def open_bytes(file: Readable) -> Iterator[io.BufferedReader]:
    """Open `file`, unpacking gzip. A failure to open or to read becomes an `InputError`."""
    try:
        with ExitStack() as stack:
            raw: IO[bytes]
            if isinstance(file, Upload):
                raw = io.BytesIO(file.content)
            elif file == "-":
                raw = stack.enter_context(open(sys.stdin.fileno(), "rb", closefd=False))
            else:
                raw = stack.enter_context(Path(file).expanduser().open("rb"))
            stream = io.BufferedReader(cast(Any, raw), 1 << 16)
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = io.BufferedReader(cast(Any, gzip.GzipFile(fileobj=stream)), 1 << 16)
            yield stream
    except FileNotFoundError:
        raise InputError(f"{name_of(file)} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{name_of(file)} is a folder. Name a file in it.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name_of(file)} is damaged gzip ({error}). Copy it again.") from None
    except OSError as error:
        raise InputError(f"cannot read {name_of(file)}: {error.strerror or error}.") from None


@contextmanager
def open_text(file: Readable) -> Iterator[io.TextIOWrapper]:
    """Stream `file` as text with `\\n` line ends. A byte that is not valid reads as U+FFFD."""
    with open_bytes(file) as stream:
        yield io.TextIOWrapper(stream, encoding_of(stream.peek(200)), errors="replace")


def read_bytes(file: Readable, limit_bytes: int) -> bytes:
    """The whole of `file`, refused once it passes `limit_bytes` unpacked."""
    with open_bytes(file) as stream:
        content = stream.read(limit_bytes + 1)
    if len(content) > limit_bytes:
        raise InputError(
            f"{name_of(file)} is larger than {format_size(limit_bytes)}, the limit for this kind "
            "of file. Check that it is the one you meant."
        )
    return content


def read_text(file: Readable, limit_bytes: int) -> str:
    """The whole of `file` with `\\n` line ends. What is not Unicode is read as Windows-1252."""
    content = read_bytes(file, limit_bytes)
    try:
        text = content.decode(encoding_of(content))
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(f"{name_of(file)} is not a text file. Check that it is the one you meant.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
