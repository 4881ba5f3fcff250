"""The recommendation, how sure it is, and its warnings."""

from collections import Counter
from collections.abc import Iterator

from goodput.formats.plan import Current, PlanFile, PlannedTier
from goodput.reporting.blocks import Block, Card, Cards, Row, Table, Text, Warnings
from goodput.results.wording import interval_words, share_range
from goodput.spelling import counted, format_duration, format_points, format_size, roughly


def job_words(plan: PlanFile) -> str:
    """The job in one line."""
    job = plan.scenario.job
    parts = (
        job.gpus and counted(job.gpus, "GPU"),
        f"{counted(job.total_steps, 'step')} of {format_duration(job.step_time_s)}",
        job.size_bytes and f"checkpoints of {format_size(job.size_bytes)}",
        plan.mtbf_s and f"a failure every {format_duration(plan.mtbf_s)} on average",
    )
    return " · ".join(part for part in parts if part)


def blocks(plan: PlanFile) -> Iterator[Block]:
    """Cards, then the warnings, then each tier's settings."""
    gain = [_gain(plan.current)] if plan.current else []
    yield Cards([_interval(plan), _goodput(plan), *gain, _finish(plan)])
    yield Warnings(plan.warnings)
    yield Table.of((_tier(plan, tier) for tier in plan.tiers), left=5)
    for unused in plan.unused_tiers:
        steps = plan.current and plan.current.interval_steps.get(unused.name)
        today = f", saved every {counted(steps, 'step')} today," if steps else ""
        yield Text(f"The tier {unused.name}{today} is not worth having: {unused.reason}.")
    counts = Counter(row.basis for row in plan.inputs)
    bases = ", ".join(f"{counts[basis]} {basis}" for basis in ("measured", "published", "assumed"))
    yield Text(
        "Goodput is the share of wall time that goes to training that is kept. Near best is the "
        "range of intervals within 0.1 point of the best. The confidence interval (CI) covers the "
        f"luck of the simulated failures, not errors in the inputs ({bases}; see Assumptions).",
        "note",
    )


def _interval(plan: PlanFile) -> Card:
    first, *others = plan.tiers
    if not others:
        details = [f"{format_duration(first.interval_s)} of training", f"mode {first.mode}"]
        return Card("Save every", counted(first.interval_steps, "step"), details)
    steps = " / ".join(f"{tier.interval_steps:,}" for tier in plan.tiers)
    each = [f"{tier.name}: {format_duration(tier.interval_s)}" for tier in plan.tiers]
    return Card("Steps between saves", steps, each)


def _goodput(plan: PlanFile) -> Card:
    details = ["from one run"]
    if plan.runs > 1:
        details = [
            f"95% CI {share_range(plan.goodput_ci95)}",
            f"9 runs in 10: {share_range(plan.goodput_p5_p95, 1)}",
        ]
    if plan.paid_goodput != plan.goodput:
        details.append(f"{plan.paid_goodput:.2%} counting idle spares")
    return Card("Goodput", f"{plan.goodput:.2%}", details)


def _gain(today: Current) -> Card:
    (low, high), hours, money = today.goodput_gain_ci95, today.gpu_hours_saved, today.money_saved
    details = [f"from {today.goodput:.2%}"]
    if low < 0 < high:
        details.append("within the noise")
    else:
        details += [f"{roughly(hours)} GPU-hours"] if hours else []
        details += [f"worth {roughly(money)}"] if money else []
    return Card("Gain over today", format_points(today.goodput_gain), details)


def _finish(plan: PlanFile) -> Card:
    if not (finish := plan.finish):
        return Card("Finish", "Never", ["within the cap on wall time"])
    p50, p95 = format_duration(finish.p50_s), format_duration(finish.p95_s)
    details = [
        f"{p50} from {finish.start}",
        f"19 in 20 by {finish.p95_date or p95}",
        f"{counted(plan.failures, 'failure')} on average",
    ]
    return Card("Finish", str(finish.p50_date or p50), details)


def _tier(plan: PlanFile, tier: PlannedTier) -> Row:
    step_s, (low, high) = plan.scenario.job.step_time_s, tier.near_best_steps
    today = None
    if plan.current and (steps := plan.current.interval_steps.get(tier.name)):
        mode = plan.current.modes.get(tier.name, tier.mode)
        today = interval_words(steps, step_s) + ("" if mode == tier.mode else f", {mode}")
    return {
        "Tier": tier.name,
        "Mode": f"drained from {tier.drains_from}" if tier.drains_from else tier.mode,
        "Today": today,
        "Recommended": interval_words(tier.interval_steps, step_s),
        "Near best": f"{low:,} to {high:,} steps" if low < high else counted(low, "step"),
        "Keep": f"{tier.keep:,}",
        "Space": format_size(tier.space_bytes) if tier.space_bytes else None,
    }
