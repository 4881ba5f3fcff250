"""Checking where results will go, before any long work starts."""

import os
from collections.abc import Iterable
from pathlib import Path

from goodput.errors import InputError
from goodput.files.atomic import check_writable
from goodput.files.pictures import picture_format


def check_outputs(
    *paths: Path | None,
    picture: Path | None = None,
    inputs: Iterable[str | os.PathLike[str] | None] = (),
) -> None:
    """Each must be writable, and none may be an input or another output."""
    if picture:
        picture_format(picture)
    taken = [Path(path).expanduser().resolve() for path in inputs if path]
    for path in filter(None, (*paths, picture)):
        check_writable(path)
        target = path.expanduser().resolve()
        if any(_same(target, other) for other in taken):
            raise InputError(f"{path} is already used by this command. Name another file to write.")
        taken.append(target)


def _same(one: Path, other: Path) -> bool:
    """Also where the file system ignores letter case."""
    return one == other or (one.exists() and other.exists() and one.samefile(other))
