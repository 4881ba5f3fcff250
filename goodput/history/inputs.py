"""The files that `fit` and `audit` are given: one or several, and perhaps a pipe."""

import os
from collections.abc import Iterable
from pathlib import Path

from goodput.files.text import Readable, Upload

_DESCRIPTORS = (("dev", "stdin"), ("dev", "fd"))
"""On macOS, opening one of these again shares the first one's position."""


def several(files: Readable | Iterable[Readable]) -> list[Readable]:
    """One file, or any number, as a list."""
    return [files] if isinstance(files, str | os.PathLike | Upload) else list(files)


def can_reopen(file: Readable) -> bool:
    """False for standard input and pipes, which can be read only once."""
    if isinstance(file, Upload):
        return True
    path = Path(file).expanduser()
    return file != "-" and path.is_file() and path.parts[1:3] not in _DESCRIPTORS
