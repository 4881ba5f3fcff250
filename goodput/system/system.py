"""A scenario with everything worked out but the choices that a plan makes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from goodput.costs.options import save_options
from goodput.costs.save_costs import SaveCosts
from goodput.engines import rules
from goodput.engines.setup import (
    CLUSTER,
    INSTANT_S,
    KEEP_ALL,
    NONE,
    JobNumbers,
    Kind,
    Setup,
    TierNumbers,
    Tiers,
)
from goodput.errors import InputError, located
from goodput.failures.timed import Periodic, Warnings
from goodput.formats.fields import SCOPES
from goodput.formats.scenario import Scenario
from goodput.formats.tier import Tier
from goodput.quantities import YEAR_S
from goodput.spelling import format_duration, format_number
from goodput.system.sources import Noticed, hazards_of

MAX_EVENTS_IN_LENGTH = 250_000
"""Failures and stops within the job's undisturbed length."""
MAX_EVENTS_IN_RUN = 20 * MAX_EVENTS_IN_LENGTH
MAX_INTERVAL_RATIO = 200_000
"""The last tier's interval over the first's."""


@dataclass(frozen=True)
class Choice:
    """How one tier is used."""

    tier: Tier
    costs: SaveCosts
    interval_steps: int
    keep: int | None = None
    """None keeps every copy."""


Choices = tuple[Choice, ...]
"""The tiers in use, fastest first."""


class System:
    """The job, its hazards and its ways to save."""

    def __init__(self, scenario: Scenario, lenient: bool = False) -> None:
        """`lenient` waives the limit on failures, for a variation of a scenario that met it."""
        self.scenario = scenario
        counts_nodes = scenario.recovery.spares is not None or scenario.elastic is not None
        self.hazards = hazards_of(scenario, counts_nodes)
        self.job = _job_numbers(scenario, counts_nodes, self.hazards.kinds)
        self.options: dict[str, list[SaveCosts]] = {}
        for tier in scenario.tiers:
            with located(f"tiers.{tier.name}"):
                self.options[tier.name] = save_options(scenario.job, tier)
        stops = scenario.scheduler
        self.stops = {
            name: (up_s, down_s or 0.0)
            for name, up_s, down_s in (
                ("time limit", stops.time_limit_s, stops.queue_s),
                ("maintenance", stops.maintenance_every_s, stops.maintenance_s),
            )
            if up_s
        }
        self.max_wall_s = self._max_wall_s(lenient)

    @property
    def length_s(self) -> float:
        """Steps x step time."""
        return self.job.steps * self.job.step_s

    @property
    def paid_nodes_share(self) -> float:
        """The nodes paid for, spares included, over the job's."""
        return 1 + max(self.job.spares, 0) / self.job.nodes

    def gpu_hours(self, wall_s: float) -> float | None:
        """What this much wall time takes of all the GPUs paid for."""
        gpus = self.scenario.job.gpus
        return gpus * self.paid_nodes_share * wall_s / 3600 if gpus else None

    def money(self, gpu_hours: float | None) -> float | None:
        """What these GPU-hours cost."""
        price = self.scenario.job.gpu_hour_price
        return None if gpu_hours is None or price is None else gpu_hours * price

    def ledger_costs(self, ledger_s: dict[str, float]) -> dict[str, Any]:
        """A result's `ledger_gpu_hours` and `ledger_money`; None where the scenario cannot tell."""
        hours = {line: self.gpu_hours(seconds) for line, seconds in ledger_s.items()}
        money = {line: self.money(gpu_hours) for line, gpu_hours in hours.items()}
        return {
            "ledger_gpu_hours": None if None in hours.values() else hours,
            "ledger_money": None if None in money.values() else money,
        }

    def tier_figures(self, choice: Choice) -> dict[str, Any]:
        """What a result says of a tier in use."""
        tier, costs, size_bytes = choice.tier, choice.costs, self.scenario.job.size_bytes
        interval_s = choice.interval_steps * self.job.step_s
        copies = choice.keep + 1 if choice.keep else (self.job.steps - 1) // choice.interval_steps
        return {
            "name": tier.name,
            "mode": costs.mode,
            "interval_steps": choice.interval_steps,
            "interval_s": interval_s,
            "keep": choice.keep,
            "survives": tier.survives,
            "drains_from": tier.drains_from,
            "stall_s": costs.stall_s,
            "persist_s": costs.persist_s,
            "slowdown": costs.slowdown,
            "load_s": costs.load_s,
            "space_bytes": size_bytes and size_bytes * copies,
            "host_memory_bytes": costs.host_memory_bytes,
            "write_bytes_per_s": size_bytes and size_bytes / interval_s,
        }

    def setup(self, choices: Choices) -> Setup:
        """The engines' input."""
        tiers = tier_numbers(choices)
        if tiers[-1].interval_steps > MAX_INTERVAL_RATIO * tiers[0].interval_steps:
            raise InputError(
                f"the last tier's interval ({tiers[-1].interval_steps:,} steps) is over "
                f"{MAX_INTERVAL_RATIO:,} times the first's. Bring them closer."
            )
        kinds, streams = list(self.hazards.kinds), list(self.hazards.streams)
        causes = list(self.hazards.causes)
        noticed = list(self.hazards.noticed)
        for name, (up_s, down_s) in self.stops.items():
            # The next allocation has other nodes, so only what survives the cluster is left.
            kind = Kind(len(causes), CLUSTER, 0.0, self.job.restart_s, planned=True, down_s=down_s)
            streams.append(Periodic(up_s, down_s, len(kinds)))
            noticed.append(Noticed(streams[-1], range(len(kinds), len(kinds) + 1), math.inf))
            kinds.append(kind)
            causes.append(name if name not in causes else f"planned {name}")
        for events in noticed:
            own = [kinds[index] for index in events.kinds]
            for notice_s, later_s in pairwise((*self._notices_s(tiers, own, events.notice_s), 0.0)):
                streams.append(Warnings(events.stream, notice_s, len(kinds) - events.kinds.start))
                kinds += [replace(k, notice_s=notice_s, later_notice_s=later_s) for k in own]
        return Setup(self.job, tiers, tuple(kinds), tuple(streams), tuple(causes), self.max_wall_s)

    def _notices_s(self, tiers: Tiers, kinds: list[Kind], notice_s: float) -> list[float]:
        """When to warn the job, longest notice first: just in time for a step and a save.

        Saving any sooner would only leave it idle. An elastic job's steps can be much slower, so
        it is warned several times, and heeds the last warning that is early enough for its size.
        """
        job, reached = self.job, {rules.first_surviving(tiers, kind.scope) for kind in kinds}
        saves_s = [rules.final_save_s(tiers, tier) for tier in reached - {NONE}]
        if not saves_s or notice_s + INSTANT_S < min(saves_s):
            return []
        step_s, slowest = job.step_s / (1 - job.data_stall), job.nodes / job.min_nodes
        paces = {min(8**power, slowest) for power in range(10)}
        return sorted({min(notice_s, pace * step_s + max(saves_s)) for pace in paces}, reverse=True)

    def _max_wall_s(self, lenient: bool) -> float:
        """100 times the length or a year; less, down to 20 times, past 100,000 events."""
        rate = sum(stream.rate_per_s for _, stream in self.hazards.sources)
        rate += sum(1 / (up_s + down_s) for up_s, down_s in self.stops.values())
        given_s = self.scenario.job.max_wall_s
        for time_s, most, key in (
            (self.length_s, MAX_EVENTS_IN_LENGTH, "length"),
            (given_s or 0.0, MAX_EVENTS_IN_RUN, "max_wall"),
        ):
            if time_s * rate > most and not lenient:
                raise InputError(
                    f"with a failure or stop every {format_duration(1 / rate)}, the job's {key} "
                    f"of {format_duration(time_s)} holds {format_number(time_s * rate)} of them, "
                    f"and the limit is {most:,}. Check the rate and its unit, or shorten {key}."
                )
        affordable_s = max(20 * self.length_s, 100_000 / rate if rate else math.inf)
        wanted_s = given_s or min(max(100 * self.length_s, YEAR_S), affordable_s)
        return min(wanted_s, MAX_EVENTS_IN_RUN / rate) if rate else wanted_s


def tier_numbers(choices: Choices) -> tuple[TierNumbers, ...]:
    """The tiers in use, as the engines take them."""
    numbers: dict[str, TierNumbers] = {}
    for choice in choices:
        tier, costs = choice.tier, choice.costs
        begin_s = numbers[tier.drains_from].end_s if tier.drains_from else 0.0
        numbers[tier.name] = TierNumbers(
            interval_steps=choice.interval_steps,
            stall_s=costs.stall_s,
            begin_s=begin_s,
            end_s=begin_s + costs.persist_s,
            slowdown=costs.slowdown,
            load_s=costs.load_s,
            survives=SCOPES.index(tier.survives),
            keep=choice.keep or KEEP_ALL,
        )
    return tuple(numbers.values())


def _job_numbers(scenario: Scenario, counts_nodes: bool, kinds: Sequence[Kind]) -> JobNumbers:
    job, elastic = scenario.job, scenario.elastic
    nodes = job.nodes or 1
    # The job grows and shrinks by whole replicas that fill whole nodes.
    replica_nodes = math.lcm(job.replica_gpus or 1, job.gpus_per_node) // job.gpus_per_node

    def in_replicas(gpus: int) -> int:
        return min(nodes, math.ceil(gpus / job.gpus_per_node / replica_nodes) * replica_nodes)

    return JobNumbers(
        steps=job.total_steps,
        step_s=job.step_time_s,
        restart_s=scenario.recovery.restart_s or 0.0,
        data_stall=scenario.data.stall_share,
        fast_forward_s=scenario.data.fast_forward_s,
        nodes=nodes,
        spares=(scenario.recovery.spares or 0) if counts_nodes else NONE,
        min_nodes=in_replicas(elastic.min_gpus) if elastic else nodes,
        replica_nodes=replica_nodes,
        regrow_nodes=in_replicas(elastic.regrow_gpus or 1) if elastic else nodes,
        rolls_back=any(kind.rollback_steps for kind in kinds),
    )
