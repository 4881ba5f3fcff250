"""The ETTR curve: goodput against the interval, a panel for each tier."""

from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from goodput.formats.plan import PlanFile, PlannedTier
from goodput.planner.curves import Curve, curves
from goodput.reporting.axes import duration_ticks, literal, percent_ticks, tidy
from goodput.reporting.palette import MODE_COLOURS
from goodput.spelling import format_duration


def curve_figure(plan: PlanFile) -> Figure:
    """With Young's, Daly's, today's and the recommended interval marked."""
    figure = Figure(figsize=(9, 1 + 3.6 * len(plan.tiers)), layout="constrained")
    for axes, tier in zip(
        figure.subplots(len(plan.tiers), squeeze=False)[:, 0], plan.tiers, strict=True
    ):
        _panel(axes, plan, tier, curves(plan, tier.name))
    figure.suptitle(literal(plan.scenario.name or "Goodput against the checkpoint interval"))
    return figure


def _panel(axes: Axes, plan: PlanFile, tier: PlannedTier, found: list[Curve]) -> None:
    step_s = plan.scenario.job.step_time_s
    for curve, colour in zip(found, cycle(MODE_COLOURS)):
        times_s = [point.interval_s for point in curve.simulated]
        lows, highs = [p.low for p in curve.simulated], [p.high for p in curve.simulated]
        axes.fill_between(times_s, lows, highs, color=colour, alpha=0.25, linewidth=0)
        means = [point.goodput for point in curve.simulated]
        style = "o" if curve.exact else "o-"
        axes.plot(
            times_s, means, style, color=colour, markersize=3, label=f"{curve.mode}, simulated"
        )
        if curve.exact:
            label = "exact, long run" if curve is found[0] else None
            axes.plot(curve.line_s, curve.exact, color=colour, label=label)
    best = found[0]
    if best.first_order:
        axes.plot(
            best.line_s, best.first_order, "--", color="0.5", linewidth=1, label="first order"
        )
    low, high = tier.near_best_steps
    axes.axvspan(low * step_s, high * step_s, color="#F0E442", alpha=0.3, label="within 0.1 point")
    today = plan.current.interval_steps.get(tier.name) if plan.current else None
    alone = len(plan.tiers) == 1
    for name, seconds, style, colour in (
        ("recommended", tier.interval_s, "-", "black"),
        ("today", today and today * step_s, "-.", MODE_COLOURS[5]),
        ("Young", alone and plan.young_s, ":", "0.3"),
        ("Daly", alone and plan.daly_s, (0, (5, 2)), "0.3"),
    ):
        if seconds:
            label = f"{name}: {format_duration(seconds)}"
            axes.axvline(seconds, color=colour, linestyle=style, linewidth=1.1, label=label)
    top = max(point.high for curve in found for point in curve.simulated)
    bottom = min(point.goodput for point in best.simulated)
    bottom = min([bottom, *(max(p.goodput for p in curve.simulated) - 0.02 for curve in found[1:])])
    margin = 0.06 * max(top - bottom, 0.002)
    axes.set_xscale("log")
    axes.set_xlim(best.line_s[0] / 1.05, best.line_s[-1] * 1.05)
    axes.set_ylim(max(0.0, bottom - margin), min(1.0, top + margin))
    axes.set_xlabel(f"Interval{'' if alone else f' of {literal(tier.name)}'} (training time)")
    axes.set_ylabel("Goodput (ETTR), with 95% CI")
    duration_ticks(axes.xaxis)
    percent_ticks(axes.yaxis)
    tidy(axes)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
