"""The costs of one way to save to one tier, and the job they are worked out for."""

from dataclasses import dataclass

from goodput.formats.base import Notice
from goodput.formats.fields import Basis


@dataclass(frozen=True)
class Layout:
    """How a job's checkpoint is spread over its ranks."""

    size_bytes: float
    gpus: int
    gpus_per_node: int
    nodes: int
    tensors_per_rank: int | None


@dataclass(frozen=True)
class SaveCosts:
    """What saving to a tier in one mode costs this job.

    From bandwidths or a calibration, `load_s` is for reading the checkpoint once, shared out over
    the ranks. `goodput.costs.reading` adds what replicas cost on top.
    """

    mode: str
    stall_s: float
    persist_s: float = 0.0
    slowdown: float = 0.0
    load_s: float = 0.0
    slowest_persist_s: float | None = None
    """The slowest measured write, scaled like `persist_s`. The planner keeps clear of it."""
    host_memory_bytes: float | None = None
    """Extra memory per node."""
    basis: Basis = "assumed"
    note: str = ""
    """One line on where the figures come from, and how far they were extrapolated."""
    warnings: tuple[Notice, ...] = ()

    @property
    def asynchronous(self) -> bool:
        """Whether the trainer writes in the background."""
        return "async" in self.mode

    @property
    def cost_s(self) -> float:
        """The training time that one save takes away: C + sL."""
        return self.stall_s + self.slowdown * self.persist_s
