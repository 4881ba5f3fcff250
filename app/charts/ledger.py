"""Time lost, by line of the ledger and by cause of failure."""

from collections.abc import Mapping

from goodput.ledger import LINES
from goodput.reporting.palette import LEDGER_COLOURS
from goodput.spelling import format_duration

from .. import markup
from ..markup import Key
from .parts import GREY, INK, OWN_COLOUR, PLANNED, draw, layer, share, tips, words

Ledgers = Mapping[str, Mapping[str, float]]
"""Seconds by line or by cause, for each case such as "Today"."""

_MOST_CAUSES = 8


def key(line: str) -> Key:
    """A line's name and colour."""
    return Key(line.replace("_", " "), LEDGER_COLOURS[line])


def shares(ledger_s: Mapping[str, float]) -> dict[str, float]:
    """Each line as a share of wall time."""
    wall_s = sum(ledger_s.values())
    return {line: ledger_s.get(line, 0.0) / wall_s for line in LINES}


def lines_shown(ledgers: Ledgers) -> list[str]:
    """The losses that any case has, in the ledger's order."""
    cases = [shares(ledger_s) for ledger_s in ledgers.values()]
    return [n for n in LINES if n != "productive" and any(case[n] >= 5e-5 for case in cases)]


def show_losses(ledgers: Ledgers) -> None:
    """A stacked bar for each case."""
    rows, totals, lines = [], [], lines_shown(ledgers)
    for case, ledger_s in ledgers.items():
        lost, parts = 0.0, shares(ledger_s)
        for line in lines:
            row = {"case": case, "start": lost, "end": (lost := lost + parts[line])}
            time = f"{parts[line]:.2%}, {format_duration(ledger_s.get(line, 0.0))}"
            told = {"Line": f"{key(line).name}: {LINES[line]}", "Time": time}
            rows.append(row | told | {"colour": LEDGER_COLOURS[line]})
        totals.append({"case": case, "start": lost, "label": f"{lost:.2%} lost"})
    most = max(1e-4, *(1 - shares(ledger_s)["productive"] for ledger_s in ledgers.values()))
    x = share("start", "Share of wall time", domain=[0, 1.13 * most], nice=False)
    y = words("case", labelFontSize=14, labelLimit=160)
    bars = {"type": "bar", "height": 30}
    label = {"type": "text", "align": "left", "dx": 8, "color": INK, "fontSize": 14}
    tooltip = tips("Line", "Time")
    layers = [
        layer(rows, bars, x=x, x2={"field": "end"}, y=y, color=OWN_COLOUR, tooltip=tooltip),
        layer(totals, label | {"fontWeight": 600}, x=x, y=y, text={"field": "label"}),
    ]
    draw(layers, 65 + 42 * len(ledgers))
    markup.legend(map(key, lines))


def show_causes(causes: Ledgers, ledgers: Ledgers) -> None:
    """The dearest causes of the last case, beside the same in the others."""
    last = causes[list(causes)[-1]]
    ranked = sorted(last, key=lambda cause: -last[cause])
    groups = {cause: [cause] for cause in ranked}
    if len(ranked) > _MOST_CAUSES + 1:
        rest = ranked[_MOST_CAUSES:]
        groups = {cause: [cause] for cause in ranked[:_MOST_CAUSES]} | {f"{len(rest)} others": rest}
    colours = dict(zip(reversed(list(causes)), (PLANNED, GREY), strict=False))
    rows = []
    for name, members in groups.items():
        for case, causes_s in causes.items():
            lost = sum(causes_s.get(cause, 0.0) for cause in members) / sum(ledgers[case].values())
            told = {"Cause": name, "Case": case, "Lost": f"{lost:.2%}"}
            rows.append(told | {"share": lost, "colour": colours[case]})
    bars = layer(
        rows,
        {"type": "bar"},
        x=share("share", "Share of wall time"),
        y=words("Cause", labelLimit=170),
        yOffset=words("Case"),
        color=OWN_COLOUR,
        tooltip=tips("Cause", "Case", "Lost"),
    )
    draw([bars], 70 + 28 * len(groups))
    markup.legend(Key(case, colours[case]) for case in causes)
