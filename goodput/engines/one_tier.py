"""The compiled engine's clock for a simple setup, where a whole incident is a few sums.

With one tier that survives everything, rules 6 to 8 come down to this: the job resumes from its
last finished save, always after the same recovery. Each stretch of training is an interval of work
and then equal cycles of stall, write and wait (rules 3 to 5), so one division finds its end.
"""

from collections.abc import Sequence

import numpy as np

from goodput.compiling import kernel, plain
from goodput.engines import state
from goodput.engines.setup import INSTANT_S, JobNumbers, Kind, Tiers
from goodput.failures.events import Events, Floats


@plain
def _clip(value: float, most: float) -> float:
    value = value if value > 0.0 else 0.0
    return value if value < most else most


@kernel
def run_one_tier(
    jobs: Sequence[JobNumbers],
    tiers: Tiers,
    kinds: Sequence[Kind],
    events: Events,
    until_s: float,
    rows: Floats,
) -> None:
    """Fill `rows`, which start as zeros, one per run."""
    job, tier = jobs[0], tiers[0]
    stall_s, persist_s, slowdown, load_s = tier.stall_s, tier.end_s, tier.slowdown, tier.load_s
    detect_s, restart_s = (kinds[0].detect_s, kinds[0].restart_s) if len(kinds) else (0.0, 0.0)
    recovery_s = detect_s + restart_s + load_s
    work_s = tier.interval_steps * job.step_s
    slowed_s = min(persist_s, work_s / (1 - slowdown))
    training_s = work_s + slowdown * slowed_s
    wait_s = max(persist_s - training_s, 0.0)
    cycle_s = stall_s + training_s + wait_s
    per_cycle = 1 / cycle_s
    all_saves = (job.steps - 1) // tier.interval_steps
    tail_s = (job.steps - all_saves * tier.interval_steps) * job.step_s
    # From the start of the last save to the end of the job, less the cycle that it stands for.
    ending_s = stall_s + tail_s + slowdown * min(persist_s, tail_s / (1 - slowdown)) - cycle_s

    for index in range(len(rows)):
        row = rows[index]
        event, last_event = np.uint64(events.offsets[index]), np.uint64(events.offsets[index + 1])
        saves_left, resumed_s, struck_s, cause = float(all_saves), 0.0, -np.inf, 0
        cycles = stalled_s = dragged_s = waited_s = lost_s = incidents = joined = 0.0
        while True:
            now_s = events.time_s[event] if event < last_event else np.inf
            last = now_s >= until_s
            needed_s = work_s + saves_left * cycle_s + ending_s if saves_left else tail_s
            finished = resumed_s + needed_s <= (until_s if last else now_s) + INSTANT_S  # Rule 9.
            if finished or last:
                now_s, last = resumed_s + needed_s if finished else until_s, True
            trained_s = now_s - resumed_s

            if trained_s <= INSTANT_S:
                same_instant = now_s <= struck_s + INSTANT_S
                if not last and (same_instant or trained_s < -restart_s - load_s - INSTANT_S):
                    joined += not same_instant  # Rule 7: it adds no time.
                    struck_s = now_s
                    event += np.uint64(1)
                    continue
                # Recovery was booked whole, so take back the part that did not happen.
                unspent_s = max(-trained_s, 0.0)
                row[state.LOAD] -= _clip(unspent_s, load_s)
                row[state.RESTART] -= _clip(unspent_s - load_s, restart_s)
                row[state.DETECT] -= _clip(unspent_s - load_s - restart_s, detect_s)
                if unspent_s:
                    row[state.CAUSES + cause] -= unspent_s
                trained_s = 0.0

            saving_s = trained_s - work_s
            whole = np.floor(_clip((saving_s + INSTANT_S) * per_cycle, 1e18))
            writing_s = saving_s - whole * cycle_s - stall_s
            part_stall_s = _clip(writing_s + stall_s, stall_s)
            part_drag_s = slowdown * _clip(writing_s, slowed_s)
            part_wait_s = _clip(writing_s - training_s, wait_s)
            saved = whole + (writing_s + INSTANT_S >= persist_s)
            unsaved_s = (
                trained_s
                - whole * (cycle_s - work_s)
                - (part_stall_s + part_drag_s + part_wait_s)
                - saved * work_s
            )
            cycles += whole
            stalled_s += part_stall_s
            dragged_s += part_drag_s
            waited_s += part_wait_s
            saves_left -= saved
            if last:
                break
            lost_s += unsaved_s
            incidents += 1
            cause = kinds[events.kind[event]].cause
            row[np.uint64(state.CAUSES + cause)] += unsaved_s + recovery_s
            struck_s, resumed_s = now_s, now_s + recovery_s
            event += np.uint64(1)

        held_s = (all_saves - saves_left) * work_s + unsaved_s
        row[state.PRODUCTIVE] = job.steps * job.step_s if finished else held_s
        row[state.STALL] = cycles * stall_s + stalled_s
        row[state.SAVE_WAIT] = cycles * wait_s + waited_s
        row[state.SLOWDOWN] = cycles * slowdown * slowed_s + dragged_s
        row[state.LOST_WORK] = lost_s
        row[state.DETECT] += incidents * detect_s
        row[state.RESTART] += incidents * restart_s
        row[state.LOAD] += incidents * load_s
        row[state.WALL], row[state.FINISHED] = now_s, finished
        row[state.FAILURES] = incidents + joined
