"""Moving one set of tiers to its best intervals, by simulation on shared failures."""

import math

from goodput.engines.outcome import Outcome
from goodput.planner import neighbours
from goodput.planner.estimate import Estimate, Intervals
from goodput.planner.structures import Structure
from goodput.planner.trials import Trials
from goodput.system.system import Choices, System

NEAR_BEST = 0.001
"""0.1 point."""
_SURE = 1.25
"""A gain is beyond doubt when it passes its 95% margin by this factor."""


class Tuner:
    """Compares candidates on one set of failures."""

    def __init__(self, system: System, trials: Trials) -> None:
        self.system, self.trials = system, trials
        self.seen: dict[object, Outcome] = {}

    def run(self, choices: Choices) -> Outcome:
        """Simulate, once for each candidate."""
        key = tuple((c.tier.name, c.costs.mode, c.interval_steps, c.keep) for c in choices)
        if key not in self.seen:
            self.seen[key] = self.trials.run(self.system.setup(choices))
        return self.seen[key]

    def goodput(self, structure: Structure) -> float:
        """At its intervals so far."""
        return self.run(structure.estimate.choices(structure.intervals)).goodput

    def tune(self, structure: Structure) -> Structure:
        """Fit the estimate to points around its minimum, until that minimum stays put."""
        for index in reversed(range(len(structure.intervals))):
            structure = self._survey(structure, index)
        start, estimate, intervals = structure.estimate, structure.estimate, structure.intervals
        goodputs: dict[Intervals, float] = {}
        for _ in range(4):
            for point in (intervals, *neighbours.scaled(estimate, intervals, (0.5, 2))):
                goodputs[point] = self.run(estimate.choices(point)).goodput
            estimate = start.fitted(goodputs)
            before, intervals = intervals, estimate.best() or intervals
            if all(0.7 < new / old < 1.4 for new, old in zip(intervals, before, strict=True)):
                break
        # Where the estimate's shape is wrong, a point that was simulated can be clearly better.
        seen = max(goodputs, key=goodputs.__getitem__)
        gain, margin = self._gain(estimate, seen, intervals)
        return Structure(estimate, seen if gain > _SURE * margin else intervals)

    def polish(self, structure: Structure, least_gain: float, ends_only: bool = False) -> Structure:
        """Move to a neighbour while one is better beyond doubt: the estimate misses kinks."""
        estimate, intervals = structure.estimate, structure.intervals
        for _ in range(8):
            near = {*neighbours.even_splits(estimate, intervals)}
            if not ends_only:
                near |= {*neighbours.scaled(estimate, intervals, (0.5, 0.8, 1.25, 2))}
                near |= {*neighbours.regeared(estimate, intervals)}
                near |= {*neighbours.rollback_marks(estimate, intervals)}
            gains = {k: self._gain(estimate, k, intervals) for k in sorted(near)}
            sure = [k for k, (gain, margin) in gains.items() if gain > _SURE * margin + least_gain]
            if not sure:
                break
            intervals = max(sure, key=lambda k: gains[k][0])
        return Structure(estimate, intervals)

    def noise(self, structure: Structure) -> float:
        """The widest 95% margin of a difference from a close neighbour."""
        estimate, intervals = structure.estimate, structure.intervals
        near = neighbours.scaled(estimate, intervals, (0.8, 1.25))
        return max((self._gain(estimate, point, intervals)[1] for point in near), default=0.0)

    def confirmed_edge(self, structure: Structure, index: int, edge: int) -> int:
        """One end of a tier's near-best range, drawn in if simulation shows a larger loss."""
        estimate, intervals = structure.estimate, structure.intervals
        unit = neighbours.unit_of(estimate, intervals, index)

        def within(count: int, benefit_of_doubt: float) -> bool:
            other = neighbours.moved(estimate, intervals, index, count * unit)
            gain, margin = self._gain(estimate, other, intervals) if other else (-1.0, 0.0)
            return -gain <= NEAR_BEST + min(benefit_of_doubt * margin, NEAR_BEST)

        good, end = intervals[index] // unit, edge // unit
        # In a short job the very next interval can cost one more save.
        next_one = [good + (1 if end > good else -1)] * (
            neighbours.is_short(estimate) and end != good
        )
        for count in (*next_one, end):
            if within(count, 1.0):
                good = count
                continue
            bad = count
            while abs(bad - good) > max(1, 0.03 * good):
                middle = round(math.sqrt(good * bad))
                good, bad = (middle, bad) if within(middle, 0.0) else (good, middle)
            break
        return good * unit

    def _survey(self, structure: Structure, index: int) -> Structure:
        """Halve and double one tier's interval until that clearly loses, and keep any clear gain.

        An estimate that misses what a tier is for can start it orders of magnitude away.
        """
        estimate, start = structure.estimate, structure.intervals
        best = start
        for factor in (0.5, 2.0):
            last = start
            while point := neighbours.moved(estimate, start, index, last[index] * factor):
                if (point[index] - last[index]) * (factor - 1) <= 0:
                    break
                gain, margin = self._gain(estimate, point, best)
                if gain < -margin - NEAR_BEST / 10:
                    break
                best, last = point if gain > _SURE * margin + NEAR_BEST / 10 else best, point
        return structure if best == start else Structure(estimate.centred(index, best[index]), best)

    def _gain(self, estimate: Estimate, one: Intervals, other: Intervals) -> tuple[float, float]:
        return self.run(estimate.choices(one)).gain_over(self.run(estimate.choices(other)))
