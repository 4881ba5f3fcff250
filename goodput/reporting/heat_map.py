"""Goodput over two things at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from goodput.reporting.axes import literal, new_figure, percent_ticks

_MOST_LABELS = 16
_ROOM = 115
"""The characters that fit side by side under a chart."""


@dataclass(frozen=True)
class Side:
    """One axis, whose values are spaced evenly."""

    title: str
    values: Sequence[str]

    def label(self, axis: Axis) -> None:
        """Thin out or slant the values where they would touch."""
        places = range(0, len(self.values), 1 + (len(self.values) - 1) // _MOST_LABELS)
        labels = [literal(self.values[place], 18) for place in places]
        axis.set_ticks(places, labels, fontsize=9)
        axis.set_label_text(literal(self.title, 60))
        if axis is axis.axes.xaxis and (max(map(len, labels)) + 3) * len(labels) > _ROOM:
            for text in axis.get_ticklabels():
                text.set(rotation=35, horizontalalignment="right", rotation_mode="anchor")


def heat_map(
    across: Side,
    up: Side,
    goodputs: Sequence[Sequence[float]],
    marked: tuple[int, int] | None = None,
    depth: float = 1.0,
) -> Figure:
    """`goodputs[x][y]` is NaN where there is none. The cell `marked` gets a frame.

    The colours reach at most `depth` below the best cell, so that a cliff does not take them all.
    """
    figure = new_figure(min(6.0, 1.4 + 0.4 * len(up.values)))
    axes = figure.subplots()
    cells = np.array(goodputs, float).T
    low, high = np.nanmin(cells), np.nanmax(cells)
    extend = "min" if low < high - depth else "neither"
    low = min(max(low, high - depth), max(0.0, high - 0.001))  # Equal cells need a scale too.
    high = max(high, low + 0.001)
    mesh = axes.pcolormesh(
        np.arange(len(across.values) + 1) - 0.5,
        np.arange(len(up.values) + 1) - 0.5,
        cells,
        cmap="cividis",
        vmin=low,
        vmax=high,
        edgecolors="face",
    )
    across.label(axes.xaxis)
    up.label(axes.yaxis)
    if max(cells.shape) <= _MOST_LABELS:
        digits = 2 if high - low < 0.02 and len(across.values) <= 10 else 1
        for (y, x), goodput in np.ndenumerate(cells):
            if not np.isnan(goodput):
                colour = "white" if goodput < (low + high) / 2 else "black"
                words = f"{100 * goodput:.{digits}f}"
                axes.text(x, y, words, ha="center", va="center", color=colour, size=9)
    if marked:
        corner = (marked[0] - 0.5, marked[1] - 0.5)
        axes.add_patch(Rectangle(corner, 1, 1, fill=False, linewidth=2.5, clip_on=False))
    axes.spines[:].set_visible(False)
    percent_ticks(figure.colorbar(mesh, label="Goodput", pad=0.02, extend=extend).ax.yaxis)
    return figure
