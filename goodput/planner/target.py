"""The reverse question: what stall, restart or failure rate would reach a given goodput."""

import copy
from collections.abc import Callable
from dataclasses import replace

from goodput.formats.plan import Route, TargetGoodput
from goodput.planner.baseline import Baseline
from goodput.planner.variations import failure_rate_times, recovery_changed
from goodput.scenarios.loading import changed
from goodput.system.system import System

_NEARLY_NEVER = 1e-6
"""Stands for a failure rate of zero."""


def routes_to(base: Baseline, goodput: float) -> TargetGoodput:
    """Change each input alone, planning the intervals anew for every value tried."""
    if base.outcome.goodput >= goodput:
        return TargetGoodput(goodput=goodput, reached=True, routes=())
    system, scenario = base.system, base.system.scenario

    def stalls(factor: float) -> System:
        scaled = copy.copy(system)
        in_use = {choice.tier.name: [choice.costs] for choice in base.choices}
        scaled.options = {
            name: [replace(costs, stall_s=factor * costs.stall_s) for costs in options]
            for name, options in (system.options | in_use).items()
        }
        return scaled

    def restarts(factor: float) -> System:
        return System(
            changed(scenario, recovery_changed(scenario, "restart", lambda s: factor * s))
        )

    def rates(factor: float) -> System:
        return System(changed(scenario, failure_rate_times(scenario, max(factor, _NEARLY_NEVER))))

    weights = system.hazards.rates_per_s
    restarts_s = [kind.restart_s * w for kind, w in zip(system.hazards.kinds, weights, strict=True)]
    routes = []
    for name, current_s, vary in (
        ("stall", sum(choice.costs.stall_s for choice in base.choices), stalls),
        ("restart", sum(restarts_s) / (sum(weights) or 1), restarts),
        ("mtbf", system.hazards.mtbf_s, rates),
    ):
        if current_s is not None:
            ideal = base.alternative(vary(0.0)).outcome.goodput
            factor = _largest_factor(base, vary, goodput) if ideal >= goodput else 0.0
            required_s = factor and (current_s / factor if name == "mtbf" else current_s * factor)
            routes.append(
                Route(
                    input=name,
                    current_s=current_s,
                    required_s=required_s or None,
                    best_goodput=ideal,
                )
            )
    return TargetGoodput(goodput=goodput, reached=False, routes=tuple(routes))


def _largest_factor(base: Baseline, vary: Callable[[float], System], goodput: float) -> float:
    """To within about 1%, on the side that reaches the target; 0 if only the ideal does."""

    def reaches(factor: float) -> bool:
        return base.alternative(vary(factor)).outcome.goodput >= goodput

    good, bad = 0.25, 1.0
    while not reaches(good):
        good, bad = good / 4, good
        if good < _NEARLY_NEVER:
            return 0.0
    for _ in range(7):
        middle = (good * bad) ** 0.5
        good, bad = (middle, bad) if reaches(middle) else (good, middle)
    return good
