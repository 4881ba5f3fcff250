"""The ETTR curve: goodput against the interval, a panel for each tier."""

from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from goodput.formats.plan import PlanFile, PlannedTier
from goodput.planner.curves import Curve, curves
from goodput.reporting.axes import (
    duration_ticks,
    legend_beside,
    literal,
    new_figure,
    percent_ticks,
    tidy,
)
from goodput.reporting.palette import MODE_COLOURS
from goodput.spelling import format_duration

_DEPTH = 0.2
"""The axis reaches this share below the peak, so that a cliff does not flatten the rest."""
_NEXT_TO_NOTHING = 5e-4


def curve_figure(plan: PlanFile) -> Figure:
    """With Young's, Daly's, today's and the recommended interval marked."""
    count = len(plan.tiers)
    figure = new_figure(1.1 + 3 * count)
    for axes, tier in zip(figure.subplots(count, squeeze=False)[:, 0], plan.tiers, strict=True):
        found = curves(plan, tier.name)
        today = plan.current.interval_steps.get(tier.name) if plan.current else None
        today_s = today and today * plan.scenario.job.step_time_s
        _lines(axes, found)
        _marks(axes, plan, tier, today_s)
        _limits(axes, found, today_s)
        of = f" of {literal(tier.name)}" if len(plan.scenario.tiers) > 1 else ""
        others = ", with the other tiers as planned" if count > 1 else ""
        axes.set_xlabel(f"Interval{of} (training time){others}")
        axes.set_ylabel("Goodput (ETTR)")
        duration_ticks(axes.xaxis)
        percent_ticks(axes.yaxis)
        tidy(axes)
        legend_beside(axes)
    return figure


def _lines(axes: Axes, found: list[Curve]) -> None:
    for curve, colour in zip(found, cycle(MODE_COLOURS)):
        times_s = [point.interval_s for point in curve.simulated]
        lows, highs = [p.low for p in curve.simulated], [p.high for p in curve.simulated]
        axes.fill_between(times_s, lows, highs, color=colour, alpha=0.25, linewidth=0)
        means = [point.goodput for point in curve.simulated]
        axes.plot(times_s, means, "o" if curve.exact else "o-", color=colour, markersize=3.5)
        if curve.exact:
            axes.plot(curve.line_s, curve.exact, color=colour)
        axes.plot([], [], color=colour, linewidth=5, label=curve.mode)
    best = found[0]
    axes.plot([], [], "o", color="0.3", markersize=3.5, label="simulated, with 95% CI")
    if best.exact:
        axes.plot([], [], color="0.3", label="exact, long run")
    if best.first_order:
        label = "first order" + (f", {best.mode}" if len(found) > 1 else "")
        axes.plot(best.line_s, best.first_order, "--", color="0.5", linewidth=1, label=label)


def _marks(axes: Axes, plan: PlanFile, tier: PlannedTier, today_s: float | None) -> None:
    low_s, high_s = (steps * plan.scenario.job.step_time_s for steps in tier.near_best_steps)
    label = f"recommended: {format_duration(tier.interval_s)}"
    axes.axvline(tier.interval_s, color="black", linewidth=1.2, label=label)
    axes.axvspan(
        low_s, high_s, color="#F0E442", alpha=0.3, linewidth=0, zorder=0, label="within 0.1 point"
    )
    if today_s:
        label = f"today: {format_duration(today_s)}"
        axes.axvline(today_s, color=MODE_COLOURS[5], linestyle="-.", linewidth=1.2, label=label)
    if len(plan.tiers) > 1:
        return
    # As lines, these two would usually hide under the recommendation.
    for name, seconds, marker, height in (
        ("Young", plan.young_s, "^", 0.09),
        ("Daly", plan.daly_s, "D", 0.03),
    ):
        if seconds:
            axes.plot(
                seconds,
                height,
                marker,
                color="black",
                markerfacecolor="white",
                transform=axes.get_xaxis_transform(),
                label=f"{name}: {format_duration(seconds)}",
            )


def _limits(axes: Axes, found: list[Curve], today_s: float | None) -> None:
    """Show the peak of every mode, today's interval, and the exact line beside a short job's."""
    best = found[0]
    axes.set_xscale("log")
    axes.set_xlim(best.line_s[0] / 1.05, best.line_s[-1] * 1.05)
    top = max(point.high for curve in found for point in curve.simulated)
    if top < _NEXT_TO_NOTHING:
        axes.set_ylim(-0.02, 1)
        words = "The job makes next to no progress at any interval"
        box = {"facecolor": "white", "edgecolor": "0.7"}
        axes.text(0.5, 0.5, words, transform=axes.transAxes, ha="center", bbox=box)
        return
    peaks = [max(point.goodput for point in curve.simulated) for curve in found]
    peaks += [max(best.exact)] if best.exact else []
    top = max(top, *peaks)
    floors = [max(min(point.goodput for point in best.simulated), (1 - _DEPTH) * top)]
    floors += [peak - 0.3 * (top - peak) for peak in peaks]
    if today_s:
        floors.append(min(best.simulated, key=lambda p: abs(p.interval_s - today_s)).goodput)
    margin = 0.07 * max(top - min(floors), 0.002)
    axes.set_ylim(max(0.0, min(floors) - margin), min(1 + margin / 4, top + margin))
