"""The search for tiers, modes, intervals and retention together."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from goodput.engines.formulas import LongRun
from goodput.engines.outcome import Outcome
from goodput.planner import exact
from goodput.planner.estimate import Estimate, Intervals, multiples_near
from goodput.planner.structures import Structure, structures
from goodput.planner.trials import Trials
from goodput.system.system import MAX_INTERVAL_RATIO, Choices, System

NEAR_BEST = 0.001
"""0.1 point."""
WORTH_HAVING = 0.0002
"""A tier, or more copies than usual, must gain this much: 0.02 point."""
_EVENTS = 50_000
_RARE_EVENTS = 1_500
"""Failures wanted for the tier that has the fewest, within four times the usual effort."""
_SHORT_JOB = 0.0003
"""A job in which one save is more than this share may gain by dividing into equal intervals."""


@dataclass(frozen=True)
class Best:
    """What a search found."""

    choices: Choices
    near_best_steps: tuple[tuple[int, int], ...]
    unused: dict[str, float | None] = field(default_factory=dict)
    """For each tier left out, the gain with it; None where the limits have no room for it."""


def search(system: System, seed: int, quick: bool = False, every_tier: bool = False) -> Best:
    """The best choices. `quick` is for side questions, where a few hundredths of a point pass."""
    candidates = structures(system, every_tier)
    first = system.setup(candidates[0].estimate.choices(candidates[0].intervals))
    if len(system.scenario.tiers) == 1 and LongRun.of(first):
        return _by_formula(system, candidates, seed)
    rates = [a for a in candidates[0].estimate.per_step if a]
    rarest = min(rates) / sum(rates) if rates else 1.0
    events = min(max(_EVENTS, _RARE_EVENTS / rarest), 4 * _EVENTS)
    events = min(events, _EVENTS) * 0.6 if quick else events
    return _Search(system, Trials(first, seed, events), quick).among(candidates)


def _by_formula(system: System, candidates: list[Structure], seed: int) -> Best:
    step_s, unit = system.job.step_s, system.scenario.limits.multiple_of_steps
    found = []
    for candidate in candidates:
        estimate, slot = candidate.estimate, candidate.estimate.slots[0]
        formula = LongRun.of(system.setup(estimate.choices(candidate.intervals)))
        assert formula
        steps = exact.best_steps(formula, step_s, slot.least_steps, slot.most_steps, unit)
        found.append((formula.goodput(steps * step_s), steps, formula, estimate))
    _, steps, formula, estimate = max(found, key=lambda entry: entry[:2])
    slot = estimate.slots[0]
    low, high = exact.near_best_steps(
        formula, step_s, steps, slot.least_steps, slot.most_steps, NEAR_BEST
    )
    if slot.costs.cost_s + slot.end_s > _SHORT_JOB * system.length_s:
        # The formula is for an endless job, and no save follows the last interval.
        trials = Trials(system.setup(estimate.choices((steps,))), seed, _EVENTS)
        searcher = _Search(system, trials, quick=False)
        steps = searcher.polish(estimate, (steps,), _SHORT_JOB, ends_only=True)[0]
    return Best(estimate.choices((steps,)), (_usable(low, high, steps, unit),))


class _Search:
    """Compares candidates on one set of failures."""

    def __init__(self, system: System, trials: Trials, quick: bool) -> None:
        self.system, self.trials, self.quick = system, trials, quick
        self.seen: dict[object, Outcome] = {}

    def among(self, candidates: list[Structure]) -> Best:
        """Try the short list, tune its leaders, and keep the fewest tiers that do as well."""
        listed = _short_list(candidates, 4 if self.quick else 10)
        listed.sort(key=lambda structure: -self._goodput(structure))
        top = self._goodput(listed[0])
        margin = 0.0005 + 0.05 * (1 - top)  # More than tuning usually gains.
        leaders = [s for s in listed[: 2 if self.quick else 4] if self._goodput(s) > top - margin]
        tuned = [self._tune(structure) for structure in leaders] + listed[len(leaders) :]
        best = max(tuned, key=lambda s: self._goodput(s) - WORTH_HAVING * len(s.names))
        estimate, intervals = best.estimate, best.intervals
        if not self.quick:
            intervals = self.polish(estimate, intervals, WORTH_HAVING / 4)
        goodput = self.run(estimate.choices(intervals)).goodput
        allowance = -math.log1p(-min(NEAR_BEST / max(goodput, 1e-9), 0.5))
        units = (self.system.scenario.limits.multiple_of_steps, *intervals)
        return Best(
            self._fewest_copies(estimate.choices(intervals)),
            tuple(
                _usable(*estimate.near_best(intervals, i, allowance), steps, units[i])
                for i, steps in enumerate(intervals)
            ),
            {} if self.quick else self._unused(best, [*tuned, *candidates], goodput),
        )

    def run(self, choices: Choices) -> Outcome:
        """Simulate, once for each candidate."""
        key = tuple((c.tier.name, c.costs.mode, c.interval_steps, c.keep) for c in choices)
        if key not in self.seen:
            self.seen[key] = self.trials.run(self.system.setup(choices))
        return self.seen[key]

    def polish(
        self, estimate: Estimate, intervals: Intervals, least_gain: float, ends_only: bool = False
    ) -> Intervals:
        """Move to a neighbour while one is better beyond doubt: the estimate misses kinks."""
        for _ in range(8):
            here = self.run(estimate.choices(intervals))
            near = {*self._even_splits(estimate, intervals)}
            if not ends_only:
                near |= {*self._neighbours(estimate, intervals, (0.6, 0.85, 1.18, 1.7))}
            gains = {k: self.run(estimate.choices(k)).gain_over(here) for k in sorted(near)}
            sure = [k for k, (gain, margin) in gains.items() if gain > 1.25 * margin + least_gain]
            if not sure:
                break
            intervals = max(sure, key=lambda k: gains[k][0])
        return intervals

    def _goodput(self, structure: Structure) -> float:
        return self.run(structure.estimate.choices(structure.intervals)).goodput

    def _tune(self, structure: Structure) -> Structure:
        """Fit the estimate to points around its minimum, until that minimum stays put."""
        start, estimate, intervals = structure.estimate, structure.estimate, structure.intervals
        goodputs: dict[Intervals, float] = {}
        for _ in range(4):
            for point in (intervals, *self._neighbours(estimate, intervals, (0.55, 1.8))):
                goodputs[point] = self.run(estimate.choices(point)).goodput
            estimate = start.fitted(goodputs)
            before, intervals = intervals, estimate.best() or intervals
            if all(0.7 < new / old < 1.4 for new, old in zip(intervals, before, strict=True)):
                break
        # Where the estimate's shape is wrong, a point that was simulated can be clearly better.
        seen = max(goodputs, key=goodputs.__getitem__)
        gain, margin = self.run(estimate.choices(seen)).gain_over(
            self.run(estimate.choices(intervals))
        )
        return Structure(estimate, seen if gain > 1.25 * margin else intervals)

    def _neighbours(
        self, estimate: Estimate, intervals: Intervals, factors: tuple[float, ...]
    ) -> Iterator[Intervals]:
        """One tier's interval scaled, and the others as near to their own as nesting allows."""
        for index, steps in enumerate(intervals):
            unit = intervals[index - 1] if index else self.system.scenario.limits.multiple_of_steps
            for factor in factors:
                moved = steps * factor
                if abs(moved - steps) < unit:
                    moved = steps + math.copysign(unit, factor - 1) if steps > unit else moved
                    moved = 2 * unit if steps == unit and factor > 1 else moved
                wanted = (*intervals[:index], moved, *intervals[index + 1 :])
                if (nested := self._nest(estimate, wanted)) and nested != intervals:
                    yield nested

    def _even_splits(self, estimate: Estimate, intervals: Intervals) -> Iterator[Intervals]:
        """Intervals that divide a short job evenly, which spares it a save."""
        last, steps = estimate.slots[-1], self.system.job.steps
        if last.costs.cost_s + last.end_s > _SHORT_JOB * self.system.length_s:
            first = self.system.scenario.limits.multiple_of_steps
            parts = steps // intervals[-1]
            for count in range(max(1, parts - 1), parts + 3):
                ratios = [k // intervals[0] for k in intervals]
                unit = first * math.ceil(steps / count / ratios[-1] / first)
                if nested := self._nest(estimate, tuple(unit * ratio for ratio in ratios)):
                    yield nested

    def _nest(self, estimate: Estimate, wanted: tuple[float, ...]) -> Intervals | None:
        nested, unit = [], self.system.scenario.limits.multiple_of_steps
        for index, slot in enumerate(estimate.slots):
            steps = min(wanted[index:])
            if not (near := multiples_near(steps, unit, slot)):
                return None
            unit = min(near, key=lambda k: abs(k - steps))
            nested.append(unit)
        return tuple(nested) if nested[-1] <= MAX_INTERVAL_RATIO * nested[0] else None

    def _fewest_copies(self, choices: Choices) -> Choices:
        """Leave rollbacks to the later tiers where an earlier one gains little by serving them."""
        for index, choice in enumerate(choices[:-1]):
            if choice.keep and choice.keep > 2 and not choice.tier.keep:
                fewer = (*choices[:index], replace(choice, keep=2), *choices[index + 1 :])
                if self.run(choices).goodput - self.run(fewer).goodput < WORTH_HAVING:
                    choices = fewer
        return choices

    def _unused(
        self, best: Structure, others: list[Structure], goodput: float
    ) -> dict[str, float | None]:
        gains: dict[str, float | None] = {}
        for tier in self.system.scenario.tiers:
            if tier.name not in best.names:
                having = [s for s in others if tier.name in s.names]
                wider = [s for s in having if set(best.names) < set(s.names)] or having
                gains[tier.name] = self._goodput(wider[0]) - goodput if wider else None
        return gains


def _usable(low: int, high: int, steps: int, unit: int) -> tuple[int, int]:
    """A range narrowed to the multiples of `unit` that a tier can have, with `steps` in it."""
    return min(-(-low // unit) * unit, steps), max(high // unit * unit, steps)


def _short_list(candidates: list[Structure], most: int) -> list[Structure]:
    """Those that the estimate cannot rule out, with the best of each set of tiers first."""
    limit = 1.5 * candidates[0].waste + 0.01
    close = [structure for structure in candidates if structure.waste <= limit]
    best_of_set = {s.names: s for s in reversed(close)}
    firsts = sorted(best_of_set.values(), key=lambda structure: structure.waste)[: most - 1]
    return (firsts + [s for s in close if not any(s is first for first in firsts)])[:most]
