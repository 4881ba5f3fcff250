"""The incidents that a job of another size than the fleet would have met."""

import numpy as np
import pandas as pd
from scipy import special

from goodput.history.classification import Failures
from goodput.history.exposure import Watch
from goodput.history.gaps import Gaps, fit_weibull
from goodput.history.records import Floats
from goodput.history.result import Weibull

_SAMPLED_GAPS = 50_000
_MOST_COPIES = 100
"""So many independent fleets together fail as good as exponentially."""


def chances_of_a_hit(failures: Failures, watch: Watch, job_nodes: float) -> Floats:
    """For each incident, the chance that it touches a random `job_nodes` of the fleet.

    With k nodes in the incident, that is 1 - C(N - k, n) / C(N, n).
    """
    assert watch.nodes
    fleet, unnamed = watch.nodes, -1 - np.arange(len(failures.node))
    pairs = pd.DataFrame(
        {"incident": watch.incident, "node": np.where(failures.node < 0, unnamed, failures.node)}
    )
    struck = np.bincount(pairs.drop_duplicates()["incident"]).astype(float)
    spared = np.maximum(fleet - job_nodes - struck + 1, 1e-300)
    log_miss = (
        special.gammaln(np.maximum(fleet - struck + 1, 1))
        + special.gammaln(fleet - job_nodes + 1)
        - special.gammaln(spared)
        - special.gammaln(fleet + 1)
    )
    return np.asarray(-np.expm1(log_miss), np.float64)


def resized(failures: Failures, watch: Watch, job_nodes: int) -> tuple[float, Weibull | None]:
    """The incidents that the job would have met in the watch, and the shape of their gaps.

    As in replay, a smaller job has a random part of the fleet, and a larger one has several
    independently shifted copies of it; a failure of `cluster` scope meets any job once. The shape
    is fitted to a seeded sample of such jobs.
    """
    assert watch.nodes
    copies, rest = divmod(job_nodes, watch.nodes)
    chances = chances_of_a_hit(failures, watch, rest) if rest else np.zeros(len(watch.incident_s))
    of_cluster = np.array([kind.scope == "cluster" for kind in failures.kinds])[failures.kind]
    everywhere = np.bincount(watch.incident, of_cluster) > 0
    expected = float(np.where(everywhere, 1, copies + chances).sum())
    if copies > _MOST_COPIES or expected < 5 or expected > 20 * _SAMPLED_GAPS:
        return expected, None
    random, at_s = np.random.default_rng(0), watch.clock(watch.incident_s)
    gaps = []
    for _ in range(min(500, int(_SAMPLED_GAPS // expected) + 1)):
        picked = [np.ones(len(at_s), bool)] * int(copies) + [random.random(len(at_s)) < chances]
        parts = [at_s[picked[0] | everywhere], *(at_s[more & ~everywhere] for more in picked[1:])]
        shifted = [(part + random.random() * watch.exposure_s) % watch.exposure_s for part in parts]
        met_s = np.sort(np.concatenate(shifted))
        gaps.append(np.diff(met_s, append=met_s[:1] + watch.exposure_s))
    return expected, fit_weibull(Gaps(np.concatenate(gaps), None, None))
