"""The nearest thing to a plan that a framework can do, and the goodput that is left."""

import math
from dataclasses import dataclass, replace

from goodput.formats.base import Notice
from goodput.formats.fields import SCOPES
from goodput.formats.plan import PlanFile, PlannedTier
from goodput.spelling import counted, format_duration, format_points

_NEGLIGIBLE = 0.001
"""The goodput that may be given up to leave another setting as it is."""


@dataclass(frozen=True)
class Rules:
    """What a framework, as one config sets it up, allows."""

    no_local: str | None
    """Why it has no second tier, as the start of a sentence."""
    no_async: str | None
    """Why it cannot write in the background."""
    multiple_of: int = 1
    rounding: str = ""
    """The rule behind `multiple_of` or `divides`."""
    divides: int | None = None
    """A setting that must be a multiple of the interval, and is moved if no divisor is near."""
    keeps_one: str | None = None
    """Why it keeps only the newest copy."""


@dataclass(frozen=True)
class Schedule:
    """The tiers as the framework will run them."""

    plan: PlanFile
    durable: PlannedTier
    local: PlannedTier | None
    steps: int
    """The durable tier's interval."""
    asynchronous: bool
    keep: int
    keep_is_a_limit: bool
    """The user asks for no more than `keep` copies, as well as no fewer."""
    goodput: float
    synchronous: bool = False
    """Writes that the plan puts in the background stop training instead."""
    unsupported: tuple[str, ...] = ()
    warnings: tuple[Notice, ...] = ()

    @property
    def intervals(self) -> dict[str, int]:
        """Steps by tier name, fastest first."""
        local = {self.local.name: self.local.interval_steps} if self.local else {}
        return local | {self.durable.name: self.steps}


def in_background(tier: PlannedTier) -> bool:
    """Whether training goes on while the tier is written."""
    return tier.asynchronous or tier.mode == "drain"


def fit_schedule(
    plan: PlanFile, rules: Rules, interval_steps: int | None = None, keep: int | None = None
) -> Schedule:
    """Give up what `rules` forbid, one thing at a time, and price each."""
    durable = max(reversed(plan.tiers), key=lambda tier: SCOPES.index(tier.survives))
    faster = plan.tiers[: plan.tiers.index(durable)]
    is_async = in_background(durable)
    asked = next(tier for tier in plan.scenario.tiers if tier.name == durable.name)
    is_limited = bool(keep or asked.max_space_bytes or asked.keep == durable.keep)
    schedule = Schedule(
        plan,
        durable,
        None,
        durable.interval_steps,
        is_async,
        durable.keep,
        is_limited,
        plan.goodput,
    )
    if faster and not rules.no_local:
        options = [replace(schedule, local=tier) for tier in faster]
        schedule = max(options, key=_goodput) if len(options) > 1 else options[0]
    if dropped := [tier.name for tier in plan.tiers if tier.name not in schedule.intervals]:
        reason = rules.no_local or "the framework has room for two tiers"
        kept = " and ".join(schedule.intervals)
        what = f"{reason}, so only {kept} is exported, without {' and '.join(dropped)}"
        schedule = _giving_up(schedule, "tier-dropped", what)
    no_async = rules.no_async if is_async else None
    if schedule.local and schedule.local.asynchronous and not is_async:
        no_async = f"one switch sets the mode of both tiers, and {durable.name} is synchronous"
    if no_async:
        schedule = replace(schedule, asynchronous=False, synchronous=True)
        what = f"{no_async}, so training stops for the whole of each write"
        schedule = _giving_up(schedule, "async-unsupported", what)
    schedule = _keeping(schedule, rules, keep or durable.keep)
    is_reduced = bool(schedule.unsupported)
    if interval_steps and interval_steps != schedule.steps:
        schedule = replace(schedule, steps=_nearest(interval_steps, _unit(schedule)))
        what = f"the interval is {_span(schedule)}, where the plan has {durable.interval_steps:,}"
        if schedule.steps != interval_steps:
            what += f" ({interval_steps:,} is no multiple of the local tier's {_unit(schedule):,})"
        schedule = _priced(schedule, "interval-overridden", what)
    schedule = _rounded(schedule, rules, exact=bool(interval_steps))
    return _with_advice(schedule, rules) if is_reduced and not interval_steps else schedule


def _keeping(schedule: Schedule, rules: Rules, keep: int) -> Schedule:
    """Older copies matter to goodput only where a failure rolls the job back."""
    needed, schedule = schedule.durable.keep, replace(schedule, keep=keep)
    if not _rolls_back(schedule.plan) or (1 if rules.keeps_one else keep) >= needed:
        return schedule
    shortfall = f"the plan needs {needed} copies to roll back"
    if rules.keeps_one:
        what = f"{shortfall}, but {rules.keeps_one}"
        return _giving_up(replace(schedule, keep=1), "keep-unsupported", what)
    return _priced(schedule, "keep-overridden", f"{shortfall}, and --keep is {keep}")


def _rounded(schedule: Schedule, rules: Rules, exact: bool) -> Schedule:
    steps, unit = schedule.steps, math.lcm(rules.multiple_of, _unit(schedule))
    options = []
    if steps % unit:
        options = sorted({max(unit, steps // unit * unit), (steps // unit + 1) * unit})
    elif rules.divides and rules.divides % steps and not exact:
        low, high = schedule.durable.near_best_steps
        near = [d for d in _divisors(rules.divides) if low <= d <= high and d % unit == 0]
        # The plan's near-best range may not hold for what is left of it, so the cost is checked.
        options = [
            divisor
            for divisor in sorted(near, key=lambda divisor: abs(divisor - steps))[:1]
            if _goodput(replace(schedule, steps=divisor)) >= _goodput(schedule) - _NEGLIGIBLE
        ]
    if not options:
        return schedule
    best = max((replace(schedule, steps=option) for option in reversed(options)), key=_goodput)
    what = f"{rules.rounding}, so the interval is {_span(best)} instead of {steps:,}"
    return _priced(best, "interval-rounded", what)


def _with_advice(schedule: Schedule, rules: Rules) -> Schedule:
    """The plan's interval was chosen with the parts that are now gone."""
    from goodput.planner.whatif import best_intervals

    unit = math.lcm(rules.multiple_of, _unit(schedule))
    steps = best_intervals(
        schedule.plan,
        list(schedule.intervals),
        synchronous=schedule.synchronous,
        multiple_of=rules.multiple_of,
    )[schedule.durable.name]
    best = replace(schedule, steps=_nearest(steps, unit))
    goodput = _goodput(best)
    if round(goodput - schedule.goodput, 4) <= 0:
        return schedule
    message = (
        f"for what is exported, the best interval is {_span(best)}, with goodput {goodput:.2%} "
        f"({format_points(goodput - schedule.goodput)}). To export that, add --interval-steps "
        f"{best.steps}."
    )
    advice = Notice(code="better-interval", message=message)
    return replace(schedule, warnings=(*schedule.warnings, advice))


def _giving_up(schedule: Schedule, code: str, what: str) -> Schedule:
    return _priced(replace(schedule, unsupported=(*schedule.unsupported, what)), code, what)


def _priced(schedule: Schedule, code: str, what: str) -> Schedule:
    """`schedule` still holds the goodput from before its last change."""
    goodput = _goodput(schedule)
    cost = format_points(goodput - schedule.goodput)
    warning = Notice(code=code, message=f"{what}. Goodput is then {goodput:.2%} ({cost}).")
    return replace(schedule, goodput=goodput, warnings=(*schedule.warnings, warning))


def _goodput(schedule: Schedule) -> float:
    from goodput.planner.whatif import goodput_with  # Late: it brings in Numba.

    keep = {schedule.durable.name: schedule.keep} if schedule.keep < schedule.durable.keep else None
    return goodput_with(
        schedule.plan, schedule.intervals, synchronous=schedule.synchronous, keep=keep
    )


def _rolls_back(plan: PlanFile) -> bool:
    sources = plan.scenario.failures
    return any(part.rollback_steps for source in sources for part in (source, *source.causes))


def _unit(schedule: Schedule) -> int:
    """The model's tiers save at multiples of each other's intervals."""
    return schedule.local.interval_steps if schedule.local else 1


def _nearest(steps: int, unit: int) -> int:
    return max(1, round(steps / unit)) * unit


def _divisors(number: int) -> list[int]:
    small = [d for d in range(1, min(math.isqrt(number), 10**6) + 1) if number % d == 0]
    return [*small, *(number // d for d in small)]


def _span(schedule: Schedule) -> str:
    seconds = schedule.steps * schedule.plan.scenario.job.step_time_s
    return f"{counted(schedule.steps, 'step')} ({format_duration(seconds)})"
