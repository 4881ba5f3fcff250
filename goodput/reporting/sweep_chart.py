"""A sweep: lines over one field, or a heat map over two."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from goodput.reporting.axes import duration_ticks, literal, percent_ticks, tidy
from goodput.reporting.palette import MODE_COLOURS
from goodput.results.sweep import Sweep

_MOST_LABELS = 16


def sweep_figure(sweep: Sweep) -> Figure:
    """The values are spaced evenly, in the order given."""
    figure = Figure(figsize=(9, 6), layout="constrained")
    if len(sweep.fields) == 2:
        _heat_map(figure, sweep)
    else:
        _lines(figure, sweep)
    return figure


def _lines(figure: Figure, sweep: Sweep) -> None:
    above, below = figure.subplots(2, sharex=True)
    rows, places = sweep.rows, range(len(sweep.rows))
    lows, highs = zip(*(row.goodput_ci95 for row in rows), strict=True)
    above.fill_between(places, lows, highs, color=MODE_COLOURS[0], alpha=0.25, linewidth=0)
    above.plot(places, [row.goodput for row in rows], "o-", color=MODE_COLOURS[0], label="goodput")
    today = np.array([row.current_goodput for row in rows], float)
    if not np.isnan(today).all():
        above.plot(places, today, "s--", color=MODE_COLOURS[5], label="at today's intervals")
        above.legend(frameon=False)
    above.set_ylabel("Goodput, with 95% CI")
    percent_ticks(above.yaxis)
    below.plot(places, np.array([r.mtbf_s for r in rows], float), ":", color="0.3", label="MTBF")
    intervals_s = [{tier.name: tier.interval_s for tier in row.tiers} for row in rows]
    for index, name in enumerate(dict.fromkeys(name for row in intervals_s for name in row)):
        times_s = [row.get(name, np.nan) for row in intervals_s]
        colour = MODE_COLOURS[index % len(MODE_COLOURS)]
        below.plot(places, times_s, "o-", color=colour, label=f"interval of {literal(name)}")
    below.set_yscale("log")
    below.set_ylabel("Time")
    below.legend(frameon=False)
    duration_ticks(below.yaxis)
    _label(below, "x", sweep, sweep.fields[0])
    tidy(above)
    tidy(below)


def _heat_map(figure: Figure, sweep: Sweep) -> None:
    axes = figure.subplots()
    across = _label(axes, "x", sweep, sweep.fields[0])
    up = _label(axes, "y", sweep, sweep.fields[1])
    goodputs = np.array([row.goodput for row in sweep.rows]).reshape(across, up).T
    image = axes.imshow(goodputs, origin="lower", aspect="auto", cmap="cividis")
    if max(across, up) <= _MOST_LABELS:
        middle = (goodputs.min() + goodputs.max()) / 2
        for (y, x), goodput in np.ndenumerate(goodputs):
            colour = "white" if goodput < middle else "black"
            axes.text(x, y, f"{100 * goodput:.1f}", ha="center", va="center", color=colour, size=8)
    percent_ticks(figure.colorbar(image, label="Goodput").ax.yaxis)


def _label(axes: Axes, which: str, sweep: Sweep, field: str) -> int:
    """Label an axis with a field's values, and count them."""
    values = list(dict.fromkeys(row.values[field] for row in sweep.rows))
    places = range(0, len(values), 1 + len(values) // _MOST_LABELS)
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_ticks(places, [literal(values[place]) for place in places], fontsize=9)
    axis.set_label_text(literal(field))
    return len(values)
