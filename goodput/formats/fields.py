"""Field types that read quantities as people write them, and write them back exactly."""

import re
from datetime import date
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, WithJsonSchema

from goodput import quantities, spelling
from goodput.errors import InputError, quoted

_WRITTEN = WithJsonSchema({"type": ["string", "number"]})


def _above_zero(value: float) -> float:
    if value < 1e-9:
        raise InputError(f"{value:g} is not allowed here. Give a value above 0.")
    return value


def _below_whole(share: float) -> float:
    if share >= 1:
        raise InputError(f"{share:.0%} would stop training altogether. Give less than 100%.")
    return share


def _word(value: Any) -> Any:
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


def _day(value: Any) -> date:
    try:
        return date.fromisoformat(str(value).strip()[:10])
    except ValueError:
        raise InputError(f"{quoted(value)} is not a date. Write it like 2026-03-04.") from None


def _one_line(text: str) -> str:
    if (
        not 0 < len(text.strip()) <= 200
        or re.search(r"[\t\n]", text.strip())
        or spelling.printable(text.strip()) != text.strip()
    ):
        raise InputError(f"{quoted(text)} cannot be a name. Use up to 200 printable characters.")
    return text.strip()


Duration = Annotated[
    float,
    BeforeValidator(quantities.parse_duration),
    PlainSerializer(spelling.exact_duration),
    _WRITTEN,
]
Size = Annotated[
    float,
    BeforeValidator(quantities.parse_size),
    AfterValidator(_above_zero),
    PlainSerializer(spelling.exact_size),
    _WRITTEN,
]
Bandwidth = Annotated[
    float,
    BeforeValidator(quantities.parse_bandwidth),
    AfterValidator(_above_zero),
    PlainSerializer(lambda rate: f"{spelling.exact_size(rate)}/s", return_type=str),
    _WRITTEN,
]
Share = Annotated[
    float, BeforeValidator(quantities.parse_share), PlainSerializer(spelling.exact_share), _WRITTEN
]
Count = Annotated[int, BeforeValidator(quantities.parse_count), _WRITTEN]
Number = Annotated[float, BeforeValidator(quantities.parse_number), _WRITTEN]
Day = Annotated[date, BeforeValidator(_day)]
Name = Annotated[str, AfterValidator(_one_line)]

PositiveDuration = Annotated[Duration, AfterValidator(_above_zero)]
PositiveCount = Annotated[Count, AfterValidator(_above_zero)]
PositiveNumber = Annotated[Number, AfterValidator(_above_zero)]
PositiveShare = Annotated[Share, AfterValidator(_above_zero)]
PartShare = Annotated[Share, AfterValidator(_below_whole)]

Seconds = Annotated[float, Field(ge=0, le=quantities.LARGEST)]
"""A bare number of seconds, for keys that end in `_s` in files that programs write."""

ScopeName = Literal["process", "node", "cluster"]
Scope = Annotated[ScopeName, BeforeValidator(_word)]
SCOPES: tuple[ScopeName, ...] = get_args(ScopeName)
"""Narrowest first."""

ModeName = Literal[
    "torch-save", "dcp-sync", "dcp-async-thread", "dcp-async-process", "dcp-async-pinned"
]
Mode = Annotated[ModeName, BeforeValidator(_word)]
MODES: tuple[ModeName, ...] = get_args(ModeName)

TierMode = Annotated[Literal[ModeName, "sync", "async"], BeforeValidator(_word)]
"""A measured mode, or the best of the synchronous or the asynchronous ones."""

Read = Annotated[Literal["direct", "broadcast"], BeforeValidator(_word)]

Basis = Literal["measured", "published", "assumed"]
"""Where an input came from."""
