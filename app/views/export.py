"""The plan as a trainer's settings, as an edit of the user's config, and as files."""

from pathlib import PurePath

import streamlit as st

from goodput.exporters import FRAMEWORKS, Export, export
from goodput.exporters.frameworks import TRAINERS
from goodput.exporters.today import with_config
from goodput.files.text import Upload
from goodput.results.plan import Plan
from goodput.spelling import printable

from .. import markup, session, uploads
from ..memory import remembered

_TITLES = {"env": "Environment variables", "json": "JSON"} | {
    name: framework.title for name, framework in TRAINERS.items()
}


def show(plan: Plan) -> None:
    """The same edit as `goodput export`. The user's own file is never written."""
    inputs, output = st.columns([2, 3], gap="large")
    with inputs:
        choice = st.container()
        configs = uploads.kept("Your config or launch script, for a diff", "config", 1)
        config = configs[0] if configs else None
        # With a config the choice starts empty, since the file usually tells.
        framework = choice.selectbox(
            "Framework",
            FRAMEWORKS,
            None if config else 0,
            format_func=lambda name: _title(name).removeprefix("the "),
            key="config-framework" if config else "framework",
            placeholder="Tell from the config",
            persist_state="session",
        )
        with st.expander("Copies and folders"):
            keep = st.number_input(
                "Delete all but the newest `--keep`",
                1,
                10**6,
                None,
                key="keep",
                persist_state="session",
            )
            save_dir = _folder("save-dir", "Where checkpoints go")
            local_dir = _folder("local-dir", "Where a local tier's go")
        _downloads(plan)
    with output, markup.in_place():
        with st.spinner("Fitting the plan to the framework"):
            result = remembered(
                lambda: export(
                    plan, framework, config, keep=keep, save_dir=save_dir, local_dir=local_dir
                ),
                *("export", plan.scenario, framework, config, keep, save_dir, local_dir),
            )
        _result(result, config)


def _title(framework: str | None) -> str:
    return _TITLES.get(str(framework), str(framework))


def _folder(flag: str, label: str) -> str | None:
    return st.text_input(f"{label} `--{flag}`", key=flag, persist_state="session").strip() or None


def _downloads(plan: Plan) -> None:
    with st.container(horizontal=True):
        for name, write in (("plan.json", plan.to_json), ("scenario.yaml", plan.scenario.to_yaml)):
            st.download_button(f"Download {name}", write(), name, key=name, on_click="ignore")
    markup.note("To edit a file in place: goodput export plan.json CONFIG --write")


def _result(result: Export, config: Upload | None) -> None:
    title = _title(result.framework)
    kept = f"Goodput with these settings is {result.goodput:.2%}"
    if result.goodput != result.planned_goodput:
        kept += f", against the plan's {result.planned_goodput:.2%}"
    if result.refused:
        markup.error(f"{result.config} was left alone: {result.refused}")
    if result.diff is None:
        markup.heading(f"Settings for {title}", f"{kept}.")
        st.code(printable(result.settings), None, wrap_lines=True)
    elif not result.diff:
        markup.hint(f"{result.config} already follows the plan.")
    else:
        markup.heading(f"The edit to {result.config}", f"For {title}. {kept}.")
        st.code(printable(str(result)), "diff", wrap_lines=True)
    if config and result.diff and result.content:
        with st.container(horizontal=True):
            name = PurePath(config.name).name
            label = "Download the edited config"
            st.download_button(label, result.content, name, on_click="ignore", type="primary")
            st.button(
                "Take today's interval from it", "use-config", on_click=_today, args=(config,)
            )
        session.show_problem("config")
    markup.warnings(result.warnings)


def _today(config: Upload) -> None:
    with session.attempt("config") as state:
        state.open(with_config(state.scenario, config)[0])
