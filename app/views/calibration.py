"""A calibration's modes side by side, and planning with it."""

import functools
from collections.abc import Sequence
from typing import Any

import streamlit as st

from goodput.calibrations import bundled_calibrations
from goodput.files.documents import MAX_BYTES
from goodput.formats.calibration import Calibration, Measurement
from goodput.spelling import counted, format_duration, format_size

from .. import markup, session, uploads
from ..charts import calibration as chart

UPLOAD = "calibration"
_REPLACED = (
    *("stall", "persist", "slowdown", "load", "mode", "current_mode"),
    *("write_bandwidth", "read_bandwidth"),
)
"""A tier's own figures, which would override the measured ones."""
_MOST_SHOWN = 30
_COMMAND = "goodput calibrate --path /scratch -o calibration.json"


def settings(calibration: Calibration, tier: int, target: str | None) -> dict[str, Any]:
    """The change that gives a tier the calibration's costs, and leaves its mode to the planner."""
    fields = dict.fromkeys(_REPLACED) | {"calibration": calibration, "target": target}
    return {f"tiers.{tier}.{key}": value for key, value in fields.items()}


def show() -> None:
    """An uploaded calibration, one that the scenario already has, or a bundled example."""
    tiers = session.current().scenario.tiers
    source, action = st.columns([4, 5], gap="medium")
    with source:
        files = uploads.kept("Upload a calibration", UPLOAD, MAX_BYTES // 10**6)
    found = {f"of tier {tier.name}": tier.calibration for tier in tiers if tier.calibration}
    uploaded = {file.name: Calibration.load(file) for file in files}
    found = uploaded | {name: one for name, one in found.items() if one not in uploaded.values()}
    if not found:
        markup.hint(f"To time real saves on your own storage, run: {_COMMAND}")
    found |= {name: one for name, one in _bundled().items() if one not in found.values()}
    if not found:
        return
    with action, st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox("Calibration", list(found))
        calibration = found[name]
        targets = calibration.target_names
        target = st.selectbox("Target", targets) if len(targets) > 1 else None
        _offer(calibration, target)
    session.show_problem("calibration")
    measurements = calibration.measurements_on(target)[:_MOST_SHOWN]
    markup.heading("The measured modes", _basis(calibration, measurements))
    for column, cost in zip(st.columns(3), ("stall", "persist", "load"), strict=True):
        with column:
            chart.show(measurements, cost)
    header = ("Mode", "Size", "Stall", "Persist", "Slowdown", "Load", "First stall", "Host memory")
    markup.table(header, map(_row, measurements))
    here = (None, calibration.target(target).name)
    for skipped in (skipped for skipped in calibration.skipped if skipped.target in here):
        markup.note(f"Not measured: {skipped.mode}. {skipped.reason}")
    markup.warnings(caveat for caveat in calibration.warnings if caveat.target in here)


@functools.cache
def _bundled() -> dict[str, Calibration]:
    files = bundled_calibrations()
    return {f"example: {name}": Calibration.load(path) for name, path in files.items()}


def _offer(calibration: Calibration, target: str | None) -> None:
    tiers = session.current().scenario.tiers
    names = [tier.name for tier in tiers]
    index = names.index(st.selectbox("For the tier", names, len(names) - 1))
    tier = tiers[index]
    in_use = tier.calibration == calibration and target in (None, tier.target)

    def use() -> None:
        with session.attempt("calibration") as state:
            state.change(settings(calibration, index, target))

    label = "The plan uses it" if in_use else "Plan with it"
    st.button(label, "use-calibration", type="primary", on_click=use, disabled=in_use)


def _basis(calibration: Calibration, measurements: Sequence[Measurement]) -> str:
    ranks = counted(calibration.ranks, "CPU rank" if calibration.device == "cpu" else "GPU")
    device = f" ({calibration.device_name})" if calibration.device_name else ""
    text = f"On {ranks}{device}, before scaling to the job."
    if any(measurement.samples.stall_s for measurement in measurements):
        text += " Bars are medians, dots single samples, and ± the standard deviation."
    return text


def _row(measured: Measurement) -> list[str]:
    def varying(seconds: float, spread: float | None = None) -> str:
        return format_duration(seconds) + (f" ±{spread:.0%}" if spread else "") if seconds else "-"

    memory_bytes = measured.host_memory_bytes
    return [
        measured.mode,
        format_size(measured.size_bytes),
        varying(measured.stall_s, measured.spread.stall),
        varying(measured.persist_s, measured.spread.persist),
        f"{measured.slowdown:.1%}" if measured.persist_s else "-",
        varying(measured.load_s, measured.spread.load),
        varying(measured.first.stall_s if measured.first else 0),
        "-" if memory_bytes is None else format_size(memory_bytes),
    ]
