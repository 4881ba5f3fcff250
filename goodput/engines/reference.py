"""The SimPy engine: the readable reference for the whole model, and the source of timelines."""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import simpy

from goodput.engines import copies, nodes, rules, state
from goodput.engines.logbook import Logbook
from goodput.engines.setup import INSTANT_S, NODE, NONE, Kind, Setup
from goodput.engines.timeline import Timeline
from goodput.failures.events import Events, Floats

Process = Generator[simpy.Event, Any, None]


@dataclass(frozen=True)
class Write:
    """A background write in flight."""

    step: int
    begin_s: float
    end_s: float


class TrainingJob:
    """The life of one job. The cluster's events are a second process, which interrupts it."""

    def __init__(self, setup: Setup, events: Events, index: int, log: Logbook | None) -> None:
        self.job, self.tiers, self.kinds = setup.job, setup.tiers, setup.kinds
        self.events, self.log = events, log
        self.mine = range(events.offsets[index], events.offsets[index + 1])
        self.env = simpy.Environment()
        self.run = state.Run()
        self.repairs = np.empty(len(self.mine))
        self.writes: dict[int, Write] = {}
        self.is_training = True
        state.begin(self.run, self.job)

    def simulate(self, until_s: float) -> Floats:
        """Run until the last step or `until_s`, and return the row of results."""
        self.life = self.env.process(self.live())
        self.env.process(self.cluster(until_s))
        self.env.run(self.life)
        return self.run.row

    def live(self) -> Process:
        """Train and save until the last step, recovering from whatever interrupts."""
        next_up, finished = self.train_and_save(), True
        while True:
            try:
                yield from next_up
                break
            except simpy.Interrupt as interrupt:
                self.drop_writes()
                if interrupt.cause is None:
                    finished = False
                    break
                kind, repair_s = interrupt.cause
                next_up = self.heed(kind) if kind.notice_s else self.recover(kind, repair_s)
        state.end(self.run, self.job, self.env.now, finished)
        if self.log:
            self.log.event(self.env.now, "finish" if finished else "cap", self.run.position)

    def cluster(self, until_s: float) -> Process:
        """Interrupt the job with each event that finds it, and at the cap on wall time."""
        events, counts_nodes = self.events, self.job.spares != NONE
        for index in self.mine:
            if events.time_s[index] >= until_s:
                break
            yield from self.after_all_else(float(events.time_s[index]))
            kind = self.kinds[events.kind[index]]
            node, repair_s = (
                (events.node[index], events.repair_s[index]) if counts_nodes else (0, 0)
            )
            heeded = self.is_training and rules.heeds(self.run, self.job, self.tiers, kind)
            if kind.notice_s and not heeded:
                continue
            if rules.finds_job(self.run, self.job, self.repairs, kind, self.env.now, node):
                self.life.interrupt((kind, float(repair_s)))
        yield from self.after_all_else(until_s)
        self.life.interrupt(None)

    def after_all_else(self, time_s: float) -> Process:
        """Rule 9: wait for `time_s`, and for whatever ends at that instant."""
        yield self.env.timeout(max(time_s - self.env.now, 0))
        while self.env.peek() <= time_s + INSTANT_S:
            yield self.env.timeout(self.env.peek() - self.env.now)

    def train_and_save(self) -> Process:
        """Rules 1 and 2."""
        interval = self.tiers[0].interval_steps
        while True:
            self.is_training = True
            step = min((int(self.run.position) // interval + 1) * interval, self.job.steps)
            yield from self.train_to(step)
            if step == self.job.steps:
                return
            last = rules.last_due(self.tiers, step)
            yield from self.regrow(last) if self.grows_now(last) else self.save(step, last)

    def train_to(self, step: int) -> Process:
        """Rule 4: train in stretches of even speed, which end where a write begins or ends."""
        run, pace_s = self.run, rules.pace_s(self.run, self.job)
        while run.position < step:
            start_s, position = self.env.now, run.position
            slowdown, change_s = self.drag()
            needed_s = (step - position) * pace_s / (1 - slowdown)
            arrives = start_s + needed_s <= change_s
            try:
                yield self.env.timeout(needed_s if arrives else change_s - start_s)
            except simpy.Interrupt:
                arrives = False
                raise
            finally:
                spent_s = self.env.now - start_s
                reached = step if arrives else position + spent_s * (1 - slowdown) / pace_s
                run.row[state.SLOWDOWN] += spent_s * slowdown
                rules.train_to(run, self.job, min(reached, step))
                if self.log:
                    self.log.trained(start_s, self.env.now, position, run, slowdown)

    def drag(self) -> tuple[float, float]:
        """The largest slowdown among the writes under way, and when that may next change."""
        self.count_ended_writes()
        slowdown, change_s = 0.0, math.inf
        for tier, write in self.writes.items():
            if write.begin_s > self.env.now + INSTANT_S:
                change_s = min(change_s, write.begin_s)
            else:
                slowdown = max(slowdown, self.tiers[tier].slowdown)
                change_s = min(change_s, write.end_s)
        return slowdown, change_s

    def save(self, step: int, last: int) -> Process:
        """Rule 3: wait for the earlier writes, stall tier by tier, then start all the writes."""
        due = range(last + 1)
        ends_s = [self.writes[tier].end_s for tier in due if tier in self.writes]
        yield from self.spend(state.SAVE_WAIT, max(ends_s, default=0) - self.env.now)
        self.count_ended_writes()
        for tier in due:
            if self.log:
                self.log.event(self.env.now, "save", step, tier)
            yield from self.spend(state.STALL, self.tiers[tier].stall_s, tier)
        for tier in due:
            begin_s, end_s = self.tiers[tier].begin_s, self.tiers[tier].end_s
            self.writes[tier] = Write(step, self.env.now + begin_s, self.env.now + end_s)

    def count_ended_writes(self) -> None:
        """Rule 5: a copy counts once its write has ended."""
        for tier, write in list(self.writes.items()):
            if write.end_s <= self.env.now + INSTANT_S:
                del self.writes[tier]
                copies.add_copies(self.run, self.job, self.tiers, tier, write.step, write.step)
                if self.log:
                    self.log.event(write.end_s, "copy", write.step, tier)

    def drop_writes(self) -> None:
        """Rule 6: a half-written checkpoint cannot be loaded."""
        self.count_ended_writes()
        if self.log:
            for tier, write in self.writes.items():
                self.log.event(self.env.now, "drop", write.step, tier)
        self.writes.clear()
        self.is_training = False

    def recover(self, kind: Kind, repair_s: float) -> Process:
        """Rules 7 and 8: detect, get nodes, restart, load, and train on."""
        run, job, env = self.run, self.job, self.env
        position, rolled_back_s = run.position, run.row[state.ROLLBACK]
        rules.strike(run, job, self.tiers, self.repairs, kind, env.now, repair_s)
        if self.log:
            rolled_back = (run.row[state.ROLLBACK] - rolled_back_s) / job.step_s
            self.log.struck(env.now, kind, position, run.position, rolled_back)
        yield from self.spend(state.DETECT, run.detected_s - env.now)
        yield from self.spend(state.QUEUE, run.down_until_s - env.now)
        enough_s = nodes.up_again_s(run, job, self.repairs, job.min_nodes)
        yield from self.spend(state.NODE_WAIT, enough_s - env.now)
        yield from self.start_up(run.restart_s, (state.RESTART, state.LOAD, state.FAST_FORWARD))
        yield from self.train_and_save()

    def start_up(self, restart_s: float, lines: Sequence[int]) -> Process:
        """Restart on the nodes that are up, load the newest copy, and fast-forward the loader."""
        run = self.run
        nodes.resize(run, self.job, self.repairs, self.env.now)
        tier = copies.resume_tier(run, self.tiers)
        yield from self.spend(lines[0], restart_s)
        yield from self.spend(lines[1], self.tiers[tier].load_s, tier)
        yield from self.spend(lines[2], self.job.fast_forward_s * run.position)
        rules.train_to(run, self.job, run.position)
        if self.log:
            self.log.event(self.env.now, "resume", run.position, tier)

    def heed(self, kind: Kind) -> Process:
        """On a warning: train while there is time, save where it will survive, and wait."""
        self.run.cause = kind.cause
        if self.log:
            self.log.struck(self.env.now, kind, self.run.position, None, 0.0)
        step = rules.last_step_before(self.run, self.job, self.tiers, kind)
        yield from self.train_to(step)
        if step < self.job.steps:
            rules.train_to(self.run, self.job, step)
            line = state.PLANNED_STOP if kind.planned else state.NOTICE
            yield from self.final_save(line, rules.first_surviving(self.tiers, kind.scope))
            yield from self.spend(line, math.inf)

    def grows_now(self, last_due: int) -> bool:
        """A shrunk job grows at a save that new nodes can read, once enough of them are back."""
        back_s = nodes.can_grow_s(self.run, self.job, self.repairs)
        return (
            back_s <= self.env.now + INSTANT_S
            and NONE < rules.first_surviving(self.tiers, NODE) <= last_due
        )

    def regrow(self, last: int) -> Process:
        """Save, and start again on more nodes. Copies tied to the old nodes are of no use then."""
        self.drop_writes()
        yield from self.final_save(state.REGROW, last)
        copies.destroy(self.run, self.tiers, NODE)
        yield from self.start_up(self.job.restart_s, [state.REGROW] * 3)

    def final_save(self, line: int, last: int) -> Process:
        """Save to the tiers up to `last`, and wait until all is written."""
        yield from self.spend(line, rules.final_save_s(self.tiers, last), last)
        rules.end_final_save(self.run, self.job, self.tiers, last)
        if self.log:
            for tier in range(last + 1):
                self.log.event(self.env.now, "copy", self.run.position, tier)

    def spend(self, line: int, seconds: float, tier: int | None = None) -> Process:
        """Let time pass on one ledger line. What has passed stays there if it is interrupted."""
        start_s, cause = self.env.now, self.run.cause
        if seconds <= 0:
            return
        try:
            yield self.env.timeout(seconds)
        finally:
            if line in (state.STALL, state.SAVE_WAIT):
                self.run.row[line] += self.env.now - start_s
            else:
                state.blame(self.run, line, cause, self.env.now - start_s)
            if self.log:
                self.log.spent(line, start_s, self.env.now, self.run, tier)


def run_all(setup: Setup, events: Events, until_s: float) -> Floats:
    """One row of results for each run in `events`."""
    columns = state.CAUSES + len(setup.causes)
    jobs = (TrainingJob(setup, events, index, None) for index in range(len(events.offsets) - 1))
    return np.array([job.simulate(until_s)[:columns] for job in jobs])


def record(setup: Setup, events: Events, until_s: float, tier_names: Sequence[str]) -> Timeline:
    """The timeline of the first run in `events`."""
    log = Logbook(setup, tier_names)
    return log.timeline(TrainingJob(setup, events, 0, log).simulate(until_s))
