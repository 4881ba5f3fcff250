"""One simulated run, moment by moment."""

import math

import streamlit as st

from goodput.formats.scenario import Scenario
from goodput.reporting.timeline_chart import with_lost_work
from goodput.results.plan import Plan
from goodput.scenarios.loading import scenario_in_force
from goodput.simulation import timeline
from goodput.spelling import counted, exact_duration, format_duration

from .. import markup
from ..charts import timeline as chart
from ..memory import remembered

MAX_SPANS = 5_000
"""More would make zooming sluggish."""
_MOST_SAVES = 1_200
_FAILURES = (1, 2, 5, 10, 20, 50)


def show(plan: Plan) -> None:
    """The job is cut short, to as much as can be drawn."""
    first_steps = {"Recommended": plan.tiers[0].interval_steps}
    if plan.current and len(plan.current.interval_steps) == len(plan.scenario.tiers):
        first_steps["Today"] = min(plan.current.interval_steps.values())
    with st.container(horizontal=True, gap="large"):
        which = st.radio("Intervals", list(first_steps), horizontal=True, key="run-intervals")
        failures = st.select_slider("Length, in MTBFs", _FAILURES, 2, key="run-length", width=220)
        run = st.number_input("Run", 1, 1_000_000, key="run-number", width=140) - 1
    scenario = plan.scenario if which == "Today" else scenario_in_force(plan)
    job = scenario.job
    wanted = math.ceil(failures * plan.mtbf_s / job.step_time_s) if plan.mtbf_s else job.total_steps
    steps = min(job.total_steps, wanted, _MOST_SAVES * min(first_steps.values()))
    with st.spinner("Simulating"):
        record = remembered(
            lambda: timeline(scenario, run=run, set=_shortened(scenario, steps)),
            *("timeline", scenario, run, steps),
        )
    whole = with_lost_work(record)
    spans = whole[:MAX_SPANS]
    events = [event for event in record.events if event.time_s <= spans[-1].end_s][:MAX_SPANS]
    chart.show(spans, events, [tier.name for tier in scenario.tiers])
    met = counted(sum(event.kind == "failure" for event in record.events), "failure")
    outcome = f"took {format_duration(record.wall_s)}, with {met}"
    if not record.finished:
        outcome = f"was stopped unfinished after {format_duration(record.wall_s)} and {met}"
    if len(spans) < len(whole):
        outcome += f"; the first {format_duration(spans[-1].end_s)} are drawn"
    markup.note(
        f"{format_duration(steps * job.step_time_s)} of training {outcome}. "
        "Scroll to zoom, drag to pan, and double-click to reset."
    )


def _shortened(scenario: Scenario, steps: int) -> dict[str, object]:
    """A run that makes no headway stops too."""
    job = scenario.job
    cap_s = min(20 * steps * job.step_time_s, job.max_wall_s or math.inf)
    return {"job.steps": steps, "job.max_wall": exact_duration(cap_s)}
