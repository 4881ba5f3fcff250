"""Pairing the events that open something with those that close it."""

from collections import defaultdict, deque

import numpy as np

from goodput.history.records import OPEN, Bools, Floats, Ints


def pair(key: Ints, time_s: Floats, opens: Bools) -> tuple[Floats, Bools]:
    """Close each key's openings oldest first, in whatever order the events are listed.

    Returns when each opening was closed (`OPEN` if never), and which closings had no opening.
    """
    closed_s = np.full(len(key), OPEN)
    orphan = np.zeros(len(key), bool)
    waiting: dict[int, deque[int]] = defaultdict(deque)
    order = np.lexsort((~opens, time_s))
    for event, its_key, opening in zip(
        order.tolist(), key[order].tolist(), opens[order].tolist(), strict=True
    ):
        if opening:
            waiting[its_key].append(event)
        elif its_key in waiting:
            closed_s[waiting[its_key].popleft()] = time_s[event]
            if not waiting[its_key]:
                del waiting[its_key]
        else:
            orphan[event] = True
    return closed_s[opens], orphan
