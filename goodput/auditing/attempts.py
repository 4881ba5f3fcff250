"""An attempt: one life of the training process, and the wait that came before it."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from goodput.formats.fields import ScopeName

EndingKind = Literal["failure", "stop", "finish", "unknown"]


@dataclass
class Ending:
    """How an attempt ended."""

    kind: EndingKind
    time_s: float
    cause: str | None = None
    scope: ScopeName | None = None
    rollback_steps: int = 0
    recorded: bool = True
    """False where only the next start shows that it ended."""


@dataclass
class Attempt:
    """From the end of the attempt before to its own."""

    after: Ending | None = None
    """How the attempt before ended. `None` for the first that trained."""
    spent_s: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Time outside training, by line of the ledger or kind of unexplained time."""
    start_s: float | None = None
    gpus: int | None = None
    nodes: int | None = None
    from_step: int | None = None
    """The step that it resumed from, once the log has told."""
    to_step: int | None = None
    """The last step that it reported. `None` if it never trained."""
    loaded: bool = False
    load_tier: str | None = None
    announced: bool = True
    """False where no line told that training began: its first window holds the whole restart."""
    follows_gap: bool = False
    """It resumed from a step that the logs never reached, so a log is missing."""
    ending: Ending | None = None
