"""The compiled engine: turns a setup into records and scratch space, and picks the kernel."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from goodput.engines import cycles, state
from goodput.engines.general import run_general
from goodput.engines.one_tier import run_one_tier
from goodput.engines.setup import JobNumbers, Kind, Setup, TierNumbers
from goodput.failures.events import Events, Floats

_TABLE_CELLS = 4_000_000
"""An elastic job keeps one table for each size that it runs at, as many as fit in this."""


def run_all(setup: Setup, events: Events, until_s: float) -> Floats:
    """One row of results for each run in `events`."""
    if not setup.is_simple:
        return run_in_general(setup, events, until_s)
    rows = _rows(setup, events)
    run_one_tier(*_numbers(setup), events, until_s, rows)
    return rows


def run_in_general(setup: Setup, events: Events, until_s: float) -> Floats:
    """As `run_all`, without the shortcut for a simple setup."""
    job, rows, shape = setup.job, _rows(setup, events), cycles.table_shape(setup.tiers)
    sizes = (job.nodes - job.min_nodes) // job.replica_nodes + 1
    tables = max(1, min(sizes, _TABLE_CELLS // (shape[0] * shape[1])))
    run: Any = np.zeros(1, _run_dtype())
    run_general(
        *_numbers(setup),
        events,
        until_s,
        run,
        np.empty(np.diff(events.offsets).max() + 1),
        np.empty((tables, *shape)),
        np.empty((tables, len(setup.tiers) + 1), np.int64),
        np.zeros(tables + 1, np.int64),
        rows,
    )
    return rows


def _rows(setup: Setup, events: Events) -> Floats:
    return np.zeros((len(events.offsets) - 1, state.CAUSES + len(setup.causes)))


def _numbers(setup: Setup) -> tuple[Any, Any, Any]:
    return (
        _records(JobNumbers, [setup.job]),
        _records(TierNumbers, setup.tiers),
        _records(Kind, setup.kinds),
    )


def _records(kind: type, items: Sequence[object]) -> Any:
    return np.array([tuple(vars(item).values()) for item in items], _dtype(kind))


@functools.cache
def _dtype(kind: type) -> np.dtype[np.void]:
    fields: Any = [(field.name, field.type) for field in dataclasses.fields(kind)]
    dtype: np.dtype[np.void] = np.dtype(fields, align=True)
    return dtype


@functools.cache
def _run_dtype() -> np.dtype[np.void]:
    values = {name: np.asarray(value) for name, value in vars(state.Run()).items()}
    return np.dtype([(name, v.dtype, v.shape) for name, v in values.items()], align=True)
