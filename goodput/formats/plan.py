"""A plan: the recommendation, how sure it is, and what it rests on."""

from datetime import date
from typing import Any

from pydantic import Field, field_serializer

from goodput.formats.base import Document, Model, Notice
from goodput.formats.fields import Basis, Name, Scope, Seconds
from goodput.formats.scenario import Scenario


class Input(Model):
    """One input to a result, and where it came from."""

    name: str
    value: str
    basis: Basis
    note: str = ""


class TierInUse(Model):
    """How one tier is used, and what that costs."""

    name: Name
    mode: Name
    """A calibration's mode; otherwise `sync` or `async`; `drain` for a tier with `from`."""
    interval_steps: int = Field(ge=1)
    interval_s: Seconds
    keep: int | None = Field(default=None, ge=1)
    """Finished copies to keep; null for all."""
    survives: Scope
    drains_from: str | None = None
    stall_s: Seconds
    persist_s: Seconds
    slowdown: float
    load_s: Seconds
    space_bytes: float | None = None
    """The copies kept and the one being written."""
    host_memory_bytes: float | None = None
    """Per node, for staging."""
    write_bytes_per_s: float | None = None
    """Averaged over an interval."""

    @property
    def asynchronous(self) -> bool:
        """Whether the trainer writes in the background."""
        return "async" in self.mode


class PlannedTier(TierInUse):
    """A tier as the plan would have it used."""

    keep: int = Field(ge=1)
    """Finished copies to keep."""
    near_best_steps: tuple[int, int]
    """The shortest and longest intervals within 0.1 point of the best."""
    headroom: float | None = None
    """How much longer the background write could take, as a share, before saves wait for it."""


class UnusedTier(Model):
    """A tier of the scenario that the plan does without."""

    name: str
    reason: str


class Current(Model):
    """Today's intervals, and what the plan gains over them."""

    interval_steps: dict[str, int]
    modes: dict[str, str]
    goodput: float
    long_run_goodput: float | None
    first_order_goodput: float | None
    ledger_s: dict[str, float]
    causes_s: dict[str, float]
    goodput_gain: float
    goodput_gain_ci95: tuple[float, float]
    gpu_hours_saved: float | None
    money_saved: float | None


class Sensitivity(Model):
    """What happens if the MTBF is not what the scenario says."""

    mtbf_s: float
    goodput: float
    """Of this plan."""
    spares_run_out: bool = False
    """Whether waiting for repairs is then the largest loss."""
    best_goodput: float
    """Of the best plan for that MTBF."""
    best_interval_steps: dict[str, int]


class Lever(Model):
    """One change to the system, and what it is worth once the intervals are planned again."""

    change: str
    """A stable name, such as `go-async`."""
    description: str
    """The change in words, with what it assumes."""
    goodput_gain: float
    goodput_gain_ci95: tuple[float, float]
    gpu_hours_saved: float | None
    money_saved: float | None
    settings: dict[str, Any]
    """The change as `--set` paths and values."""


class Route(Model):
    """What one input alone would have to be to reach a target."""

    input: str
    """`stall`, `restart` or `mtbf`."""
    current_s: float
    required_s: float | None
    """Null where no value of it is enough."""
    best_goodput: float
    """With that input at its ideal."""


class TargetGoodput(Model):
    """What it would take to reach a given goodput."""

    goodput: float
    reached: bool
    routes: tuple[Route, ...]


class SpareOption(Model):
    """The result of holding this many spare nodes."""

    spares: int
    goodput: float
    paid_goodput: float


class Spares(Model):
    """The number of spares that gets the most from the nodes paid for."""

    recommended: int
    options: tuple[SpareOption, ...]


class Finish(Model):
    """When the job ends: half of the runs by p50, and 19 in 20 by p95."""

    start: date
    p50_s: float
    p95_s: float
    p50_date: date | None
    p95_date: date | None


class PlanFile(Document):
    """What `goodput plan` writes."""

    KIND = "plan"

    tiers: tuple[PlannedTier, ...] = Field(min_length=1)
    """The tiers to use, fastest first."""
    unused_tiers: tuple[UnusedTier, ...] = ()
    goodput: float
    """This job's, from runs that played no part in choosing the plan."""
    goodput_ci95: tuple[float, float]
    """Of that mean."""
    goodput_p5_p95: tuple[float, float]
    """Nine single runs in ten fall between these."""
    paid_goodput: float
    """Over all nodes paid for, idle spares included."""
    long_run_goodput: float | None
    """Exact; null where no formula applies."""
    mtbf_s: float | None
    failure_probability: float
    """Of at least one failure within the job's length."""
    young_s: float | None
    daly_s: float | None
    wall_s: float
    finish: Finish | None
    """Null if the job does not finish."""
    failures: float
    ledger_s: dict[str, float]
    causes_s: dict[str, float]
    """The time that each cause of failure costs."""
    ledger_gpu_hours: dict[str, float] | None
    ledger_money: dict[str, float] | None
    skipped_batches: float
    current: Current | None = None
    sensitivity: tuple[Sensitivity, ...] = ()
    """At half and at twice the MTBF."""
    rate_uncertainty: tuple[Sensitivity, ...] = ()
    """At the two ends of the MTBF's 95% confidence interval, where the sources give one."""
    spares: Spares | None = None
    levers: tuple[Lever, ...] = ()
    target: TargetGoodput | None = None
    inputs: tuple[Input, ...]
    runs: int
    seed: int
    engine: str
    warnings: tuple[Notice, ...] = ()
    scenario: Scenario
    """The question that was asked, with files and flags folded in."""

    @field_serializer("scenario")
    def _as_a_file(self, scenario: Scenario) -> dict[str, Any]:
        return scenario.to_dict()
