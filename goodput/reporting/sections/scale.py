"""The same job on other numbers of GPUs, and with other failure rates and save costs."""

import math
from collections.abc import Iterator

from goodput.formats.plan import PlanFile
from goodput.planner.landscape import HOPELESS, SIZES, Sizes, rate_against_cost
from goodput.reporting.blocks import Block, Picture, Row, Table, Text, Warnings
from goodput.reporting.heat_map import Side, heat_map
from goodput.reporting.sweep_chart import sweep_figure
from goodput.results.sweep import SweepRow
from goodput.results.wording import share_range
from goodput.spelling import format_duration


def blocks(plan: PlanFile, sizes: Sizes) -> Iterator[Block]:
    """The sizes as a chart and a table, then the heat map."""
    found, own, spares = sizes.sweep, plan.scenario.job.gpus, plan.scenario.recovery.spares
    if found and own:
        words = (
            "Each size is planned anew. Failure rates grow with the job. Costs from a calibration "
            "or from bandwidths are scaled; the step time, the checkpoint's size and costs given "
            "as times stay as they are."
        )
        if spares:
            words += " Spares keep their share of the nodes, which can be too few for a small job."
        yield Text(words)
        counts = [int(row.values["gpus"]) for row in found.rows]
        # The axis doubles at each tick, so a size between two of them is only marked.
        drawn = [
            row
            for gpus, row in zip(counts, found.rows, strict=True)
            if gpus in SIZES or gpus in (counts[0], counts[-1])
        ]
        figure = sweep_figure(found.model_copy(update={"rows": drawn}), own)
        yield Picture(figure, "Goodput, MTBF and best interval by number of GPUs")
        yield Table.of((_row(plan, row) for row in found.rows), left=0, marked=counts.index(own))
        known = {notice.code for notice in plan.warnings}
        yield Warnings([notice for notice in found.warnings if notice.code not in known])
    yield from (Text(note, "note" if found else "paragraph") for note in sizes.notes)
    if plan.mtbf_s and plan.sensitivity and plan.goodput >= HOPELESS:
        yield Text("Failure rate against save cost", "heading")
        yield Text(
            "The best goodput in percent, with this job framed. The cost is every tier's stall "
            "and persist." + (" The spares stay as they are, and may run out." if spares else "")
        )
        yield _rate_against_cost(plan)


def _row(plan: PlanFile, row: SweepRow) -> Row:
    tiers, times = plan.scenario.tiers, {t.name: format_duration(t.interval_s) for t in row.tiers}
    today = row.current_goodput
    calibrated = any(tier.calibration or tier.has_bandwidths for tier in tiers)
    return {
        "GPUs": f"{int(row.values['gpus']):,}",
        "MTBF": format_duration(row.mtbf_s) if row.mtbf_s else None,
        "Mode": " / ".join(tier.mode for tier in row.tiers) if calibrated else None,
        **{f"Interval{f' of {t.name}' * (len(tiers) > 1)}": times.get(t.name) for t in tiers},
        "Goodput": f"{row.goodput:.2%}",
        "95% CI": share_range(row.goodput_ci95),
        "At today's intervals": None if today is None else f"{today:.2%}",
    }


def _rate_against_cost(plan: PlanFile) -> Picture:
    found = rate_against_cost(plan, lambda _: None)
    factors = found.factors
    goodputs = [[found.goodputs.get((r, c), math.nan) for c in factors] for r in factors]
    labels = [f"{factor:g}x" for factor in factors]
    sides = (Side("Failure rate", labels), Side("Save cost", labels))
    figure = heat_map(*sides, goodputs, (factors.index(1), factors.index(1)))
    return Picture(figure, "Goodput over the failure rate and the cost of a save")
