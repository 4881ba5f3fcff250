"""A scenario's failure sources, scaled to its job, as streams of events and kinds of event."""

import math
from dataclasses import dataclass, field

import numpy as np

from goodput.engines.setup import MAX_CAUSES, NODE, NONE, Kind
from goodput.errors import InputError, located
from goodput.failures.events import Stream
from goodput.failures.renewal import Renewal
from goodput.failures.repair import RepairTime
from goodput.failures.replay import Replay
from goodput.failures.timed import Scripted
from goodput.formats.fields import SCOPES
from goodput.formats.scenario import Job, Scenario
from goodput.formats.source import Cause, Effects, Source
from goodput.quantities import DAY_S, YEAR_S
from goodput.scenarios.bundled import read_profile


@dataclass(frozen=True)
class Noticed:
    """Events that the job is warned of."""

    stream: Stream
    kinds: range
    notice_s: float


@dataclass
class Hazards:
    """All that can befall the job unplanned."""

    kinds: list[Kind] = field(default_factory=list)
    rates_per_s: list[float] = field(default_factory=list)
    """Of each kind. A scripted one's is its count over the job's length."""
    noticed: list[Noticed] = field(default_factory=list)
    streams: list[Stream] = field(default_factory=list)
    causes: list[str] = field(default_factory=list)
    sources: list[tuple[Source, Stream]] = field(default_factory=list)
    """Each source, with its profile filled in, and the stream of its failures."""

    @property
    def mtbf_s(self) -> float | None:
        """The job's, over the sources that have a rate."""
        rate = sum(1 / s.mtbf_s for _, s in self.sources if isinstance(s, Renewal | Replay))
        return 1 / rate if rate else None

    def chance_within(self, length_s: float) -> float:
        """Of at least one failure within this time. A trace counts as its rate."""
        chance_of_none = 1.0
        for _, stream in self.sources:
            if isinstance(stream, Renewal):
                chance_of_none *= stream.chance_of_none(length_s)
            elif isinstance(stream, Replay):
                chance_of_none *= math.exp(-length_s / stream.mtbf_s)
            elif isinstance(stream, Scripted) and any(t < length_s for t in stream.times_s):
                chance_of_none = 0.0
        return 1 - chance_of_none

    def cause_number(self, name: str) -> int:
        """Causes of one name are one. Two places stay free for planned stops."""
        if name not in self.causes and len(self.causes) >= MAX_CAUSES - 3:
            name = "other"
        if name not in self.causes:
            self.causes.append(name)
        return self.causes.index(name)


def hazards_of(scenario: Scenario, counts_nodes: bool) -> Hazards:
    """Work out every source."""
    hazards = Hazards()
    for index, given in enumerate(scenario.failures):
        with located(f"failures.{given.name or index}"):
            _add(hazards, scenario, index, with_profile(given), counts_nodes)
    return hazards


def with_profile(source: Source) -> Source:
    """The source with its profile filled in. What the source itself gives overrides that."""
    if not source.profile:
        return source
    bundled = read_profile(source.profile).source
    own = {key: getattr(source, key) for key in source.model_fields_set - {"profile"}}
    unset = dict.fromkeys(own.keys() & Effects.model_fields.keys())
    causes = tuple(cause.model_copy(update=unset) for cause in bundled.causes)
    if source.gpus or source.nodes:
        raise InputError("a profile knows the fleet that it was seen on. Remove gpus and nodes.")
    return bundled.model_copy(update={"name": source.profile, "causes": causes} | own)


def fleet_share(source: Source, job: Job) -> float | None:
    """The job's size over that of the fleet that the source was seen on, where it names one."""
    if not (source.gpus or source.nodes):
        return None
    gpus, nodes = _size(job, "a rate seen on a fleet of another size")
    return gpus / source.gpus if source.gpus else nodes / (source.nodes or 1)


def _add(
    hazards: Hazards, scenario: Scenario, index: int, source: Source, counts_nodes: bool
) -> None:
    job, first = scenario.job, len(hazards.kinds)
    causes = _causes(source, index, len(scenario.failures))
    kinds = [_kind(hazards, scenario, source, cause) for cause in causes]
    given = source.repair or scenario.recovery.repair
    repair = RepairTime(given.mean_s, given.median_s or given.mean_s) if given else None
    weights = tuple(cause.weight for cause in causes)
    stream: Stream
    if source.trace:
        stream = _replay(index, source, job, first, kinds, repair)
        weights = stream.weights
        if not np.isnan(stream.recorded_repair_s).all():
            repair = RepairTime()
    elif source.at_s is not None:
        stream = Scripted(index, source.at_s, first, repair or RepairTime())
    else:
        mtbf_s = _job_mtbf_s(source, job) / source.rate_factor
        stream = Renewal(index, mtbf_s, source.shape or 1.0, first, weights, repair or RepairTime())
    if counts_nodes and not repair and any(kind.scope == NODE for kind in kinds):
        raise InputError(
            "with spares or elastic training, a node failure needs a time to repair. Add "
            "recovery.repair, such as 20h."
        )
    rate = stream.rate_per_s or len(source.at_s or ()) / (job.total_steps * job.step_time_s)
    hazards.sources.append((source, stream))
    hazards.streams.append(stream)
    hazards.kinds += kinds
    hazards.rates_per_s += [rate * weight / sum(weights) for weight in weights]
    if source.notice_s:
        hazards.noticed.append(Noticed(stream, range(first, len(hazards.kinds)), source.notice_s))


def _causes(source: Source, index: int, sources: int) -> tuple[Cause, ...]:
    if source.trace:
        return tuple(
            Cause.model_construct(name=cause.name, scope=None if source.scope else cause.scope)
            for cause in source.trace.causes
        )
    name = source.name or ("failure" if sources == 1 else f"source {index + 1}")
    return source.causes or (Cause.model_construct(name=name),)


def _kind(hazards: Hazards, scenario: Scenario, source: Source, cause: Cause) -> Kind:
    def first_given(key: str, otherwise: float) -> float:
        values = (getattr(level, key, None) for level in (cause, source, scenario.recovery))
        return next((value for value in values if value is not None), otherwise)

    rollback_steps = int(first_given("rollback_steps", 0))
    return Kind(
        cause=hazards.cause_number(cause.name),
        scope=SCOPES.index(
            cause.scope or source.scope or ("process" if rollback_steps else "node")
        ),
        detect_s=first_given("detect_s", 0.0),
        restart_s=first_given("restart_s", 0.0),
        rollback_steps=rollback_steps,
        skip_batches=int(first_given("skip_batches", NONE)),
    )


def _job_mtbf_s(source: Source, job: Job) -> float:
    if source.afr:
        return YEAR_S / (source.afr * _size(job, "afr")[0])
    if source.per_1000_node_days:
        return 1000 * DAY_S / (source.per_1000_node_days * _size(job, "per_1000_node_days")[1])
    assert source.mtbf_s
    return source.mtbf_s / (fleet_share(source, job) or 1.0)


def _replay(
    index: int, source: Source, job: Job, first: int, kinds: list[Kind], repair: RepairTime | None
) -> Replay:
    trace = source.trace
    assert trace
    fleet = source.nodes or (source.gpus and -(-source.gpus // job.gpus_per_node)) or trace.nodes
    named = len(set(trace.node) - {None})
    if not fleet and job.gpus:
        raise InputError(
            "a trace shows only the nodes that failed, so it cannot be scaled to the job. Add "
            "the fleet's size, as in {trace: faults.csv, nodes: 400}."
        )
    if fleet and fleet < named:
        raise InputError(f"the trace names {named} nodes, but nodes is {fleet}. Raise it.")
    fleet = fleet or max(named, 1)
    if (job.nodes or fleet) > 1000 * fleet:
        raise InputError(
            f"the job has over 1,000 times the trace's {fleet} nodes. Use `goodput fit` to turn "
            "the trace into a rate."
        )
    cluster_wide = tuple(kind.scope > NODE for kind in kinds)
    return Replay(
        index, trace, fleet, job.nodes or fleet, first, cluster_wide, repair, 1 / source.rate_factor
    )


def _size(job: Job, what: str) -> tuple[int, int]:
    if not (job.gpus and job.nodes):
        raise InputError(f"{what} needs the job's size. Give --gpus, or job.gpus.")
    return job.gpus, job.nodes
