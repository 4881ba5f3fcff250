"""The ETTR curve: goodput against one tier's interval."""

import math
from collections.abc import Sequence
from itertools import cycle

from goodput.formats.plan import PlanFile, PlannedTier
from goodput.planner.curves import Curve
from goodput.reporting.palette import MODE_COLOURS
from goodput.results.wording import interval_words, share_range
from goodput.spelling import format_duration

from .. import markup
from ..markup import Key
from .parts import GREY, INK, OWN_COLOUR, PLANNED, TODAY, Spec, draw, duration, layer, share, tips

_NEAR_BEST = "#009E73"
_FAR_BELOW = 0.25


def show(plan: PlanFile, tier: PlannedTier, found: Sequence[Curve]) -> None:
    """The recommended mode comes first in `found`."""
    best, step_s = found[0], plan.scenario.job.step_time_s
    times_s = [*best.line_s, *(point.interval_s for point in best.simulated)]
    x = duration("interval_s", "Interval between saves (training time, log scale)", times_s)
    y = share("goodput", "Goodput (ETTR)", domain=_goodputs(found), nice=False)
    low, high = (steps * step_s for steps in tier.near_best_steps)
    shade = {"type": "rect", "color": _NEAR_BEST, "opacity": 0.16, "clip": True}
    layers = [layer([{"interval_s": low, "end_s": high}], shade, x=x, x2={"field": "end_s"})]
    keys = []
    for curve, colour in zip(found, cycle(MODE_COLOURS)):
        layers[1:1] = _mode(curve, colour, step_s, x, y)  # The recommended one ends on top.
        name = f"{curve.mode}, exact" if curve.exact else curve.mode
        if _peak(curve) < y["scale"]["domain"][0]:
            name = f"{curve.mode}: below the chart, {_peak(curve):.1%} at most here"
        keys.append(Key(name, colour, "line"))
    keys.append(Key("simulated, with 95% band", PLANNED, "dot"))
    if best.first_order:
        dashes = {"color": GREY, "strokeDash": [5, 4], "strokeWidth": 1.5}
        layers.append(_line(best.line_s, best.first_order, dashes, x, y))
        keys.append(Key("first order", GREY, "dashes"))
    keys.append(Key("within 0.1 point of the best", f"{_NEAR_BEST}50"))
    draw([*layers, *_intervals(plan, tier, x), *_formulas(plan, x)], 370)
    markup.legend(keys)


def _goodputs(found: Sequence[Curve]) -> list[float]:
    """All of the best mode's curve, and the peak of every other that is not far below."""
    top = max([*(p.high for curve in found for p in curve.simulated), *(found[0].exact or ())])
    peaks = [_peak(curve) - 0.02 for curve in found[1:] if _peak(curve) > top - _FAR_BELOW]
    bottom = min([*(point.goodput for point in found[0].simulated), *peaks])
    margin = 0.1 * max(top - bottom, 0.002)
    return [max(0.0, bottom - margin), min(1.0, top + margin)]


def _peak(curve: Curve) -> float:
    return max(point.goodput for point in curve.simulated)


def _line(times_s: Sequence[float], values: Sequence[float], style: Spec, x: Spec, y: Spec) -> Spec:
    rows = ({"interval_s": s, "goodput": g} for s, g in zip(times_s, values, strict=True))
    return layer(rows, {"type": "line", "clip": True, **style}, x=x, y=y)


def _mode(curve: Curve, colour: str, step_s: float, x: Spec, y: Spec) -> list[Spec]:
    rows = [
        {
            "interval_s": point.interval_s,
            "goodput": point.goodput,
            "low": point.low,
            "high": point.high,
            "Mode": curve.mode,
            "Interval": interval_words(point.interval_steps, step_s),
            "Goodput": f"{point.goodput:.2%} (95% CI {share_range((point.low, point.high))})",
        }
        for point in curve.simulated
    ]
    drawn = {"color": colour, "clip": True}
    band = {"type": "area", "opacity": 0.25, **drawn}
    dots = {"type": "circle", "size": 45, "opacity": 1, **drawn}
    return [
        layer(rows, band, x=x, y=y | {"field": "low"}, y2={"field": "high"}),
        _line(curve.line_s, curve.exact, drawn, x, y)
        if curve.exact
        else layer(rows, {"type": "line", **drawn}, x=x, y=y),
        layer(rows, dots, x=x, y=y, tooltip=tips("Mode", "Interval", "Goodput")),
    ]


def _intervals(plan: PlanFile, tier: PlannedTier, x: Spec) -> list[Spec]:
    """Each label has a row of its own above the plot, so that close ones do not collide."""
    marked = [("Recommended", tier.interval_s, INK, -24)]
    if steps := plan.current and plan.current.interval_steps.get(tier.name):
        marked.append(("Today", steps * plan.scenario.job.step_time_s, TODAY, -9))
    rows = [
        {
            "interval_s": seconds,
            "label": f"{name}: {format_duration(seconds)}",
            "colour": colour,
            "above": above,
            "align": "left" if across < 0.1 else "right" if across > 0.9 else "center",
        }
        for name, seconds, colour, above in marked
        if 0 <= (across := _across(seconds, x)) <= 1
    ]
    placed = {"y": {"expr": "datum.above"}, "align": {"expr": "datum.align"}}
    label = {"type": "text", "fontWeight": 600, "fontSize": 13, **placed}
    return [
        layer(rows, {"type": "rule", "strokeWidth": 1.5}, x=x, color=OWN_COLOUR),
        layer(rows, label, x=x, color=OWN_COLOUR, text={"field": "label"}),
    ]


def _formulas(plan: PlanFile, x: Spec) -> list[Spec]:
    """Daly's interval is the shorter, and often very near Young's: their labels point apart."""
    rows = [
        {"interval_s": seconds, "label": f"{name} {format_duration(seconds)}", "side": side}
        for name, seconds, side in (("Daly", plan.daly_s, -1), ("Young", plan.young_s, 1))
        if len(plan.tiers) == 1 and seconds and 0 <= _across(seconds, x) <= 1
    ]
    foot = {"color": INK, "y": {"expr": "height - 9"}, "opacity": 0.8}
    mark = {"type": "point", "shape": "triangle-down", "filled": True, "size": 70, **foot}
    apart = {
        "align": {"expr": "datum.side < 0 ? 'right' : 'left'"},
        "dx": {"expr": "10 * datum.side"},
    }
    label = {"type": "text", "fontSize": 12, **apart, **foot}
    return [layer(rows, mark, x=x), layer(rows, label, x=x, text={"field": "label"})]


def _across(seconds: float, x: Spec) -> float:
    """0 at the axis's left end, and 1 at its right."""
    least_s, most_s = x["scale"]["domain"]
    return math.log(seconds / least_s) / math.log(most_s / least_s)
