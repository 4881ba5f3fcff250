"""Goodput against the interval, how sure the recommendation is, and what it rests on."""

from collections.abc import Iterator
from itertools import combinations

import streamlit as st

from goodput.formats.plan import PlannedTier, Sensitivity
from goodput.planner.curves import curves, interval_grid
from goodput.results.plan import Plan
from goodput.spelling import format_duration, format_size

from .. import markup
from ..charts import curve, heat
from ..memory import remembered


def show(plan: Plan) -> None:
    """With several tiers, one tier's curve at a time, and a heat map of a pair."""
    chart, side = st.columns([10, 3], gap="medium")
    tiers = {tier.name: tier for tier in plan.tiers}
    with side:
        name = st.selectbox("Tier", list(tiers)[::-1]) if len(tiers) > 1 else plan.tiers[0].name
        markup.facts(_facts(plan, tiers[name]))
    with chart:
        found = remembered(lambda: curves(plan, name), "curves", plan.scenario, name)
        curve.show(plan, tiers[name], found)
        for unused in plan.unused_tiers:
            markup.note(f"The plan does without {unused.name}: {unused.reason}.")
    if len(tiers) > 1:
        _pair(plan)
    assumed = sum(row.basis == "assumed" for row in plan.inputs)
    with st.expander(f"What this rests on: {assumed} of {len(plan.inputs)} inputs are assumed"):
        rows = [(row.name, row.value, row.basis, row.note) for row in plan.inputs]
        markup.table(("Input", "Value", "Basis", "Note"), rows, left=4)
        markup.note(f"{plan.runs:,} fresh runs, {plan.engine} engine, seed {plan.seed}.")


def _facts(plan: Plan, tier: PlannedTier) -> Iterator[tuple[str, str]]:
    (low, high), step_s = tier.near_best_steps, plan.scenario.job.step_time_s
    times = f"{format_duration(low * step_s)} to {format_duration(high * step_s)}"
    yield "Nearly as good", f"{low:,} to {high:,} steps is within 0.1 point: {times}."
    for labels, cases in (
        (("If failures double", "If failures halve"), plan.sensitivity),
        (("At the MTBF's low end", "At the MTBF's high end"), plan.rate_uncertainty),
    ):
        yield from ((label, _case(case)) for label, case in zip(labels, cases, strict=False))
    if tier.space_bytes and tier.write_bytes_per_s:
        rate = format_size(tier.write_bytes_per_s)
        yield "Storage", f"{format_size(tier.space_bytes)}, written at {rate}/s on average."


def _case(case: Sensitivity) -> str:
    text = f"MTBF {format_duration(case.mtbf_s)}: this plan gets {case.goodput:.1%}"
    if case.spares_run_out:
        return f"{text}, as the spares run out."
    steps = " / ".join(f"{count:,}" for count in case.best_interval_steps.values())
    return f"{text}, and the best {case.best_goodput:.1%} at {steps} steps."


def _pair(plan: Plan) -> None:
    planned = {tier.name: tier.interval_steps for tier in plan.tiers}
    pairs = list(combinations(planned, 2))
    fast, slow = pairs[0]
    if len(pairs) > 1:
        fast, slow = st.selectbox("Pair of tiers", pairs, format_func=" and ".join, width=360)
    markup.heading(
        f"Both intervals: {fast} and {slow}",
        "Goodput from a quick simulation of each pair. Darker is better; the plan is framed.",
    )
    grid = remembered(lambda: interval_grid(plan, fast, slow), "grid", plan.scenario, fast, slow)

    def time(steps: int) -> str:
        return format_duration(steps * plan.scenario.job.step_time_s)

    cells = [
        heat.Cell(
            time(cell.slow_steps),
            time(cell.fast_steps),
            cell.goodput,
            chosen=(cell.fast_steps, cell.slow_steps) == (planned[fast], planned[slow]),
        )
        for cell in grid
    ]
    across = [time(steps) for steps in sorted({cell.slow_steps for cell in grid})]
    up = [time(steps) for steps in sorted({cell.fast_steps for cell in grid})]
    heat.show(cells, ("Slower tier's interval", across), ("Faster tier's interval", up))
