"""What the supervisor tells the ranks, and what they report back.

Reports go through a named pipe, one JSON line each, so that a full disk cannot silence them.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, get_args

from pydantic import ValidationError

from goodput.formats.base import Model
from goodput.formats.calibration import FewerRanks, Reads, Sharding, SweepPoint, Writers
from goodput.formats.fields import ModeName

Device = Literal["cpu", "cuda"]
Study = Literal["sweep", "restart", "fewer-ranks", "writers", "reads"]
STUDIES: tuple[Study, ...] = get_args(Study)
OUT_OF_TIME = "the time budget ran out"


class Case(Model):
    """One measurement, made in new processes."""

    kind: ModeName | Study | Literal["prepare"]
    """`prepare` writes the checkpoint that `restart` and `fewer-ranks` read."""
    target: str


class Order(Model):
    """What to measure. Rank 0's order holds for all."""

    device: Device
    sharding: Sharding
    size_bytes: int
    layers: int
    repeats: int
    folders: dict[str, str]
    """By target: a work folder's absolute path, or its `s3://` address."""
    cases: tuple[Case, ...]
    deadline: float | None = None
    """On the first node's `time.monotonic()`."""


class Post(Model):
    """How the ranks that one supervisor started reach it, and each other."""

    pipe: str
    reporter: int
    """The local rank that reports."""
    store_file: str | None
    """Null where they meet at the launcher's address."""
    order: Order | None
    """Null for all supervisors but rank 0's."""


class Started(Model):
    """The ranks have met."""

    folders: dict[str, str]
    unshared: tuple[str, ...]
    """Targets that some node cannot see."""


class Save(Model):
    """One save, as the slowest rank saw it."""

    stall_s: float
    persist_s: float = 0.0
    steps: int = 0
    """Steps that began before the write had ended on every rank."""
    steps_s: float = 0.0
    """What those took."""


class ModeSamples(Model):
    """The raw timings of one mode."""

    size_bytes: int
    tensors_per_rank: int
    saves: tuple[Save, ...]
    """The first one first."""
    step_s: tuple[float, ...]
    """Undisturbed steps."""
    load_s: tuple[float, ...]
    delete_s: tuple[float, ...]
    cached_share: float
    """The most of the checkpoint that was still in a page cache as a load began."""
    host_memory_bytes: int | None
    staging: str | None


class Outcome(Model):
    """What one case gave."""

    skipped: str | None = None
    mode: ModeSamples | None = None
    sweep: tuple[SweepPoint, ...] = ()
    writers: tuple[Writers, ...] = ()
    reads: Reads | None = None
    fewer_ranks: FewerRanks | None = None
    restart_phases_s: dict[str, float] | None = None


class Report(Model):
    """One message from the ranks."""

    started: Started | None = None
    case: int | None = None
    progress: str | None = None
    outcome: Outcome | None = None
    failure: str | None = None
    """Why the whole run has to end."""
    finished: bool = False


def send(pipe: str, report: Report) -> None:
    """Write one report."""
    with Path(pipe).open("w") as stream:
        # The leading newline ends whatever a killed writer left unfinished.
        stream.write(f"\n{report.model_dump_json(exclude_defaults=True)}\n")


class Inbox:
    """The supervisor's end of the pipe."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._unfinished = b""

    def read(self) -> list[Report]:
        """The reports that have come since the last call."""
        with suppress(BlockingIOError):
            while True:
                self._unfinished += os.read(self._descriptor, 1 << 16)
        *lines, self._unfinished = self._unfinished.split(b"\n")
        reports = []
        for line in filter(None, lines):
            with suppress(ValidationError):
                reports.append(Report.model_validate_json(line))
        return reports


@contextmanager
def inbox(pipe: Path) -> Iterator[Inbox]:
    """Create the pipe and listen on it."""
    os.mkfifo(pipe, 0o600)
    descriptor = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)  # As a writer too, it never sees EOF.
    try:
        yield Inbox(descriptor)
    finally:
        os.close(descriptor)
