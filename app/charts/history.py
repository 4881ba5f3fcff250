"""A fit: the gaps against both models, and the rate over time."""

import numpy as np

from goodput.history.result import Drift, Fit
from goodput.quantities import DAY_S, HOUR_S
from goodput.spelling import format_duration, format_number

from .. import markup
from ..markup import Key
from .parts import GREY, PLANNED, TODAY, draw, duration, layer, number, share, tips


def show_gaps(fit: Fit, mtbf_s: float) -> None:
    """The share of gaps that are no longer than each length."""
    from scipy.stats import expon, weibull_min

    seen = [
        {"gap_s": s, "share": 1 - longer, "Gap": format_duration(s), "Shorter": f"{1 - longer:.0%}"}
        for s, longer in fit.survival
        if s > 0
    ]
    gaps_s = [s for s, _ in fit.survival if s > 0] or [mtbf_s]
    line_s = np.geomspace(gaps_s[0] / 2, gaps_s[-1] * 2, 120)
    x = duration("gap_s", "Gap between incidents (log scale)", line_s.tolist(), 7)
    y = share("share", "Share of gaps this short", domain=[0, 1])
    models = {Key("exponential", GREY, "dashes"): expon.cdf(line_s, scale=mtbf_s)}
    if weibull := fit.weibull:
        key = Key(f"Weibull, shape {weibull.shape:.2f}", TODAY, "line")
        models[key] = weibull_min.cdf(line_s, weibull.shape, scale=weibull.scale_s)
    dots = {"type": "circle", "color": PLANNED, "size": 30, "opacity": 1}
    layers = []
    for key, shares in models.items():
        rows = ({"gap_s": float(s), "share": float(p)} for s, p in zip(line_s, shares, strict=True))
        line = {"type": "line", "color": key.colour, "strokeDash": [5, 4 * (key.shape == "dashes")]}
        layers.append(layer(rows, line, x=x, y=y))
    draw([*layers, layer(seen, dots, x=x, y=y, tooltip=tips("Gap", "Shorter"))], 270)
    markup.legend([Key("observed", PLANNED, "dot"), *models])


def show_drift(fit: Fit, drift: Drift) -> None:
    """A bar for each period in which the fleet was watched."""
    unit, unit_s = ("Days", DAY_S) if drift.period_s >= DAY_S else ("Hours", HOUR_S)
    per, scale = ("1000 node-days", 1000 / fit.nodes) if fit.nodes else ("day", 1.0)
    rows = [
        {
            "start": period.start_s / unit_s,
            "end": (period.start_s + 0.94 * drift.period_s) / unit_s,
            "rate": (rate := scale * DAY_S * period.failures / period.exposure_s),
            "Failures": f"{period.failures:,}",
            "Rate": f"{format_number(rate)} per {per}",
        }
        for period in drift.periods
        if period.exposure_s > 0
    ]
    x = number("start", f"{unit} from {fit.since[:10] if fit.since else 'the start'}")
    y = number("rate", f"Failures per {per}")
    bars, mean = {"type": "rect", "color": PLANNED}, {"type": "rule", "strokeDash": [5, 4]}
    whole = [{"rate": scale * DAY_S * fit.failures / (fit.exposure_s or np.inf)}]
    ends = {"x2": {"field": "end"}, "y2": {"datum": 0}}
    layers = [
        layer(rows, bars, x=x, y=y, **ends, tooltip=tips("Failures", "Rate")),
        layer(whole, mean | {"color": TODAY, "strokeWidth": 2}, y=y),
    ]
    draw(layers, 270)
    markup.legend([Key("each period", PLANNED), Key("whole history", TODAY, "dashes")])
