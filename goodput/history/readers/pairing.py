"""Pairing the events that open something with those that close it."""

import numpy as np
import pandas as pd

from goodput.history.records import OPEN, Bools, Floats, Ints


def pair(key: Ints, time_s: Floats, opens: Bools) -> tuple[Floats, Bools]:
    """Close each key's openings oldest first, in whatever order the events are listed.

    Returns when each opening was closed (`OPEN` if never), and which closings had no opening.
    """
    order = np.lexsort((~opens, time_s, key))
    keys, opening = key[order], opens[order]
    # A closing has no opening if it takes the key's balance to a new low below zero.
    balance = pd.Series(np.where(opening, 1, -1)).groupby(keys).cumsum()
    low = balance.clip(upper=0).groupby(keys).cummin()
    lone = (low < low.groupby(keys).shift(fill_value=0)).to_numpy()
    closing = ~opening & ~lone
    # Of the others, a key's nth closing ends its nth opening.
    closing_keys = keys[closing]
    nth = np.arange(len(closing_keys)) - np.searchsorted(closing_keys, closing_keys)
    ended = order[opening][np.searchsorted(keys[opening], closing_keys) + nth]
    closed_s, orphan = np.full(len(key), OPEN), np.zeros(len(key), bool)
    closed_s[ended], orphan[order[lone]] = time_s[order[closing]], True
    return closed_s[opens], orphan
