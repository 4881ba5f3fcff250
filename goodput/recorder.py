"""Record a training loop's events for `goodput audit`. Needs the standard library only.

    recorder = Recorder("events.jsonl")
    recorder.start(gpus=64, steps=100_000)
    with recorder.loading():
        step = load_newest_checkpoint()
    recorder.train(step)
    while step < 100_000:
        train_one_step()
        step += 1
        recorder.step(step)
        if step % 500 == 0:
            with recorder.saving(step):
                save_checkpoint()
    recorder.finish()

A step number always counts the optimizer steps that are done. Every restart appends to the same
file. Each event is one line, appended by one write, so a kill spoils at most that line and a
thread, a signal handler or a supervisor on the same machine may record too.
"""

import json
import os
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

VERSION = 1
"""Of the event log's format."""

Pause = Literal[
    "save_wait",
    "data_stall",
    "fast_forward",
    "node_wait",
    "queue",
    "notice",
    "planned_stop",
    "regrow",
    "evaluation",
]
Scope = Literal["process", "node", "cluster"]


def event_line(time_s: float, event: str, **fields: object) -> str:
    """One line of an event log. Fields that are `None` are left out."""
    given = {key: value for key, value in fields.items() if value is not None}
    record = {"version": VERSION, "time_s": time_s, "event": event} | given
    return json.dumps(record, separators=(",", ":"), default=_plain) + "\n"


def _plain(value: object) -> object:
    """A tensor's or NumPy scalar's number."""
    return value.item() if hasattr(value, "item") else str(value)


class Recorder:
    """Appends events to `path` on rank 0, and does nothing on other ranks.

    `rank` defaults to the variable RANK, then SLURM_PROCID, then 0. A path that cannot be written
    raises `OSError` here. A later write that fails only warns: a log must not end a training run.
    """

    def __init__(self, path: str | os.PathLike[str], *, rank: int | None = None) -> None:
        if rank is None:
            rank = int(os.environ.get("RANK") or os.environ.get("SLURM_PROCID") or 0)
        self.path = Path(path).expanduser().absolute()
        self._active = rank == 0
        self._warned = False
        if self._active:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a+b") as log:
                log.seek(max(log.tell() - 1, 0))
                if log.read(1) not in (b"", b"\n"):
                    log.write(b"\n")  # The last process was killed in the middle of a line.

    def start(
        self, *, gpus: int | None = None, steps: int | None = None, parameters: int | None = None
    ) -> None:
        """The process has started. Call it early. `steps` is the whole job's length."""
        self.record("start", gpus=gpus, steps=steps, parameters=parameters)

    @contextmanager
    def loading(self, tier: str | None = None) -> Iterator[None]:
        """Around reading a checkpoint back."""
        self.record("load_begin", tier=tier)
        yield
        self.record("load_end", tier=tier)

    def train(self, step: int = 0) -> None:
        """Training begins, with `step` steps done: 0, or the step of the checkpoint loaded."""
        self.record("train", step=step)

    def step(self, step: int, *, data_stall_s: float | None = None) -> None:
        """`step` steps are done. `data_stall_s` is the wait for input since the last call."""
        self.record("step", step=step, data_stall_s=data_stall_s)

    @contextmanager
    def saving(
        self,
        step: int,
        tier: str | None = None,
        *,
        background: bool = False,
        survives: Scope | None = None,
    ) -> Iterator[None]:
        """Around the part of a save that stops training.

        With `background`, the write goes on afterwards: call `persisted` when it ends.
        """
        self.record("save_begin", step=step, tier=tier, survives=survives)
        yield
        self.record("save_end", step=step, tier=tier, background=background or None)

    def persisted(self, step: int, tier: str | None = None) -> None:
        """The background write of `step` has ended."""
        self.record("persisted", step=step, tier=tier)

    @contextmanager
    def paused(self, reason: Pause) -> Iterator[None]:
        """Around anything else that holds the job up."""
        self.record("pause_begin", reason=reason)
        yield
        self.record("pause_end", reason=reason)

    def stop(self, cause: str | None = None) -> None:
        """The process ends on purpose and the job will go on: a time limit, say. No failure."""
        self.record("stop", cause=cause)

    def finish(self) -> None:
        """The job is done."""
        self.record("finish")

    def failure(
        self, cause: str | None = None, *, scope: Scope | None = None, time_s: float | None = None
    ) -> None:
        """A failure struck, now or at the Unix time `time_s`. For whoever knows the moment."""
        self.record("failure", time_s=time_s, cause=cause, scope=scope)

    def detected(self, cause: str | None = None, *, time_s: float | None = None) -> None:
        """A failure was noticed, and the restart begins. For a supervisor or an error handler."""
        self.record("detected", time_s=time_s, cause=cause)

    def record(self, event: str, *, time_s: float | None = None, **fields: object) -> None:
        """Append any event of the format, with any of its fields."""
        if not self._active:
            return
        line = event_line(round(time.time(), 6) if time_s is None else time_s, event, **fields)
        try:
            # Closing after each line hands it to a network file system before a node can die.
            with self.path.open("ab", buffering=0) as log:
                log.write(line.encode())
        except OSError as error:
            if not self._warned:
                self._warned = True
                warnings.warn(f"goodput cannot record to {self.path}: {error}", stacklevel=2)
