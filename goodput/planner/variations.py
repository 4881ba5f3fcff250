"""Changes that reach throughout a scenario."""

import math
from collections.abc import Callable
from typing import Any

from goodput.errors import InputError
from goodput.formats.base import normal_key
from goodput.formats.scenario import Scenario
from goodput.formats.source import Effects
from goodput.quantities import parse_count
from goodput.scenarios.flags import check_flags
from goodput.scenarios.loading import changed, load_scenario
from goodput.spelling import exact_duration

Settings = dict[str, Any]
"""Paths and values, as `--set` takes them."""


def failure_rate_times(scenario: Scenario, factor: float) -> Settings:
    """Every source that has a rate fails `factor` times as often."""
    return {
        f"failures.{index}.rate_factor": source.rate_factor * factor
        for index, source in enumerate(scenario.failures)
        if source.at_s is None
    }


def recovery_changed(scenario: Scenario, key: str, change: Callable[[float], float]) -> Settings:
    """`detect` or `restart` changed wherever the scenario gives it, if that makes a difference."""
    places: dict[str, Any] = {"recovery": scenario.recovery}
    for index, source in enumerate(scenario.failures):
        own: dict[str, Effects] = {f"failures.{index}": source}
        places |= own | {f"failures.{index}.causes.{i}": c for i, c in enumerate(source.causes)}
    times_s = {path: getattr(place, f"{key}_s") for path, place in places.items()}
    return {
        f"{path}.{key}": exact_duration(change(seconds))
        for path, seconds in times_s.items()
        if seconds and change(seconds) != seconds
    }


def resized(scenario: Scenario, gpus: int) -> Settings:
    """The settings that move a scenario to another number of GPUs, at the same step time.

    A whole job's `mtbf` scales with it, and spares and the elastic minimum keep their share.
    """
    job, settings = scenario.job, dict[str, Any]({"job.gpus": gpus})
    for index, source in enumerate(scenario.failures):
        if source.mtbf_s and not (source.gpus or source.nodes):
            if not job.gpus:
                raise InputError("to scale mtbf, say how many GPUs it was seen on. Give --gpus.")
            settings[f"failures.{index}.gpus"] = job.gpus
    share = gpus / (job.gpus or gpus)
    if job.replica_gpus:
        settings["job.replica_gpus"] = math.gcd(job.replica_gpus, gpus)
    if scenario.recovery.spares:
        settings["recovery.spares"] = math.ceil(scenario.recovery.spares * share)
    if elastic := scenario.elastic:
        settings["elastic.min_gpus"] = min(gpus, math.ceil(elastic.min_gpus * share))
        settings["elastic.regrow_gpus"] = elastic.regrow_gpus and math.ceil(
            elastic.regrow_gpus * share
        )
    return settings


def varied(base: Scenario, changes: Settings) -> Scenario:
    """With fields changed by flag or by path. Another number of GPUs means `resized`."""
    settings = {field: value for field, value in changes.items() if "." in field}
    flags = {normal_key(field): value for field, value in changes.items() if "." not in field}
    settings |= {key: flags.pop(key) for key in list(flags) if key in Scenario.model_fields}
    check_flags(flags)
    gpus = flags.pop("gpus", None) or settings.pop("job.gpus", None)
    scenario = load_scenario(base, set=settings, **flags)
    if not gpus:
        return scenario
    moved = resized(scenario, parse_count(gpus))
    return changed(scenario, {path: value for path, value in moved.items() if path not in settings})
