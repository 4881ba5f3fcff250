"""The InfiniteHBD trace's format: a JSON list of the starts and ends of faults, timed in days."""

import functools
import json
import re
import sys
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from goodput.errors import InputError, located, quoted
from goodput.history.options import Options
from goodput.history.readers.pairing import pair
from goodput.history.readers.protocol import Rows
from goodput.history.readers.stream import MAX_LINE, Text, check_rows
from goodput.history.readers.times import MAX_DURATION_S
from goodput.history.records import History, Kind, kinds_of, label
from goodput.quantities import DAY_S

NAME = "InfiniteHBD"

_BETWEEN = re.compile(r"[\s,]+")
_KEYS = frozenset(("node_id", "event_time", "event_type", "fault_type"))
_OPENS = {"fault_start": True, "fault_end": False}
_MAX_DAYS = MAX_DURATION_S / DAY_S

_Pairs = tuple[tuple[str, Any], ...]
"""A JSON object, with any key that it gives twice."""


def recognises(head: str) -> bool:
    return bool(re.match(r"\s*\[\s*\{", head)) and '"event_time"' in head.lower()


def parse(text: Text, options: Options) -> Rows:
    events = []
    for number, event in enumerate(_items(text), start=1):
        check_rows(number)
        try:
            events.append(_row(event))
        except InputError:
            with located(f"event {number}"):
                raise
    frame = pd.DataFrame(events, columns=["time_s", "opens", "node", "cause", "fault"])
    return Rows((text.name,), frame, "durations")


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


def _row(pairs: Any) -> tuple[float, bool, str, str, str]:
    if type(pairs) is not tuple:
        raise InputError(f"{quoted(pairs)} is not an event. It should hold keys and values.")
    event = dict(pairs)
    if len(event) < len(pairs) or not _KEYS.issuperset(event):
        event = _object(pairs)
    days, what, node = event.get("event_time"), event.get("event_type"), event.get("node_id")
    if not (type(days) is float or type(days) is int) or not 0 <= days <= _MAX_DAYS:
        raise InputError(f"event_time is {quoted(days)}. It should be days from the start.")
    if (opens := _OPENS.get(str(what).strip().lower())) is None:
        raise InputError(f"event_type is {quoted(what)}. It should be fault_start or fault_end.")
    if not (type(node) is str or type(node) is int):
        raise InputError(f"node_id is {quoted(node)}. It should name the node.")
    try:
        cause, fault = _fault(event.get("fault_type"))
    except TypeError:  # It holds a list, which cannot be a cache's key.
        cause, fault = _fault.__wrapped__(event.get("fault_type"))
    return days * DAY_S, opens, sys.intern(str(node).strip().lower()), cause, fault


@functools.lru_cache(maxsize=1024)
def _fault(fault: Any) -> tuple[str, str]:
    """The cause, and the whole type, by which an end finds its start."""
    parts = [fault]
    if type(fault) is tuple:
        parts = list(map(_object(fault).get, ("level", "class", "desc")))
    return str(parts[len(parts) // 2] or "").strip() or "unknown", str(parts).lower()


def _object(pairs: _Pairs) -> dict[str, Any]:
    found = {key.lower(): value for key, value in pairs}
    if len(found) < len(pairs):
        keys = sorted(key.lower() for key, _ in pairs)
        twice = next(key for key, after in pairwise(keys) if key == after)
        raise InputError(f"the key {quoted(twice)} is given twice in one event. Keep one.")
    return found


def _items(text: Text) -> Iterator[Any]:
    """The list's items one by one, so that a large file is never held whole."""
    decode = json.JSONDecoder(object_pairs_hook=tuple).raw_decode
    pieces = text.pieces()
    buffer = next(pieces).lstrip()[1:]
    position = items = 0
    while True:
        if between := _BETWEEN.match(buffer, position):
            position = between.end()
        if buffer.startswith("]", position):
            if buffer[position + 1 :].strip() or next(pieces, "").strip():
                raise InputError("there is more after the list of events. Give each list a file.")
            return
        try:
            item, position = decode(buffer, position)
        except (ValueError, RecursionError) as error:
            more = next(pieces, "") if len(buffer) - position < MAX_LINE else ""
            if not more:
                problem = getattr(error, "msg", "too deeply nested, or a number too long")
                raise InputError(
                    f"event {items + 1} is not valid JSON ({problem}). The file may be cut short: "
                    "copy it again."
                ) from None
            buffer, position = buffer[position:] + more, 0
        else:
            items += 1
            yield item
