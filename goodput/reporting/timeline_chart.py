"""One run: its progress, and its first failure from close by."""

import math
from dataclasses import replace
from itertools import cycle, groupby

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from goodput.engines.timeline import Span, Timeline
from goodput.ledger import LINES
from goodput.reporting.axes import legend_beside, literal, new_figure, tidy, time_unit
from goodput.reporting.palette import LEDGER_COLOURS

_MOST_COPIES = 70
"""More marks than this run into a line."""
_THINNEST = 5e-4
"""A screen does not show a bar below this share of the strip, and a printer exaggerates it."""
_MARKED = {"failure": ("X", "failure"), "planned_stop": ("P", "planned stop")}


def timeline_figure(run: Timeline) -> Figure:
    """The close-up is left out where it would show nothing more."""
    spans = with_lost_work(run)
    windows = [("", 0.0, run.wall_s)]
    if failure := next((event for event in run.events if event.kind == "failure"), None):
        cause = "" if failure.cause in (None, "failure") else f" ({literal(failure.cause or '')})"
        start_s, end_s = _around(spans, failure.time_s)
        if end_s - start_s < run.wall_s / 2:
            windows.append((f"The first failure{cause}, from close by", start_s, end_s))
    figure = new_figure(0.2 + 2.9 * len(windows))
    for axes, (title, start_s, end_s) in zip(
        figure.subplots(len(windows), squeeze=False)[:, 0], windows, strict=True
    ):
        _panel(axes, run, spans, start_s, end_s)
        axes.set_title(title, loc="left", fontsize=10)
    return figure


def with_lost_work(run: Timeline) -> list[Span]:
    """The spans, with training split into `productive` and `lost_work` by what became of it."""
    spans: list[Span] = []
    kept_to = math.inf  # The lowest step that the job is at from here on.
    for span in reversed(run.spans):
        if span.phase != "train":
            spans.append(span)
        elif span.to_step <= kept_to + 1e-6:
            spans.append(replace(span, phase="productive"))
        elif span.from_step >= kept_to - 1e-6:
            spans.append(replace(span, phase="lost_work"))
        else:
            share = (kept_to - span.from_step) / (span.to_step - span.from_step)
            split_s = span.start_s + share * (span.end_s - span.start_s)
            spans.append(replace(span, phase="lost_work", start_s=split_s, from_step=kept_to))
            spans.append(replace(span, phase="productive", end_s=split_s, to_step=kept_to))
        kept_to = min(kept_to, span.from_step)
    return spans[::-1]


def _around(spans: list[Span], failure_s: float) -> tuple[float, float]:
    """From before the work that the failure threw away, until training is under way again."""
    kept = [span for span in spans if span.phase == "productive"]
    start_s = max((span.end_s for span in kept if span.end_s <= failure_s), default=0.0)
    end_s = min((s.start_s for s in kept if s.start_s >= failure_s), default=spans[-1].end_s)
    margin_s = 0.3 * (end_s - start_s) or 0.02 * spans[-1].end_s
    return max(0.0, start_s - margin_s), min(spans[-1].end_s, end_s + margin_s)


def _panel(axes: Axes, run: Timeline, spans: list[Span], start_s: float, end_s: float) -> None:
    unit, unit_s = time_unit(end_s - start_s)
    shown = [_cut(s, start_s, end_s) for s in spans if s.end_s > start_s and s.start_s < end_s]
    times = [seconds / unit_s for span in shown for seconds in (span.start_s, span.end_s)]
    steps = [step for span in shown for step in (span.from_step, span.to_step)]
    axes.plot(times, steps, color="0.25", linewidth=1.2)
    _strip(axes, shown, unit_s)
    _events(axes, run, start_s, end_s, unit_s)
    low, high = min(steps), max(*steps, min(steps) + 1)
    axes.set_xlim(start_s / unit_s, end_s / unit_s)
    axes.set_ylim(low - 0.2 * (high - low), high + 0.08 * (high - low))
    ticks = MaxNLocator(5, integer=True).tick_values(low, high)
    axes.set_yticks([tick for tick in ticks if low - 1 < tick <= high])
    axes.set(xlabel=f"Wall time ({unit})", ylabel="Step")
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.8g}"))
    tidy(axes)
    legend_beside(axes, labelspacing=0.25)


def _strip(axes: Axes, spans: list[Span], unit_s: float) -> None:
    """All else is painted over one productive bar, since a row of small bars shows its seams."""
    bars: dict[str, list[tuple[float, float]]] = {}
    for phase, group in groupby(spans, lambda span: span.phase):
        stretch = spans if phase == "productive" else list(group)
        bar = (stretch[0].start_s / unit_s, (stretch[-1].end_s - stretch[0].start_s) / unit_s)
        if bar[1] * unit_s >= _THINNEST * (spans[-1].end_s - spans[0].start_s):
            bars.setdefault(phase, []).append(bar)
    for line in filter(bars.__contains__, LINES):
        axes.broken_barh(
            list(dict.fromkeys(bars[line])),
            (0, 0.09),
            transform=axes.get_xaxis_transform(),
            facecolor=LEDGER_COLOURS[line],
            label=line.replace("_", " "),
        )


def _events(axes: Axes, run: Timeline, start_s: float, end_s: float, unit_s: float) -> None:
    events = [event for event in run.events if start_s <= event.time_s <= end_s]
    tiers = dict.fromkeys(event.tier for event in run.events if event.kind == "copy")
    for tier, marker in zip(tiers, cycle("os^Dv")):
        copies = [(e.time_s / unit_s, e.step) for e in events if (e.kind, e.tier) == ("copy", tier)]
        if 0 < len(copies) <= _MOST_COPIES:
            label = f"copy in {literal(tier or '', 16)}" if len(tiers) > 1 else "copy complete"
            colour = LEDGER_COLOURS["stall"]
            axes.plot(*zip(*copies, strict=True), marker, color=colour, markersize=4, label=label)
    for kind, (marker, label) in _MARKED.items():
        if points := [(e.time_s / unit_s, e.step) for e in events if e.kind == kind]:
            axes.plot(*zip(*points, strict=True), marker, color="black", markersize=7, label=label)


def _cut(span: Span, start_s: float, end_s: float) -> Span:
    """The part of a span within the window."""
    first_s, last_s = max(span.start_s, start_s), min(span.end_s, end_s)
    pace = (span.to_step - span.from_step) / ((span.end_s - span.start_s) or 1.0)
    first, last = (span.from_step + pace * (at_s - span.start_s) for at_s in (first_s, last_s))
    return replace(span, start_s=first_s, end_s=last_s, from_step=first, to_step=last)
