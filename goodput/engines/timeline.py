"""One run, moment by moment."""

from dataclasses import dataclass
from typing import Literal

EventKind = Literal[
    "failure", "planned_stop", "warning", "save", "copy", "drop", "resume", "finish", "cap"
]


@dataclass(frozen=True)
class Span:
    """A stretch of wall time in which the job does one thing."""

    phase: str
    """`train`, or the ledger line that the time goes to."""
    start_s: float
    end_s: float
    from_step: float
    to_step: float
    """Equal to `from_step` unless the job trains. Part-steps count."""
    tier: str | None = None
    """The tier that stalls the job, or that it loads from."""
    slowdown: float = 0.0
    """While training: the share of speed lost to writes in flight."""
    nodes: int = 1
    """The nodes in use."""


@dataclass(frozen=True)
class Event:
    """Something that happens at one instant."""

    time_s: float
    kind: EventKind
    """`save`: a tier's stall begins. `copy`: its write has ended. `drop`: one in flight is lost."""
    step: float
    """The step saved or resumed from; for a failure, how far the job had come."""
    tier: str | None = None
    cause: str | None = None
    scope: str | None = None
    fallback_step: float | None = None
    """For a failure: the step that the job goes back to."""
    rollback_steps: float = 0.0
    """For a failure: how much of the way back is owed to a rollback."""


@dataclass(frozen=True)
class Timeline:
    """One run of the SimPy engine. The spans cover its wall time without gaps."""

    spans: tuple[Span, ...]
    events: tuple[Event, ...]
    ledger_s: dict[str, float]
    wall_s: float
    finished: bool
    step_time_s: float
    nodes: int
    data_stall: float

    def __repr__(self) -> str:
        return f"Timeline({len(self.spans)} spans, {len(self.events)} events, {self.wall_s:.0f} s)"
