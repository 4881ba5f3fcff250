"""The InfiniteHBD trace's format: a JSON list of the starts and ends of faults, timed in days."""

import functools
import re
from collections.abc import Callable
from itertools import chain, filterfalse, pairwise, repeat
from typing import Any

import numpy as np
import pandas as pd

from goodput.errors import InputError, located, quoted
from goodput.history.options import Options
from goodput.history.readers.json_list import Pairs, batches
from goodput.history.readers.pairing import pair
from goodput.history.readers.protocol import Rows
from goodput.history.readers.stream import Text, check_rows
from goodput.history.readers.times import MAX_DURATION_S
from goodput.history.records import History, Kind, kinds_of, label
from goodput.quantities import DAY_S

NAME = "InfiniteHBD"

_COLUMNS = ("event_time", "event_type", "node_id", "fault_type")
_KEYS = frozenset(_COLUMNS)
_OPENS = {"fault_start": True, "fault_end": False}
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_MAX_DAYS = MAX_DURATION_S / DAY_S


def recognises(head: str) -> bool:
    return bool(re.match(r"\s*\[\s*\{", head)) and '"event_time"' in head.lower()


def parse(text: Text, options: Options) -> Rows:
    columns: tuple[list[Any], ...] = ([], [], [], [])
    days, opens, nodes, types = columns
    for items in batches(text):
        check_rows(len(days) + len(items))
        try:
            for column, more in zip(columns, _columns(items), strict=True):
                column += more
        except InputError:
            for number, item in enumerate(items, start=len(days) + 1):
                with located(f"event {number}"):
                    _columns([item])
            raise
    which, distinct = pd.factorize(np.fromiter(types, object, len(types)))
    frame = {
        "time_s": np.array(days, float) * DAY_S,
        "opens": np.array(opens, bool),
        "node": pd.Series(nodes, dtype=str).str.strip().str.lower(),
        "cause": pd.Index([cause for cause, _ in distinct], dtype=str).take(which),
        "fault": pd.Index([fault for _, fault in distinct], dtype=str).take(which),
    }
    return Rows((text.name,), pd.DataFrame(frame), "durations")


def interpret(rows: Rows, options: Options) -> History:
    events, skipped = rows.frame, rows.skipped.copy()
    opens = events["opens"].to_numpy(bool)
    # Faults on one node can overlap, so an end belongs to a start of the same type.
    key = np.asarray(events.groupby(["node", "fault"], sort=False).ngroup(), np.int64)
    end_s, orphan = pair(key, events["time_s"].to_numpy(float), opens)
    skipped["ends of faults that began earlier"] = int(orphan.sum())
    starts = events[opens]
    kind, kinds = kinds_of(
        [starts["cause"]], lambda name: Kind(label(name), True, "the node was out", "node")
    )
    records = starts[["time_s", "node"]].assign(end_s=end_s, kind=kind)
    return rows.history(NAME, records, kinds, skipped=skipped)


def _columns(items: list[Any]) -> tuple[list[Any], ...]:
    """The events' days, whether they open, nodes and faults. Whole columns check quickest."""
    _require(items, {tuple}, "{} is not an event. It should hold keys and values.")
    events = list(map(dict, items))
    if sum(map(len, events)) < sum(map(len, items)) or not _KEYS.issuperset(chain(*events)):
        events = list(map(_object, items))
    columns: list[list[Any]] = [list(map(dict.get, events, repeat(key))) for key in _COLUMNS]
    days, whats, nodes, faults = columns
    problem = "event_time is {}. It should be days from the start."
    _require(days, {float, int}, problem, lambda value: 0 <= value <= _MAX_DAYS)
    problem = "event_type is {}. It should be fault_start or fault_end."
    _require(whats, {str}, problem, lambda value: _plain(value) in _OPENS)
    _require(nodes, {str, int}, "node_id is {}. It should name the node.")
    try:
        types = list(map(_fault, faults))
    except TypeError:  # One holds a list, which cannot be a cache's key.
        types = list(map(_fault.__wrapped__, faults))
    opens = {what: _OPENS[_plain(what)] for what in set(whats)}
    nodes = list(map(str, nodes))
    for names in (nodes, [cause for cause, _ in set(types)]):
        if _SURROGATE.search(text := "".join(names)):
            raise InputError(f"{quoted(text)} holds half of a character. Remove that escape.")
    return days, list(map(opens.get, whats)), nodes, types


def _require(
    values: list[Any], types: set[type], problem: str, valid: Callable[[Any], bool] | None = None
) -> None:
    """Refuse a value of another type, or one that is not valid."""
    if not types.issuperset(map(type, values)):
        wrong = [value for value in values if type(value) not in types]
    else:
        wrong = list(filterfalse(valid, set(values))) if valid else []
    if wrong:
        raise InputError(problem.format(quoted(wrong[0])))


def _plain(text: str) -> str:
    return text.strip().lower()


@functools.lru_cache(maxsize=1024)
def _fault(fault: Any) -> tuple[str, str]:
    """The cause, and the whole type, by which an end finds its start."""
    parts = [fault]
    if type(fault) is tuple:
        parts = list(map(_object(fault).get, ("level", "class", "desc")))
    return str(parts[len(parts) // 2] or "").strip() or "unknown", str(parts).lower()


def _object(pairs: Pairs) -> dict[str, Any]:
    found = {key.lower(): value for key, value in pairs}
    if len(found) < len(pairs):
        keys = sorted(key.lower() for key, _ in pairs)
        twice = next(key for key, after in pairwise(keys) if key == after)
        raise InputError(f"the key {quoted(twice)} is given twice in one event. Keep one.")
    return found
