"""The same job at other sizes, failure rates and save costs."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, TypeVar

import streamlit as st

from goodput.errors import InputError
from goodput.formats.scenario import Scenario
from goodput.planner import sweep
from goodput.planner.variations import failure_rate_times
from goodput.results.plan import Plan
from goodput.results.sweep import SweepRow
from goodput.scenarios.loading import changed
from goodput.spelling import exact_duration, format_duration

from .. import ladders, markup
from ..charts import heat, scale
from ..memory import remembered

Case = TypeVar("Case")

_RATE_FACTORS = (0.25, 0.5, 1.0, 2.0, 4.0)
_COST_FACTORS = (0.1, 0.3, 1.0, 3.0, 10.0)


def show(plan: Plan) -> None:
    """Every point is a plan of its own."""
    markup.heading(
        f"From {ladders.GPUS[0]:,} to {ladders.GPUS[-1]:,} GPUs",
        "Planned anew at each size. The step time and typed save costs stay; the upright line is "
        "this job.",
    )
    with markup.in_place():
        _sizes(plan.scenario)
    if plan.mtbf_s:
        _rate_and_cost(plan, plan.mtbf_s)


def _sizes(scenario: Scenario) -> None:
    if not (gpus := scenario.job.gpus):
        raise InputError("The scenario does not say how many GPUs the job has. Set GPUs.")
    sizes = _swept(
        "Planning each size",
        ("sizes", scenario),
        ladders.GPUS,
        lambda count: (scenario, {"gpus": [count]}),
    )
    charts = (scale.show_goodput, scale.show_mtbf, scale.show_intervals)
    for column, chart in zip(st.columns(3), charts, strict=True):
        with column:
            chart(sizes, gpus)


def _rate_and_cost(plan: Plan, mtbf_s: float) -> None:
    scenario, tier = plan.scenario, plan.tiers[-1]
    key, cost_s = ("persist", tier.persist_s) if tier.drains_from else ("stall", tier.stall_s)
    place = f"tiers.{[given.name for given in scenario.tiers].index(tier.name)}"
    mode = {} if tier.drains_from else {f"{place}.mode": tier.mode}
    which = f" of {tier.name}" if len(scenario.tiers) > 1 else ""
    markup.heading(
        "Failure rate against save cost",
        f"Goodput and the best interval{which}. Darker is better; this job is framed.",
    )
    costs_s = {factor: factor * (cost_s or 1.0) for factor in _COST_FACTORS}
    found = _swept(
        "Planning each failure rate and save cost",
        ("rate and cost", scenario),
        list(product(_RATE_FACTORS, _COST_FACTORS)),
        lambda case: (
            changed(scenario, failure_rate_times(scenario, case[0]) | mode),
            {f"{place}.{key}": [exact_duration(costs_s[case[1]])]},
        ),
    )
    across = {factor: format_duration(seconds) for factor, seconds in costs_s.items()}
    up = {factor: format_duration(mtbf_s / factor) for factor in _RATE_FACTORS}
    cells = []
    for (rate, cost), row in found.items():
        used = [f"every {format_duration(t.interval_s)}" for t in row.tiers if t.name == tier.name]
        detail, chosen = used[0] if used else "tier not used", rate == cost == 1 and cost_s > 0
        cells.append(heat.Cell(across[cost], up[rate], row.goodput, detail, chosen))
    titles = f"{key.capitalize()} of one save", "MTBF"
    heat.show(cells, (titles[0], list(across.values())), (titles[1], list(up.values())))


def _swept(
    label: str,
    inputs: tuple[object, ...],
    cases: Sequence[Case],
    question: Callable[[Case], tuple[Scenario, Mapping[str, Sequence[Any]]]],
) -> dict[Case, SweepRow]:
    """One sweep for each case, so that one that is impossible leaves only a gap."""

    def compute() -> tuple[dict[Case, SweepRow], list[str]]:
        rows, refusals = {}, []
        with markup.progress(label) as advance:
            for done, case in enumerate(cases):
                advance(done / len(cases))
                try:
                    scenario, vary = question(case)
                    rows[case] = sweep(scenario, vary=vary).rows[0]
                except InputError as refusal:
                    refusals.append(str(refusal).removeprefix("--vary "))
        return rows, refusals

    rows, refusals = remembered(compute, *inputs)
    if not rows:
        raise InputError(refusals[0])
    if refusals:
        markup.hint(f"{len(refusals)} of {len(cases)} cases are left out, such as {refusals[0]}")
    return rows
