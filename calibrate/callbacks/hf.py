"""An event log from the Hugging Face Trainer."""

import os
import time
from typing import Any

from transformers import TrainerCallback

from goodput.recorder import Recorder


class RecorderCallback(TrainerCallback):  # type: ignore[misc]
    """Appends the run's events to `path`: `Trainer(..., callbacks=[RecorderCallback(path)])`.

    Making it records the start, so make it early. The Trainer has no hook before a save, an
    evaluation or a load: each is timed from the hook before it. A load thus includes preparing
    the model and optimizer.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.recorder = Recorder(path)
        self.recorder.start()
        self._mark_s = time.time()
        self._training = self._evaluating = False

    def _mark(self) -> None:
        self._mark_s = time.time()

    def on_init_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._mark()

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._training = self._evaluating = False
        if state.global_step:
            self.recorder.record("load_begin", time_s=self._mark_s)
            self.recorder.record("load_end", step=state.global_step)
        gpus = args.world_size * max(args.n_gpu, 1)
        self.recorder.record("info", gpus=gpus, steps=state.max_steps)

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # Only now has a resumed run skipped the batches that it had already seen.
        if not self._training:
            self._training = True
            self.recorder.train(state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.recorder.step(state.global_step)
        self._mark()

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._mark()

    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._mark()

    def on_prediction_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._training and not self._evaluating:
            self._evaluating = True
            self.recorder.record("pause_begin", time_s=self._mark_s, reason="evaluation")

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._evaluating:
            self._evaluating = False
            self.recorder.record("pause_end", reason="evaluation")
        self._mark()

    def on_predict(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.on_evaluate(args, state, control)

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.recorder.record("save_begin", time_s=self._mark_s, step=state.global_step)
        self.recorder.record("save_end", step=state.global_step)
        self._mark()

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._training = False
        if state.global_step >= state.max_steps:
            self.recorder.finish()
        else:
            self.recorder.stop("stopped early")
        self._mark()
