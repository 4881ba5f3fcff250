"""The search for tiers, modes, intervals and retention together."""

import math
from dataclasses import dataclass, field, replace

from goodput.engines.formulas import LongRun
from goodput.planner import exact, neighbours
from goodput.planner.structures import Structure, structures
from goodput.planner.trials import Trials
from goodput.planner.tuning import NEAR_BEST, Tuner
from goodput.system.system import Choices, System

WORTH_HAVING = 0.0002
"""A tier, or more copies than usual, must gain this much: 0.02 point."""
NOISY = 0.0025
_EVENTS = 50_000
_RARE_EVENTS = 1_500
"""Failures wanted for the tier that has the fewest, within three times the usual effort."""


@dataclass(frozen=True)
class Best:
    """What a search found. A quick one gives only the choices."""

    choices: Choices
    near_best_steps: tuple[tuple[int, int], ...] = ()
    unused: dict[str, float | None] = field(default_factory=dict)
    """For each tier left out, the gain with it; None where the limits have no room for it."""
    noise: float = 0.0
    """The 95% margin with which it could tell neighbouring intervals apart."""


def search(system: System, seed: int, quick: bool = False, every_tier: bool = False) -> Best:
    """The best choices. `quick` is for side questions, where a few hundredths of a point pass."""
    candidates = structures(system, every_tier)
    setups = (system.setup(s.estimate.choices(s.intervals)) for s in candidates)
    first = next(setups)
    if len(system.scenario.tiers) == 1 and LongRun.of(first) and all(map(LongRun.of, setups)):
        return _by_formula(system, candidates, seed, quick)
    rates = [a for a in candidates[0].estimate.per_step if a]
    rarest = min(rates) / sum(rates) if rates else 1.0
    events = 0.6 * _EVENTS if quick else min(max(_EVENTS, _RARE_EVENTS / rarest), 3 * _EVENTS)
    return _by_simulation(Tuner(system, Trials(first, seed, events)), candidates, quick)


def _by_formula(system: System, candidates: list[Structure], seed: int, quick: bool) -> Best:
    step_s, unit = system.job.step_s, system.scenario.limits.multiple_of_steps
    found = []
    for candidate in candidates:
        estimate, slot = candidate.estimate, candidate.estimate.slots[0]
        formula = LongRun.of(system.setup(estimate.choices(candidate.intervals)))
        assert formula
        steps = exact.best_steps(formula, step_s, slot.least_steps, slot.most_steps, unit)
        found.append((formula.goodput(steps * step_s), steps, formula, estimate))
    _, steps, formula, estimate = max(found, key=lambda entry: entry[:2])
    slot, best = estimate.slots[0], Structure(estimate, (steps,))
    edges = exact.near_best_steps(
        formula, step_s, steps, slot.least_steps, slot.most_steps, NEAR_BEST
    )
    tuner = None
    if neighbours.is_short(estimate):
        # The formula is for an endless job, and no save follows the last interval.
        tuner = Tuner(system, Trials(system.setup(estimate.choices((steps,))), seed, _EVENTS))
        best = tuner.polish(best, neighbours.SHORT_JOB, ends_only=True)
    ranges = () if quick else (_usable_range(tuner, best, 0, edges),)
    return Best(estimate.choices(best.intervals), ranges)


def _by_simulation(tuner: Tuner, candidates: list[Structure], quick: bool) -> Best:
    """Try the short list, tune its leaders, and keep the fewest tiers that do as well."""
    listed = sorted(_short_list(candidates, 4 if quick else 10), key=tuner.goodput, reverse=True)
    top = tuner.goodput(listed[0])
    margin = 0.0005 + 0.05 * (1 - top)  # More than tuning usually gains.
    leaders = [s for s in listed[: 2 if quick else 4] if tuner.goodput(s) > top - margin]
    tuned = [tuner.tune(structure) for structure in leaders] + listed[len(leaders) :]
    best = max(tuned, key=lambda s: tuner.goodput(s) - WORTH_HAVING * len(s.names))
    if quick:
        return Best(best.estimate.choices(best.intervals))
    best = tuner.polish(best, WORTH_HAVING / 4)
    if tuner.noise(best) > NOISY:  # Rare, dear events decide, such as going back to step 0.
        setup = tuner.system.setup(best.estimate.choices(best.intervals))
        tuner = Tuner(tuner.system, Trials(setup, tuner.trials.sample.seed, 10 * _EVENTS))
        best = tuner.polish(best, WORTH_HAVING / 4)
    estimate, intervals = best.estimate, best.intervals
    allowance = -math.log1p(-min(NEAR_BEST / max(tuner.goodput(best), 1e-9), 0.5))
    return Best(
        _fewest_copies(tuner, estimate.choices(intervals)),
        tuple(
            _usable_range(tuner, best, index, estimate.near_best(intervals, index, allowance))
            for index in range(len(intervals))
        ),
        _unused(tuner, best, [*tuned, *candidates]),
        tuner.noise(best),
    )


def _short_list(candidates: list[Structure], most: int) -> list[Structure]:
    """Those that the estimate cannot rule out, and the best with the most tiers in any case."""
    limit = 1.5 * candidates[0].waste + 0.01
    close = [structure for structure in candidates if structure.waste <= limit]
    best_of_set = {s.names: s for s in reversed(close)}
    firsts = sorted(best_of_set.values(), key=lambda structure: structure.waste)[: most - 2]
    firsts.append(max(candidates, key=lambda structure: len(structure.names)))
    return list({id(structure): structure for structure in (*firsts, *close)}.values())[:most]


def _usable_range(
    tuner: Tuner | None, best: Structure, index: int, edges: tuple[int, int]
) -> tuple[int, int]:
    """Narrowed to the multiples that the tier can have, and to what simulation confirms."""
    steps, unit = best.intervals[index], neighbours.unit_of(best.estimate, best.intervals, index)
    low, high = min(-(-edges[0] // unit) * unit, steps), max(edges[1] // unit * unit, steps)
    if tuner is None:
        return low, high
    return tuner.confirmed_edge(best, index, low), tuner.confirmed_edge(best, index, high)


def _fewest_copies(tuner: Tuner, choices: Choices) -> Choices:
    """Leave rollbacks to the later tiers where an earlier one gains little by serving them."""
    for index, choice in enumerate(choices[:-1]):
        if choice.keep and choice.keep > 2 and not choice.tier.keep:
            fewer = (*choices[:index], replace(choice, keep=2), *choices[index + 1 :])
            if tuner.run(choices).goodput - tuner.run(fewer).goodput < WORTH_HAVING:
                choices = fewer
    return choices


def _unused(tuner: Tuner, best: Structure, others: list[Structure]) -> dict[str, float | None]:
    gains: dict[str, float | None] = {}
    for tier in tuner.system.scenario.tiers:
        if tier.name not in best.names:
            having = [s for s in others if tier.name in s.names]
            wider = [s for s in having if set(best.names) < set(s.names)] or having
            gains[tier.name] = tuner.goodput(wider[0]) - tuner.goodput(best) if wider else None
    return gains
