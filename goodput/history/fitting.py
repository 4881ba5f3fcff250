"""From a history's records to its fit."""

import numpy as np

from goodput.errors import InputError
from goodput.history.causes import tallies_of
from goodput.history.classification import classify
from goodput.history.drift import fit_drift
from goodput.history.exposure import Watch, watch_of
from goodput.history.gaps import NONE_SEEN_95, Gaps, dispersion_of, fit_weibull, rate_factors
from goodput.history.lemons import find_lemons
from goodput.history.notices import notices_for
from goodput.history.options import Options
from goodput.history.readers.times import spell_date
from goodput.history.records import History, Ints
from goodput.history.repairs import fit_repairs
from goodput.history.result import Fit
from goodput.history.source import source_of
from goodput.history.survival import kaplan_meier
from goodput.quantities import DAY_S

_SURVIVAL_POINTS = 60


def fit_history(history: History, options: Options) -> Fit:
    """Count the failures, work out the exposure, and estimate all that they tell."""
    failures = classify(history, options)
    watch = watch_of(history, failures, options)
    gaps, sizes = watch.gaps, np.bincount(watch.incident)
    if gaps.ended and gaps.total_s < 1e-3:
        raise InputError("no time passes before the failures. Check the times and the period.")
    weibull = fit_weibull(gaps)
    dispersion = dispersion_of(weibull, len(gaps.whole_s))
    mtbf_s = rate_ci95 = None
    mtbf_ci95_s: tuple[float, float | None] | None = None
    if gaps.ended:
        mtbf_s = gaps.total_s / gaps.ended
        rate_ci95 = rate_factors(gaps.ended, dispersion, gaps.tail_s is not None)
        mtbf_ci95_s = (mtbf_s / rate_ci95[1], mtbf_s / rate_ci95[0])
    elif not len(sizes):
        mtbf_ci95_s = (gaps.total_s / NONE_SEEN_95, None)
    node_days = watch.exposure_s * watch.nodes / DAY_S if watch.nodes else None
    per_1000, per_1000_ci95 = _per_1000_node_days(node_days, watch, sizes, dispersion)
    dated = history.clock == "dates"
    fit = Fit(
        files=history.files,
        format=history.format,
        failures=len(failures.time_s),
        incidents=len(sizes),
        merge_s=options.merge_s,
        largest_incident=int(sizes.max(initial=0)),
        since=spell_date(watch.start_s) if dated else None,
        until=spell_date(watch.end_s) if dated else None,
        exposure_s=watch.exposure_s or None,
        nodes=watch.nodes,
        node_days=node_days or None,
        mtbf_s=mtbf_s,
        mtbf_ci95_s=mtbf_ci95_s,
        per_1000_node_days=per_1000,
        per_1000_node_days_ci95=per_1000_ci95,
        weibull=weibull,
        survival=_survival(gaps),
        repair=fit_repairs(failures, watch.end_s),
        causes=tallies_of(failures),
        skipped=dict(sorted(failures.skipped.items())),
        drift=fit_drift(failures, watch, dispersion),
        lemons=find_lemons(history, failures, watch.nodes),
    )
    return fit.model_copy(
        update={
            "failure_source": source_of(fit, failures, watch, rate_ci95, options.job_nodes),
            "warnings": (
                *history.warnings,
                *failures.warnings,
                *notices_for(fit, history, failures, watch, options),
            ),
        }
    )


def _per_1000_node_days(
    node_days: float | None, watch: Watch, sizes: Ints, dispersion: float
) -> tuple[float | None, tuple[float, float] | None]:
    """Failures come in incidents of varying size, which adds its squared CV to the dispersion."""
    if not node_days:
        return None, None
    if not len(sizes):
        return 0.0, (0.0, 1000 * NONE_SEEN_95 / node_days)
    rate = 1000 * int(sizes.sum()) / node_days
    dispersion += float(sizes.var() / sizes.mean() ** 2)
    low, high = rate_factors(watch.gaps.ended, dispersion, watch.gaps.tail_s is not None)
    return rate, (rate * low, rate * high)


def _survival(gaps: Gaps) -> tuple[tuple[float, float], ...]:
    censored_s = np.array([gaps.tail_s] if gaps.tail_s else [], float)
    time_s, longer = kaplan_meier(gaps.whole_s[gaps.whole_s > 0], censored_s)
    if len(time_s) > _SURVIVAL_POINTS:
        # Evenly in the log odds, so that both the shortest and the longest gaps are shown.
        reach = np.log(len(time_s))
        ranks = len(time_s) / (1 + np.exp(np.linspace(reach, -reach, _SURVIVAL_POINTS)))
        picked = np.unique(ranks.astype(int))
        time_s, longer = time_s[picked], longer[picked]
    return tuple(zip(time_s.tolist(), longer.tolist(), strict=True))
