"""What every case works with, and the steps that they share."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from goodput.calibrating.protocol import Order
from goodput.errors import RunError
from goodput.spelling import format_size

from .checksums import Checksums, verify
from .savers import Saver
from .storage import Storage
from .trainer import State, Trainer, count_of, size_of
from .world import World

_OVERHEAD_BYTES = 4_096
"""The most that a shard's header and metadata take."""


@dataclass(frozen=True)
class Bench:
    """One case's ranks, storage and allowance of time."""

    order: Order
    world: World
    storage: Storage
    size_bytes: float
    """The state that these ranks hold."""
    say: Callable[[str], None]
    allowance_s: float = math.inf
    started: float = 0.0

    def trainer(self, share: float = 1.0, layers: int | None = None) -> Trainer:
        """A new trainer with that share of the state."""
        size_bytes = share * self.size_bytes
        return Trainer(self.world, self.order.sharding, size_bytes, layers or self.order.layers)

    def repeats(self, what: str, until: float = 1.0) -> Iterator[int]:
        """Count from 1, and stop early once the share `until` of the allowance is spent."""
        for repeat in range(1, self.order.repeats + 1):
            late = time.monotonic() - self.started > until * self.allowance_s
            if repeat > 1 and self.world.anywhere(late):
                return
            self.say(f"{what} {repeat} of {self.order.repeats}")
            yield repeat

    def check_size(self, name: str, state: State) -> None:
        """DCP writes equal keys once, and aliases twice: see that the state is there just once."""
        self.world.together()
        if self.world.rank == 0:
            expected, stored = size_of(state), self.storage.size_bytes(name)
            slack = _OVERHEAD_BYTES * (count_of(state) + 16) * self.world.ranks
            if not expected <= stored <= expected + slack:
                raise RunError(
                    f"a checkpoint of {format_size(expected)} left {format_size(stored)} in its "
                    "files, so its timings would mislead. Check that the storage shows every "
                    "node's files at their full length."
                )

    def evict(self, name: str) -> float:
        """Drop a checkpoint from every node's page cache. Returns the largest share that stayed."""
        self.world.together()
        share = 0.0
        if self.world.local_rank == 0:
            share = self.storage.evict(name) / self.storage.size_bytes(name)
        return self.world.largest([share])[0]

    def cold_load(
        self, saver: Saver, trainer: Trainer, name: str, saved: Checksums
    ) -> tuple[float, float]:
        """The seconds that a checked restore takes, and the share that was cached all the same."""
        trainer.forget()
        cached_share = self.evict(name)
        load_s = self.world.timed(lambda: saver.load(trainer, name))
        verify(trainer.state(), saved, self.world)
        return load_s, cached_share

    def remove(self, name: str) -> float:
        """Delete a checkpoint, and return the seconds that took."""
        return self.world.timed(lambda: None if self.world.rank else self.storage.remove(name))
