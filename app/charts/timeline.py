"""One run: progress against wall time, under a strip of what the job is doing."""

from collections.abc import Sequence
from itertools import cycle

from goodput.engines.timeline import Event, Span
from goodput.ledger import LINES
from goodput.quantities import DAY_S, HOUR_S, MINUTE_S
from goodput.reporting.palette import LEDGER_COLOURS, MODE_COLOURS
from goodput.spelling import counted, format_duration

from .. import markup
from ..markup import Key
from . import ledger
from .parts import INK, OWN_COLOUR, Spec, draw, layer, number, tips

_STRIP, _TICK_ROW = 22, 11
"""Heights, in pixels."""
_CROSS = "M-1,-1L1,1M-1,1L1,-1"


def show(spans: Sequence[Span], events: Sequence[Event], tiers: Sequence[str]) -> None:
    """Each span's phase is a line of the ledger. Scrolling zooms, and dragging pans."""
    end_s = spans[-1].end_s
    units = (("days", DAY_S), ("hours", HOUR_S), ("minutes", MINUTE_S), ("seconds", 1.0))
    unit, unit_s = next((unit for unit in units if end_s > 4 * unit[1]), units[-1])
    top = _STRIP + _TICK_ROW * len(tiers) + 16
    x = number("time", f"Wall time ({unit})", scale={"domain": [0, end_s / unit_s], "nice": False})
    y = number("step", "Steps trained", scale={"range": [{"expr": "height"}, top]})
    x["axis"], y["axis"] = {"grid": False, "tickCount": 10}, {"tickCount": 6}
    corners = [(s, n) for p in spans for s, n in ((p.start_s, p.from_step), (p.end_s, p.to_step))]
    points = ({"time": s / unit_s, "step": n, "order": i} for i, (s, n) in enumerate(corners))
    line = {"type": "line", "color": INK, "strokeWidth": 1.5, "clip": True}
    progress = layer(points, line, x=x, y=y, order={"field": "order", "type": "quantitative"})
    progress["params"] = [{"name": "zoom", "select": "interval", "bind": "scales"}]
    colours = dict(zip(tiers, cycle(MODE_COLOURS)))
    failures = [event for event in events if event.kind == "failure"]
    layers = [
        progress,
        *_failures(failures, unit_s, x, y),
        _strip(spans, unit_s, x),
        *(
            _copies([e for e in events if e.kind == "copy" and e.tier == name], row, unit_s, x, c)
            for row, (name, c) in enumerate(colours.items())
        ),
    ]
    draw(layers, 400)
    phases = {span.phase for span in spans}
    phases |= {"rollback" for event in failures if event.rollback_steps}
    markup.legend(
        [
            Key("progress", INK, "line"),
            Key("failure", LEDGER_COLOURS["lost_work"], "cross"),
            *(Key(f"copy on {name}", colour, "tick") for name, colour in colours.items()),
            *(ledger.key(line) for line in LINES if line in phases),
        ]
    )


def _strip(spans: Sequence[Span], unit_s: float, x: Spec) -> Spec:
    rows = []
    for span in spans:
        key = ledger.key(span.phase)
        rows.append(
            {
                "time": span.start_s / unit_s,
                "end": span.end_s / unit_s,
                "colour": key.colour,
                "Doing": key.name + (f" ({span.tier})" if span.tier else ""),
                "For": format_duration(span.end_s - span.start_s),
            }
        )
    mark = {"type": "rect", "clip": True, "y": 0, "y2": _STRIP}
    return layer(
        rows, mark, x=x, x2={"field": "end"}, color=OWN_COLOUR, tooltip=tips("Doing", "For")
    )


def _copies(copies: Sequence[Event], row: int, unit_s: float, x: Spec, colour: str) -> Spec:
    rows = ({"time": e.time_s / unit_s, "Copy": f"step {e.step:,.0f} on {e.tier}"} for e in copies)
    top = _STRIP + 3 + _TICK_ROW * row
    mark = {"type": "rule", "color": colour, "clip": True, "y": top, "y2": top + _TICK_ROW - 3}
    return layer(rows, mark | {"strokeWidth": 1.5}, x=x, tooltip=tips("Copy"))


def _failures(failures: Sequence[Event], unit_s: float, x: Spec, y: Spec) -> list[Spec]:
    rows = []
    for event in failures:
        back = event.step if event.fallback_step is None else event.fallback_step
        rows.append(
            {
                "time": event.time_s / unit_s,
                "step": event.step,
                "back": back,
                "colour": LEDGER_COLOURS["rollback" if event.rollback_steps else "lost_work"],
                "Failure": f"{event.cause} ({event.scope})",
                "Lost": f"{counted(round(event.step - back), 'step')}, back to step {back:,.0f}",
            }
        )
    shared = {"x": x, "y": y, "color": OWN_COLOUR, "tooltip": tips("Failure", "Lost")}
    cross = {"type": "point", "shape": _CROSS, "size": 60, "strokeWidth": 2, "opacity": 1}
    return [
        layer(
            rows, {"type": "rule", "strokeWidth": 3, "clip": True}, y2={"field": "back"}, **shared
        ),
        layer(rows, cross | {"clip": True}, **shared),
    ]
