"""Scenarios side by side, on the same random numbers."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from goodput.errors import InputError, located
from goodput.formats.base import Notice
from goodput.formats.plan import TierInUse
from goodput.formats.scenario import Scenario
from goodput.planner.baseline import Baseline
from goodput.planner.planning import plannable
from goodput.planner.search import search
from goodput.planner.trials import as_asked
from goodput.results.comparison import Compared, Comparison
from goodput.scenarios.loading import ScenarioLike, load_scenario
from goodput.simulation import check_runs
from goodput.system.cautions import cautions
from goodput.system.system import System
from goodput.system.today import todays_choices

MAX_SCENARIOS = 32


def compare(
    scenarios: Sequence[ScenarioLike] | Mapping[str, ScenarioLike],
    *,
    replan: bool = False,
    runs: int | None = None,
    seed: int = 0,
    **flags: Any,
) -> Comparison:
    """Each scenario's paired difference from the first. A mapping gives them names.

    A scenario runs at its own intervals. One that lacks any is planned first, as all are with
    `replan`. `flags` apply to all. Sources in the same position share their random numbers.
    """
    check_runs(runs, seed)
    if isinstance(scenarios, str) or not 2 <= len(scenarios) <= MAX_SCENARIOS:
        raise InputError(
            f"a comparison takes 2 to {MAX_SCENARIOS} scenarios. Name two files, or one and a "
            "change, as in --with recovery.restart=2m."
        )
    given = list(scenarios.values() if isinstance(scenarios, Mapping) else scenarios)
    loaded = [load_scenario(scenario, **flags) for scenario in given]
    names = list(scenarios) if isinstance(scenarios, Mapping) else _names(given, loaded)
    rows: list[Compared] = []
    warnings: dict[Notice, list[str]] = {}
    first = None
    for name, scenario in zip(names, loaded, strict=True):
        with located(name):
            planned = replan or not all(t.interval_s or t.interval_steps for t in scenario.tiers)
            system = plannable(scenario) if planned else System(scenario)
            choices, rounded = (
                (search(system, seed).choices, []) if planned else todays_choices(system)
            )
        if first is None:
            this = first = Baseline(
                system, choices, as_asked(system.setup(choices), seed, runs), seed
            )
        else:
            this = first.alternative(system, choices)
        rows.append(_row(name, planned, this, first))
        for notice in (*cautions(system, choices, this.outcome), *rounded):
            warnings.setdefault(notice, []).append(name)
    return Comparison(
        scenarios=tuple(rows),
        seed=seed,
        warnings=tuple(
            notice
            if len(where) == len(rows)
            else Notice(code=notice.code, message=f"in {', '.join(where)}: {notice.message}")
            for notice, where in warnings.items()
        ),
    )


def _names(given: list[ScenarioLike], loaded: list[Scenario]) -> list[str]:
    names = [
        os.fspath(source) if isinstance(source, str | os.PathLike) else scenario.name or ""
        for source, scenario in zip(given, loaded, strict=True)
    ]
    return [
        name if name and names.count(name) == 1 else f"{name or 'scenario'} {index}"
        for index, name in enumerate(names, start=1)
    ]


def _row(name: str, planned: bool, this: Baseline, first: Baseline) -> Compared:
    outcome, system = this.outcome, this.system
    return Compared(
        name=name,
        planned=planned,
        tiers=tuple(TierInUse(**system.tier_figures(choice)) for choice in this.choices),
        goodput=outcome.goodput,
        goodput_ci95=outcome.goodput_ci95,
        wall_s=outcome.wall_s,
        ledger_s=outcome.ledger_s,
        runs=outcome.runs,
        **this.gain_over(first),
    )
