"""Replaying a recorded trace for a job of any size."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from goodput.failures.events import Draw, Events, Floats, Ints
from goodput.failures.repair import RepairTime
from goodput.formats.trace import Trace


@dataclass(frozen=True)
class Replay:
    """A trace from a random start, wrapping around.

    A job smaller than the fleet gets a random subset of its nodes, and a larger one several
    independently shifted copies. A failure of the whole cluster hits a job of any size once.
    """

    source: int
    trace: Trace = field(hash=False)
    fleet_nodes: int
    job_nodes: int
    first_kind: int
    cluster_wide: tuple[bool, ...]
    """For each of the trace's causes."""
    repair: RepairTime | None
    """For records that have no repair time. Without it they borrow one from another record."""
    stretch: float = 1.0
    """Times are multiplied by this, to replay a cluster that fails less or more often."""
    is_random = True

    @cached_property
    def weights(self) -> tuple[float, ...]:
        """For each cause, the records that reach the job in one pass of the trace, on average."""
        counts = np.bincount(self._cause, minlength=len(self.cluster_wide))
        copies = np.where(self.cluster_wide, 1.0, self.job_nodes / self.fleet_nodes)
        return tuple((counts * copies).tolist())

    @property
    def rate_per_s(self) -> float:
        """Records a second that reach the job."""
        return sum(self.weights) / self._span_s

    @cached_property
    def mtbf_s(self) -> float:
        """The mean time between the job's failures, with those of one instant counted once."""
        _, instant, sizes = np.unique(self._time_s, return_inverse=True, return_counts=True)
        whole, part = divmod(self.job_nodes / self.fleet_nodes, 1)
        hits = whole + 1 - (1 - part) ** sizes
        hits[instant[self._everywhere]] = 1
        return self._span_s / float(hits.sum())

    def draw(self, request: Draw) -> Events:
        """The failures before `request.until_s`."""
        runs = [self._run(request, int(run)) for run in request.runs]
        offsets = np.cumsum([0, *(len(time_s) for time_s, _, _ in runs)])
        time_s, record, repair_s = (np.concatenate(column) for column in zip(*runs, strict=True))
        kind = (self.first_kind + self._cause[record]).astype(np.int32)
        # The records already leave out nodes that were down, so each finds the job (node 0).
        node = np.zeros(len(time_s) if request.counts_nodes else 0)
        return Events(offsets, time_s, kind, node, repair_s[: len(node)])

    def _run(self, request: Draw, run: int) -> tuple[Floats, Ints, Floats]:
        random = np.random.default_rng([self.source, run, request.seed])
        span_s, count = self._span_s, len(self._time_s)
        parts = []
        for left in range(self.job_nodes, 0, -self.fleet_nodes):
            start_s = random.random() * span_s
            chosen = self._chosen(random, left)
            chosen[self._everywhere] = left == self.job_nodes
            records = np.flatnonzero(chosen)
            laps = np.arange(math.ceil((start_s + request.until_s) / span_s))
            time_s = (self._time_s[records] + (laps * span_s - start_s)[:, None]).ravel()
            inside = (time_s >= 0) & (time_s < request.until_s)
            repair_s = self._repairs(random) if request.counts_nodes else np.zeros(count)
            record = np.tile(records, len(laps))[inside]
            parts.append((time_s[inside], record, repair_s[record]))
        time_s, record, repair_s = (np.concatenate(column) for column in zip(*parts, strict=True))
        order = np.argsort(time_s, kind="stable")
        return time_s[order], record[order], repair_s[order]

    def _chosen(self, random: np.random.Generator, nodes: int) -> NDArray[np.bool_]:
        """Which records fall on `nodes` nodes of the fleet."""
        if nodes >= self.fleet_nodes:
            return np.ones(len(self._node), bool)
        place = random.choice(self.fleet_nodes, self._node.max() + 1, replace=False)
        named = self._node >= 0
        places = np.empty(len(self._node), np.int64)
        places[named] = place[self._node[named]]
        places[~named] = random.integers(self.fleet_nodes, size=len(places) - int(named.sum()))
        return places < nodes

    def _repairs(self, random: np.random.Generator) -> Floats:
        repair_s = self.recorded_repair_s.copy()
        unknown = np.isnan(repair_s)
        if self.repair:
            repair_s[unknown] = self.repair.at(random.random(int(unknown.sum())))
        elif unknown.all():
            repair_s[:] = 0.0  # Only where none takes a node out; see `system.sources`.
        else:
            repair_s[unknown] = random.choice(repair_s[~unknown], int(unknown.sum()))
        return repair_s

    @cached_property
    def recorded_repair_s(self) -> Floats:
        """NaN where a record has none."""
        return np.array(self.trace.repair_s, np.float64)

    @cached_property
    def _time_s(self) -> Floats:
        return self.stretch * np.array(self.trace.time_s, np.float64)

    @property
    def _span_s(self) -> float:
        return self.stretch * self.trace.span_s

    @cached_property
    def _cause(self) -> Ints:
        return np.array(self.trace.cause, np.int64)

    @cached_property
    def _everywhere(self) -> Ints:
        return np.flatnonzero(np.array(self.cluster_wide)[self._cause])

    @cached_property
    def _node(self) -> Ints:
        """Named nodes numbered without gaps from 0, and -1 for the rest."""
        node = np.array([-1, *(-1 if n is None else n for n in self.trace.node)], np.int64)
        return np.unique(node, return_inverse=True)[1][1:].astype(np.int64) - 1
