"""A history as every reader hands it over, before anything is counted."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from goodput.formats.base import Notice
from goodput.formats.fields import ScopeName

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

Clock = Literal["dates", "dates with no year", "durations"]
"""What the times are. Dates are held as Unix time."""

OPEN = np.inf
"""The `end_s` of a repair that was still going on."""


@dataclass(frozen=True)
class Kind:
    """A cause as the records name it, and whether it is a failure unless the user says."""

    name: str
    counted: bool
    reason: str
    scope: ScopeName | None = None


@dataclass(frozen=True)
class Usage:
    """The nodes at risk over time, where that varies: a step function."""

    time_s: Floats
    node_s: Floats
    """Node-seconds run up to each time."""
    busy_s: Floats
    """Seconds up to each time in which any node ran."""

    @classmethod
    def of(cls, start_s: Floats, end_s: Floats, nodes: Floats) -> "Usage":
        """From stretches in each of which some nodes ran."""
        time_s, position = np.unique(np.concatenate([start_s, end_s]), return_inverse=True)
        running = np.cumsum(np.bincount(position, np.concatenate([nodes, -nodes])))[:-1]
        step_s = np.diff(time_s)
        return cls(
            time_s,
            np.concatenate([[0.0], np.cumsum(running * step_s)]),
            np.concatenate([[0.0], np.cumsum((running > 0) * step_s)]),
        )


@dataclass(frozen=True)
class History:
    """Records that may be failures, and what the file shows of the time and nodes watched."""

    format: str
    files: tuple[str, ...]
    clock: Clock
    records: pd.DataFrame
    """`time_s`; `end_s` (NaN if unknown, or `OPEN`); `node` (empty if unnamed); `kind`."""
    kinds: tuple[Kind, ...]
    skipped: Counter[str] = field(default_factory=Counter)
    """Rows that are no record, by reason."""
    span_s: tuple[float, float] | None = None
    """The first and last moments that the file shows, if it holds more than its records."""
    usage: Usage | None = None
    repeat_s: float | None = None
    """A record this soon after its node's last failure, or repair, is the same failure."""
    node_shares: Callable[[Sequence[str]], Floats] | None = None
    """With `usage`: the named nodes' shares of all node time."""
    warnings: tuple[Notice, ...] = ()


def kinds_of(
    columns: Sequence["pd.Series[str]"], judge: Callable[..., Kind]
) -> tuple[Ints, tuple[Kind, ...]]:
    """Judge each distinct row of `columns` once. Returns each row's position among the kinds."""
    key = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes, values = pd.factorize(column)
        key = key * len(values) + codes
    _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
    distinct = zip(*(column.iloc[first].tolist() for column in columns), strict=True)
    kinds: dict[Kind, int] = {}
    positions = [kinds.setdefault(judge(*cells), len(kinds)) for cells in distinct]
    return np.array(positions, np.int64)[inverse], tuple(kinds)


def label(text: str) -> str:
    """A user's text as a name: one line, printable and short."""
    words = " ".join(unicodedata.normalize("NFKC", text[:400]).split())
    if not words.isprintable():
        words = "".join(char if char.isprintable() else "?" for char in words)
    return words if len(words) <= 80 else f"{words[:77]}..."
