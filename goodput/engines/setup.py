"""All that an engine needs to know, as plain numbers.

The SimPy engine reads these dataclasses, and the compiled engine reads NumPy records with the same
fields, so the rules serve both.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from goodput.failures.events import Stream
from goodput.failures.replay import Replay

PROCESS, NODE, CLUSTER = range(3)
"""Scopes, narrowest first."""
INSTANT_S = 1e-6
"""Times this close are one instant."""
NONE = -1
"""No tier, or no limit on spares."""
KEEP_ALL = 2**62
MAX_CAUSES = 64


@dataclass(frozen=True)
class JobNumbers:
    """The job and its nodes."""

    steps: int
    step_s: float
    restart_s: float
    """For growing back. A failure's kind has its own."""
    data_stall: float
    fast_forward_s: float
    nodes: int
    spares: int
    """`NONE` where a replacement is always at hand."""
    min_nodes: int
    replica_nodes: int
    regrow_nodes: int
    rolls_back: bool
    """Whether any copy but a tier's newest can matter."""


@dataclass(frozen=True)
class TierNumbers:
    """One tier in use."""

    interval_steps: int
    stall_s: float
    begin_s: float
    """From the end of a save's stalls until this tier's write begins: 0 unless it drains."""
    end_s: float
    """From the end of a save's stalls until this tier's write has ended."""
    slowdown: float
    load_s: float
    survives: int
    keep: int


@dataclass(frozen=True)
class Kind:
    """One kind of event: a failure, a planned stop, or the warning of either."""

    cause: int
    scope: int
    detect_s: float
    restart_s: float
    rollback_steps: int = 0
    skip_batches: int = NONE
    planned: bool = False
    down_s: float = 0.0
    """How long a planned stop keeps the job off the cluster."""
    notice_s: float = 0.0
    """Above 0, this is the warning, and the event follows this much later."""
    later_notice_s: float = 0.0
    """The notice of the next warning of the same event, if there is one."""


Tiers = Sequence[TierNumbers]


@dataclass(frozen=True)
class Setup:
    """A job with every choice made."""

    job: JobNumbers
    tiers: tuple[TierNumbers, ...]
    kinds: tuple[Kind, ...]
    streams: tuple[Stream, ...]
    causes: tuple[str, ...]
    max_wall_s: float

    @property
    def length_s(self) -> float:
        """Steps x step time."""
        return self.job.steps * self.job.step_s

    @property
    def is_random(self) -> bool:
        """Whether runs differ."""
        return any(stream.is_random for stream in self.streams)

    @property
    def replays(self) -> bool:
        """Whether a trace is among the sources. Its runs are slower to draw."""
        return any(isinstance(stream, Replay) for stream in self.streams)

    @property
    def is_simple(self) -> bool:
        """One tier that survives all, one way to recover, and no further mechanism."""
        job = self.job
        return (
            len(self.tiers) == 1
            and len({(kind.detect_s, kind.restart_s) for kind in self.kinds}) <= 1
            and all(
                kind.scope <= self.tiers[0].survives and not (kind.planned or kind.notice_s)
                for kind in self.kinds
            )
            and job.spares == NONE
            and not (job.rolls_back or job.data_stall or job.fast_forward_s)
        )
