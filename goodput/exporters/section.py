"""The part of a config that holds a framework's checkpoint settings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from goodput.errors import InputError, quoted
from goodput.exporters.syntax.base import Config, KeyPath, dotted

_NULLS = ("", "none", "null")
_TRUTHS = {"true": True, "yes": True, "on": True, "1": True}
_TRUTHS |= {"false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class Section:
    """Reads settings by their plain names (`save_interval`), however the file spells them."""

    config: Config
    root: KeyPath = ()
    prefix: str = ""
    """What comes before each name, such as `--checkpoint.`."""
    separator: str = "_"
    """Between the words of a name that is added."""

    def path(self, key: str) -> KeyPath:
        """Where `key` is, or would go."""
        present = self.config.get(*self.root)
        for separator in ("_", "-"):
            name = self.prefix + key.replace("_", separator)
            if isinstance(present, dict) and name in present:
                return (*self.root, name)
        return (*self.root, self.prefix + key.replace("_", self.separator))

    def name(self, key: str) -> str:
        """`key` as the user knows it."""
        return str(self.path(key)[-1])

    def has(self, key: str) -> bool:
        """Whether `key` is written, even with no value."""
        present = self.config.get(*self.root)
        return isinstance(present, dict) and self.name(key) in present

    def text(self, key: str) -> str | None:
        """The value, or None if it is absent or null."""
        return as_text(self.config.resolved(self.path(key)))

    def flag(self, key: str, default: bool = False) -> bool:
        """Whether a switch is on. One that is decided outside the file counts as its default."""
        text = self.text(key)
        if text and self.config.has_bare_flags:
            return as_flag(text) is not False
        found = as_flag(text)
        return default if found is None else found

    def known_count(self, key: str) -> int | None:
        """The whole number, or None if there is none in the file itself."""
        return as_count(self.text(key))

    def count(self, key: str) -> int | None:
        """The whole number, or None if it is absent. Anything else is an error."""
        text, count = self.text(key), self.known_count(key)
        if text is None or count is not None:
            return count
        problem = "is set outside this file" if is_reference(text) else "is not a whole number"
        raise InputError(f"{dotted(self.path(key))} is {quoted(text)}, which {problem}.")


def as_text(value: Any) -> str | None:
    """A config's value as text, or None for any spelling of null."""
    text = "" if value is None else str(value).strip()
    return None if text.lower() in _NULLS else text


def as_flag(text: str | None) -> bool | None:
    """True or false, in any of YAML's and argparse's spellings."""
    return _TRUTHS.get((text or "").lower())


def as_count(text: str | None) -> int | None:
    """The whole number in `500`, `10_000`, `500.0` or `1e4`."""
    if not re.fullmatch(r"[+-]?[0-9]{1,15}(_[0-9]{3}){0,4}(\.[0-9]*)?([eE]\+?[0-9])?", text or ""):
        return None
    number = float(str(text))
    return int(number) if number.is_integer() else None


def is_reference(value: Any) -> bool:
    """Whether a value comes from a variable, a template or a command."""
    return isinstance(value, str) and bool(re.search(r"[$`]|\{\{", value))


def mappings(data: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    """Every mapping in nested data with its path, outermost first."""
    if isinstance(data, dict):
        yield path, data
    if isinstance(data, dict | list):
        for step, child in data.items() if isinstance(data, dict) else enumerate(data):
            yield from mappings(child, (*path, step))


def only_mapping(config: Config, *keys: str) -> KeyPath | None:
    """The path of the one mapping that holds the first of `keys` to be found anywhere."""
    for key in keys:
        paths = [path for path, mapping in mappings(config.data) if key in mapping]
        if len(paths) > 1 and paths[0]:
            places = " and ".join(dotted((*path, key)) for path in paths[:2])
            raise InputError(f"it has both {places}, and either could be the one meant.")
        if paths:
            return paths[0]
    return None
