"""The scenario on the page against a pinned one."""

from collections.abc import Iterator, Mapping
from typing import Any

import streamlit as st

from goodput.formats.calibration import Calibration
from goodput.formats.scenario import Scenario
from goodput.formats.trace import Trace
from goodput.planner import compare
from goodput.results.comparison import Compared
from goodput.results.plan import Plan
from goodput.results.wording import tier_words
from goodput.scenarios.edits import editable
from goodput.spelling import counted, format_duration, format_points

from .. import answer, markup, session
from ..charts import ledger
from ..markup import Card
from ..memory import fingerprint, remembered

_MOST_DIFFERENCES = 40


def show(plan: Plan) -> None:
    """Both are planned for, and meet the same random numbers."""
    state = session.current()
    pinned, scenario = state.pinned, plan.scenario
    with st.container(horizontal=True):
        st.button("Pin this scenario", "pin", on_click=state.pin, disabled=pinned == scenario)
        if pinned and pinned != scenario:
            st.button("Go back to the pinned one", "unpin", on_click=state.open, args=(pinned,))
    if pinned is None or pinned == scenario:
        first = "Pin this scenario, then change" if pinned is None else "Pinned. Now change"
        markup.hint(f"{first} a control or apply a lever to see the difference here.")
        return
    with st.spinner("Running both on the same failures"):
        result = remembered(
            lambda: compare({"Pinned": pinned, "Now": scenario}, replan=True),
            *("compare", pinned, scenario),
        )
    before, now = result.scenarios
    markup.cards([_difference(now), _case(before), _case(now)])
    ledger.show_losses({case.name: case.ledger_s for case in result.scenarios})
    markup.warnings(notice for notice in result.warnings if notice not in plan.warnings)
    markup.note("These are paired runs, so a goodput may differ a little from the one at the top.")
    markup.heading("What differs")
    markup.table(("Field", "Pinned", "Now"), _differences(pinned, scenario), left=3)


def _case(case: Compared) -> Card:
    tiers = [tier_words(tier, len(case.tiers) > 1) for tier in case.tiers]
    return Card(case.name, f"{case.goodput:.2%}", [*tiers, f"takes {format_duration(case.wall_s)}"])


def _difference(now: Compared) -> Card:
    low, high = now.goodput_gain_ci95
    hours, money = now.gpu_hours_saved, now.money_saved
    verb = "saves" if (hours or 0) >= 0 else "takes a further"
    saving = answer.saving(hours and abs(hours), money and abs(money))
    details = [
        f"95% CI {100 * low:+.2f} to {100 * high:+.2f}, over {counted(now.runs, 'paired run')}",
        "within the noise" if low < 0 < high else saving and f"{verb} {saving}",
    ]
    return Card("Now against pinned", format_points(now.goodput_gain), details)


def _differences(pinned: Scenario, scenario: Scenario) -> list[tuple[str, str, str]]:
    before, now = (dict(_leaves(editable(case), "")) for case in (pinned, scenario))
    rows = [
        (path, before.get(path, "-"), now.get(path, "-"))
        for path in before | now
        if before.get(path) != now.get(path)
    ]
    more = len(rows) - _MOST_DIFFERENCES
    return rows[:_MOST_DIFFERENCES] + [(f"and {more:,} more", "", "")] * (more > 0)


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for key in (key for key in value if key not in ("name", "provenance")):
            yield from _leaves(value[key], f"{path}.{key}" if path else key)
    elif isinstance(value, list) and all(isinstance(entry, Mapping) for entry in value):
        for index, entry in enumerate(value):
            yield from _leaves(entry, f"{path}.{entry.get('name', index)}")
    elif isinstance(value, Calibration | Trace):
        yield path, f"{type(value).__name__.lower()} {fingerprint(value)[:6]}"
    else:
        yield path, f"{value:.4g}" if isinstance(value, float) else str(value)[:80]
