"""Goodput, MTBF and the best interval against the number of GPUs, and goodput against spares."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

from goodput.formats.plan import Spares
from goodput.reporting.palette import MODE_COLOURS
from goodput.results.sweep import SweepRow
from goodput.results.wording import interval_words
from goodput.spelling import format_duration

from .. import ladders, markup
from ..markup import Key
from .parts import GREY, INK, PLANNED, TODAY, Spec, draw, duration, layer, number, share, tips

Sizes = Mapping[int, SweepRow]
"""By number of GPUs."""
_Series = Mapping[Key, Sequence[tuple[int, float, str]]]
"""For each line, its points: a count, a value, and the value in words."""


def show_goodput(sizes: Sizes, now: int | None) -> None:
    """Planned anew at each size, and with today's interval left as it is."""
    planned = [(gpus, row.goodput, f"{row.goodput:.2%}") for gpus, row in sizes.items()]
    today = [
        (n, g, f"{g:.2%}") for n, row in sizes.items() if (g := row.current_goodput) is not None
    ]
    series = {
        Key("today's interval", TODAY, "dashes"): today,
        Key("best interval", PLANNED, "line"): planned,
    }
    _lines(series, _gpus(now), share("value", "Goodput", zero=False), now)


def show_mtbf(sizes: Sizes, now: int | None) -> None:
    """The whole job's."""
    points = [(n, s, format_duration(s)) for n, row in sizes.items() if (s := row.mtbf_s)]
    if points:
        y = duration("value", "MTBF (log scale)", [point[1] for point in points], 7)
        _lines({Key("whole job", PLANNED, "line"): points}, _gpus(now), y, now)


def show_intervals(sizes: Sizes, now: int | None) -> None:
    """A line for each tier."""
    tiers: dict[str, list[tuple[int, float, str]]] = {}
    for gpus, row in sizes.items():
        for tier in row.tiers:
            every = interval_words(tier.interval_steps, tier.interval_s / tier.interval_steps)
            tiers.setdefault(tier.name, []).append((gpus, tier.interval_s, every))
    series = {Key(n, c, "line"): tiers[n] for n, c in zip(tiers, cycle(MODE_COLOURS))}
    times_s = [point[1] for points in tiers.values() for point in points]
    _lines(series, _gpus(now), duration("value", "Best interval (log scale)", times_s, 7), now)


def show_spares(spares: Spares) -> None:
    """More spares raise goodput, and are paid for while idle."""
    options = spares.options
    series = {
        Key("of the job's nodes", GREY, "dashes"): [
            (option.spares, option.goodput, f"{option.goodput:.2%}") for option in options
        ],
        Key("of all nodes paid for", PLANNED, "line"): [
            (option.spares, option.paid_goodput, f"{option.paid_goodput:.2%}") for option in options
        ],
    }
    x = number(
        "count", "Spare nodes", scale={"zero": False}, axis={"tickMinStep": 1, "tickCount": 8}
    )
    _lines(series, x, share("value", "Goodput", zero=False), spares.recommended)


def _gpus(now: int | None) -> Spec:
    counts = [*ladders.GPUS, now or ladders.GPUS[0]]
    scale = {"type": "log", "domain": [min(counts), max(counts)], "nice": False}
    axis = {"values": [8, 128, 4096, 131072], "format": ",", "labelOverlap": False}
    return number("count", "GPUs (log scale)", scale=scale, axis=axis)


def _lines(series: _Series, x: Spec, y: Spec, marked: int | None) -> None:
    layers = []
    if marked is not None:
        layers.append(
            layer([{"count": marked}], {"type": "rule", "color": INK, "opacity": 0.4}, x=x)
        )
    for key, points in series.items():
        rows: list[dict[str, Any]] = [
            {"count": count, "value": value, "Line": key.name, "At": f"{count:,}", "Value": text}
            for count, value, text in points
        ]
        line = {"type": "line", "color": key.colour, "strokeDash": [5, 4 * (key.shape == "dashes")]}
        dots = {"type": "circle", "color": key.colour, "size": 35, "opacity": 1}
        tooltip = tips("Line", "At", "Value")
        layers += [layer(rows, line, x=x, y=y), layer(rows, dots, x=x, y=y, tooltip=tooltip)]
    draw(layers, 270)
    if len(keys := [key for key, points in series.items() if points]) > 1:
        markup.legend(keys)
