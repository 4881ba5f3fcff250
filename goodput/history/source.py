"""A fit as a failure source, in a scenario's spelling."""

from typing import Any

import numpy as np

from goodput.formats.source import SHAPES
from goodput.history.causes import mix_of
from goodput.history.classification import Failures
from goodput.history.exposure import Watch
from goodput.history.gaps import NONE_SEEN_95
from goodput.history.readers import plain
from goodput.history.resizing import resized
from goodput.history.result import SIGNIFICANT, Fit, Repairs
from goodput.quantities import DAY_S, HOUR_S, MINUTE_S

MOST_CAUSES = 20


def source_of(
    fit: Fit,
    failures: Failures,
    watch: Watch,
    rate_ci95: tuple[float, float] | None,
    job_nodes: int | None,
) -> dict[str, Any] | None:
    """What a job meets: incidents, since nodes that fail together stop it once.

    None if there is no rate, or if the records are a fleet's and its size is unknown.
    """
    of_one_job = fit.format == plain.NAME and not failures.node_names and not job_nodes
    if not watch.exposure_s or not (watch.nodes or of_one_job):
        return None
    met, nodes = float(fit.incidents) or NONE_SEEN_95, watch.nodes
    weibull = fit.weibull if fit.weibull and fit.weibull.p_value < SIGNIFICANT else None
    if has_days_only(failures):
        met, weibull = fit.failures, None
    elif job_nodes and fit.incidents and job_nodes != nodes:
        met, shaped = resized(failures, watch, job_nodes)
        nodes, weibull = job_nodes, weibull and shaped
    source: dict[str, Any] = {"name": "history" if fit.incidents else "upper bound"}
    if nodes:
        source["per_1000_node_days"] = _rounded(1000 * met * DAY_S / (nodes * watch.exposure_s))
        source["nodes"] = max(1, round(nodes))
    else:
        source["mtbf"] = _duration(watch.exposure_s / met)
    if weibull:
        source["shape"] = _rounded(min(max(weibull.shape, SHAPES[0]), SHAPES[1]), 3)
    if rate_ci95:
        if fit.drift and fit.drift.p_value < SIGNIFICANT:
            low, high = zip(rate_ci95, fit.drift.rate_ci95, strict=True)
            rate_ci95 = (min(low), max(high))
        source["rate_ci95"] = [_rounded(max(factor, 0.001), 3) for factor in rate_ci95]
    if repair := _repair(fit.repair):
        source["repair"] = repair
    return source | _causes(failures)


def has_days_only(failures: Failures) -> bool:
    """Whether times are whole days that tie, so that an incident is only a day with failures."""
    days = failures.time_s / DAY_S
    return bool((days == np.round(days)).all() and (np.diff(days) == 0).any() and np.ptp(days) > 0)


def _causes(failures: Failures) -> dict[str, Any]:
    mix, positions = mix_of(failures, MOST_CAUSES)
    if mix in ([], [("unknown", None)]):
        return {}
    return {
        "causes": [
            {"name": name, "weight": weight} | ({"scope": scope} if scope else {})
            for (name, scope), weight in zip(mix, np.bincount(positions).tolist(), strict=True)
        ]
    }


def _repair(repair: Repairs | None) -> str | dict[str, str] | None:
    if repair is None:
        return None
    if repair.median_s and 0.001 < repair.median_s < 0.99 * repair.mean_s:
        return {"median": _duration(repair.median_s), "mean": _duration(repair.mean_s)}
    return _duration(repair.mean_s)


def _rounded(number: float, digits: int = 4) -> float:
    return float(f"{number:.{digits}g}")


def _duration(seconds: float) -> str:
    units = (("h", HOUR_S), ("m", MINUTE_S))
    unit, unit_s = next((unit for unit in units if seconds >= unit[1]), ("s", 1.0))
    return f"{_rounded(seconds / unit_s):.10g}{unit}"
