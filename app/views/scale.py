"""The same job at other sizes, failure rates and save costs."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, TypeVar

import streamlit as st

from goodput.errors import InputError
from goodput.formats.base import Notice
from goodput.formats.scenario import Scenario
from goodput.planner import sweep
from goodput.planner.variations import failure_rate_times
from goodput.results.plan import Plan
from goodput.results.sweep import Sweep, SweepRow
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
        _sizes(plan)
    if plan.mtbf_s:
        _rate_and_cost(plan, plan.mtbf_s)


def _sizes(plan: Plan) -> None:
    scenario = plan.scenario
    if not (gpus := scenario.job.gpus):
        raise InputError("The scenario does not say how many GPUs the job has. Set GPUs.")
    sizes, notices = _swept(
        "Planning each size",
        ("sizes", scenario),
        ladders.GPUS,
        lambda count: (scenario, {"gpus": [count]}),
    )
    charts = (scale.show_goodput, scale.show_mtbf, scale.show_intervals)
    for column, chart in zip(st.columns(3), charts, strict=True):
        with column:
            chart(sizes, gpus)
    if scenario.recovery.spares is not None:
        markup.note("Spares keep their share of the job, so a smaller job may run out of them.")
    _warn(plan, {f"{count:,} GPUs": found for count, found in notices.items()})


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
    found, notices = _swept(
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
    if scenario.recovery.spares is not None:
        markup.note("The number of spares stays as it is, so at a higher rate they may run out.")
    _warn(plan, {f"MTBF {up[r]}, {key} {across[c]}": found for (r, c), found in notices.items()})


def _warn(plan: Plan, by_case: Mapping[str, Sequence[Notice]]) -> None:
    """The first warning of each kind that the top of the page does not have."""
    known, firsts = {notice.code for notice in plan.warnings}, dict[str, Notice]()
    for case, notices in by_case.items():
        for notice in (notice for notice in notices if notice.code not in known):
            placed = Notice(code=notice.code, message=f"at {case}: {notice.message}")
            firsts.setdefault(notice.code, placed)
    if firsts:
        with st.expander("Warnings for some of these cases"):
            markup.warnings(firsts.values())


def _swept(
    label: str,
    inputs: tuple[object, ...],
    cases: Sequence[Case],
    question: Callable[[Case], tuple[Scenario, Mapping[str, Sequence[Any]]]],
) -> tuple[dict[Case, SweepRow], dict[Case, Sequence[Notice]]]:
    """One sweep for each case, so that one that is impossible leaves only a gap."""

    def compute() -> tuple[dict[Case, Sweep], list[str]]:
        sweeps, refusals = {}, []
        with markup.progress(label) as advance:
            for done, case in enumerate(cases):
                advance(done / len(cases))
                try:
                    scenario, vary = question(case)
                    sweeps[case] = sweep(scenario, vary=vary)
                except InputError as refusal:
                    refusals.append(str(refusal).removeprefix("--vary "))
        return sweeps, refusals

    sweeps, refusals = remembered(compute, *inputs)
    if not sweeps:
        raise InputError(refusals[0])
    if refusals:
        markup.hint(f"{len(refusals)} of {len(cases)} cases are left out, such as {refusals[0]}")
    rows = {case: result.rows[0] for case, result in sweeps.items()}
    return rows, {case: result.warnings for case, result in sweeps.items()}
