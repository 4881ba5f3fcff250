"""The compiled engine's clock for the whole model. Its cost grows with the number of failures."""

from collections.abc import Sequence

import numpy as np

from goodput.compiling import kernel, plain
from goodput.engines import cycles
from goodput.engines.copies import destroy, resume_tier
from goodput.engines.nodes import can_grow_s, resize, up_again_s
from goodput.engines.rules import (
    end_final_save,
    final_save_s,
    finds_job,
    first_surviving,
    heeds,
    last_due,
    last_step_before,
    pace_s,
    strike,
    train_to,
)
from goodput.engines.setup import INSTANT_S, NODE, NONE, JobNumbers, Kind, Tiers
from goodput.engines.state import (
    DETECT,
    FAST_FORWARD,
    LOAD,
    NODE_WAIT,
    NOTICE,
    PLANNED_STOP,
    QUEUE,
    REGROW,
    RESTART,
    Run,
    begin,
    blame,
    end,
)
from goodput.failures.events import Events, Floats, Ints

(
    _TRAINING,
    _LAST_STEP,
    _FINAL_SAVE,
    _HALTED,
    _DETECTING,
    _QUEUED,
    _SHORT_OF_NODES,
    _RESTARTING,
    _LOADING,
    _FORWARDING,
) = range(10)


@plain
def _next_phase(
    run: Run,
    job: JobNumbers,
    tiers: Tiers,
    repairs: Floats,
    phase: int,
    line: int,
    saves_to: int,
    now_s: float,
) -> tuple[int, int, float]:
    """What follows a phase that is not training: the next one, its ledger line and its end."""
    growing = line == REGROW
    if phase == _DETECTING and run.down_until_s > now_s:
        return _QUEUED, QUEUE, run.down_until_s
    if phase in (_DETECTING, _QUEUED):
        enough_s = up_again_s(run, job, repairs, job.min_nodes)
        if enough_s > now_s:
            return _SHORT_OF_NODES, NODE_WAIT, enough_s
    if phase in (_DETECTING, _QUEUED, _SHORT_OF_NODES):
        resize(run, job, repairs, now_s)
        return _RESTARTING, RESTART, now_s + run.restart_s
    if phase == _RESTARTING:
        return _LOADING, line if growing else LOAD, now_s + tiers[resume_tier(run, tiers)].load_s
    if phase == _LOADING and job.fast_forward_s:
        forwarded_s = now_s + job.fast_forward_s * run.position
        return _FORWARDING, line if growing else FAST_FORWARD, forwarded_s
    if phase != _FINAL_SAVE:
        return _TRAINING, line, np.nan
    end_final_save(run, job, tiers, saves_to)
    if not growing:
        return _HALTED, line, np.inf
    destroy(run, tiers, NODE)
    resize(run, job, repairs, now_s)
    return _RESTARTING, REGROW, now_s + job.restart_s


@plain
def _stop_step(
    table: Floats, starts: Ints, run: Run, job: JobNumbers, tiers: Tiers, wait_s: float
) -> int:
    """Where undisturbed training stops: at the end, or to grow once `wait_s` has passed."""
    tier = first_surviving(tiers, NODE)
    if tier == NONE:
        return job.steps
    resumed, wait_s = int(run.position), min(wait_s, 2e12 * pace_s(run, job))
    step = cycles.first_reached_after(table, starts, tiers, pace_s(run, job), resumed, tier, wait_s)
    return min(step, job.steps)


@kernel
def run_general(
    jobs: Sequence[JobNumbers],
    tiers: Tiers,
    kinds: Sequence[Kind],
    events: Events,
    until_s: float,
    runs: Sequence[Run],
    repairs: Floats,
    tables: Floats,
    table_starts: Ints,
    table_nodes: Ints,
    rows: Floats,
) -> None:
    """Fill `rows`, one per run. The arguments from `runs` to `table_nodes` are scratch space.

    A shrunk job has another pace, so another table: `table_nodes` says which size each is for.
    """
    job, run = jobs[0], runs[0]
    table, starts = tables[0], table_starts[0]
    for index in range(len(rows)):
        begin(run, job)
        event, last_event = events.offsets[index], events.offsets[index + 1]
        # A phase is booked when it ends or is cut short. The end of training is worked out only
        # when it could come before the next event, and is NaN until then.
        phase, line, now_s, end_s = _TRAINING, 0, 0.0, np.nan
        saves_to, stop_step, finished = NONE, job.steps, False
        while True:
            at_cap = event == last_event or events.time_s[event] >= until_s
            next_s = until_s if at_cap else events.time_s[event]
            if phase == _TRAINING and np.isnan(end_s):
                if table_nodes[len(tables)] != run.active_nodes:
                    slot = (job.nodes - run.active_nodes) // job.replica_nodes % len(tables)
                    table, starts = tables[slot], table_starts[slot]
                    if table_nodes[slot] != run.active_nodes:
                        cycles.build(table, starts, tiers, pace_s(run, job))
                    table_nodes[slot] = table_nodes[len(tables)] = run.active_nodes
                resumed = run.reached_step = int(run.position)
                stop_step, grow_s = job.steps, can_grow_s(run, job, repairs)
                if min(grow_s, now_s + (job.steps - resumed) * job.step_s) <= next_s + INSTANT_S:
                    if grow_s < np.inf:
                        stop_step = _stop_step(table, starts, run, job, tiers, grow_s - now_s)
                    pace = pace_s(run, job)
                    end_s = now_s + cycles.time_to_s(table, starts, tiers, pace, resumed, stop_step)

            ends = end_s <= next_s + INSTANT_S  # Rule 9.
            node = repair_s = 0.0
            if not ends and not at_cap:
                kind = kinds[events.kind[event]]
                if job.spares != NONE:
                    node, repair_s = events.node[event], events.repair_s[event]
                ignored = kind.notice_s > 0 and not (
                    phase == _TRAINING and heeds(run, job, tiers, kind)
                )
                if ignored or not finds_job(run, job, repairs, kind, next_s, node):
                    event += 1
                    continue

            spent_s = max((end_s if ends else next_s) - now_s, 0.0)
            now_s += spent_s
            if phase == _TRAINING:
                cycles.train_for(table, starts, run, job, tiers, spent_s, stop_step)
            elif phase == _LAST_STEP:
                train_to(run, job, run.position + spent_s / pace_s(run, job))
            else:
                blame(run, line, run.cause, spent_s)

            if ends and phase > _LAST_STEP:
                phase, line, end_s = _next_phase(
                    run, job, tiers, repairs, phase, line, saves_to, now_s
                )
            elif ends:
                train_to(run, job, float(stop_step))
                finished = stop_step == job.steps
                if finished:
                    break
                if phase == _TRAINING:
                    line, saves_to = REGROW, last_due(tiers, stop_step)
                phase, end_s = _FINAL_SAVE, now_s + final_save_s(tiers, saves_to)
            elif at_cap:
                break
            else:
                kind = kinds[events.kind[event]]
                event += 1
                if kind.notice_s:
                    run.cause, stop_step = kind.cause, last_step_before(run, job, tiers, kind)
                    line = PLANNED_STOP if kind.planned else NOTICE
                    phase, saves_to = _LAST_STEP, first_surviving(tiers, kind.scope)
                    end_s = now_s + (stop_step - run.position) * pace_s(run, job)
                else:
                    strike(run, job, tiers, repairs, kind, now_s, repair_s)
                    phase, line, end_s = _DETECTING, DETECT, run.detected_s
        end(run, job, now_s, finished)
        for column in range(rows.shape[1]):
            rows[index, column] = run.row[column]
