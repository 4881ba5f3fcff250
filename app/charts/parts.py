"""What all charts share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import streamlit as st

from goodput.reporting.palette import MODE_COLOURS
from goodput.spelling import format_duration

from .. import ladders

Spec = dict[str, Any]

INK = "currentColor"
"""The page's text colour, in either theme."""
GREY = "#8A93A0"
PLANNED, TODAY = MODE_COLOURS[0], MODE_COLOURS[5]
OWN_COLOUR = {"field": "colour", "type": "nominal", "scale": None}
"""Each row names its colour."""


def draw(layers: Sequence[Spec], height: int) -> None:
    """Put a chart on the page, as wide as its column."""
    axis = {"labelColor": INK, "titleColor": INK, "labelOpacity": 0.8, "titleOpacity": 0.8}
    axis |= {"labelFlush": False, "labelFontSize": 12, "labelPadding": 6, "titlePadding": 10}
    config = {"axis": axis, "axisX": axis, "axisY": axis}
    padding = {"top": 4, "right": 4, "bottom": 1, "left": 1}
    spec = {"layer": list(layers), "height": height, "padding": padding, "config": config}
    st.vega_lite_chart(spec=spec, width="stretch")


def layer(rows: Iterable[Mapping[str, Any]], mark: Spec, **encoding: Any) -> Spec:
    """One kind of mark, for each row."""
    return {"data": {"values": list(rows)}, "mark": mark, "encoding": encoding}


def number(field: str, title: str | None = None, **more: Any) -> Spec:
    """A quantitative channel."""
    return {"field": field, "type": "quantitative", "title": title, **more}


def words(field: str, title: str | None = None, **axis: Any) -> Spec:
    """A channel of names, in the order of the rows."""
    return {"field": field, "type": "nominal", "title": title, "sort": None} | (
        {"axis": axis} if axis else {}
    )


def share(field: str, title: str, **scale: Any) -> Spec:
    """An axis in percent."""
    return number(field, title, axis={"format": ".2~%", "tickCount": 6}, scale=scale)


def duration(field: str, title: str, values_s: Sequence[float], ticks: int = 9) -> Spec:
    """A logarithmic axis of seconds that spans `values_s`, labelled in people's units."""
    least_s, most_s = min(values_s) / 1.15, max(values_s) * 1.15
    marks = ladders.ticks_s(least_s, most_s, ticks)
    labels = "".join(f"datum.value == {s!r} ? '{format_duration(s)}' : " for s in marks) + "''"
    scale = {"type": "log", "domain": [least_s, most_s], "nice": False}
    return number(field, title, scale=scale, axis={"values": marks, "labelExpr": labels})


def tips(*fields: str) -> list[Spec]:
    """A tooltip of rows' ready-made texts."""
    return [{"field": field, "type": "nominal"} for field in fields]
