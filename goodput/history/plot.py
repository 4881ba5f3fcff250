"""A fit as a picture: the gaps against both models, and the rate over time."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from goodput.history.result import Drift, Fit
from goodput.quantities import DAY_S, HOUR_S
from goodput.spelling import format_duration

_SEEN, _EXPONENTIAL, _WEIBULL = "#0072b2", "#666666", "#d55e00"
_TICKS_S = (1, 10, 60, 600, HOUR_S, 6 * HOUR_S, DAY_S, 7 * DAY_S, 30 * DAY_S, 365 * DAY_S)
_TICK_NAMES = ("1 s", "10 s", "1 min", "10 min", "1 h", "6 h", "1 d", "7 d", "30 d", "1 y")


def plot(fit: Fit) -> Figure:
    """The figure. It has the rate over time only where there are enough incidents."""
    panels = 2 if fit.drift else 1
    figure = Figure(figsize=(5.5 * panels, 4), layout="constrained")
    _gaps(figure.add_subplot(1, panels, 1), fit)
    if fit.drift:
        _drift(figure.add_subplot(1, panels, 2), fit, fit.drift)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _gaps(axes: Axes, fit: Fit) -> None:
    axes.set_title("Gaps between incidents", loc="left")
    if not fit.survival or not fit.mtbf_s:
        axes.text(0.5, 0.5, "Fewer than two incidents: no gap to show", ha="center")
        axes.set_axis_off()
        return
    gap_s, longer = np.array(fit.survival).T
    curve_s = np.geomspace(gap_s[0] / 2, gap_s[-1] * 2, 200)
    axes.plot(gap_s, 1 - longer, "o", color=_SEEN, markersize=4, label="observed")
    exponential = -np.expm1(-curve_s / fit.mtbf_s)
    label = f"exponential, mean {format_duration(fit.mtbf_s)}"
    axes.plot(curve_s, exponential, "--", color=_EXPONENTIAL, label=label)
    if weibull := fit.weibull:
        power = np.minimum(weibull.shape * np.log(curve_s / weibull.scale_s), 50)
        label = f"Weibull, shape {weibull.shape:.2f}"
        axes.plot(curve_s, -np.expm1(-np.exp(power)), color=_WEIBULL, label=label)
    axes.set(xscale="log", xlabel="gap", ylabel="share of gaps this short", ylim=(-0.02, 1.02))
    if sum(curve_s[0] <= tick <= curve_s[-1] for tick in _TICKS_S) > 1:
        axes.set_xticks(_TICKS_S, _TICK_NAMES)
    else:
        ticks_s = np.geomspace(curve_s[0], curve_s[-1], 5)
        axes.set_xticks(ticks_s, [format_duration(tick) for tick in ticks_s])
    axes.set_xlim(curve_s[0], curve_s[-1])
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{share:.0%}"))
    axes.legend(frameon=False, loc="upper left")


def _drift(axes: Axes, fit: Fit, drift: Drift) -> None:
    unit, unit_s = ("days", DAY_S) if drift.period_s >= DAY_S else ("hours", HOUR_S)
    per, scale = ("1000 node-days", 1000 / fit.nodes) if fit.nodes else ("day", 1.0)
    periods = [period for period in drift.periods if period.exposure_s > 0]
    axes.bar(
        [period.start_s / unit_s for period in periods],
        [scale * DAY_S * period.failures / period.exposure_s for period in periods],
        width=0.94 * drift.period_s / unit_s,
        align="edge",
        color=_SEEN,
    )
    mean = scale * DAY_S * fit.failures / (fit.exposure_s or np.inf)
    axes.axhline(mean, linestyle="--", color=_EXPONENTIAL, label="whole history")
    start = fit.since[:10] if fit.since else "the start"
    axes.set(xlabel=f"{unit} from {start}", ylabel=f"failures per {per}")
    axes.margins(y=0.15)
    axes.set_title("Rate over time", loc="left")
    axes.legend(frameon=False)
