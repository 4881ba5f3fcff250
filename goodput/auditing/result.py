"""What an audit finds."""

import os
from typing import Any, Literal

from goodput.auditing.attempts import EndingKind
from goodput.formats.base import Document, Model, Notice
from goodput.formats.fields import ScopeName
from goodput.formats.scenario import write_scenario
from goodput.spelling import counted, format_duration

UNEXPLAINED = {
    "downtime": "from a last sign of life to the next",
    "slow_steps": "far slower than usual, or no step at all",
    "evaluation": "evaluation, or else outside the step timer",
}
"""The kinds of time that no line of the simulator's ledger can be given."""


class Spread(Model):
    """A time that was measured `count` times."""

    count: int
    mean_s: float
    median_s: float
    min_s: float
    max_s: float
    p10_s: float
    p90_s: float


class AuditedTier(Model):
    """One tier's costs. What the logs do not show is `None`."""

    name: str
    survives: ScopeName | None = None
    drains_from: str | None = None
    interval_steps: int | None = None
    background: bool
    """Whether its writes go on after the stall."""
    stall: Spread | None = None
    persist: Spread | None = None
    slowdown: float | None = None
    load: Spread | None = None


class AuditedAttempt(Model):
    """One life of the training process. Times count from the start of training."""

    start_s: float
    end_s: float
    from_step: int | None = None
    to_step: int | None = None
    ending: EndingKind | Literal["open"]
    """`open`: the logs end first."""
    cause: str | None = None
    scope: ScopeName | None = None


class AuditedLog(Model):
    """One file that was read."""

    name: str
    format: str | None = None
    """`None` if it gave no steps."""
    lines: int
    events: int


class Audit(Document):
    """The goodput that a run really had, where the rest went, and the costs that it showed."""

    KIND = "audit"

    goodput: float
    wall_s: float
    """From the first moment of training to the last event."""
    ledger_s: dict[str, float]
    """The simulator's lines and `unexplained`. They add up to `wall_s`."""
    unexplained_s: dict[str, float]
    """That line, by kind."""
    startup_s: float
    """Before training first began, so outside the ledger."""
    steps: int
    """Trained within the logs, and kept."""
    lost_steps: int
    failures: int
    """Incidents: failures that come before one is detected are one."""
    planned_stops: int
    mtbf_s: float | None = None
    mtbf_ci95_s: tuple[float, float | None]
    """For exponential gaps. With no failure there is only a lower limit."""
    gpus: int | None = None
    step_time: Spread
    """Undisturbed. Each sample is the mean between two reports."""
    tiers: tuple[AuditedTier, ...]
    detect: Spread | None = None
    """Per failure: its `detect` time, and the downtime that the logs do not explain."""
    restart: Spread | None = None
    attempts: tuple[AuditedAttempt, ...]
    logs: tuple[AuditedLog, ...]
    scenario: dict[str, Any]
    """The run as a scenario file holds it, for `plan`."""
    warnings: tuple[Notice, ...] = ()

    def save_scenario(self, path: str | os.PathLike[str]) -> None:
        """Write `scenario` atomically: as JSON or TOML if the path ends so, or else as YAML."""
        write_scenario(path, self.scenario)

    def __str__(self) -> str:
        from goodput.auditing.report import report

        return report(self)

    def __repr__(self) -> str:
        return (
            f"Audit(goodput {self.goodput:.2%} over {format_duration(self.wall_s)}, "
            f"{counted(self.failures, 'failure')})"
        )
