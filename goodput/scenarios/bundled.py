"""The presets and failure profiles that come with the package."""

import functools
from pathlib import Path
from typing import Any

from goodput.errors import InputError, quoted, suggest
from goodput.files.documents import read_document
from goodput.formats.base import Model, validate
from goodput.formats.source import Source

_HERE = Path(__file__).parent
TEMPLATE = _HERE / "template.yaml"
"""What `goodput init` writes."""


class Profile(Model):
    """A published failure rate and mix of causes."""

    description: str
    provenance: str
    source: Source


def preset_names() -> list[str]:
    """The names that `--preset` takes."""
    return _names("presets")


def profile_names() -> list[str]:
    """The names that `profile:` takes."""
    return _names("profiles")


def read_preset(name: str) -> dict[str, Any]:
    """A preset, as plain data."""
    return read_document(preset_path(name))


def preset_path(name: str) -> Path:
    """A preset's scenario file."""
    return _find("presets", name)


@functools.cache
def read_profile(name: str) -> Profile:
    """A profile."""
    return validate(Profile, read_document(_find("profiles", name)))


def _names(folder: str) -> list[str]:
    return sorted(path.stem for path in (_HERE / folder).glob("*.yaml"))


def _find(folder: str, name: str) -> Path:
    stem = name.strip().lower().replace("_", "-")
    if stem not in _names(folder):
        raise InputError(
            f"there is no {folder[:-1]} {quoted(name)}. {suggest(stem, _names(folder))}"
        )
    return _HERE / folder / f"{stem}.yaml"
