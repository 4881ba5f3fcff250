"""What a job is doing at each moment, so that each second is given to one thing."""

from collections import defaultdict
from dataclasses import dataclass

from goodput.auditing.attempts import Attempt, Ending
from goodput.auditing.saves import Saves, TierSaves
from goodput.auditing.windows import FIRST, LATER, TAIL, Windows
from goodput.errors import InputError

MAX_ATTEMPTS = 200_000


@dataclass
class Stall:
    """A save that is stopping training now."""

    tier: TierSaves
    step: int
    begin_s: float
    repeats: bool
    """It saves the same step to the same tier again, under another name."""
    persisted: bool = False


class Timekeeper:
    """The clock, the attempts and the windows of steps. It knows nothing of events."""

    def __init__(self) -> None:
        self.attempts = [Attempt()]
        self.attempt = self.attempts[0]
        self.windows = Windows()
        self.saves = Saves()
        self.first_s: float | None = None
        self.began_s: float | None = None
        """When training first began: the ledger starts here."""
        self.now_s = 0.0
        self.startup = Attempt()
        """The start-up before that."""
        self._phase = "restart"
        """`training`, `undetected`, or where time goes meanwhile."""
        self._pause: str | None = None
        self._stall: Stall | None = None
        self._last_stall_s = 0.0
        """The stall that the job has not trained since."""
        self._window: defaultdict[int, float] = defaultdict(float)
        self._window_kind = FIRST
        self._report = (0, 0.0)
        """The step of the last step line, and the training time up to the last window since."""
        self._stride = (1, 0.0)
        """The steps and seconds between the last two step lines."""

    @property
    def _is_down(self) -> bool:
        return self.attempt.after is not None and self.attempt.start_s is None

    def _advance(self, time_s: float, line: str | None = None) -> None:
        seconds, self.now_s = time_s - self.now_s, time_s
        line = line or self._pause or ("stall" if self._stall else self._phase)
        if line != "training":
            self.attempt.spent_s[line] += seconds
        elif seconds:
            self._window[self.saves.writing] += seconds

    def _move(self, source: str, target: str, seconds: float | None = None) -> None:
        spent_s = self.attempt.spent_s
        seconds = spent_s[source] if seconds is None else min(seconds, spent_s[source])
        spent_s[source] -= seconds
        spent_s[target] += seconds

    def _close_window(self, kind: int, step: int, data_s: float = 0.0) -> None:
        attempt = self.attempt
        assert attempt.to_step is not None
        index = len(self.attempts) - 1
        self.windows.add(index, kind, (attempt.to_step, step), self._window, data_s)
        self._report = (self._report[0], self._report[1] + sum(self._window.values()))
        self._window.clear()
        attempt.to_step, self._window_kind, self._last_stall_s = step, LATER, 0.0

    def _end_training(self) -> None:
        if self._window and self.attempt.to_step is not None:
            self._close_window(TAIL, self.attempt.to_step)

    def _set_aside(self, seconds: float, of_s: float) -> None:
        """The trainer's own timer ran for less than the clock: evaluation, as a rule."""
        window_s = sum(self._window.values())
        if seconds > 0.01 * of_s + 0.1 and window_s > seconds:
            self.attempt.spent_s["evaluation"] += seconds
            for tiers in self._window:
                self._window[tiers] *= 1 - seconds / window_s

    def _begin_training(self, step: int | None) -> None:
        """With `step` unknown, the first step line will settle it."""
        if self.began_s is None:
            self.began_s, self.startup = self.now_s, self.attempt
            self.attempt = Attempt(None, gpus=self.startup.gpus, nodes=self.startup.nodes)
            self.attempt.start_s, self.attempts = self.startup.start_s, [self.attempt]
        self._phase, self._pause, self._window_kind = "training", None, FIRST
        if step is not None:
            self._resume_at(step)

    def _resume_at(self, step: int) -> None:
        reached = self._reached()
        attempt = self.attempt
        attempt.follows_gap = reached is not None and step > reached + 2 * self._stride[0]
        attempt.from_step = attempt.to_step = step
        holder = self.saves.resume(step)
        attempt.load_tier = attempt.load_tier or holder
        self._report = (step, 0.0)

    def _reached(self) -> int | None:
        return next((a.to_step for a in reversed(self.attempts) if a.to_step is not None), None)

    def _end(self, ending: Ending, phase: str) -> None:
        self._end_training()
        self.attempt.ending = ending
        self.saves.interrupt(ending.scope)
        if len(self.attempts) == MAX_ATTEMPTS:
            raise InputError(
                f"the logs hold more than {MAX_ATTEMPTS:,} restarts, the limit. Audit a part."
            )
        self.attempt = Attempt(ending, gpus=self.attempt.gpus, nodes=self.attempt.nodes)
        self.attempts.append(self.attempt)
        self._pause = "regrow" if self._pause == "regrow" and ending.kind == "stop" else None
        self._phase, self._stall, self._last_stall_s = phase, None, 0.0
