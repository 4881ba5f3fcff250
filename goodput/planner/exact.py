"""The best interval where a formula gives the long-run goodput."""

import numpy as np

from goodput.engines.formulas import LongRun
from goodput.planner.bisection import edges

_POINTS = 96


def best_steps(formula: LongRun, step_s: float, least: int, most: int, unit: int = 1) -> int:
    """The multiple of `unit` of highest goodput, and the longest among equals."""
    low, high = least // unit, most // unit
    while True:
        exhaustive = high - low < _POINTS
        spread = np.arange(low, high + 1) if exhaustive else np.geomspace(low, high, _POINTS)
        counts = np.unique(spread.round().astype(np.int64))
        goodputs = formula.curve(counts.astype(np.float64) * unit * step_s)
        if not goodputs.any():
            return least
        best = int(np.flatnonzero(goodputs >= goodputs.max() * (1 - 1e-15))[-1])
        if exhaustive:
            return int(counts[best]) * unit
        low, high = int(counts[max(best - 1, 0)]), int(counts[min(best + 1, len(counts) - 1)])


def near_best_steps(
    formula: LongRun, step_s: float, best: int, least: int, most: int, allowance: float
) -> tuple[int, int]:
    """The shortest and longest intervals whose goodput is within `allowance` of that at `best`."""
    floor = formula.goodput(best * step_s) - allowance
    return edges(lambda steps: formula.goodput(steps * step_s) >= floor, best, least, most)
