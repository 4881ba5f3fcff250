"""Which records are failures: by their cause, the period asked for, and whether they repeat."""

from collections import Counter
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from goodput.errors import InputError, located, quoted, suggest
from goodput.formats.base import Notice, normal_key
from goodput.formats.fields import SCOPES
from goodput.history.options import Options
from goodput.history.readers.times import read_moment
from goodput.history.records import OPEN, Floats, History, Ints, Kind


@dataclass(frozen=True)
class Failures:
    """The records that count, in time order, and an account of those that do not."""

    time_s: Floats
    end_s: Floats
    node: Ints
    """Positions in `node_names`; -1 where the record names none."""
    node_names: tuple[str, ...]
    kind: Ints
    kinds: tuple[Kind, ...]
    records: Ints
    """For each kind, its records in the period, without repeats."""
    skipped: Counter[str]
    since_s: float | None
    until_s: float | None
    warnings: tuple[Notice, ...]


def classify(history: History, options: Options) -> Failures:
    """Pick the failures out of `history`."""
    kinds, warnings = _overruled(history.kinds, options)
    since_s, until_s = _period(history, options)
    records, skipped = history.records, history.skipped.copy()
    inside = records["time_s"].between(
        -np.inf if since_s is None else since_s, np.inf if until_s is None else until_s
    )
    skipped["outside --since and --until"] = int((~inside).sum())
    records = records[inside]
    counts = np.array([kind.counted for kind in kinds], bool)[records["kind"].to_numpy(int)]
    others = records["kind"].to_numpy(int)[~counts]
    records = records[counts]
    node, names = pd.factorize(records["node"].mask(records["node"] == ""), sort=True)
    by_name = np.argsort(np.argsort([f"{k.name}\0{k.scope}" for k in kinds]))
    records = records.assign(node=node, rank=by_name[records["kind"].to_numpy(int)])
    if history.repeat_s is not None and len(records):
        single = _without_repeats(records, kinds, history.repeat_s)
        skipped["further records of one node's failure"] = len(records) - len(single)
        records = single
    records = _in_order(records)
    kind = records["kind"].to_numpy(np.int64)
    found = Failures(
        time_s=records["time_s"].to_numpy(float),
        end_s=records["end_s"].to_numpy(float),
        node=records["node"].to_numpy(np.int64),
        node_names=tuple(names.tolist()),
        kind=kind,
        kinds=kinds,
        records=np.bincount(np.concatenate([kind, others]), minlength=len(kinds)),
        skipped=+skipped,
        since_s=since_s,
        until_s=until_s,
        warnings=warnings,
    )
    if options.nodes and not history.usage and len(names) > options.nodes:
        raise InputError(
            f"the failures name {len(names):,} nodes, more than the fleet's {options.nodes:,}. "
            "Give the whole fleet's size as nodes; if replaced nodes get new names, remove the "
            "node column."
        )
    return found


def _in_order(records: pd.DataFrame) -> pd.DataFrame:
    """The same order whatever the rows'. Only equal times need the slow sort by several keys."""
    records = records.iloc[np.argsort(records["time_s"].to_numpy(), kind="stable")]
    same = np.diff(records["time_s"].to_numpy(), prepend=np.nan, append=np.nan) == 0
    order, tied = np.arange(len(records)), np.flatnonzero(same[:-1] | same[1:])
    keys = [records[key].to_numpy()[tied] for key in ("end_s", "rank", "node", "time_s")]
    order[tied] = tied[np.lexsort(keys)]
    return records.iloc[order]


def _overruled(
    kinds: tuple[Kind, ...], options: Options
) -> tuple[tuple[Kind, ...], tuple[Notice, ...]]:
    """Apply --count and --ignore. An exact name beats a pattern, and otherwise --ignore wins."""
    rules = [(p, "--count") for p in options.count] + [(p, "--ignore") for p in options.ignore]
    if both := set(map(normal_key, options.count)) & set(map(normal_key, options.ignore)):
        raise InputError(f"{quoted(min(both))} is in both --count and --ignore. Keep one.")
    ruled, warnings = list(kinds), []
    names = [normal_key(kind.name) for kind in kinds] if rules else []
    for pattern, flag in sorted(rules, key=lambda rule: "*" not in rule[0]):
        glob = normal_key(pattern).replace("[", "[[]")
        hits = [position for position, name in enumerate(names) if fnmatchcase(name, glob)]
        for hit in hits:
            ruled[hit] = replace(kinds[hit], counted=flag == "--count", reason=f"as {flag} says")
        if not hits:
            known = sorted({kind.name.lower() for kind in kinds})[:20]
            message = f"{flag} {quoted(pattern)} matches no cause, so it changes nothing. "
            message += suggest(pattern, known) if known else "Remove it."
            warnings.append(Notice(code="unmatched-cause", message=message))
    return tuple(ruled), tuple(warnings)


def _period(history: History, options: Options) -> tuple[float | None, float | None]:
    edges: list[float | None] = []
    clock = history.clock if len(history.records) or history.span_s else None
    for flag, text in (("--since", options.since), ("--until", options.until)):
        if text is None:
            edges.append(None)
            continue
        with located(flag):
            time_s, its_clock = read_moment(text, options.date_order)
            if its_clock != (clock := clock or its_clock):
                way_out = {"dates": "Give a date.", "durations": "Give one, such as 30d."}
                raise InputError(
                    f"{quoted(text)} does not go with the history's times, which are {clock}. "
                    + way_out.get(str(clock), "Export with `journalctl -k -o short-iso`.")
                )
        edges.append(time_s)
    since_s, until_s = edges
    if since_s is not None and until_s is not None and until_s <= since_s:
        raise InputError(f"--until {options.until} is not after --since {options.since}.")
    if since_s is None and clock == "durations" != history.clock:
        since_s = 0.0
    return since_s, until_s


def _without_repeats(
    records: pd.DataFrame, kinds: tuple[Kind, ...], repeat_s: float
) -> pd.DataFrame:
    """One record for each run on a node: its first time, its last end, its widest scope."""
    records = records.sort_values(["node", "time_s", "rank"], ignore_index=True)
    over_s = records["end_s"].replace(OPEN, np.nan).fillna(records["time_s"])
    over_before_s = over_s.groupby(records["node"]).cummax().groupby(records["node"]).shift()
    run = (~(records["time_s"] <= over_before_s + repeat_s)).cumsum()
    widths = np.array([SCOPES.index(kind.scope or "node") for kind in kinds])
    widest = pd.Series(widths[records["kind"].to_numpy(int)]).groupby(run).idxmax()
    runs = records.groupby(run)
    return records.loc[widest].assign(
        time_s=runs["time_s"].min().to_numpy(), end_s=runs["end_s"].max().to_numpy()
    )
