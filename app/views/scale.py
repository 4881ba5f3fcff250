"""The same job at other sizes, failure rates and save costs."""

import streamlit as st

from goodput.errors import InputError
from goodput.planner.landscape import (
    HOPELESS,
    SIZES,
    Sizes,
    Terrain,
    at_other_sizes,
    rate_against_cost,
)
from goodput.results.plan import Plan
from goodput.spelling import format_duration

from .. import markup
from ..charts import heat, scale
from ..memory import remembered


def show(plan: Plan) -> None:
    """Every point is a plan of its own."""
    markup.heading(
        f"From {SIZES[0]:,} to {SIZES[-1]:,} GPUs",
        "Planned anew at each size. Failures and spares scale; the step time and typed save costs "
        "stay. The upright line is this job.",
    )
    with markup.in_place():
        _sizes(plan)
    if plan.mtbf_s and plan.goodput >= HOPELESS:
        _rate_and_cost(plan, plan.mtbf_s)


def _sizes(plan: Plan) -> None:
    def compute() -> Sizes:
        with markup.progress("Planning each size") as advance:
            return at_other_sizes(plan, advance)

    scenario, found = plan.scenario, remembered(compute, "sizes", plan.scenario)
    if not (found.sweep and scenario.job.gpus):
        raise InputError("The scenario does not say how many GPUs the job has. Set GPUs.")
    sizes = {int(row.values["gpus"]): row for row in found.sweep.rows}
    charts = (scale.show_goodput, scale.show_mtbf, scale.show_intervals)
    for column, chart in zip(st.columns(3), charts, strict=True):
        with column:
            chart(sizes, scenario.job.gpus)
    for note in found.notes:
        markup.hint(note)
    if scenario.recovery.spares is not None:
        markup.note("Spares keep their share of the job, so a smaller job may run out of them.")
    known = {notice.code for notice in plan.warnings}
    if others := [notice for notice in found.sweep.warnings if notice.code not in known]:
        with st.expander("Warnings for some of these sizes"):
            markup.warnings(others)


def _rate_and_cost(plan: Plan, mtbf_s: float) -> None:
    def compute() -> Terrain:
        with markup.progress("Planning each failure rate and save cost") as advance:
            return rate_against_cost(plan, advance)

    which = f" of {plan.tiers[-1].name}" if len(plan.scenario.tiers) > 1 else ""
    markup.heading(
        "Failure rate against save cost",
        f"Goodput and the best interval{which}. Darker is better; this job is framed.",
    )
    found = remembered(compute, "rate and cost", plan.scenario)
    across = {factor: f"{factor:g}x" for factor in found.factors}
    up = {factor: format_duration(mtbf_s / factor) for factor in found.factors}
    cells = []
    for (rate, cost), goodput in found.goodputs.items():
        every = f"every {format_duration(found.intervals_s[rate, cost])}"
        cells.append(heat.Cell(across[cost], up[rate], goodput, every, rate == cost == 1))
    costs = ("Stall and persist, as a factor of this job's", list(across.values()))
    heat.show(cells, costs, ("MTBF", list(up.values())))
    if plan.scenario.recovery.spares is not None:
        markup.note("The number of spares stays as it is, so at a higher rate they may run out.")
