"""Putting a plan into a framework's settings, and into the user's own config."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

from goodput.errors import InputError, located, quoted
from goodput.exporters.configfile import ConfigFile
from goodput.exporters.draft import Draft
from goodput.exporters.framework import Framework, Match
from goodput.exporters.frameworks import TRAINERS
from goodput.exporters.generic import GENERIC
from goodput.exporters.recognition import FRAMEWORKS, recognise, target_name
from goodput.exporters.results import Export, ExportedTier
from goodput.exporters.schedule import Schedule, fit_schedule, in_background
from goodput.exporters.section import Section
from goodput.exporters.stops import stop_warnings
from goodput.exporters.syntax.base import Config
from goodput.files.text import Readable, Upload, name_of
from goodput.formats.plan import PlanFile
from goodput.formats.scenario import MAX_STEPS

_Drafter = Callable[[Framework, Section, bool], tuple[Draft, Schedule]]


def export(
    plan: Readable | PlanFile,
    to: str | None = None,
    config: Readable | None = None,
    *,
    write: bool = False,
    interval_steps: int | None = None,
    keep: int | None = None,
    save_dir: str | None = None,
    local_dir: str | None = None,
) -> Export:
    """The plan as settings for the framework `to`, and as the smallest edit of `config`.

    `to` may be left out where `config` shows it. The file changes only with `write`. One that
    cannot be edited safely is left alone, and the result's `refused` says why.
    `interval_steps` and `keep` replace the durable tier's. `save_dir` and `local_dir` name the
    folders of the durable and the local tier, in place of the config's.
    """
    name = target_name(to) if to else None
    _check_options(
        name,
        config,
        write,
        {"--interval-steps": interval_steps, "--keep": keep},
        (save_dir, local_dir),
    )
    planned = plan if isinstance(plan, PlanFile) else _load_plan(plan)
    if name in GENERIC:
        return _export_generic(planned, name, config)

    def drafted(framework: Framework, section: Section, blank: bool) -> tuple[Draft, Schedule]:
        draft = Draft(section, blank, save_dir, local_dir)
        schedule = fit_schedule(planned, framework.rules(draft), interval_steps, keep)
        framework.write(draft, schedule)
        for flag, value, key in (
            ("--keep", keep, framework.keep),
            ("--save-dir", save_dir, framework.folder),
            ("--local-dir", local_dir, framework.local_folder),
        ):
            if value and not (key and draft.sets(key)):
                draft.warn(
                    "unused-option", f"{flag} has no setting to go into here, and is unused."
                )
        return draft, schedule

    if config is None:
        framework = TRAINERS[str(name)]
        return _result(framework, *drafted(framework, framework.blank(), True))
    file = ConfigFile.read(config)
    result = _edit(file, TRAINERS[name] if name else None, drafted)
    if write and result.diff and result.content is not None:
        file.replace(result.content)
        return result.model_copy(update={"written": True})
    return result


def _load_plan(file: Readable) -> PlanFile:
    try:
        return PlanFile.load(file)
    except InputError as error:  # Often a config or a scenario in the plan's place.
        raise InputError(
            f"{error}\nThe plan is the file that `goodput plan -o` writes, and is named first."
        ) from None


def _edit(file: ConfigFile, framework: Framework | None, drafted: _Drafter) -> Export:
    parsed, section = None, None
    try:
        parsed = file.parse()
        framework, match = recognise(parsed, framework)
        section = framework.locate(parsed)
        draft, schedule = drafted(framework, replace(section, config=copy(parsed)), False)
        text = draft.apply(framework.anchors(draft.section))
        content = file.encode(text)
    except InputError as error:
        if framework is None:
            with located(file.name):
                raise
        try:  # In the file's own dialect and under its rules, unless those are the trouble.
            by_hand = drafted(framework, section or framework.blank(), True)
        except InputError:
            by_hand = drafted(framework, framework.blank(), True)
        return _result(framework, *by_hand, parsed, config=file.name, refused=str(error))
    if match == Match.NO:
        draft.warn(
            "unrecognised-config",
            f"nothing in {file.name} shows that it is for {framework.title}. Check the diff.",
        )
    return _result(
        framework, draft, schedule, config=file.name, diff=file.diff(text), content=content
    )


def _result(
    framework: Framework,
    draft: Draft,
    schedule: Schedule,
    left_alone: Config | None = None,
    **outcome: Any,
) -> Export:
    step_time_s = schedule.plan.scenario.job.step_time_s
    return Export(
        framework=framework.name,
        settings=framework.render(draft.section, draft.settings, left_alone),
        tiers=tuple(
            ExportedTier(
                name=name,
                interval_steps=steps,
                interval_s=steps * step_time_s,
                asynchronous=schedule.asynchronous,
            )
            for name, steps in schedule.intervals.items()
        ),
        unsupported=schedule.unsupported,
        planned_goodput=schedule.plan.goodput,
        goodput=schedule.goodput,
        warnings=(
            *schedule.warnings,
            *draft.warnings,
            *stop_warnings(framework, draft.section, schedule),
        ),
        **outcome,
    )


def _export_generic(plan: PlanFile, name: str, config: Readable | None) -> Export:
    refusal = f"{name} settings are printed, not edited in. Redirect them to a file."
    fields = set(ExportedTier.model_fields) - {"asynchronous"}
    return Export(
        framework=name,
        settings=GENERIC[name](plan),
        tiers=tuple(
            ExportedTier(**tier.model_dump(include=fields), asynchronous=in_background(tier))
            for tier in plan.tiers
        ),
        planned_goodput=plan.goodput,
        goodput=plan.goodput,
        config=None if config is None else name_of(config),
        refused=None if config is None else refusal,
    )


def _check_options(
    name: str | None,
    config: Readable | None,
    write: bool,
    counts: dict[str, int | None],
    folders: tuple[str | None, str | None],
) -> None:
    if name is None and config is None:
        raise InputError(
            f"name a config to edit, or a framework with --to: {', '.join(FRAMEWORKS)}."
        )
    if write and (config is None or config == "-" or isinstance(config, Upload)):
        raise InputError("--write needs the path of a config to change. Name the file.")
    if name in GENERIC and (any(counts.values()) or any(folders)):
        raise InputError(
            f"{name} prints the plan as it is. Leave out --interval-steps, --keep, --save-dir "
            "and --local-dir."
        )
    for flag, count in counts.items():
        if count is not None and not 1 <= count <= MAX_STEPS:
            raise InputError(f"{flag} {count} is out of range. Give 1 to {MAX_STEPS:.0e}.")
    for folder in folders:
        if folder is not None and not (
            folder.strip() and folder.isprintable() and folder[0] != "-"
        ):
            raise InputError(f"{quoted(folder)} cannot be a folder's name. Check the path.")
        if folder and folder.startswith("~"):
            raise InputError(
                f"a trainer would take the ~ of {quoted(folder)} as a folder's name. Give the "
                "whole path."
            )
