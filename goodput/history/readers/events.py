"""Slurm's `sacctmgr show event`: the times that nodes were down or drained, and why."""

import re

import numpy as np
import pandas as pd

from goodput.errors import InputError
from goodput.formats.base import Notice
from goodput.history.options import Options
from goodput.history.readers.protocol import Rows
from goodput.history.readers.slurm import EVENTS_COMMAND, known_times
from goodput.history.readers.stream import Text
from goodput.history.readers.table import Header, find_header, read_table, refuse_first
from goodput.history.readers.times import read_times, spell_date
from goodput.history.records import OPEN, History, Kind, kinds_of, label
from goodput.quantities import HOUR_S

NAME = "sacctmgr events"
REPEAT_S = 60.0
"""Slurm starts a new row whenever a node that is out changes its state or reason."""

_COLUMNS = {
    "start": ["timestart", "start"],
    "end": ["timeend", "end"],
    "node": ["nodename"],
    "state": ["state"],
    "reason": ["reason"],
}
_PLANNED = re.compile(
    r"\b(maint|planned|scheduled|upgrad|updat|patch|reimag|provision|decommission|reserv|"
    r"reboot (asap|requested|issued)|power(ed|ing)?[ _-]?(sav|down))"
)
_UNPLANNED = re.compile(r"\b(unplanned|unscheduled|unexpected|emergency)")
_FAULT = re.compile(
    r"xid|ecc|nvlink|nhc|health|fail|error|fault|fallen|missing|lost|\bbad\b|broken|link down|"
    r"not responding|unexpected|count (reported )?(too )?low"
)


def recognises(head: str) -> bool:
    return find_header(head, _fits) is not None


def parse(text: Text, options: Options) -> Rows:
    header = find_header(text.head, _fits)
    assert header
    positions = header.positions(_COLUMNS)
    if not {"start", "state"} <= set(positions):
        raise InputError(f"these events need a Start and a State column. Run: {EVENTS_COMMAND}")
    table, skipped = read_table(text, header, positions, slurm=True)
    cells = table.reindex(columns=list(_COLUMNS), fill_value="").astype(str)
    skipped["events of the cluster, not a node"] = int((cells["node"] == "").sum())
    cells = cells[cells["node"] != ""]
    start, node = known_times(cells["start"]), cells["node"].str.lower()
    refuse_first(start == "", cells["start"], "is not the time at which an event started.")
    refuse_first(node.str.endswith("+"), cells["node"], f"is cut short. Run: {EVENTS_COMMAND}")
    (time_s, end_s), clock = read_times([start, known_times(cells["end"])], options.date_order)
    refuse_first(end_s < time_s - HOUR_S, cells["end"], "is before the event's start.")
    end_s = np.maximum(end_s, time_s)  # Local times go back an hour once a year.
    if "end" in positions:
        end_s[np.isnan(end_s)] = OPEN
    frame = cells[["state", "reason"]].assign(time_s=time_s, end_s=end_s, node=node)
    return Rows((text.name,), frame, clock, skipped)


def interpret(rows: Rows, options: Options) -> History:
    reason = rows.frame["reason"].str.replace(r" *\[[^\[\]]*@[^\[\]]*\]", "", regex=True)
    kind, kinds = kinds_of([rows.frame["state"], reason], _kind)
    records = rows.frame[["time_s", "end_s", "node"]].assign(kind=kind)
    warnings = () if options.since else _old_outages(records)
    return rows.history(NAME, records, kinds, repeat_s=REPEAT_S, warnings=warnings)


def _old_outages(records: pd.DataFrame) -> tuple[Notice, ...]:
    """An export also lists outages that began before its period, if they lasted into it."""
    first_s, last_s = records["time_s"].min(), records["time_s"].max()
    ended_s = min(records["end_s"].min(), last_s)
    if len(records) < 10 or not ended_s - first_s > 0.1 * (last_s - first_s):
        return ()
    message = (
        f"the first event starts on {spell_date(first_s)[:10]}, but none ends before "
        f"{spell_date(ended_s)[:10]}. If the export began in between, the watch is taken as too "
        "long and the rate is too low. Give the export's start with --since."
    )
    return (Notice(code="old-outages", message=message),)


def _fits(header: Header) -> bool:
    keys = set(header.keys)
    return "nodename" in keys and "time" not in keys and bool(keys & {"state", "timestart"})


def _kind(state: str, reason: str) -> Kind:
    state, reason = state.upper(), label(reason).lower()
    short = next((s for s in ("MAINT", "DOWN", "FAIL") if re.search(rf"\b{s}", state)), None)
    short = short or ("DRAIN" if re.search("DRAIN|DRNG", state) else label(state) or "UNKNOWN")
    name = label(f"{short}: {reason}" if reason else short)
    if short == "MAINT" or (_PLANNED.search(reason) and not _UNPLANNED.search(reason)):
        return Kind(name, False, "planned work", "node")
    if short in ("DOWN", "FAIL"):
        return Kind(name, True, "the node went down", "node")
    if short != "DRAIN":
        return Kind(name, False, "neither down nor drained", "node")
    if _FAULT.search(reason):
        return Kind(name, True, "drained for a fault", "node")
    return Kind(name, False, "drained, with no fault named", "node")
