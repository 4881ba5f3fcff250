"""The rules that both simulators call. Only the clock is written twice.

Numbers in the docstrings are those of the rules in docs/model.md.
"""

import math

from goodput.compiling import plain
from goodput.engines.copies import add_copies, destroy, resume_tier, void_after
from goodput.engines.nodes import nodes_up, take_out
from goodput.engines.setup import CLUSTER, INSTANT_S, NODE, NONE, JobNumbers, Kind, Tiers
from goodput.engines.state import (
    DATA_STALL,
    FAILURES,
    LOST_WORK,
    ROLLBACK,
    SHRUNK,
    SKIPPED_BATCHES,
    Run,
    blame,
)
from goodput.failures.events import Floats


@plain
def pace_s(run: Run, job: JobNumbers) -> float:
    """The wall time of one step with no write in flight: data stalls and missing nodes included."""
    return job.step_s * job.nodes / ((1 - job.data_stall) * run.active_nodes)


@plain
def train_to(run: Run, job: JobNumbers, position: float) -> None:
    """Move on to `position`, and book what those steps took beyond their undisturbed time."""
    steps, whole_job_s = position - run.position, job.step_s / (1 - job.data_stall)
    run.row[DATA_STALL] += steps * (whole_job_s - job.step_s)
    run.row[SHRUNK] += steps * whole_job_s * (job.nodes / run.active_nodes - 1)
    run.position = position
    run.reached_step = math.floor(position + INSTANT_S / job.step_s)


@plain
def last_step_before(run: Run, job: JobNumbers, tiers: Tiers, kind: Kind) -> int:
    """The step that a warned job saves: the last that leaves it time, or the one under way."""
    spare_s = kind.notice_s - final_save_s(tiers, first_surviving(tiers, kind.scope))
    in_time = math.floor(run.position + (spare_s + INSTANT_S) / pace_s(run, job))
    return min(max(in_time, math.ceil(run.position - INSTANT_S / job.step_s)), job.steps)


@plain
def last_due(tiers: Tiers, step: int) -> int:
    """Rule 2. Intervals nest, so the tiers due after `step` are the first up to this one."""
    tier = NONE
    while tier + 1 < len(tiers) and step % tiers[tier + 1].interval_steps == 0:
        tier += 1
    return tier


@plain
def first_surviving(tiers: Tiers, scope: int) -> int:
    """The fastest tier that survives `scope`, or `NONE`."""
    for tier in range(len(tiers)):
        if tiers[tier].survives >= scope:
            return tier
    return NONE


@plain
def final_save_s(tiers: Tiers, last: int) -> float:
    """How long a job that is about to stop takes to save to the tiers up to `last`."""
    stalls_s = writes_s = 0.0
    for tier in range(last + 1):
        stalls_s += tiers[tier].stall_s
        writes_s = max(writes_s, tiers[tier].end_s)
    return stalls_s + writes_s


@plain
def end_final_save(run: Run, job: JobNumbers, tiers: Tiers, last: int) -> None:
    """Count the copies of a final save that has ended."""
    for tier in range(last + 1):
        add_copies(run, job, tiers, tier, run.reached_step, run.reached_step)


@plain
def heeds(run: Run, job: JobNumbers, tiers: Tiers, kind: Kind) -> bool:
    """A warning is acted on if a save that survives fits in, and a later one would be too late."""
    tier = first_surviving(tiers, kind.scope)
    save_s = final_save_s(tiers, tier) - INSTANT_S
    return (
        tier != NONE and save_s <= kind.notice_s and kind.later_notice_s < pace_s(run, job) + save_s
    )


@plain
def finds_job(
    run: Run, job: JobNumbers, repairs: Floats, kind: Kind, now_s: float, node: float
) -> bool:
    """Rule 6. A failure misses only a job that is off the cluster, or not using that node."""
    if kind.planned:
        return True
    if now_s < run.down_until_s - INSTANT_S:
        return False
    if job.spares == NONE or kind.scope == CLUSTER:
        return True
    return node * job.nodes < min(run.active_nodes, nodes_up(run, job, repairs, now_s))


@plain
def open_incident(run: Run, kind: Kind, now_s: float) -> None:
    """Rule 7. Begin an incident, or join the one that is not yet detected."""
    same_instant = now_s <= run.struck_s + INSTANT_S
    if same_instant or now_s < run.detected_s - INSTANT_S:
        run.detected_s = min(run.detected_s, now_s + kind.detect_s)
        run.restart_s = max(run.restart_s, kind.restart_s)
    else:
        run.detected_s, run.restart_s, run.cause = now_s + kind.detect_s, kind.restart_s, kind.cause
    if kind.planned:
        run.down_until_s = max(run.down_until_s, now_s + kind.down_s)
    elif not same_instant:
        run.row[FAILURES] += 1
    run.struck_s = now_s


@plain
def fall_back(run: Run, job: JobNumbers, tiers: Tiers, line: int, cause: int) -> None:
    """Rule 8. Go back to the newest copy, and book the work thrown away."""
    step = float(run.newest[resume_tier(run, tiers)])
    blame(run, line, cause, (run.position - step) * job.step_s)
    run.position = step


@plain
def strike(
    run: Run,
    job: JobNumbers,
    tiers: Tiers,
    repairs: Floats,
    kind: Kind,
    now_s: float,
    repair_s: float,
) -> None:
    """Rules 6 to 8: all that a failure does at once. Its recovery then takes time."""
    open_incident(run, kind, now_s)
    if kind.scope == NODE and job.spares != NONE:
        take_out(run, repairs, now_s + repair_s)
    destroy(run, tiers, kind.scope)
    fall_back(run, job, tiers, LOST_WORK, kind.cause)
    if kind.rollback_steps:
        void_after(run, tiers, run.reached_step - kind.rollback_steps)
        fall_back(run, job, tiers, ROLLBACK, kind.cause)
        rolled_back = run.reached_step - run.position
        run.row[SKIPPED_BATCHES] += rolled_back if kind.skip_batches == NONE else kind.skip_batches
