"""What to fix first: the ranked levers, the number of spares, and the ways to a target."""

import streamlit as st

from goodput import planner
from goodput.formats.plan import Lever, Route, Spares
from goodput.results.plan import Plan
from goodput.spelling import counted, format_duration, format_points

from .. import answer, markup, session
from ..charts import scale
from ..memory import remembered


def show(plan: Plan) -> None:
    """Ranking plans the job anew for every lever, so it is done only here."""
    scenario = plan.scenario
    markup.heading(
        "Changes to the system, by what they gain",
        "Each is planned anew on the same failures. Gains overlap, so apply one and look again.",
    )
    with st.spinner("Planning again for each change", show_time=True):
        ranked = remembered(lambda: planner.plan(scenario, levers=True), "levers", scenario)
    session.show_problem("levers")
    with st.container(gap="xsmall"):
        for lever in ranked.levers:
            _lever(lever, ranked.levers[0].goodput_gain)
    if not ranked.levers:
        markup.hint("None of the usual changes applies to this scenario.")
    target, spares = st.columns(2, gap="large")
    with target, markup.in_place():
        _target(plan)
    if ranked.spares:
        with spares:
            _spares(ranked.spares, scenario.recovery.spares)


def _lever(lever: Lever, most: float) -> None:
    low, high = lever.goodput_gain_ci95
    words, gain, action = st.columns([9, 9, 2], vertical_alignment="center")
    change, _, assumption = lever.description.partition(" (")
    with words:
        markup.item(change[0].upper() + change[1:], assumption.removesuffix(")"))
    with gain:
        saving = answer.saving(lever.gpu_hours_saved, lever.money_saved)
        verdict = saving if low > 0 else "a loss" if high < 0 else "within the noise"
        points = f"{format_points(lever.goodput_gain)} ±{50 * (high - low):.2f}"
        markup.bar(lever.goodput_gain / most if most > 0 else 0, points, verdict)
    action.button("Apply", f"lever-{lever.change}", on_click=_apply, args=(lever,), width="stretch")


def _apply(lever: Lever) -> None:
    with session.attempt("levers") as state:
        before = state.scenario
        state.change(lever.settings)
        state.pinned = state.pinned or before


def _target(plan: Plan) -> None:
    markup.heading("Reach a target", "What one input alone would have to be.")
    text = st.text_input(
        "Target goodput", key="target", placeholder="such as 95%", persist_state="session"
    ).strip()
    if not text:
        return
    with st.spinner("Looking for ways to the target"):
        target = remembered(
            lambda: planner.plan(plan.scenario, levers=False, target=text).target,
            *("target", plan.scenario, text),
        )
    assert target
    if target.reached:
        markup.hint("This plan already reaches it.")
    else:
        markup.table(("Input", "Now", "Needed"), map(_route, target.routes))


def _route(route: Route) -> tuple[str, str, str]:
    needed = f"none is enough: {route.best_goodput:.1%} at best"
    if route.required_s is not None:
        needed = format_duration(route.required_s)
    return route.input.replace("mtbf", "MTBF"), format_duration(route.current_s), needed


def _spares(spares: Spares, held: int | None) -> None:
    now = "The plan assumes no limit." if held is None else f"The plan has {held:,}."
    markup.heading(f"{counted(spares.recommended, 'spare node')} would pay best", now)
    scale.show_spares(spares)
