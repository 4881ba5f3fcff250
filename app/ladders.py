"""Round values in roughly equal ratios, for sliders and axes."""

from goodput.planner.landscape import SIZES
from goodput.quantities import DAY_S, HOUR_S, MINUTE_S

GPUS = SIZES

_DURATIONS_S = (
    *(0.01, 0.1, 0.2, 0.3, 0.5, 1, 1.5, 2, 3, 4, 5, 7, 10, 15, 20, 30, 45),
    *(MINUTE_S * minutes for minutes in (1, 1.5, 2, 3, 5, 7, 10, 15, 20, 30, 45)),
    *(HOUR_S * hours for hours in (1, 1.5, 2, 3, 4, 6, 8, 12, 18, 24, 36)),
    *(DAY_S * days for days in (2, 3, 5, 7, 10, 14, 30, 60, 90, 180, 365)),
)
_TICKS_S = (
    *(0.001, 0.01, 0.1, 0.3, 1, 3, 10, 30),
    *(MINUTE_S * minutes for minutes in (1, 2, 5, 10, 30)),
    *(HOUR_S * hours for hours in (1, 2, 6, 12, 24)),
    *(DAY_S * days for days in (3, 10, 30, 100, 365, 3650, 36500)),
)


def durations_s(least_s: float, most_s: float) -> list[float]:
    """A slider's stops."""
    return [seconds for seconds in _DURATIONS_S if least_s <= seconds <= most_s]


def ticks_s(least_s: float, most_s: float, most: int) -> list[float]:
    """Up to `most` ticks of a logarithmic axis."""
    ticks = [seconds for seconds in _TICKS_S if least_s <= seconds <= most_s]
    return ticks[:: -(-len(ticks) // most)] if len(ticks) > 1 else [least_s, most_s]
