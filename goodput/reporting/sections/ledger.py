"""Where the time goes: by ledger line, and by cause of failure."""

from collections.abc import Iterator, Mapping

from goodput.formats.plan import PlanFile
from goodput.ledger import LINES
from goodput.reporting.blocks import Block, Cell, Picture, Row, Table, Text
from goodput.reporting.ledger_chart import ledger_figure, lines_in_use
from goodput.reporting.palette import LEDGER_COLOURS
from goodput.spelling import counted, format_duration, format_number, roughly

_CAUSES_SHOWN = 10


def blocks(plan: PlanFile) -> Iterator[Block]:
    """Today beside the recommendation, where today's intervals are known."""
    ledgers = {"Today": plan.current.ledger_s} if plan.current else {}
    ledgers["Recommended"] = plan.ledger_s
    yield Text("Every second of wall time goes to exactly one line of the ledger.")
    yield Picture(ledger_figure(ledgers), "Wall time that is not productive, by ledger line")
    yield Table.of((_line(plan, line) for line in lines_in_use(ledgers)), left=2)
    words = "Time and cost are means over the runs of the recommended plan."
    if plan.ledger_money:
        words += " Money is in the currency of the GPU-hour price."
    if plan.skipped_batches:
        words += f" Rollbacks skip {format_number(plan.skipped_batches)} batches."
    yield Text(words, "note")
    if len(plan.causes_s) > 1 and any(plan.causes_s.values()):
        yield Text("By cause", "heading")
        yield Text("The share of wall time that each cause of failure costs.")
        yield Table.of(_causes(plan))


def _share(seconds: float, ledger_s: Mapping[str, float]) -> str:
    return f"{seconds / sum(ledger_s.values()):.2%}"


def _line(plan: PlanFile, line: str) -> Row:
    today, hours, money = plan.current, plan.ledger_gpu_hours, plan.ledger_money
    return {
        "Line": Cell(line.replace("_", " "), swatch=LEDGER_COLOURS[line]),
        "Meaning": LINES[line],
        "Today": _share(today.ledger_s[line], today.ledger_s) if today else None,
        "Recommended": _share(plan.ledger_s[line], plan.ledger_s),
        "Time": format_duration(plan.ledger_s[line]),
        "GPU-hours": roughly(hours[line]) if hours else None,
        "Money": roughly(money[line]) if money else None,
    }


def _causes(plan: PlanFile) -> Iterator[Row]:
    names = sorted(plan.causes_s, key=lambda name: -plan.causes_s[name])
    groups = [(name, [name]) for name in names]
    if len(rest := names[_CAUSES_SHOWN:]) > 1:
        groups[_CAUSES_SHOWN:] = [(counted(len(rest), "other cause"), rest)]
    costs_s = [sum(plan.causes_s[name] for name in group) for _, group in groups]
    for (label, group), seconds in zip(groups, costs_s, strict=True):
        today = None
        if plan.current:
            today_s = sum(plan.current.causes_s.get(name, 0.0) for name in group)
            today = _share(today_s, plan.current.ledger_s)
        yield {
            "Cause": label,
            "Today": today,
            "Recommended": _share(seconds, plan.ledger_s),
            "": Cell(bar=seconds / max(costs_s)),
            "Time": format_duration(seconds),
        }
