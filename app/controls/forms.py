"""The rest of the scenario, in folded forms."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import streamlit as st

from goodput.files.documents import MAX_HANDWRITTEN_BYTES, parse_yaml
from goodput.files.text import Upload
from goodput.formats.scenario import Scenario
from goodput.scenarios.edits import Data, editable
from goodput.scenarios.loading import load_scenario

from .. import markup, memory, session
from . import fields
from .fields import Field


def show(scenario: Scenario) -> None:
    """A form is built only while it is unfolded."""
    data = editable(scenario)
    tiers = partial(_entries, "tiers", data, fields.TIER, fields.NEW_TIERS)
    sources = partial(_entries, "failures", data, fields.SOURCE, fields.NEW_SOURCES)
    for title, place, draw in (
        ("Job and price", "job", partial(_form, "job", data, fields.JOB)),
        ("Tiers", "tiers", tiers),
        ("Failures and hangs", "failures", sources),
        ("Detection, spares, elastic", "nodes", partial(_form, "nodes", data, fields.RECOVERY)),
        ("Scheduler, data, limits", "other", partial(_form, "other", data, fields.SCHEDULE)),
        ("Everything, as YAML", "yaml", partial(_editor, scenario)),
    ):
        fold = st.expander(title, key=f"fold-{place}", on_change="rerun")
        if fold.open:
            with fold:
                draw()


def _form(place: str, data: Data, offered: Sequence[Field], prefix: str = "") -> None:
    """Fields that only make sense together, as spares and repairs do, are applied together."""
    shown = {prefix + field.path: _text_at(data, prefix + field.path) for field in offered}
    # New keys refill the boxes when the scenario changes. After a refusal, what was typed stays.
    keys = {path: f"{path}@{memory.fingerprint(shown)}" for path in shown}
    with st.form(f"form-{place}", border=False):
        for field, (path, text) in zip(offered, shown.items(), strict=True):
            if field.choices:
                choices = list(dict.fromkeys(("", *field.choices, text)))
                st.selectbox(
                    field.label,
                    choices,
                    choices.index(text),
                    format_func=lambda choice: choice or "default",
                    key=keys[path],
                )
            else:
                example = field.example and f"such as {field.example}"
                st.text_input(field.label, text, key=keys[path], placeholder=example)
        session.show_problem(place)
        st.form_submit_button(
            "Apply",
            key=f"apply-{place}",
            type="primary",
            on_click=_apply,
            args=(place, shown, keys),
        )


def _text_at(data: Data, path: str) -> str:
    value: Any = data
    for part in path.split("."):
        value = value[int(part)] if isinstance(value, list) else (value or {}).get(part)
    return "" if value is None else json.dumps(value) if isinstance(value, dict) else str(value)


def _apply(place: str, shown: Mapping[str, str], keys: Mapping[str, str]) -> None:
    with session.attempt(place) as state:
        typed = {path: st.session_state[key].strip() for path, key in keys.items()}
        settings: dict[str, Any] = {
            path: parse_yaml(text) if text.startswith("{") and path != "name" else text or None
            for path, text in typed.items()
            if text != shown[path]
        }
        if "elastic.min_gpus" in settings and settings["elastic.min_gpus"] is None:
            settings["elastic"] = None
        state.change(settings)


def _entries(
    section: str, data: Data, offered: Sequence[Field], new: Mapping[str, Mapping[str, str]]
) -> None:
    """One tier or source at a time, and ways to add and remove them."""
    noun = "tier" if section == "tiers" else "source"
    entries = data.get(section, [])
    names = [e.get("name") or e.get("profile") or f"source {i + 1}" for i, e in enumerate(entries)]
    if entries:
        index = st.selectbox(
            f"Which {noun}",
            range(len(names)),
            format_func=lambda index: f"{index + 1}. {names[index]}",
            key=f"which-{section}@{memory.fingerprint(names)}",
        )
        if entries[index].get("calibration"):
            markup.note("Its costs come from a calibration. A time typed here overrides that.")
        _form(section, data, offered, f"{section}.{index}.")
    if len(entries) > 1:
        removal = (section, {f"{section}.{index}": None})
        st.button(f"Remove this {noun}", key=f"remove-{section}", on_click=_change, args=removal)
    for name in (name for name in new if name not in names):
        addition = (section, {f"{section}.{name}": dict(new[name])})
        st.button(f"Add {noun}: {name}", key=f"add-{name}", on_click=_change, args=addition)
    markup.note(f"A new {noun} starts with assumed figures. Pick it above to put in your own.")


def _change(place: str, settings: Mapping[str, Any]) -> None:
    with session.attempt(place) as state:
        state.change(settings)


def _editor(scenario: Scenario) -> None:
    if len(scenario.to_json()) > MAX_HANDWRITTEN_BYTES / 4:
        markup.note("This scenario is too large to edit here. Download it under Export.")
        return
    key = f"yaml@{memory.fingerprint(scenario)}"

    def apply() -> None:
        with session.attempt("yaml") as state:
            content = st.session_state[key].encode(errors="replace")
            state.open(load_scenario(Upload("scenario.yaml", content)))

    with st.form("form-yaml", border=False):
        st.text_area("The scenario file", scenario.to_yaml(), height=420, key=key)
        session.show_problem("yaml")
        st.form_submit_button("Apply", key="apply-yaml", type="primary", on_click=apply)
