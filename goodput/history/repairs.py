"""How long failed nodes stay out."""

import numpy as np
import pandas as pd

from goodput.history.classification import Failures
from goodput.history.records import OPEN
from goodput.history.result import Repairs
from goodput.history.survival import kaplan_meier


def fit_repairs(failures: Failures, watch_end_s: float) -> Repairs | None:
    """The median and mean by Kaplan-Meier, so that repairs still open count as far as they got.

    With none open, those are the plain median and mean. The mean stops at the longest repair seen.
    """
    done, still_open = np.isfinite(failures.end_s), failures.end_s == OPEN
    if not done.any():
        return None
    now_s = max(watch_end_s, float(failures.end_s[done].max()))
    done_s = (failures.end_s - failures.time_s)[done]
    open_s = now_s - failures.time_s[still_open]
    time_s, longer = kaplan_meier(done_s, open_s)
    longest_s = max(time_s[-1], open_s.max(initial=0))
    steps_s = np.diff(time_s, prepend=0, append=longest_s)
    at_half, past_half = time_s[longer <= 0.5 + 1e-9], time_s[longer < 0.5 - 1e-9]
    return Repairs(
        median_s=float((at_half[0] + past_half[0]) / 2) if len(past_half) else None,
        mean_s=float(steps_s @ np.concatenate([[1.0], longer])),
        finished=len(done_s),
        open=len(open_s),
        zero_length=int((done_s == 0).sum()),
        most_down=_most_down(failures),
    )


def _most_down(failures: Failures) -> int:
    """The most nodes out at once. A node with two faults is out once."""
    out = failures.end_s > failures.time_s
    node = np.where(failures.node < 0, -1 - np.arange(len(out)), failures.node)[out]
    time_s = np.concatenate([failures.end_s[out], failures.time_s[out]])
    order = np.argsort(time_s, kind="stable")  # What ends at an instant has ended before it.
    change = np.repeat([-1, 1], len(node))[order]
    faults = pd.Series(change).groupby(np.tile(node, 2)[order]).cumsum().to_numpy()
    return int(np.cumsum(change * (faults == (change > 0))).max(initial=0))
