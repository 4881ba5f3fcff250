"""Settings that scale one thing throughout a scenario."""

from collections.abc import Callable
from typing import Any

from goodput.formats.scenario import Scenario
from goodput.formats.source import Effects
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
