"""The inputs that a result rests on, each marked measured, published or assumed."""

from collections.abc import Iterator
from itertools import groupby
from typing import cast

from goodput.failures.renewal import Renewal
from goodput.failures.replay import Replay
from goodput.formats.fields import Basis
from goodput.formats.plan import Input
from goodput.formats.scenario import DEFAULT_BYTES_PER_PARAMETER, Scenario
from goodput.formats.source import RATE_KEYS
from goodput.scenarios.bundled import read_profile
from goodput.spelling import counted, format_duration, format_size
from goodput.system.sources import fleet_share
from goodput.system.system import Choice, Choices, System

Mark = tuple[Basis, str]


def inputs_of(system: System, choices: Choices) -> tuple[Input, ...]:
    """What the user typed is `assumed` unless the scenario's `provenance` says otherwise."""
    several = len(system.scenario.tiers) > 1
    return (
        *_job(system),
        *_sources(system),
        *(row for choice in choices for row in _tier(system.scenario, choice, several)),
        *_recovery(system.scenario),
    )


def describe_inputs(inputs: tuple[Input, ...]) -> list[str]:
    """One sentence for each basis."""
    sentences = []
    for basis in ("measured", "published", "assumed"):
        parts = []
        for note, rows in groupby((i for i in inputs if i.basis == basis), lambda i: i.note):
            values = ", ".join(f"{row.name} {row.value}" for row in rows)
            parts.append(f"{values} ({note})" if note and basis == "measured" else values)
        if parts:
            sentences.append(f"{basis}: {', '.join(parts)}")
    return sentences


def _mark(scenario: Scenario, *paths: str, otherwise: Mark = ("assumed", "")) -> Mark:
    """The note on the first of `paths` that has one, or else on the nearest section above."""
    above = [path.rsplit(".", up)[0] for up in (1, 2) for path in paths]
    note = next((scenario.provenance[p] for p in (*paths, *above) if p in scenario.provenance), "")
    return _split(note) if note else otherwise


def _split(note: str) -> Mark:
    basis, _, words = note.partition(":")
    return cast(Basis, basis.strip().lower()), words.strip()


def _input(name: str, value: str, mark: Mark) -> Input:
    return Input(name=name, value=value, basis=mark[0], note=mark[1])


def _job(system: System) -> Iterator[Input]:
    scenario, job = system.scenario, system.scenario.job
    if job.gpus:
        yield _input("GPUs", f"{job.gpus:,}", _mark(scenario, "job.gpus"))
    yield _input("step", format_duration(job.step_time_s), _mark(scenario, "job.step_time"))
    length = format_duration(system.length_s)
    if job.length_s or job.steps:
        yield _input("length", length, _mark(scenario, "job.length", "job.steps"))
    else:
        yield _input("length", f"{length} by default", ("assumed", ""))
    if job.checkpoint_size_bytes:
        size = format_size(job.checkpoint_size_bytes)
        yield _input("checkpoint", size, _mark(scenario, "job.checkpoint_size"))
    elif job.size_bytes:
        each = job.bytes_per_parameter or DEFAULT_BYTES_PER_PARAMETER
        mark = _mark(scenario, "job.bytes_per_parameter")
        size = f"{format_size(job.size_bytes)} at {each:g} bytes a parameter"
        yield _input("checkpoint", size, mark if job.bytes_per_parameter else ("assumed", ""))
    if job.gpu_hour_price is not None:
        yield _input("GPU-hour", f"{job.gpu_hour_price:g}", _mark(scenario, "job.gpu_hour_price"))


def _sources(system: System) -> Iterator[Input]:
    scenario = system.scenario
    for index, (source, stream) in enumerate(system.hazards.sources):
        given = scenario.failures[index]
        mark: Mark = ("measured", "a trace, replayed") if given.trace else ("assumed", "")
        if given.profile:
            mark = _split(read_profile(given.profile).provenance)
        if given.rate_factor != 1:
            mark = ("assumed", f"{given.rate_factor:g} times the rate")
        places = (f"failures.{index}", f"failures.{given.name}")
        mark = _mark(scenario, *(f"{p}.{key}" for p in places for key in RATE_KEYS), otherwise=mark)
        if not isinstance(stream, Renewal | Replay):
            yield _input(source.name or "scripted", counted(len(given.at_s or ()), "failure"), mark)
            continue
        name = source.name or (f"source {index + 1}" if len(scenario.failures) > 1 else "")
        value = format_duration(stream.mtbf_s)
        if scenario.job.gpus and fleet_share(source, scenario.job) not in (None, 1):
            fleet = (
                counted(source.gpus, "GPU") if source.gpus else counted(source.nodes or 0, "node")
            )
            value += f" scaled from {fleet}"
        yield _input(f"{name} MTBF".strip(), value, mark)
        if source.shape not in (None, 1):
            own = _mark(scenario, *(f"{place}.shape" for place in places))
            yield _input(
                f"{name} shape".strip(), f"{source.shape:.2g}", own if given.shape else mark
            )


def _tier(scenario: Scenario, choice: Choice, several: bool) -> Iterator[Input]:
    tier, costs = choice.tier, choice.costs
    places = (f"tiers.{tier.name}", f"tiers.{scenario.tiers.index(tier)}")
    prefix = f"{tier.name} " if several else ""
    for key, given, value, shown in (
        ("stall", tier.stall_s, format_duration(costs.stall_s), not tier.drains_from),
        ("persist", tier.persist_s, format_duration(costs.persist_s), costs.persist_s > 0),
        ("slowdown", tier.slowdown, f"{100 * costs.slowdown:.3g}%", costs.persist_s > 0),
        ("load", tier.load_s, format_duration(costs.load_s), True),
    ):
        mark = (costs.basis, costs.note)
        if given is not None:
            mark = _mark(scenario, *(f"{place}.{key}" for place in places))
        if shown:
            yield _input(prefix + key, value, mark)


def _recovery(scenario: Scenario) -> Iterator[Input]:
    recovery, stops, data = scenario.recovery, scenario.scheduler, scenario.data
    for key, seconds in (("detect", recovery.detect_s), ("restart", recovery.restart_s)):
        mark = ("assumed", "the default") if seconds is None else _mark(scenario, f"recovery.{key}")
        yield _input(key, format_duration(seconds or 0.0), cast(Mark, mark))
    for path, value in (
        ("recovery.spares", None if recovery.spares is None else str(recovery.spares)),
        ("recovery.repair", recovery.repair and format_duration(recovery.repair.mean_s)),
        ("scheduler.time_limit", stops.time_limit_s and format_duration(stops.time_limit_s)),
        ("scheduler.queue", stops.queue_s and format_duration(stops.queue_s)),
        ("scheduler.maintenance", stops.maintenance_s and format_duration(stops.maintenance_s)),
        ("data.stall_share", data.stall_share and f"{100 * data.stall_share:.3g}%"),
        ("data.fast_forward", data.fast_forward_s and format_duration(data.fast_forward_s)),
    ):
        if value:
            name = path.partition(".")[2].replace("_", " ").replace("stall share", "data stalls")
            yield _input(name, value, _mark(scenario, path))
