"""`report`: a plan's whole story as one HTML file."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import matplotlib.style

from goodput.errors import InputError, located
from goodput.files.atomic import check_writable
from goodput.files.documents import read_document
from goodput.files.text import Upload, name_of
from goodput.formats.plan import PlanFile
from goodput.planner import Plan, plan
from goodput.planner.landscape import at_other_sizes
from goodput.planner.whatif import planned_choices
from goodput.reporting import page
from goodput.reporting.blocks import Section
from goodput.reporting.result import Report
from goodput.reporting.sections import (
    answer,
    assumptions,
    calibration,
    changes,
    curve,
    ledger,
    run,
    scale,
)
from goodput.scenarios.loading import ScenarioLike, is_plan, load_scenario


def report(
    scenario: ScenarioLike = None,
    path: str | os.PathLike[str] | None = None,
    *,
    target: float | str | None = None,
    runs: int | None = None,
    seed: int | None = None,
    on_progress: Callable[[str], None] | None = None,
    **flags: Any,
) -> Report:
    """Plan a scenario and tell the story as one HTML page, written to `path` if that is given.

    A plan, or a plan's file, is told as it stands. With any other argument its scenario is
    changed and planned again, today's intervals included. The arguments are those of `plan`.
    """
    if path is not None:
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"cannot write a report to {path}. End its name with .html.")
        check_writable(path)
    say = on_progress or (lambda _: None)
    given = _opened(scenario)
    if isinstance(given, Plan) and all(v is None for v in (target, runs, seed, *flags.values())):
        planned = given
    else:
        if isinstance(given, Plan):
            seed = given.seed if seed is None else seed
            target = given.target.goodput if target is None and given.target else target
            given = given.scenario
        loaded = load_scenario(given, **flags)
        planned = plan(loaded, target=target, runs=runs, seed=seed or 0, on_progress=say)
    result = _told(planned, None if path is None else os.fspath(path), say)
    if path is not None:
        result.save(path)
    return result


def _opened(scenario: ScenarioLike) -> ScenarioLike:
    """A `Plan` if it is or holds one, and otherwise something that can still be loaded."""
    if isinstance(scenario, PlanFile):
        return Plan.model_construct(**dict(scenario))
    if isinstance(scenario, Mapping):
        return Plan.from_dict(scenario) if is_plan(scenario) else scenario
    if not isinstance(scenario, str | os.PathLike | Upload):
        return scenario
    document = read_document(scenario)
    if is_plan(document):
        with located(name_of(scenario)):
            planned = Plan.from_dict(document)
            planned_choices(planned)  # Refuses a plan that was edited apart from its scenario.
        return planned
    # A pipe cannot be read a second time.
    again = isinstance(scenario, Upload) or Path(scenario).expanduser().is_file()
    return scenario if again else document


def _told(planned: Plan, path: str | None, say: Callable[[str], None]) -> Report:
    sizes = at_other_sizes(planned, lambda share: say(f"Planning other sizes: {share:.0%}"))
    say("Drawing")
    with matplotlib.style.context("default"):  # Whatever style the user has set.
        sections = [
            Section("answer", "The answer", [*answer.blocks(planned)]),
            Section("interval", "The interval", [*curve.blocks(planned)]),
            Section("ledger", "Where the time goes", [*ledger.blocks(planned)]),
            Section("levers", "What to fix first", [*changes.levers(planned)]),
            Section("sensitivity", "Sensitivity", [*changes.sensitivity(planned)]),
            Section("scale", "Scale", [*scale.blocks(planned, sizes)]),
            Section("run", "One run", [*run.blocks(planned)]),
            Section("calibration", "Calibration", [*calibration.blocks(planned)]),
            Section("assumptions", "Assumptions", [*assumptions.blocks(planned)]),
        ]
        title = planned.scenario.name or "Checkpoint plan"
        text = page.render(title, answer.job_words(planned), [s for s in sections if s.blocks])
    return Report(path=path, plan=planned, scale=sizes.sweep, warnings=planned.warnings, html=text)
