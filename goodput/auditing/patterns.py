"""Log patterns: data that says which lines of a text log are which events."""

import functools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from goodput.auditing.event_log import PAUSES, as_name
from goodput.auditing.events import MAX_COUNT, Kind
from goodput.errors import InputError, quoted, suggest
from goodput.files.text import Readable
from goodput.formats.base import Document, Model, Notice, normal_key
from goodput.formats.fields import Count, Name, Scope
from goodput.quantities import parse_count, parse_number

BUNDLED = Path(__file__).with_name("bundled")
MAX_PATTERNS = 200

_COUNTS = ("step", "next_step", "steps", "gpus", "parameters", "interval_steps")
_TIMES = {
    "duration_s": ("duration_s", 1.0),
    "duration_ms": ("duration_s", 1e-3),
    "step_time_s": ("step_time_s", 1.0),
    "step_time_ms": ("step_time_s", 1e-3),
    "unix_s": ("unix_s", 1.0),
    "unix_us": ("unix_s", 1e-6),
}
_TEXTS = ("time", "tier", "cause")
GROUPS = (*_COUNTS, *_TIMES, *_TEXTS)
"""The named groups that a regular expression may have. `gpus_pp`, `gpus_tp`... are multiplied."""


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class Pattern(Model):
    """One kind of line."""

    event: Annotated[Kind, BeforeValidator(normal_key)]
    contains: str = Field(min_length=1)
    """Text that the line must hold. It is checked first, which is fast."""
    match: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    """Regular expressions that must all be found in the line."""
    step: Count | None = None
    tier: Name | None = None
    survives: Scope | None = None
    background: bool | Literal["maybe"] = False
    reason: str | None = None
    cause: Name | None = None
    warning: Notice | None = None
    """Given once if any line matches."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        groups: set[str] = set()
        for expression in self.match:
            try:
                groups |= set(re.compile(expression).groupindex)
            except (re.error, RecursionError, OverflowError) as error:
                raise InputError(
                    f"{quoted(expression)} is not a regular expression ({error}). Correct it."
                ) from None
        for group in sorted(groups):
            if group not in GROUPS and not group.startswith("gpus_"):
                raise InputError(f"unknown group {quoted(group)}. {suggest(group, GROUPS)}")
        if self.event == "step" and not groups & {"step", "next_step"}:
            raise InputError(r"a step pattern needs the step number. Add (?P<step>\d+) to match.")
        if self.event == "pause_begin" and self.reason not in PAUSES:
            raise InputError(f"a pause needs a reason. {suggest(self.reason or '', PAUSES)}")
        if self.event != "pause_begin" and self.reason:
            raise InputError("reason belongs to pause_begin. Remove it.")
        return self


class Hint(Model):
    """What to say of a file that holds this text and no steps."""

    contains: str = Field(min_length=1)
    message: str


class PatternFile(Document):
    """The lines of one trainer or launcher."""

    KIND = "pattern file"

    name: Name
    patterns: tuple[Pattern, ...] = Field((), max_length=MAX_PATTERNS)
    hints: tuple[Hint, ...] = Field((), max_length=MAX_PATTERNS)


@dataclass(frozen=True)
class Line:
    """A line that a pattern matched."""

    format: str
    pattern: Pattern
    values: dict[str, Any]
    prefix: str
    """What stands before the match, where a logger puts the time."""


class Matcher:
    """Finds the first pattern that fits a line: the user's, and then the bundled ones."""

    def __init__(self, own: Iterable[Readable] = ()) -> None:
        files = [*map(PatternFile.load, own), *_bundled()]
        self.hints = [hint for file in files for hint in file.hints]
        self._patterns = [
            (pattern.contains, file.name, pattern, [re.compile(text) for text in pattern.match])
            for file in files
            for pattern in file.patterns
        ]

    def match(self, text: str) -> Line | None:
        """What the line says, if it is of a known kind."""
        for contains, name, pattern, expressions in self._patterns:
            if contains not in text:
                continue
            groups: dict[str, str | None] = {}
            start = text.index(contains)
            for expression in expressions:
                if not (found := expression.search(text)):
                    break
                groups |= found.groupdict()
            else:
                return Line(name, pattern, _values(groups), text[:start])
        return None


@functools.cache
def _bundled() -> list[PatternFile]:
    return [PatternFile.load(path) for path in sorted(BUNDLED.glob("*.yaml"))]


def _values(groups: dict[str, str | None]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for group, text in groups.items():
        if text is None:
            continue
        if group in _TEXTS:
            values[group] = as_name(text)
        elif group in _TIMES:
            key, scale = _TIMES[group]
            values[key] = _number(text) * scale
        elif (count := int(text) if _is_digits(text) else parse_count(text)) > MAX_COUNT:
            raise InputError(f"{group} {count} is above the limit of {MAX_COUNT:g}.")
        elif group.startswith("gpus_"):
            values["gpus"] = min(values.get("gpus", 1) * count, MAX_COUNT)
        elif group == "next_step":
            values["step"] = max(count - 1, 0)
        else:
            values[group] = count
    return values


def _is_digits(text: str) -> bool:
    return text.isdecimal() and len(text) < 19


def _number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    return number if 0 <= number < 1e18 else parse_number(text)
