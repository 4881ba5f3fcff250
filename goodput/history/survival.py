"""The Kaplan-Meier estimate, for durations of which some were not seen to end."""

import numpy as np

from goodput.history.records import Floats


def kaplan_meier(ended_s: Floats, censored_s: Floats) -> tuple[Floats, Floats]:
    """Each distinct duration that ended, and the share that last longer than it.

    S(t) is the product, over the durations u up to t, of 1 - ended at u / still going at u.
    """
    time_s, ended = np.unique(ended_s, return_counts=True)
    every_s = np.sort(np.concatenate([ended_s, censored_s]))
    going = len(every_s) - np.searchsorted(every_s, time_s)
    return time_s, np.cumprod(1 - ended / going, dtype=np.float64)
