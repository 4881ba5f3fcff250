"""A scenario: the job, how it fails, where it saves and how it recovers."""

import os
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from goodput.errors import InputError, quoted, suggest
from goodput.files.atomic import write_file
from goodput.files.documents import dump_json, dump_yaml
from goodput.formats.base import Document, Model, normal_key
from goodput.formats.fields import (
    Bandwidth,
    Count,
    Day,
    Duration,
    Name,
    Number,
    PartShare,
    PositiveCount,
    PositiveDuration,
    PositiveNumber,
    Size,
)
from goodput.formats.source import Repair, Source
from goodput.formats.tier import Tier
from goodput.quantities import DAY_S, YEAR_S
from goodput.spelling import counted, format_duration

DEFAULT_LENGTH_S = 30 * DAY_S
DEFAULT_BYTES_PER_PARAMETER = 14.0
"""bf16 weights, fp32 master weights and two fp32 Adam moments."""
DEFAULT_TIER_NAME = "storage"
MAX_GPUS = 100_000_000
MAX_STEPS = 10**12
MAX_LENGTH_S = 100 * YEAR_S
MAX_TIERS = 8
MAX_SOURCES = 64


class Job(Model):
    """The training job."""

    gpus: PositiveCount | None = None
    gpus_per_node: PositiveCount = 8
    step_time_s: PositiveDuration = Field(alias="step_time")
    """One optimizer step, undisturbed."""
    length_s: PositiveDuration | None = Field(default=None, alias="length")
    """Steps x step time. Default 30 days."""
    steps: PositiveCount | None = None
    parameters: PositiveCount | None = None
    bytes_per_parameter: PositiveNumber | None = None
    """In a checkpoint. Default 14."""
    checkpoint_size_bytes: Size | None = Field(default=None, alias="checkpoint_size")
    """In place of `parameters` x `bytes_per_parameter`."""
    tensors_per_rank: PositiveCount | None = None
    """Tensors that each rank saves, for scaling a calibration."""
    replica_gpus: PositiveCount | None = None
    """GPUs in one data-parallel replica."""
    copy_bandwidth: Bandwidth | None = None
    """Device to host, per GPU."""
    interconnect_bandwidth: Bandwidth | None = None
    """Between nodes, per node."""
    gpu_hour_price: Number | None = None
    start: Day | None = None
    """For the finish date. Default: today."""
    max_wall_s: PositiveDuration | None = Field(default=None, alias="max_wall")
    """A run that has not finished stops here."""

    @property
    def total_steps(self) -> int:
        """The job's length in steps."""
        return self.steps or max(1, round((self.length_s or DEFAULT_LENGTH_S) / self.step_time_s))

    @property
    def nodes(self) -> int | None:
        """The nodes that it runs on, a part-used one included."""
        return -(-self.gpus // self.gpus_per_node) if self.gpus else None

    @property
    def size_bytes(self) -> float | None:
        """The size of one checkpoint, where the scenario tells."""
        if self.checkpoint_size_bytes or not self.parameters:
            return self.checkpoint_size_bytes
        return self.parameters * (self.bytes_per_parameter or DEFAULT_BYTES_PER_PARAMETER)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.length_s and self.steps:
            raise InputError("length and steps say the same thing. Keep one.")
        if self.step_time_s < 1e-4:
            raise InputError(f"step_time {self.step_time_s:g}s is below the limit of 0.1ms.")
        length_s = self.total_steps * self.step_time_s
        if self.total_steps > MAX_STEPS or length_s > MAX_LENGTH_S:
            raise InputError(
                f"{self.total_steps:,} steps take {format_duration(length_s)}; the limits are "
                f"{MAX_STEPS:.0e} steps and 100 years. Check length, steps and step_time."
            )
        if self.gpus and self.gpus > MAX_GPUS:
            raise InputError(f"gpus {self.gpus:,} is above the limit of {MAX_GPUS:,}.")
        if self.replica_gpus and (not self.gpus or self.gpus % self.replica_gpus):
            raise InputError(
                f"gpus ({self.gpus or 'not given'}) must be a multiple of replica_gpus "
                f"({self.replica_gpus}). Change one of them."
            )
        return self


class Recovery(Model):
    """What happens between a failure and the load."""

    detect_s: Duration | None = Field(default=None, alias="detect")
    """From the failure until it is noticed. Default 0."""
    restart_s: Duration | None = Field(default=None, alias="restart")
    """From then until the job can load. Default 0."""
    spares: Count | None = None
    """Idle nodes that step in. Default: a replacement is always at hand."""
    repair: Repair | None = None
    collective_timeout_s: PositiveDuration | None = Field(default=None, alias="collective_timeout")
    """The watchdog's limit, to warn of a stall that comes near it. Default 10 min."""


class Elastic(Model):
    """With no spare free, the job goes on with fewer replicas."""

    min_gpus: PositiveCount
    regrow_gpus: PositiveCount | None = None
    """It restarts to grow once this many GPUs, or all, are back. Default: one replica."""
    gradient_accumulation: bool = False
    """Whether accumulation keeps the batch whole meanwhile."""


class Scheduler(Model):
    """Planned stops. The job saves just before each."""

    time_limit_s: PositiveDuration | None = Field(default=None, alias="time_limit")
    """The length of one allocation."""
    queue_s: Duration | None = Field(default=None, alias="queue")
    """The wait for the next allocation."""
    maintenance_every_s: PositiveDuration | None = Field(default=None, alias="maintenance_every")
    """The time from the end of one maintenance window to the start of the next."""
    maintenance_s: Duration | None = Field(default=None, alias="maintenance")
    """The length of a window."""

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if self.queue_s and not self.time_limit_s:
            raise InputError("queue is the wait after a time limit. Add time_limit.")
        if (self.maintenance_every_s is None) != (self.maintenance_s is None):
            raise InputError("maintenance and maintenance_every go together. Give both.")
        return self


class Data(Model):
    """The input pipeline."""

    stall_share: PartShare = 0.0
    """The share of training time lost to input stalls and stragglers."""
    fast_forward_s: Duration = Field(default=0.0, alias="fast_forward")
    """On each resume, the time per step already trained to bring the loader to its place."""


class Limits(Model):
    """What the planner must respect, beside each tier's `max_space` and `max_write_rate`."""

    host_memory_bytes: Size | None = Field(default=None, alias="host_memory")
    """Per node, for staging."""
    multiple_of_steps: PositiveCount = 1
    work_at_risk_s: PositiveDuration | None = Field(default=None, alias="work_at_risk")
    """The most training time that the last tier's newest copy may lag behind."""


class Scenario(Document):
    """A job, how it fails, where it saves and how it recovers. It refers to no other file."""

    KIND = "scenario"

    name: Name | None = None
    job: Job
    failures: tuple[Source, ...] = Field(default=(), max_length=MAX_SOURCES)
    tiers: tuple[Tier, ...] = Field(min_length=1, max_length=MAX_TIERS)
    """Fastest first."""
    recovery: Recovery = Field(default_factory=Recovery)
    elastic: Elastic | None = None
    scheduler: Scheduler = Field(default_factory=Scheduler)
    data: Data = Field(default_factory=Data)
    limits: Limits = Field(default_factory=Limits)
    provenance: dict[str, str] = Field(default_factory=dict)
    """By dotted path: `measured: how`, `published: where` or `assumed: why`."""

    @field_validator("tiers", mode="before")
    @classmethod
    def _named(cls, tiers: Any) -> Any:
        if not isinstance(tiers, list | tuple):
            return tiers
        return [
            {"name": default_tier_name(index, len(tiers)), **tier}
            if isinstance(tier, Mapping) and "name" not in map(normal_key, tier)
            else tier
            for index, tier in enumerate(tiers)
        ]

    @field_validator("provenance")
    @classmethod
    def _marked(cls, provenance: dict[str, str]) -> dict[str, str]:
        for path, note in provenance.items():
            if note.partition(":")[0].strip().lower() not in ("measured", "published", "assumed"):
                raise InputError(
                    f"{path} is {quoted(note)}. Start it with measured:, published: or assumed:."
                )
        return provenance

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names: list[str] = []
        for tier in self.tiers:
            if tier.name in names:
                raise InputError(f"two tiers are named {quoted(tier.name)}. Rename one.")
            if tier.drains_from and tier.drains_from not in names:
                way_out = suggest(tier.drains_from, names) if names else "List that tier first."
                raise InputError(
                    f"tiers.{tier.name}.from: {quoted(tier.drains_from)} is not an earlier tier. "
                    + way_out
                )
            names.append(tier.name)
        for fast, slow in pairwise(self.tiers):
            if (slow.interval_steps or 0) % (fast.interval_steps or 1):
                raise InputError(
                    f"tiers.{slow.name}.interval_steps: {slow.interval_steps} is not a multiple of "
                    f"{fast.name}'s {fast.interval_steps}. List tiers fastest first, and make each "
                    "interval a multiple of the one before."
                )
        if self.recovery.spares is not None and not self.job.gpus:
            raise InputError("recovery.spares needs the job's size. Add job.gpus.")
        if self.elastic and self.elastic.min_gpus > (self.job.gpus or 0):
            raise InputError(
                f"elastic.min_gpus ({self.elastic.min_gpus}) is above job.gpus "
                f"({self.job.gpus or 'not given'}). Change one of them."
            )
        return self

    def __repr__(self) -> str:
        parts = f"{counted(len(self.tiers), 'tier')}, {counted(len(self.failures), 'source')}"
        return f"<Scenario: {self.name or 'unnamed'}; {parts}>"

    def __str__(self) -> str:
        return self.to_yaml()

    def to_dict(self) -> dict[str, Any]:
        """Plain data in the scenario file's own spelling, without what is at its default."""
        return {"version": self.version} | self.model_dump(mode="json", exclude_defaults=True)

    def to_yaml(self) -> str:
        """The text of a scenario file."""
        return dump_yaml(self.to_dict())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it atomically: as JSON or TOML if the path ends so, and otherwise as YAML."""
        write_scenario(path, self.to_dict())


def default_tier_name(index: int, count: int) -> str:
    """The name of a tier that was given none."""
    return DEFAULT_TIER_NAME if count == 1 else f"tier{index + 1}"


def write_scenario(path: str | os.PathLike[str], data: Mapping[str, Any]) -> None:
    """Write a scenario, or part of one, in the syntax that the path's ending names."""
    import tomlkit

    writers: dict[str, Any] = {".json": dump_json, ".toml": tomlkit.dumps}
    write_file(path, writers.get(Path(path).suffix.lower(), dump_yaml)(dict(data)))
