"""A plan's goodput when a trainer cannot follow it to the letter."""

import copy
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from goodput.costs.save_costs import SaveCosts
from goodput.errors import InputError
from goodput.formats.plan import PlanFile
from goodput.formats.tier import Tier
from goodput.planner.search import search
from goodput.planner.trials import fresh
from goodput.scenarios.loading import changed, scenario_in_force
from goodput.system.system import Choice, Choices, System


def planned_choices(plan: PlanFile) -> tuple[System, Choices]:
    """The plan's scenario worked out, and its recommendation as choices in it."""
    system = System(plan.scenario)
    tiers = {tier.name: tier for tier in plan.scenario.tiers}
    choices = []
    for planned in plan.tiers:
        options = system.options.get(planned.name, ())
        if not (costs := next((c for c in options if c.mode == planned.mode), None)):
            raise InputError(
                f"the plan's scenario has no tier {planned.name} in mode {planned.mode}. "
                "Make the plan again."
            )
        choices.append(Choice(tiers[planned.name], costs, planned.interval_steps, planned.keep))
    return system, tuple(choices)


def goodput_with(
    plan: PlanFile,
    intervals: Mapping[str, int],
    *,
    synchronous: bool = False,
    keep: Mapping[str, int | None] | None = None,
) -> float:
    """The goodput with only the named tiers, at these intervals, on the plan's own runs."""
    system = _reduced(plan, intervals, synchronous)
    choices, unit = [], 1
    for tier in system.scenario.tiers:
        unit *= max(1, round(intervals[tier.name] / unit))
        kept = (keep or {}).get(tier.name, tier.keep)
        choices.append(Choice(tier, system.options[tier.name][0], unit, kept or None))
    return fresh(system.setup(tuple(choices)), plan.seed, plan.runs, plan.failures + 1).goodput


def best_intervals(
    plan: PlanFile, tiers: Iterable[str], *, synchronous: bool = False, multiple_of: int = 1
) -> dict[str, int]:
    """The best intervals for the named tiers alone."""
    system = _reduced(plan, tiers, synchronous, multiple_of)
    best = search(system, plan.seed, quick=True, every_tier=True)
    return {choice.tier.name: choice.interval_steps for choice in best.choices}


def _reduced(
    plan: PlanFile, names: Iterable[str], synchronous: bool, multiple_of: int = 1
) -> System:
    scenario, wanted = scenario_in_force(plan), set(names)
    if multiple_of > 1:
        unit = math.lcm(multiple_of, scenario.limits.multiple_of_steps)
        scenario = changed(scenario, {"limits.multiple_of_steps": unit})
    whole, asked = System(scenario), System(plan.scenario)
    tiers: list[Tier] = []
    options: dict[str, list[SaveCosts]] = {}
    for tier in (tier for tier in scenario.tiers if tier.name in wanted):
        costs = whole.options[tier.name][0]
        if tier.drains_from and (synchronous or tier.drains_from not in wanted):
            # Written straight from the trainer, it stalls as the first tier of its chain did.
            first = tier
            while first.drains_from:
                first = next(t for t in scenario.tiers if t.name == first.drains_from)
            source = whole.options[first.name][0]
            costs = replace(costs, mode="async", stall_s=source.stall_s)
            tier = tier.model_copy(update={"drains_from": None})
        if synchronous and costs.persist_s:
            costs = _synchronous(costs, asked, tier)
        tiers.append(tier)
        options[tier.name] = [costs]
    reduced = copy.copy(whole)
    reduced.scenario, reduced.options = scenario.model_copy(update={"tiers": tuple(tiers)}), options
    return reduced


def _synchronous(costs: SaveCosts, asked: System, tier: Tier) -> SaveCosts:
    """The tier's own sharded synchronous costs where it has them, or else its write as stall."""
    own = [c for c in asked.options[tier.name] if c.mode in ("sync", "dcp-sync")]
    return (
        own[0] if own else SaveCosts("sync", costs.stall_s + costs.persist_s, load_s=costs.load_s)
    )
