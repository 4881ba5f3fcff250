"""Warnings of settings that are allowed, but are probably not what was meant."""

from collections.abc import Iterator
from itertools import pairwise

from goodput.errors import quoted
from goodput.formats.base import keys_of
from goodput.formats.fields import SCOPES
from goodput.formats.scenario import Data, Elastic, Job, Limits, Recovery, Scenario, Scheduler
from goodput.formats.source import Source
from goodput.formats.tier import Tier
from goodput.spelling import format_size

_SMALLEST_CHECKPOINT_BYTES = 100_000


def slips(scenario: Scenario) -> Iterator[tuple[str, str]]:
    """Codes and messages."""
    size_bytes = scenario.job.size_bytes
    if size_bytes and size_bytes < _SMALLEST_CHECKPOINT_BYTES:
        yield (
            "tiny-checkpoint",
            f"the checkpoint is only {format_size(size_bytes)}, and costs scale with it. For 70 "
            "billion parameters write --parameters 70B, or --checkpoint-size 980GB.",
        )
    for fast, slow in pairwise(scenario.tiers):
        if SCOPES.index(slow.survives) < SCOPES.index(fast.survives):
            yield (
                "tier-order",
                f"{slow.name} survives less than {fast.name} but comes after it, so it cannot be "
                "saved more often. List tiers fastest first.",
            )
    yield from (("no-effect", message) for message in _without_effect(scenario))


def _without_effect(scenario: Scenario) -> Iterator[str]:
    if scenario.job.gpu_hour_price is not None and not scenario.job.gpus:
        yield "gpu_hour_price gives no money without the job's size. Give --gpus."
    for tier in scenario.tiers:
        timed = not (tier.calibration or tier.has_bandwidths)
        if timed and not tier.persist_s and (tier.slowdown or "async" in (tier.mode or "")):
            key = "slowdown" if tier.slowdown else f"mode {tier.mode}"
            yield (
                f"{tier.name} has {key} but no persist, so its saves are all stall. Give the time "
                "of the background write as persist."
            )
    for source in scenario.failures:
        effects = (source, *source.causes)
        skips = any(part.skip_batches for part in effects)
        if skips and not any(part.rollback_steps for part in effects):
            yield "skip_batches counts only after a rollback. Add rollback to that source."
    models = (Scenario, Job, Source, Tier, Recovery, Elastic, Scheduler, Data, Limits)
    known = {key for model in models for key in keys_of(model)}
    for path in scenario.provenance:
        section, *rest = path.split(".")
        keys = rest[-1:] if section not in ("tiers", "failures") else rest[1:][-1:]
        if not {section, *keys} <= known and len(rest) <= 2:
            yield f"provenance names {quoted(path)}, which is no setting. Correct the path."
