"""The whole plan for a training loop of one's own, as environment variables or JSON."""

import shlex
from collections.abc import Callable
from typing import Any

from goodput.exporters.schedule import in_background
from goodput.files.documents import dump_json
from goodput.formats.plan import PlanFile, PlannedTier


def as_env(plan: PlanFile) -> str:
    """The last tier under plain names, and with several tiers each under its number too."""
    groups = {"GOODPUT": plan.tiers[-1]}
    if len(plan.tiers) > 1:
        groups |= {f"GOODPUT_TIER{n}": tier for n, tier in enumerate(plan.tiers, start=1)}
    lines = []
    for prefix, tier in groups.items():
        for key, value in _fields(tier).items():
            text = value if isinstance(value, str) else f"{value:.15g}"
            lines.append(f"export {prefix}_{key.upper()}={shlex.quote(text)}\n")
    return "".join(lines)


def as_json(plan: PlanFile) -> str:
    """The last tier at the top, and every tier under `tiers`."""
    tiers = [_fields(tier) for tier in plan.tiers]
    return dump_json({"version": 1, **tiers[-1], "tiers": tiers})


def _fields(tier: PlannedTier) -> dict[str, Any]:
    return {
        "name": tier.name,
        "interval_steps": tier.interval_steps,
        "interval_s": tier.interval_s,
        "mode": tier.mode,
        "asynchronous": in_background(tier),
        "keep": tier.keep,
    }


GENERIC: dict[str, Callable[[PlanFile], str]] = {"env": as_env, "json": as_json}
