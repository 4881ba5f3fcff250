"""Kill real training at random, and hold the simulator's prediction against the result."""

from goodput.drilling.result import Drill
from goodput.drilling.stages import drill

__all__ = ["Drill", "drill"]
