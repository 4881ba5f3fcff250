"""The failure-free schedule as a table, so that the compiled engine can jump over it.

Call a save's *level* the last tier that is due at it. After a resume no write is in flight, and a
save first waits for the earlier writes of its tiers (rule 3). So from any save whose level is the
highest since the resume, the time until the next save of that level or above is always the same:
one *cycle* of that level. A stretch of training is then a lead-in to the first save, some cycles
of level 0, some of level 1, and so on, and then cycles of the last level without end.

The table holds one cycle of each level, as rows between which all columns change evenly.
"""

import math

import numpy as np

from goodput.compiling import plain
from goodput.engines import rules, state
from goodput.engines.copies import add_copies
from goodput.engines.setup import INSTANT_S, JobNumbers, Tiers
from goodput.engines.state import Run
from goodput.failures.events import Floats, Ints

TIME, STEPS, STALL, WAIT, SLOWDOWN, WRITES = range(6)
"""Columns, counted from the cycle's start. From `WRITES` on, two for each tier's latest write:
the step that it saves, and when it ends."""


def table_shape(tiers: Tiers) -> tuple[int, int]:
    """Room for all levels: three rows for each save, and two more for each write."""
    intervals = [tier.interval_steps for tier in tiers]
    rows = sum(
        2 + 3 * (cycle // intervals[0]) + sum(2 * (cycle // k) for k in intervals[: level + 1])
        for level, cycle in enumerate(intervals)
    )
    return rows, WRITES + 2 * len(tiers)


@plain
def _extend(table: Floats, row: int, seconds: float) -> int:
    for column in range(table.shape[1]):
        table[row + 1, column] = table[row, column]
    table[row + 1, TIME] += seconds
    return row + 1


@plain
def _train(table: Floats, row: int, tiers: Tiers, level: int, pace_s: float, step: int) -> int:
    """Rule 4: add rows of even speed until `step`."""
    while True:
        now_s, slowdown, change_s = table[row, TIME], 0.0, np.inf
        for tier in range(level + 1):
            end_s = table[row, WRITES + 2 * tier + 1]
            begin_s = end_s - (tiers[tier].end_s - tiers[tier].begin_s)
            if begin_s > now_s + INSTANT_S:
                change_s = min(change_s, begin_s)
            elif end_s > now_s + INSTANT_S:
                slowdown, change_s = max(slowdown, tiers[tier].slowdown), min(change_s, end_s)
        needed_s = (step - table[row, STEPS]) * pace_s / (1 - slowdown)
        spent_s = min(needed_s, change_s - now_s)
        row = _extend(table, row, spent_s)
        table[row, SLOWDOWN] += spent_s * slowdown
        table[row, STEPS] += spent_s * (1 - slowdown) / pace_s
        if spent_s == needed_s:
            table[row, STEPS] = step
            return row


@plain
def build(table: Floats, starts: Ints, tiers: Tiers, pace_s: float) -> None:
    """Fill the table. Level `j` takes the rows from `starts[j]` up to `starts[j + 1]`."""
    row = starts[0] = 0
    for level in range(len(tiers)):
        for column in range(table.shape[1]):
            table[row, column] = 0.0
        for tier in range(level + 1):
            table[row, WRITES + 2 * tier] = -tiers[tier].interval_steps
        step, last = 0, level
        while step < tiers[level].interval_steps:
            stalls_s = 0.0
            for tier in range(last + 1):
                stalls_s += tiers[tier].stall_s
            row = _extend(table, row, stalls_s)
            table[row, STALL] += stalls_s
            for tier in range(last + 1):
                table[row, WRITES + 2 * tier] = step
                table[row, WRITES + 2 * tier + 1] = table[row, TIME] + tiers[tier].end_s
            step += tiers[0].interval_steps
            row = _train(table, row, tiers, level, pace_s, step)
            last, wait_s = min(rules.last_due(tiers, step), level), 0.0
            for tier in range(last + 1):
                wait_s = max(wait_s, table[row, WRITES + 2 * tier + 1] - table[row, TIME])
            if wait_s > 0:
                row = _extend(table, row, wait_s)
                table[row, WAIT] += wait_s
        row += 1
        starts[level + 1] = row


@plain
def _row_before(table: Floats, starts: Ints, level: int, column: int, value: float) -> int:
    """The last row of the cycle, its end aside, whose `column` is at most `value`."""
    row, count = starts[level], starts[level + 1] - starts[level] - 1
    while count > 1:
        half = count // 2
        row = row + half if table[np.uint64(row + half), column] <= value else row
        count -= half
    return int(row)


@plain
def _between(table: Floats, row: int, column: int, share: float) -> float:
    return float(table[row, column] + share * (table[row + 1, column] - table[row, column]))


@plain
def _cycles_until_next_level(tiers: Tiers, level: int, step: int) -> float:
    if level + 1 == len(tiers):
        return np.inf
    return -step % tiers[level + 1].interval_steps // tiers[level].interval_steps


@plain
def time_to_s(
    table: Floats, starts: Ints, tiers: Tiers, pace_s: float, resumed: int, step: int
) -> float:
    """From a resume at step `resumed` until `step` is done, without the save that may follow."""
    base = min((resumed // tiers[0].interval_steps + 1) * tiers[0].interval_steps, step)
    time_s = (base - resumed) * pace_s
    for level in range(len(tiers) if base < step else 0):
        interval, room = tiers[level].interval_steps, _cycles_until_next_level(tiers, level, base)
        cycles = int(min((step - base - 1) // interval, room))
        time_s += cycles * table[starts[level + 1] - 1, TIME]
        base += cycles * interval
        if cycles < room:
            row = _row_before(table, starts, level, STEPS, np.nextafter(float(step - base), 0.0))
            share = (step - base - table[row, STEPS]) / (table[row + 1, STEPS] - table[row, STEPS])
            return float(time_s + _between(table, row, TIME, share))
    return time_s


@plain
def first_reached_after(
    table: Floats,
    starts: Ints,
    tiers: Tiers,
    pace_s: float,
    resumed: int,
    tier: int,
    after_s: float,
) -> int:
    """The first step at which `tier` is due that is done `after_s` or more after the resume."""
    interval = tiers[tier].interval_steps
    low = resumed // interval
    high = low + 2 + int(max(after_s, 0.0) / (interval * pace_s))
    while high - low > 1:
        middle = (low + high) // 2
        reached_s = time_to_s(table, starts, tiers, pace_s, resumed, middle * interval)
        if reached_s + INSTANT_S >= after_s:
            high = middle
        else:
            low = middle
    return high * interval


@plain
def train_for(
    table: Floats,
    starts: Ints,
    run: Run,
    job: JobNumbers,
    tiers: Tiers,
    seconds: float,
    stop_step: int,
) -> None:
    """Book `seconds` of training and saving since the resume, with no save at `stop_step`."""
    resumed, pace_s = int(run.position), rules.pace_s(run, job)
    base = (resumed // tiers[0].interval_steps + 1) * tiers[0].interval_steps
    left_s = seconds - (base - resumed) * pace_s
    if left_s + INSTANT_S < 0 or base >= stop_step:
        rules.train_to(run, job, resumed + seconds / pace_s)
        return
    level = 0
    while True:
        end, room = starts[level + 1] - 1, _cycles_until_next_level(tiers, level, base)
        cycles = min(math.floor(max(left_s + INSTANT_S, 0.0) / table[end, TIME]), room)
        run.row[state.STALL] += cycles * table[end, STALL]
        run.row[state.SAVE_WAIT] += cycles * table[end, WAIT]
        run.row[state.SLOWDOWN] += cycles * table[end, SLOWDOWN]
        left_s -= cycles * table[end, TIME]
        base += int(cycles) * tiers[level].interval_steps
        if cycles < room:
            break
        level += 1
    # Rule 9: looking an instant ahead counts what ends at this very moment as ended.
    row = _row_before(table, starts, level, TIME, left_s + INSTANT_S)
    into_s = left_s - table[row, TIME]
    share = into_s / max(table[row + 1, TIME] - table[row, TIME], into_s) if into_s > 0 else 0.0
    run.row[state.STALL] += _between(table, row, STALL, share)
    run.row[state.SAVE_WAIT] += _between(table, row, WAIT, share)
    run.row[state.SLOWDOWN] += _between(table, row, SLOWDOWN, share)
    rules.train_to(run, job, base + _between(table, row, STEPS, share))
    for tier in range(level + 1):
        interval = tiers[tier].interval_steps
        newest = base + int(table[row, WRITES + 2 * tier])
        if table[row, WRITES + 2 * tier + 1] > left_s + INSTANT_S or newest >= stop_step:
            newest -= interval  # Rule 5; the write before it has ended, by rule 3.
        if newest > resumed:
            first = (resumed // interval + 1) * interval if job.rolls_back else newest
            add_copies(run, job, tiers, tier, first, newest)
