"""The whole page: the controls, the answer, and the one view that is open."""

from pathlib import Path

import streamlit as st

from goodput.formats.scenario import Scenario

from . import answer, controls, markup, memory, session
from .views import VIEWS

_STYLE = Path(__file__).with_name("style.css")


def prepare(scenario: Scenario) -> None:
    """Work out the answer, and load the engine, before a visitor waits for them."""
    memory.plan_of(scenario)


def show() -> None:
    """Draw the page for this visitor's scenario."""
    st.set_page_config("goodput", layout="wide", initial_sidebar_state=310)
    st.html(_STYLE)
    scenario = session.current().scenario
    if "view" not in st.session_state:
        asked = VIEWS.get(st.query_params.get("view", ""), VIEWS["curve"])
        st.session_state["view"] = asked.title
    with st.sidebar:
        controls.show(scenario)
    markup.title(scenario.name or "Checkpoint plan", answer.summary(scenario))
    # A fixed container keeps the tabs in their place, whatever messages come and go.
    top, plan = st.container(), None
    with top:
        name = next(n for n, view in VIEWS.items() if view.title == st.session_state["view"])
        if not session.write_address(name):
            markup.hint("This scenario is too large for a link. Download it under Export.")
        session.show_problem("link")
        with markup.in_place():
            with st.spinner("Planning"):
                plan = memory.plan_of(scenario)
            answer.show(plan)
    tabs = st.tabs([view.title for view in VIEWS.values()], key="view", on_change="rerun")
    with tabs[list(VIEWS).index(name)], markup.in_place():
        VIEWS[name].show(plan)
