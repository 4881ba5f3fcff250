"""All that the answer rests on."""

from collections.abc import Iterator
from typing import Any

from goodput.files.documents import dump_yaml
from goodput.formats.plan import PlanFile
from goodput.formats.scenario import Scenario
from goodput.reporting.blocks import Block, Table, Text
from goodput.spelling import counted

_MOST_SCRIPTED = 50


def blocks(plan: PlanFile) -> Iterator[Block]:
    """The inputs with their bases, the model's own assumptions, and the scenario."""
    yield Text(
        "An input counts as assumed unless it comes from a calibration, a trace or a published "
        "profile, or the scenario's provenance says where it is from."
    )
    yield Table.of(
        (
            {"Input": row.name, "Value": row.value, "Basis": row.basis, "Source": row.note or None}
            for row in plan.inputs
        ),
        left=4,
    )
    yield Text("The model", "heading")
    yield Text(" ".join(_model(plan.scenario)))
    yield Text(
        f"The goodput is from {counted(plan.runs, 'simulated run')} ({plan.engine} engine, seed "
        f"{plan.seed}), apart from those that chose the plan. The curves and the spares rest on "
        "other numbers of runs, so they can differ from it by the noise."
    )
    yield Text("The scenario", "heading")
    yield Text("Every setting, with files and flags folded in. One with no source is assumed.")
    yield Text(dump_yaml(_abridged(plan.scenario)), "code")


def _model(scenario: Scenario) -> Iterator[str]:
    yield "Steps, saves, restarts and loads each take the same time, every time."
    yield "Failures can strike at any moment, saves and recoveries included."
    if any(source.at_s is None and not source.trace for source in scenario.failures):
        yield "A source given by a rate keeps that rate, and is independent of the others."
        yield "Its gaps are exponential, unless it has a Weibull shape."
    yield "A copy counts once its write has ended, and then always loads."
    if scenario.recovery.spares is None and not scenario.elastic:
        yield "A replacement for a failed node is always at hand."
    if not (scenario.scheduler.time_limit_s or scenario.scheduler.maintenance_s):
        yield "There is no time limit, queue or maintenance."


def _abridged(scenario: Scenario) -> dict[str, Any]:
    """Without the records, which can run to thousands of lines."""
    data = scenario.to_dict()
    for tier in data["tiers"]:
        if "calibration" in tier:
            tier["calibration"] = "(see Calibration)"
    for source in data.get("failures", ()):
        if "trace" in source:
            source["trace"] = "(recorded failures, not listed)"
        if len(source.get("at", ())) > _MOST_SCRIPTED:
            source["at"] = f"({len(source['at']):,} times, not listed)"
    return data
