"""A plan's job on other numbers of GPUs, and with other failure rates and save costs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

from goodput.costs.save_costs import SaveCosts
from goodput.errors import InputError
from goodput.formats.base import Notice
from goodput.formats.plan import PlanFile
from goodput.planner.search import search
from goodput.planner.sweeping import SPARES_SCALED, sweep
from goodput.planner.trials import fresh
from goodput.planner.variations import failure_rate_times
from goodput.results.sweep import Sweep, SweepRow
from goodput.scenarios.loading import changed
from goodput.spelling import counted
from goodput.system.system import System

SIZES = tuple(2**power for power in range(3, 18))
"""8 to 131,072 GPUs."""
HOPELESS = 0.01
"""Below this goodput a larger job shows nothing new, and is the slowest of all to simulate."""


@dataclass(frozen=True)
class Sizes:
    """The sizes that could be planned, and why the others are missing."""

    sweep: Sweep | None
    notes: tuple[str, ...]


def at_other_sizes(plan: PlanFile, on_progress: Callable[[float], object]) -> Sizes:
    """One size at a time, since a scenario's limits may rule some of them out."""
    scenario, seed = plan.scenario, plan.seed
    if not (own := scenario.job.gpus):
        return Sizes(
            None, ("The scenario does not give its number of GPUs, so it is not resized.",)
        )
    rows: list[SweepRow] = []
    warnings: dict[str, Notice] = {}
    refused: dict[int, str] = {}
    notes = []
    sizes = sorted({*SIZES, own})
    for gpus in sizes:
        on_progress(sizes.index(gpus) / len(sizes))
        try:
            found = _own(plan) if gpus == own else sweep(scenario, vary={"gpus": [gpus]}, seed=seed)
        except InputError as error:
            refused[gpus] = str(error).removeprefix(f"--vary gpus={gpus}: ")
            continue
        rows += found.rows
        for notice in (n for n in found.warnings if n.code != SPARES_SCALED):
            message = f"first at {counted(gpus, 'GPU')}: {notice.message}"
            warnings.setdefault(notice.code, Notice(code=notice.code, message=message))
        if own <= gpus < sizes[-1] and rows[-1].goodput < HOPELESS:
            notes.append(f"Goodput is below 1% at {counted(gpus, 'GPU')}, so no more are tried.")
            break
    if refused:
        listed, reason = "; ".join(f"{gpus:,}" for gpus in refused), next(iter(refused.values()))
        notes.append(f"There is no plan for {listed} GPUs. For the first: {reason}")
    found = Sweep(fields=("gpus",), rows=tuple(rows), seed=seed, warnings=tuple(warnings.values()))
    return Sizes(found, tuple(notes))


def _own(plan: PlanFile) -> Sweep:
    """The plan itself, since a sweep's quicker search could name a slightly different interval."""
    row = SweepRow(
        values={"gpus": str(plan.scenario.job.gpus)},
        current_goodput=plan.current.goodput if plan.current else None,
        **{key: value for key, value in plan if key in SweepRow.model_fields},
    )
    return Sweep(fields=("gpus",), rows=(row,), seed=plan.seed, warnings=())


@dataclass(frozen=True)
class Terrain:
    """The best plans over the failure rate and the cost of a save, each as a factor of today's."""

    factors: tuple[float, ...]
    goodputs: dict[tuple[float, float], float]
    """By rate and cost. A case that the scenario's limits rule out is missing."""
    intervals_s: dict[tuple[float, float], float]
    """The last tier's."""


def rate_against_cost(plan: PlanFile, on_progress: Callable[[float], object]) -> Terrain:
    """Planned anew, on the plan's own runs. The cost is every tier's stall and persist."""
    # Several tiers take much longer to plan.
    factors = (0.25, 1.0, 4.0) if len(plan.scenario.tiers) > 1 else (0.25, 0.5, 1.0, 2.0, 4.0)
    found = Terrain(factors, {(1, 1): plan.goodput}, {(1, 1): plan.tiers[-1].interval_s})
    for done, (rate, cost) in enumerate(product(factors, repeat=2)):
        on_progress(done / len(factors) ** 2)
        if rate == cost == 1:
            continue
        with suppress(InputError):
            scenario = changed(plan.scenario, failure_rate_times(plan.scenario, rate))
            system = System(scenario, lenient=True)
            system.options = {
                name: [_dearer(costs, cost) for costs in options]
                for name, options in system.options.items()
            }
            choices = search(system, plan.seed, quick=True).choices
            outcome = fresh(system.setup(choices), plan.seed, plan.runs, plan.failures + 1)
            found.goodputs[rate, cost] = outcome.goodput
            found.intervals_s[rate, cost] = choices[-1].interval_steps * system.job.step_s
    return found


def _dearer(costs: SaveCosts, factor: float) -> SaveCosts:
    return replace(
        costs,
        stall_s=factor * costs.stall_s,
        persist_s=factor * costs.persist_s,
        slowest_persist_s=costs.slowest_persist_s and factor * costs.slowest_persist_s,
    )
