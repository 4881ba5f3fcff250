"""One measured time of each save mode: the median, and every sample."""

from collections.abc import Sequence

from goodput.formats.calibration import Measurement
from goodput.reporting.palette import LEDGER_COLOURS
from goodput.spelling import format_duration, format_size

from .parts import INK, draw, layer, number, tips, words

_LINES = {"stall": "stall", "persist": "slowdown", "load": "load"}
"""The line of the ledger that each time is paid in."""


def show(measurements: Sequence[Measurement], cost: str) -> None:
    """`cost` is `stall`, `persist` or `load`."""
    sizes_differ = len({measurement.size_bytes for measurement in measurements}) > 1
    medians, samples = [], []
    for measurement in measurements:
        mode = measurement.mode + f", {format_size(measurement.size_bytes)}" * sizes_differ
        seconds = getattr(measurement, f"{cost}_s")
        medians.append({"Mode": mode, "seconds": seconds, "Median": format_duration(seconds)})
        for seconds in getattr(measurement.samples, f"{cost}_s")[:200]:
            samples.append({"Mode": mode, "seconds": seconds, "Sample": format_duration(seconds)})
    x = number("seconds", f"{cost.capitalize()} (seconds)", axis={"tickCount": 4})
    y = words("Mode", labelLimit=170)
    bars = {"type": "bar", "color": LEDGER_COLOURS[_LINES[cost]], "height": {"band": 0.7}}
    dots = {"type": "circle", "color": INK, "size": 22, "opacity": 0.7}
    layers = [
        layer(medians, bars, x=x, y=y, tooltip=tips("Mode", "Median")),
        layer(samples, dots, x=x, y=y, tooltip=tips("Mode", "Sample")),
    ]
    draw(layers, 65 + 32 * len(medians))
