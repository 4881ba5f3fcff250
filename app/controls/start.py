"""Where a scenario comes from: a preset or a file."""

import streamlit as st

from goodput.files.documents import MAX_BYTES, read_document
from goodput.formats.calibration import Calibration
from goodput.formats.scenario import Scenario
from goodput.scenarios.bundled import preset_names
from goodput.scenarios.loading import load_scenario

from .. import session, uploads
from ..views import VIEWS, calibration


def show(scenario: Scenario) -> None:
    """The presets, and the way back."""
    key = session.key_showing("preset", session.preset_name(scenario))
    st.selectbox(
        "Start from a preset",
        preset_names(),
        index=None,
        format_func=lambda name: session.preset(name).name or name,
        placeholder="Your own scenario",
        key=key,
        on_change=_open_preset,
        args=(key,),
    )
    state = session.current()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("Undo", key="undo", on_click=state.undo, disabled=not state.earlier)
        st.toggle("Type exact values", key="exact")


def show_upload() -> None:
    """One uploader for the project's own files."""
    with st.expander("Open a file"):
        st.file_uploader(
            "A scenario, a plan or a calibration",
            key="file",
            max_upload_size=MAX_BYTES // 10**6,
            on_change=_open_file,
        )
        session.show_problem("file")


def _open_preset(key: str) -> None:
    if not session.is_replaced(key) and (name := st.session_state[key]):
        session.current().open(session.preset(name))


def _open_file() -> None:
    with session.attempt("file") as state:
        for file in uploads.taken("file"):
            if "measurements" not in read_document(file):
                state.open(load_scenario(file))
                continue
            measured = Calibration.load(file)
            state.uploads[calibration.UPLOAD] = [file]
            st.session_state["view"] = VIEWS["calibration"].title
            if len(state.scenario.tiers) == 1 and len(measured.target_names) <= 1:
                state.change(calibration.settings(measured, 0, None))
