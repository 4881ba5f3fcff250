"""A calibration's modes side by side, with every sample."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from goodput.formats.calibration import Measurement
from goodput.reporting.axes import literal, new_figure, tidy
from goodput.reporting.palette import LEDGER_COLOURS
from goodput.spelling import format_size

_PANELS = (
    ("stall_s", "Stall", "stall"),
    ("persist_s", "Persist", "slowdown"),
    ("load_s", "Load", "load"),
)


def calibration_figure(measurements: Sequence[Measurement]) -> Figure:
    """A bar for each median, and a dot for each sample."""
    panels = [p for p in _PANELS if any(getattr(m, p[0]) for m in measurements)] or [_PANELS[0]]
    figure = new_figure(min(12.0, 1.2 + 0.36 * len(measurements)))
    places = range(len(measurements))
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (key, title, line) in zip(row, panels, strict=True):
        medians_s = [getattr(measurement, key) for measurement in measurements]
        bars = axes.barh(places, medians_s, 0.65, color=LEDGER_COLOURS[line], alpha=0.7)
        dots = [(s, y) for y, m in enumerate(measurements) for s in getattr(m.samples, key) if s]
        marks = axes.plot([s for s, _ in dots], [y for _, y in dots], "o", color="black", ms=3)
        axes.set_xlabel(f"{title} (s)")
        axes.set_xlim(left=0)
        tidy(axes)
        axes.grid(visible=False, axis="y")
        if axes is row[0] and dots:
            keys = ([bars, marks[0]], ["median", "sample"])
            figure.legend(*keys, loc="outside upper right", ncols=2, frameon=False, fontsize=9)
    row[0].set_yticks(places, _names(measurements))
    row[0].invert_yaxis()
    return figure


def _names(measurements: Sequence[Measurement]) -> list[str]:
    """The target and the size only where they tell rows apart."""
    targets = len({m.target for m in measurements}) > 1
    sizes = len({(m.mode, m.target) for m in measurements}) < len(measurements)
    return [
        m.mode
        + (f" on {literal(m.target or '', 16)}" if targets else "")
        + (f", {format_size(m.size_bytes)}" if sizes else "")
        for m in measurements
    ]
