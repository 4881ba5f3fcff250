"""What every kind of log is read into."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from goodput.formats.base import Notice
from goodput.formats.fields import ScopeName

Kind = Literal[
    "start",
    "load_begin",
    "load_end",
    "train",
    "step",
    "save_begin",
    "save_end",
    "persisted",
    "dropped",
    "pause_begin",
    "pause_end",
    "failure",
    "detected",
    "stop",
    "finish",
    "info",
]
KINDS: tuple[Kind, ...] = get_args(Kind)

MAX_LINE = 4_096
"""Characters read of each line. The rest is skipped."""
MAX_COUNT = 10**15
MAX_TIME_S = 1e11
"""The year 5138, as a Unix time. A larger number is in another unit."""


@dataclass(slots=True)
class Event:
    """One thing that happened. docs/reference/event-log.md gives the fields' meanings."""

    time_s: float
    kind: Kind
    step: int | None = None
    tier: str | None = None
    survives: ScopeName | None = None
    drains_from: str | None = None
    background: bool | None = False
    """`None` where the log does not say at once whether the write goes on."""
    reason: str | None = None
    cause: str | None = None
    scope: ScopeName | None = None
    rollback_steps: int = 0
    gpus: int | None = None
    nodes: int | None = None
    steps: int | None = None
    parameters: int | None = None
    interval_steps: int | None = None
    data_stall_s: float | None = None
    step_time_s: float | None = None
    """The trainer's own mean since its last step line, without saves and evaluation."""
    printed: bool = False
    """It comes from a text log, where several lines and several ranks tell of one thing."""
    timed: bool = True
    """False where only its order is known, and `time_s` is that of the line before."""
    opens_file: bool = False


@dataclass
class Reading:
    """What reading one file showed, beside its events."""

    name: str
    format: str = ""
    lines: int = 0
    events: int = 0
    has_clock: bool = True
    zoneless: bool = False
    hint: str | None = None
    """What the file seems to be, should it give no steps."""
    warnings: dict[str, Notice] = field(default_factory=dict)

    def warn(self, code: str, message: str) -> None:
        """Keep the first warning of each code."""
        if code not in self.warnings:
            self.warnings[code] = Notice(code=code, message=f"{self.name}: {message}")
