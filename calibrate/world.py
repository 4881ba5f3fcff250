"""The ranks of one case: their groups, and a clock that waits for the slowest."""

import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from goodput.calibrating.protocol import Device

from .allocator import new_pages

TIMEOUT = timedelta(minutes=30)
"""For one collective. The other ranks wait in one while rank 0 alone writes a `torch.save`."""

T = TypeVar("T")


class World:
    """Starts the process groups. There is one in each process."""

    def __init__(
        self, store: dist.Store, rank: int, ranks: int, ranks_per_node: int, device: Device
    ) -> None:
        self.rank, self.ranks, self.ranks_per_node = rank, ranks, ranks_per_node
        self.store = store
        self.on_gpu = device == "cuda"
        self.device = torch.device("cuda", self.local_rank) if self.on_gpu else torch.device("cpu")
        if self.on_gpu:
            torch.cuda.set_device(self.device)
        backend = "nccl" if self.on_gpu else "gloo"
        dist.init_process_group(backend, store=store, rank=rank, world_size=ranks, timeout=TIMEOUT)
        self._control = self.new_group()
        # NCCL connects on first use, which would otherwise count as a restart's load.
        dist.all_reduce(torch.zeros(1, device=self.device))

    @property
    def local_rank(self) -> int:
        """This rank's place on its node."""
        return self.rank % self.ranks_per_node

    def new_group(self) -> Any:
        """A gloo group of all the ranks, which shares no order of collectives with another."""
        return dist.new_group(backend="gloo", timeout=TIMEOUT)

    def now(self) -> float:
        """The time, once the GPU has done all that it was given."""
        if self.on_gpu:
            torch.cuda.synchronize(self.device)
        return time.monotonic()

    def together(self) -> float:
        """The time, once every rank and its GPU have come this far."""
        self.now()
        self.largest([0.0])
        return time.monotonic()

    def timed(self, work: Callable[[], object]) -> float:
        """The seconds that the slowest rank takes, from a common start."""
        with new_pages():
            start = self.together()
            work()
            return self.largest([self.now() - start])[0]

    def largest(self, values: Sequence[float]) -> list[float]:
        """Each value's maximum over the ranks."""
        tensor = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(tensor, dist.ReduceOp.MAX, group=self._control)
        return tensor.tolist()

    def anywhere(self, condition: bool) -> bool:
        """Whether it holds on some rank. All ranks get one answer, so all take one branch."""
        return bool(self.largest([float(condition)])[0])

    def summed(self, tensor: torch.Tensor) -> torch.Tensor:
        """A CPU tensor, added up in place over the ranks."""
        dist.all_reduce(tensor, group=self._control)
        return tensor

    def gathered(self, value: T) -> list[T]:
        """Every rank's value, in the order of the ranks."""
        values = [value] * self.ranks
        dist.all_gather_object(values, value, group=self._control)
        return values
