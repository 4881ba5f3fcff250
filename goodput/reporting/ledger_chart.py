"""Where the time that is not productive goes."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from goodput.ledger import LINES
from goodput.reporting.axes import new_figure, percent_ticks, tidy
from goodput.reporting.palette import LEDGER_COLOURS

Ledgers = Mapping[str, Mapping[str, float]]
"""By the name of each case, its seconds on each line."""

_VISIBLE = 5e-5


def lines_in_use(ledgers: Ledgers) -> list[str]:
    """Those that round to more than 0.00% in some case."""
    return [
        line
        for line in LINES
        if any(case[line] >= _VISIBLE * sum(case.values()) for case in ledgers.values())
    ]


def ledger_figure(ledgers: Ledgers) -> Figure:
    """A stacked bar for each case, in shares of its own wall time."""
    lines = [line for line in lines_in_use(ledgers) if line != "productive"]
    figure = new_figure(1.1 + 0.5 * len(ledgers) + 0.25 * (len(lines) // 7))
    axes = figure.subplots()
    lost = [0.0] * len(ledgers)
    for line in lines:
        shares = [case[line] / sum(case.values()) for case in ledgers.values()]
        label = line.replace("_", " ")
        axes.barh(
            list(ledgers), shares, 0.7, lost, color=LEDGER_COLOURS[line], ec="white", label=label
        )
        lost = [before + share for before, share in zip(lost, shares, strict=True)]
    for place, share in enumerate(lost):
        axes.annotate(
            f"{share:.2%}", (share, place), (5, 0), textcoords="offset points", va="center"
        )
    axes.set(xlim=(0, 1.1 * max(*lost, 1e-4)), xlabel="Share of wall time that is not productive")
    axes.invert_yaxis()
    percent_ticks(axes.xaxis)
    tidy(axes)
    axes.grid(visible=False, axis="y")
    if lines:
        figure.legend(loc="outside upper center", ncols=7, frameon=False, fontsize=9)
    return figure
