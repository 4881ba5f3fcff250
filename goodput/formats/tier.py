"""A checkpoint tier, as a scenario gives it."""

from typing import Self

from pydantic import Field, model_validator

from goodput.errors import InputError
from goodput.formats.base import Model
from goodput.formats.calibration import Calibration
from goodput.formats.fields import (
    Bandwidth,
    Duration,
    Name,
    PartShare,
    PositiveCount,
    PositiveDuration,
    Read,
    Scope,
    Size,
    TierMode,
)


class Tier(Model):
    """A place where checkpoints go. A time that is given overrides one that is derived."""

    name: Name
    survives: Scope = "cluster"
    """The widest scope of failure that leaves its copies intact."""
    interval_s: PositiveDuration | None = Field(default=None, alias="interval")
    """Today's interval, as training time."""
    interval_steps: PositiveCount | None = None
    """Today's interval, in optimizer steps."""
    keep: PositiveCount | None = None
    """Copies kept. Without it the planner picks, and a simulation keeps all."""
    drains_from: Name | None = Field(default=None, alias="from")
    """An earlier tier whose finished copy fills this one in the background, with no stall."""
    mode: TierMode | None = None
    """How it is saved. Without it the planner picks the best that it has costs for."""
    current_mode: TierMode | None = None
    """Today's mode, for the gain over today, where costs come from a calibration or bandwidths."""

    stall_s: Duration | None = Field(default=None, alias="stall")
    """Training stops for this long at each save."""
    persist_s: Duration | None = Field(default=None, alias="persist")
    """After the stall, the write goes on in the background for this long."""
    slowdown: PartShare | None = None
    """The share of training speed lost while that write goes on."""
    load_s: Duration | None = Field(default=None, alias="load")
    """The time to read a checkpoint back."""

    calibration: Calibration | None = None
    """Measured costs: the path of a calibration, or its content."""
    target: str | None = None
    """Which of the calibration's targets, where it has several."""

    write_bandwidth: Bandwidth | None = None
    """What one node can write."""
    read_bandwidth: Bandwidth | None = None
    """What one node can read. Default: `write_bandwidth`."""
    total_write_bandwidth: Bandwidth | None = None
    """What the store takes from all nodes together."""
    total_read_bandwidth: Bandwidth | None = None
    """What the store gives to all nodes together. Default: `total_write_bandwidth`."""
    read: Read | None = None
    """`direct`: every replica reads the whole checkpoint. `broadcast`: one reads and passes on."""

    max_space_bytes: Size | None = Field(default=None, alias="max_space")
    """A limit for the planner: the most that its copies may take up."""
    max_write_rate: Bandwidth | None = None
    """A limit for the planner: the most that it may write on average."""

    @property
    def has_bandwidths(self) -> bool:
        """Whether its costs follow from bandwidths and the checkpoint's size."""
        return not self.calibration and bool(self.write_bandwidth or self.total_write_bandwidth)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.interval_s and self.interval_steps:
            raise InputError("interval and interval_steps say the same thing. Keep one.")
        if self.drains_from and self.stall_s:
            raise InputError("a tier with `from` has no stall of its own. Give persist instead.")
        if self.mode and "async" not in self.mode and self.persist_s and not self.drains_from:
            raise InputError(f"mode {self.mode} is all stall. Remove persist, or the mode.")
        if self.target and not self.calibration:
            raise InputError("target picks from a calibration. Add calibration, or remove it.")
        if self.calibration and (self.write_bandwidth or self.read_bandwidth):
            raise InputError(
                "a calibration already gives one node's bandwidth. Remove write_bandwidth and "
                "read_bandwidth; the store's ceiling is total_write_bandwidth."
            )
        cost = self.persist_s if self.drains_from else self.stall_s
        if cost is None and not self.calibration and not self.has_bandwidths:
            key = "persist" if self.drains_from else "stall"
            raise InputError(
                f"the cost of a save is missing. Give {key} (--{key} 30s), a calibration "
                "(--calibration FILE, from `goodput calibrate`) or write_bandwidth."
            )
        return self
