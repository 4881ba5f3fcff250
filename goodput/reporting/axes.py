"""What all matplotlib charts share: plain axes, durations in people's units, text as text."""

import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from goodput.quantities import DAY_S, HOUR_S, MINUTE_S
from goodput.spelling import format_duration, printable

_ROUND_S = (
    *(0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30),
    *(MINUTE_S * minutes for minutes in (1, 2, 5, 10, 30)),
    *(HOUR_S * hours for hours in (1, 2, 6, 12)),
    *(DAY_S * days for days in (1, 3, 10, 30, 100, 365, 3650, 36500)),
)
_WIDTH_INCHES = 9.5


class Chart(Figure):
    """A figure that a notebook shows, although pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=100)
        return picture.getvalue()


def new_figure(height_inches: float) -> Figure:
    """All are of one width, so that their text is of one size on a page."""
    layout = ConstrainedLayoutEngine(hspace=0.06, wspace=0.05)
    return Chart(figsize=(_WIDTH_INCHES, height_inches), layout=layout)


def literal(text: str, most: int = 28) -> str:
    """A user's text, cut to fit, which matplotlib must not read as a formula."""
    text = " ".join(printable(text).split())
    return (text if len(text) <= most else f"{text[: most - 1]}…").replace("$", r"\$")


def tidy(axes: Axes) -> None:
    """A light grid, and no box."""
    axes.grid(color="0.9", linewidth=0.6)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def legend_beside(axes: Axes, **options: Any) -> None:
    """Outside the axes, where it can hide nothing."""
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9, **options)


def duration_ticks(axis: Axis) -> None:
    """Round durations along a logarithmic axis whose limits are set."""
    low, high = axis.get_view_interval()
    ticks = [seconds for seconds in _ROUND_S if low <= seconds <= high]
    axis.set_major_locator(
        FixedLocator(ticks[:: 1 + len(ticks) // 9] if len(ticks) > 1 else [low, high])
    )
    axis.set_major_formatter(FuncFormatter(lambda seconds, _: format_duration(seconds)))
    axis.set_minor_locator(NullLocator())


def time_unit(span_s: float) -> tuple[str, float]:
    """The unit for a linear axis that covers `span_s`, and its seconds."""
    units = (("days", DAY_S), ("hours", HOUR_S), ("minutes", MINUTE_S))
    return next((unit for unit in units if span_s >= 3 * unit[1]), ("seconds", 1.0))


def percent_ticks(axis: Axis) -> None:
    """Shares as percentages, with no more digits than they have."""
    axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda share, _: f"{round(100 * share, 6) + 0.0:g}%"))
