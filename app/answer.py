"""The top of the page: the scenario, and the recommendation."""

from datetime import date

from goodput.formats.plan import PlanFile
from goodput.formats.scenario import Scenario
from goodput.results.wording import share_range
from goodput.spelling import (
    counted,
    format_duration,
    format_points,
    format_size,
    roughly,
)

from . import markup
from .markup import Card


def summary(scenario: Scenario) -> str:
    """The job in one line."""
    job = scenario.job
    parts = (
        job.gpus and counted(job.gpus, "GPU"),
        f"{format_duration(job.total_steps * job.step_time_s)} of training",
        f"{format_duration(job.step_time_s)} steps",
        job.size_bytes and f"{format_size(job.size_bytes)} checkpoints",
    )
    return " · ".join(part for part in parts if isinstance(part, str))


def show(plan: PlanFile) -> None:
    """Four figures, and the warnings."""
    markup.cards([_interval(plan), _goodput(plan), _gain(plan), _finish(plan)])
    markup.warnings(plan.warnings)


def _interval(plan: PlanFile) -> Card:
    first = plan.tiers[0]
    if len(plan.scenario.tiers) == 1:
        every = f"{format_duration(first.interval_s)} of training"
        details = [every, f"{first.mode}, keep {counted(first.keep, 'copy')}"]
        return Card("Save every", counted(first.interval_steps, "step"), details)
    steps = " / ".join(f"{tier.interval_steps:,}" for tier in plan.tiers)
    details = [
        f"{tier.name}: {format_duration(tier.interval_s)}, {tier.mode}, keep {tier.keep:,}"
        for tier in plan.tiers
    ]
    details += [f"{tier.name}: not worth having" for tier in plan.unused_tiers]
    return Card("Save every", f"{steps} steps", details, wide=True)


def _goodput(plan: PlanFile) -> Card:
    ranges = [
        f"95% CI {share_range(plan.goodput_ci95)}%",
        f"9 runs in 10 get {share_range(plan.goodput_p5_p95, 1)}%",
    ]
    return Card("Goodput", f"{plan.goodput:.2%}", ranges if plan.runs > 1 else [])


def _gain(plan: PlanFile) -> Card:
    if not (today := plan.current):
        return Card("Gain over today", "Unknown", ["Set today's interval to see it"])
    steps = " / ".join(f"{count:,}" for count in today.interval_steps.values())
    low, high = today.goodput_gain_ci95
    saved = saving(today.gpu_hours_saved, today.money_saved)
    details = [
        "within the noise" if low < 0 < high else saved,
        f"from {today.goodput:.2%} at {steps} steps",
    ]
    return Card("Gain over today", format_points(today.goodput_gain), details)


def saving(gpu_hours: float | None, money: float | None) -> str:
    """`1,200 GPU-hours, worth 3,000`, as far as they are known."""
    hours = "" if gpu_hours is None else f"{_rounded(gpu_hours)} GPU-hours"
    return hours + ("" if money is None else f", worth {_rounded(money)}")


def _rounded(number: float) -> str:
    """Short enough for a card."""
    return f"{roughly(number / 1e6)}M" if abs(number) >= 1e6 else roughly(number)


def _finish(plan: PlanFile) -> Card:
    if not (finish := plan.finish):
        return Card("Finish", "Never", ["within the cap on wall time"])
    details = [
        f"{format_duration(finish.p50_s)}, {counted(plan.failures, 'failure')}",
        f"19 runs in 20 by {_day(finish.p95_date)}",
    ]
    return Card("Finish", _day(finish.p50_date), details)


def _day(day: date | None) -> str:
    return f"{day.day} {day:%b %Y}" if day else "after 9999"
