"""A sweep: lines over one field, or a heat map over two."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from goodput.reporting.axes import (
    duration_ticks,
    legend_beside,
    literal,
    new_figure,
    percent_ticks,
    tidy,
)
from goodput.reporting.heat_map import Side, heat_map
from goodput.reporting.palette import MODE_COLOURS
from goodput.results.sweep import Sweep

_TITLES = {"gpus": "GPUs", "job.gpus": "GPUs", "mtbf": "MTBF", "afr": "Failures per GPU-year"}


def sweep_figure(sweep: Sweep, own_gpus: int | None = None) -> Figure:
    """The values are spaced evenly, in the order given. A sweep of GPUs marks `own_gpus`."""
    sides = [_side(sweep, field) for field in sweep.fields]
    if len(sides) == 2:
        goodputs = np.reshape([row.goodput for row in sweep.rows], (len(sides[0].values), -1))
        return heat_map(sides[0], sides[1], goodputs.tolist())
    figure = new_figure(5.6)
    above, below = figure.subplots(2, sharex=True)
    _goodputs(above, sweep)
    _times(below, sweep)
    sides[0].label(below.xaxis)
    for axes in (above, below):
        if own_gpus:
            sizes = np.log([int(row.values["gpus"]) for row in sweep.rows])
            place = float(np.interp(np.log(own_gpus), sizes, range(len(sizes))))
            label = "this job" if axes is above else None
            axes.axvline(place, color="black", linewidth=1, zorder=1, label=label)
        tidy(axes)
        legend_beside(axes)
    return figure


def _side(sweep: Sweep, field: str) -> Side:
    values = dict.fromkeys(row.values[field] for row in sweep.rows)
    spelled = [f"{int(value):,}" if value.isdecimal() else value for value in values]
    return Side(_TITLES.get(field, field), spelled)


def _goodputs(axes: Axes, sweep: Sweep) -> None:
    rows, places, colour = sweep.rows, range(len(sweep.rows)), MODE_COLOURS[0]
    lows, highs = zip(*(row.goodput_ci95 for row in rows), strict=True)
    axes.fill_between(places, lows, highs, color=colour, alpha=0.25, linewidth=0)
    axes.plot(places, [row.goodput for row in rows], "o-", color=colour, label="goodput, 95% CI")
    if any(row.paid_goodput != row.goodput for row in rows):
        paid = [row.paid_goodput for row in rows]
        axes.plot(places, paid, ":", color=colour, label="counting idle spares")
    today = np.array([row.current_goodput for row in rows], float)
    if not np.isnan(today).all():
        label = "at today's intervals"
        axes.plot(places, today, "s--", color=MODE_COLOURS[5], markersize=4, label=label)
    axes.set_ylabel("Goodput")
    percent_ticks(axes.yaxis)


def _times(axes: Axes, sweep: Sweep) -> None:
    places = range(len(sweep.rows))
    if any(row.mtbf_s for row in sweep.rows):
        mtbfs_s = np.array([row.mtbf_s for row in sweep.rows], float)
        axes.plot(places, mtbfs_s, ".:", color="0.3", label="MTBF")
    intervals_s = [{tier.name: tier.interval_s for tier in row.tiers} for row in sweep.rows]
    names = dict.fromkeys(name for row in intervals_s for name in row)
    for name, colour, marker in zip(names, cycle(MODE_COLOURS), cycle("os^Dv")):
        times_s = [row.get(name, np.nan) for row in intervals_s]
        label = f"interval of {literal(name, 16)}" if len(names) > 1 else "interval"
        axes.plot(places, times_s, marker=marker, markersize=5, color=colour, label=label)
    axes.set_yscale("log")
    axes.set_ylabel("MTBF and interval")
    duration_ticks(axes.yaxis)
