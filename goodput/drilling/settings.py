"""What a drill is asked to do."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from goodput.errors import InputError
from goodput.formats.base import Model
from goodput.formats.fields import Count
from goodput.spelling import format_duration

MAX_KILLS = 1000
MAX_RANKS = 64
MAX_PARAMETERS = 1_000_000_000
BYTES_PER_PARAMETER = 12
"""fp32 weights and two Adam moments."""
KEEP = 2


def _mode(word: Any) -> Any:
    word = str(word).strip().lower().replace("_", "-")
    return {"sync": "dcp-sync", "async": "dcp-async-thread"}.get(word, word)


class Settings(Model):
    """The job that is drilled, and how hard."""

    kills: Annotated[Count, Field(ge=1, le=MAX_KILLS)]
    seed: Count
    mode: Annotated[Literal["dcp-sync", "dcp-async-thread"], BeforeValidator(_mode)]
    ranks: Annotated[Count, Field(ge=2, le=MAX_RANKS)]
    parameters: Annotated[Count, Field(ge=1000, le=MAX_PARAMETERS)]
    step_time_s: float
    """Each step is paced to this."""
    interval_steps: Annotated[Count, Field(ge=2, le=10_000)]
    timeout_s: float
    """Of collectives: a frozen rank goes unnoticed for this long."""
    loader_state: bool

    @property
    def asynchronous(self) -> bool:
        """Whether saves are written in the background."""
        return self.mode != "dcp-sync"

    @property
    def width(self) -> int:
        """Of the example model's four square layers, which hold nearly all of its parameters."""
        return round(math.sqrt(self.parameters / 4))

    @model_validator(mode="after")
    def _in_range(self) -> Self:
        if not 0.01 <= self.step_time_s <= 60:
            raise InputError(
                f"--step-time {format_duration(self.step_time_s)} is outside 10 ms to 60 s."
            )
        least_s = max(1.0, 2 * self.step_time_s)
        if not least_s <= self.timeout_s <= 1800:
            raise InputError(
                f"--timeout {format_duration(self.timeout_s)} is outside "
                f"{format_duration(least_s)} to 30 min. A shorter one would take a slow step for "
                "a frozen rank."
            )
        return self
