"""One way in for every scenario: a file, a preset, plain data or flags, in any mix."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from goodput.errors import InputError, located
from goodput.files.documents import read_document
from goodput.files.text import Readable, Upload, name_of
from goodput.formats.base import keys_of, validate
from goodput.formats.calibration import Calibration
from goodput.formats.plan import PlanFile
from goodput.formats.scenario import Job, Scenario
from goodput.scenarios.bundled import read_preset
from goodput.scenarios.edits import Data, editable, set_field, tidied
from goodput.scenarios.flags import apply_calibration, apply_flags
from goodput.scenarios.references import anchor_paths, include_sources, read_references

ScenarioLike = Scenario | PlanFile | Mapping[str, Any] | Readable | None
"""A plan stands for its scenario with the recommendation in force."""


def load_scenario(
    scenario: ScenarioLike = None,
    *,
    preset: str | None = None,
    calibration: Calibration | Readable | None = None,
    failures: Readable | None = None,
    set: Mapping[str, Any] | None = None,
    read_files: bool = True,
    **flags: Any,
) -> Scenario:
    """Read a scenario, and change it by flags and then by `set`.

    `flags` are the command line's, with underscores: `gpus=2048, mtbf="3h"`. `set` takes dotted
    paths: `{"tiers.nvme.stall": "3s"}`. `failures` is a file that `goodput fit` wrote. With
    `read_files` off, and always for an upload, the scenario may not name other files.
    """
    flags = {flag: value for flag, value in flags.items() if value is not None}
    if scenario is not None and preset:
        raise InputError("a scenario and --preset are two places to start from. Keep one.")
    if isinstance(scenario, Scenario) and not (flags or set or calibration or failures):
        return scenario
    here = Path.cwd() if read_files and not isinstance(scenario, Upload) else None
    data, origin = _start(scenario, preset, here)
    if failures is not None:
        set_field(data, "failures", [{"file": failures}])
    include_sources(data)
    if calibration is not None:
        with located("--calibration"):
            if not isinstance(calibration, Calibration):
                calibration = Calibration.load(calibration)
            apply_calibration(data, calibration)
    places = apply_flags(data, flags)
    for path, value in (set or {}).items():
        with located(f"--set {path}"):
            places[set_field(data, path, value)] = f"--set {path}"
            anchor_paths(data, here)  # The file's own paths are absolute by now, and stay.
    include_sources(data)
    read_references(data)
    _check_present(data)
    return validate(Scenario, data, places, origin)


def changed(scenario: Scenario, settings: Mapping[str, Any]) -> Scenario:
    """`scenario` with fields set by dotted path. It reads no file."""
    return load_scenario(scenario, set=settings, read_files=False)


def scenario_in_force(plan: PlanFile) -> Scenario:
    """The plan's scenario, with the recommended tiers, modes, intervals and copies as today's."""
    data = editable(plan.scenario)
    planned = {tier.name: tier for tier in plan.tiers}
    data["tiers"] = [tier for tier in data["tiers"] if tier["name"] in planned]
    for tier in data["tiers"]:
        choice = planned[tier["name"]]
        tier.pop("interval", None)
        tier.pop("current_mode", None)
        tier |= {"interval_steps": choice.interval_steps, "keep": choice.keep}
        if choice.mode != "drain":
            tier["mode"] = choice.mode
    return validate(Scenario, data)


def is_plan(document: Mapping[str, Any]) -> bool:
    """Whether a file's data is a plan, not a scenario."""
    return "scenario" in document and "goodput" in document


def _start(scenario: ScenarioLike, preset: str | None, here: Path | None) -> tuple[Data, str]:
    """The data to edit, and the name of the file that it is from."""
    if isinstance(scenario, Scenario | PlanFile):
        known = scenario if isinstance(scenario, Scenario) else scenario_in_force(scenario)
        return editable(known), ""
    if scenario is None or isinstance(scenario, Mapping):
        return _opened(read_preset(preset) if preset else scenario or {}, here), ""
    document = read_document(scenario)
    named = here and isinstance(scenario, str | os.PathLike)
    with located(name_of(scenario)):
        folder = Path(name_of(scenario)).expanduser().absolute().parent if named else None
        return _opened(document, folder), name_of(scenario)


def _opened(document: Mapping[str, Any], folder: Path | None) -> Data:
    if is_plan(document):
        return editable(scenario_in_force(PlanFile.from_dict(document)))
    if "measurements" in document:
        raise InputError("this is a calibration, not a scenario. Give it with --calibration.")
    Scenario.check_version(document)
    data = tidied(document)
    anchor_paths(data, folder)
    return data


def _check_present(data: Data) -> None:
    """Name the flag for what every scenario needs, unless a misspelt key may be the cause."""
    job = data.get("job") or {}
    if not set(data) <= set(Scenario.model_fields) or not isinstance(job, dict):
        return
    if job.get("step_time") is None and set(job) <= set(keys_of(Job)):
        raise InputError(
            "the step time is missing. Give --step-time 4s, or job.step_time in a scenario file "
            "(`goodput init` writes one), or start from a --preset (`goodput presets`)."
        )
    if not data.get("tiers"):
        raise InputError(
            "the cost of a save is missing. Give --stall 30s, or --calibration FILE from "
            "`goodput calibrate`, or tiers in a scenario file."
        )
