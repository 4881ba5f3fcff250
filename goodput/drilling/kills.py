"""The kills of a drill: what they are, and in which order they come."""

import random
from dataclasses import dataclass
from typing import Literal

from goodput.drilling.settings import Settings

Kind = Literal["crash", "mid-save", "freeze", "mid-restart"]
"""`crash` and `mid-restart` are SIGKILL at their time, whatever the job is doing then. `mid-save`
waits from its time until the rank is writing a checkpoint. `freeze` is SIGSTOP, while training."""
During = Literal["training", "save", "restart"]
"""What a kill interrupted."""

_ROUND: tuple[Kind, ...] = (
    *("crash", "mid-save", "freeze", "crash", "mid-restart"),
    *("crash", "mid-save", "crash", "crash", "crash"),
)
_MOST_COSTING_CRASHES = 5


@dataclass(frozen=True)
class Kill:
    """One planned kill."""

    kind: Kind
    rank: int
    at_s: float
    """Since training first began."""
    since_resume: bool = False
    """If so, `at_s` counts from the latest resume instead, and a save must have ended since."""


def kinds(count: int) -> list[Kind]:
    """In each ten: six crashes, two in mid-save, one in mid-restart and one frozen rank."""
    return [_ROUND[index % len(_ROUND)] for index in range(count)]


def costing_kills(settings: Settings) -> list[Kill]:
    """For the run that measures costs. Each comes after about two saves, as in the judged run.

    The first save of a process is slower than the rest, so the two runs need the same mix.
    """
    draws = random.Random(f"costs {settings.seed}")
    chosen: list[Kind] = ["crash"] * max(1, min(_MOST_COSTING_CRASHES, settings.kills // 4))
    if "freeze" in kinds(settings.kills):
        chosen.append("freeze")
    interval_s = settings.interval_steps * settings.step_time_s
    return [
        Kill(kind, index % settings.ranks, draws.uniform(1.5, 2.5) * interval_s, since_resume=True)
        for index, kind in enumerate(chosen)
    ]
