"""Today's settings for a scenario, from the training config that is in use."""

from typing import Any

from goodput.exporters import read_config
from goodput.files.text import Readable
from goodput.formats.base import Notice
from goodput.formats.scenario import Scenario
from goodput.scenarios.loading import changed
from goodput.spelling import exact_duration


def with_config(scenario: Scenario, config: Readable) -> tuple[Scenario, tuple[Notice, ...]]:
    """The scenario with the config's intervals as today's, and warnings from reading it.

    The config's interval is the last tier's, and a local interval the first's. A tier that the
    config does not mention is not in use today, unless a used one drains from it.
    """
    found, last = read_config(config), len(scenario.tiers) - 1
    sources = {tier.drains_from for tier in scenario.tiers}
    settings: dict[str, Any] = {
        f"tiers.{index}.{key}": None
        for index in range(last + 1)
        for key in ("interval", "interval_steps")
    }
    for index, tier in enumerate(scenario.tiers):
        if index == 0 < last and found.local_interval_steps:
            # As a time, it is rounded where the two intervals do not nest.
            seconds = found.local_interval_steps * scenario.job.step_time_s
        elif index == last or tier.name in sources:
            seconds = found.interval_s or (found.interval_steps or 0) * scenario.job.step_time_s
        else:
            continue
        settings[f"tiers.{index}.interval"] = exact_duration(seconds)
    tier, mode = scenario.tiers[last], "async" if found.asynchronous else "sync"
    measured = tier.calibration.measurements_on(tier.target) if tier.calibration else ()
    if tier.has_bandwidths or any(("async" in m.mode) == found.asynchronous for m in measured):
        settings[f"tiers.{last}.current_mode"] = tier.current_mode or mode
    return changed(scenario, settings), found.warnings
