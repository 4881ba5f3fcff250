"""An event log from a Lightning Trainer."""

import math
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

try:
    from lightning.pytorch import Callback
    from lightning.pytorch.plugins.io import AsyncCheckpointIO
except ImportError:
    from pytorch_lightning import Callback
    from pytorch_lightning.plugins.io import AsyncCheckpointIO

from goodput.recorder import Recorder


class RecorderCallback(Callback):  # type: ignore[misc]
    """Appends the events of `fit` to `path`: `Trainer(callbacks=[RecorderCallback(path)])`.

    Lightning has no hook after a save, so for the length of `fit` this wraps the Trainer's
    `save_checkpoint`, and an `AsyncCheckpointIO`'s. A load is timed from `setup` until all is
    restored, so it includes placing the model and making the optimizer.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._recorder: Recorder | None = None
        self._wrapped = ExitStack()
        self._step: int | None = None
        """`None` until training begins."""
        self._setup_s: float | None = None
        self._in_background = False

    def _record(self, event: str, **fields: Any) -> None:
        if self._recorder:
            self._recorder.record(event, **fields)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage != "fit":
            return
        self._recorder, self._step = Recorder(self.path, rank=trainer.global_rank), None
        self._record("start", gpus=trainer.world_size, nodes=trainer.num_nodes)
        self._setup_s = time.time()

    def on_sanity_check_start(self, trainer: Any, pl_module: Any) -> None:
        self._end_load(trainer)

    def _end_load(self, trainer: Any) -> None:
        if self._setup_s and trainer.ckpt_path:
            self._record("load_begin", time_s=self._setup_s)
            self._record("load_end")
        self._setup_s = None

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._end_load(trainer)
        self._time_saves(trainer)
        steps = trainer.estimated_stepping_batches
        self._step = trainer.global_step
        self._record("train", step=self._step, steps=int(steps) if 0 < steps < math.inf else None)

    def on_train_batch_end(self, trainer: Any, *args: Any, **kwargs: Any) -> None:
        if trainer.global_step != self._step:  # Not while gradients accumulate.
            self._step = trainer.global_step
            self._record("step", step=self._step)

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        if self._step is not None:
            self._record("pause_begin", reason="evaluation")

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if self._step is not None:
            self._record("pause_end", reason="evaluation")

    def on_fit_end(self, trainer: Any, pl_module: Any) -> None:
        self._end(*(("stop", "stopped early") if trainer.should_stop else ("finish", None)))

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        event = "stop" if isinstance(exception, KeyboardInterrupt) else "detected"
        self._end(event, type(exception).__name__)

    def _end(self, event: str, cause: str | None) -> None:
        self._record(event, cause=cause)
        self._wrapped.close()
        self._recorder = None

    def _time_saves(self, trainer: Any) -> None:
        self._wrap(trainer, lambda save: self._stall(trainer, save))
        writer = trainer.strategy.checkpoint_io
        if isinstance(writer, AsyncCheckpointIO):
            self._wrap(writer, self._hand_over)
            self._wrap(writer.checkpoint_io, self._write)

    def _wrap(self, owner: Any, around: Callable[[Any], Callable[..., None]]) -> None:
        if own := vars(owner).get("save_checkpoint"):
            self._wrapped.callback(setattr, owner, "save_checkpoint", own)
        else:
            self._wrapped.callback(delattr, owner, "save_checkpoint")
        owner.save_checkpoint = around(owner.save_checkpoint)

    def _stall(self, trainer: Any, save: Callable[..., None]) -> Callable[..., None]:
        def timed(*args: Any, **kwargs: Any) -> None:
            self._in_background = False
            self._record("save_begin", step=trainer.global_step)
            save(*args, **kwargs)
            background = self._in_background or None
            self._record("save_end", step=trainer.global_step, background=background)

        return timed

    def _hand_over(self, save: Callable[..., None]) -> Callable[..., None]:
        """Sharded strategies pass the plugin by, so only a call shows that a save is async."""

        def noted(*args: Any, **kwargs: Any) -> None:
            self._in_background = True
            save(*args, **kwargs)

        return noted

    def _write(self, save: Callable[..., None]) -> Callable[..., None]:
        def timed(checkpoint: dict[str, Any], *args: Any, **kwargs: Any) -> None:
            save(checkpoint, *args, **kwargs)
            self._record("persisted", step=checkpoint.get("global_step"))

        return timed
