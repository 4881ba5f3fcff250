"""How many spare nodes get the most goodput from all the nodes paid for."""

import math
from dataclasses import replace

from goodput.engines.setup import NODE, Setup
from goodput.errors import InputError
from goodput.formats.plan import SpareOption, Spares
from goodput.planner.baseline import Baseline
from goodput.planner.trials import Trials
from goodput.scenarios.loading import changed
from goodput.system.system import System

_EVENTS = 60_000


def recommend_spares(base: Baseline) -> Spares | None:
    """None unless the scenario has node failures and says how long their repairs take."""
    scenario = base.system.scenario
    if not scenario.job.gpus or not any(kind.scope == NODE for kind in base.system.hazards.kinds):
        return None
    try:
        counting = System(changed(scenario, {"recovery.spares": scenario.recovery.spares or 0}))
    except InputError:  # Some source has no repair time.
        return None
    setup, nodes = counting.setup(base.choices), counting.job.nodes

    def with_spares(count: int) -> Setup:
        return replace(setup, job=replace(setup.job, spares=count))

    def option(trials: Trials, count: int) -> SpareOption:
        goodput = trials.run(with_spares(count)).goodput
        return SpareOption(
            spares=count, goodput=goodput, paid_goodput=goodput / (1 + count / nodes)
        )

    plenty = with_spares(100 * nodes)
    trials = Trials(plenty, base.seed, _EVENTS)
    paid: dict[int, float] = {}

    def try_out(*counts: int) -> int:
        paid.update({n: option(trials, n).paid_goodput for n in counts if n >= 0 and n not in paid})
        return max(paid, key=lambda count: (paid[count], -count))

    # Paid goodput cannot pass that of endless spares over their cost, which bounds the climb.
    ceiling, count = trials.run(plenty).goodput, 1
    best = try_out(0)
    while count < 100 * nodes and ceiling / (1 + count / nodes) > paid[best]:
        best, count = try_out(count), 2 * count
    stride = max(1, best // 2)
    while stride:
        moved = try_out(best - stride, best + stride)
        best, stride = moved, stride if moved != best else stride // 2
    shown = {best // 2, best, math.ceil(1.5 * best) + (not best), scenario.recovery.spares or 0}
    reported = Trials(plenty, base.seed, _EVENTS, first_run=0)
    return Spares(recommended=best, options=tuple(option(reported, n) for n in sorted(shown)))
