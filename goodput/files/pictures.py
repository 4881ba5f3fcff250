"""Writing a chart to a file."""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING

from goodput.errors import InputError
from goodput.files.atomic import write_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def picture_format(path: str | os.PathLike[str]) -> str:
    """The format that the path's ending names."""
    ending = Path(path).suffix.lower().removeprefix(".")
    if ending not in ("png", "svg", "pdf"):
        raise InputError(f"cannot draw {path}. End its name with .png, .svg or .pdf.")
    return ending


def write_picture(path: str | os.PathLike[str], figure: "Figure") -> None:
    """Write `figure` atomically."""
    content = io.BytesIO()
    figure.savefig(content, format=picture_format(path), dpi=150)
    write_file(path, content.getvalue())
