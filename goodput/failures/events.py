"""Drawn events as plain arrays, and what every source of them offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from goodput.compiling import kernel

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


class Events(NamedTuple):
    """The failures, warnings and planned stops of several runs, each run's in time order."""

    offsets: Ints
    """Run `r` has the events from `offsets[r]` up to `offsets[r + 1]`."""
    time_s: Floats
    kind: NDArray[np.int32]
    """Positions in the setup's kinds."""
    node: Floats
    """Which of the job's nodes, as a share from 0 to 1. Empty unless nodes are counted."""
    repair_s: Floats
    """Empty unless nodes are counted."""


@dataclass(frozen=True)
class Draw:
    """What to draw. Drawing further in time, or other runs beside, changes no event."""

    seed: int
    runs: Ints
    until_s: float
    counts_nodes: bool


class Stream(Protocol):
    """One source of events. Equal streams give equal events."""

    @property
    def rate_per_s(self) -> float:
        """Events a second, in the long run."""

    @property
    def is_random(self) -> bool:
        """Whether runs differ."""

    def draw(self, request: Draw) -> Events:
        """At least the events before `request.until_s`."""


def draw_events(streams: Sequence[Stream], request: Draw) -> Events:
    """The events of all streams together. At equal times, an earlier stream's come first."""
    if not streams:
        nothing = np.empty(0)
        offsets = np.zeros(len(request.runs) + 1, np.int64)
        return Events(offsets, nothing, np.empty(0, np.int32), nothing, nothing)
    return reduce(_merge, (stream.draw(request) for stream in streams))


def _merge(first: Events, second: Events) -> Events:
    order = np.empty(len(first.time_s) + len(second.time_s), np.int64)
    _interleave(first.offsets, first.time_s, second.offsets, second.time_s, order)
    pairs: Any = zip(first[1:], second[1:], strict=True)
    columns = (np.concatenate(pair) for pair in pairs)
    return Events(first.offsets + second.offsets, *(c[order] if len(c) else c for c in columns))


@kernel
def _interleave(a_offsets: Ints, a_s: Floats, b_offsets: Ints, b_s: Floats, order: Ints) -> None:
    a = b = 0
    for run in range(1, len(a_offsets)):
        while a < a_offsets[run] or b < b_offsets[run]:
            if b == b_offsets[run] or (a < a_offsets[run] and a_s[a] <= b_s[b]):
                order[a + b] = a
                a += 1
            else:
                order[a + b] = len(a_s) + b
                b += 1
