"""Whether the rate held steady over the watch."""

import math

import numpy as np
from scipy import special

from goodput.history.classification import Failures
from goodput.history.exposure import Watch
from goodput.history.result import Drift, Period
from goodput.quantities import DAY_S, HOUR_S

MIN_INCIDENTS = 20
MOST_PERIODS = 16
_PERIODS_S = (
    HOUR_S,
    6 * HOUR_S,
    *(days * DAY_S for days in (1, 3, 7, 14, 30, 90, 365, 1825, 7300)),
)


def fit_drift(failures: Failures, watch: Watch, dispersion: float) -> Drift | None:
    """Compare the periods' incidents with what a steady rate gives their exposure.

    Pearson's chi-square is divided by `dispersion`, so that bursts alone are not called drift.
    The interval treats each period as one observation (Student's t on batch means).
    """
    incidents, span_s = len(watch.incident_s), watch.end_s - watch.start_s
    most = min(MOST_PERIODS, incidents // 4)
    period_s = next((period for period in _PERIODS_S if span_s <= most * period), math.inf)
    if incidents < MIN_INCIDENTS or span_s < 2.5 * period_s:
        return None
    # A last period of under half the length joins the one before.
    starts_s = watch.start_s + period_s * np.arange(round(span_s / period_s))
    edges_s = np.append(starts_s, watch.end_s)
    exposure_s = np.diff(watch.clock(edges_s))
    seen = np.histogram(watch.incident_s, edges_s)[0]
    failed = np.histogram(failures.time_s, edges_s)[0]
    used = exposure_s > 0
    if (freedom := int(used.sum()) - 1) < 2:
        return None
    expected = incidents * exposure_s[used] / exposure_s.sum()
    pearson = float(((seen[used] - expected) ** 2 / expected).sum())
    reach = special.stdtrit(freedom, 0.975) * math.sqrt(pearson / freedom / incidents)
    return Drift(
        period_s=period_s,
        p_value=float(special.chdtrc(freedom, pearson / dispersion)),
        rate_ci95=(math.exp(-reach), math.exp(reach)),
        periods=tuple(
            Period(start_s=start - watch.start_s, exposure_s=exposure, failures=f, incidents=i)
            for start, exposure, f, i in zip(
                starts_s.tolist(), exposure_s.tolist(), failed.tolist(), seen.tolist(), strict=True
            )
        ),
    )
