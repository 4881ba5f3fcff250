"""What all matplotlib charts share: plain axes, durations in people's units, text as text."""

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator, PercentFormatter

from goodput.spelling import format_duration

_ROUND_S: tuple[float, ...] = (
    0.01,
    0.1,
    0.3,
    1,
    3,
    10,
    30,
    60,
    120,
    300,
    600,
    1800,
    3600,
    7200,
    21600,
    43200,
)
_ROUND_S += tuple(86400 * days for days in (1, 3, 10, 30, 100, 365, 3650, 36500))


def literal(text: str) -> str:
    """A user's text, which matplotlib must not read as a formula."""
    return text.replace("$", r"\$")


def tidy(axes: Axes) -> None:
    """A light grid, and no box."""
    axes.grid(color="0.9", linewidth=0.6)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def duration_ticks(axis: Axis) -> None:
    """Round durations along a logarithmic axis whose limits are set."""
    low, high = axis.get_view_interval()
    ticks = [seconds for seconds in _ROUND_S if low <= seconds <= high]
    axis.set_major_locator(
        FixedLocator(ticks[:: 1 + len(ticks) // 9] if len(ticks) > 1 else [low, high])
    )
    axis.set_major_formatter(FuncFormatter(lambda seconds, _: format_duration(seconds)))
    axis.set_minor_locator(NullLocator())


def percent_ticks(axis: Axis) -> None:
    """Shares as percentages."""
    axis.set_major_formatter(PercentFormatter(1.0))
