"""The same job on other numbers of GPUs, and with other failure rates and save costs."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from goodput.costs.save_costs import SaveCosts
from goodput.errors import InputError
from goodput.formats.base import Notice
from goodput.formats.plan import PlanFile
from goodput.planner import sweep
from goodput.planner.search import search
from goodput.planner.trials import fresh
from goodput.planner.variations import failure_rate_times
from goodput.reporting.blocks import Block, Picture, Row, Table, Text, Warnings
from goodput.reporting.heat_map import Side, heat_map
from goodput.reporting.sweep_chart import sweep_figure
from goodput.results.sweep import Sweep, SweepRow
from goodput.results.wording import share_range
from goodput.scenarios.loading import changed
from goodput.spelling import counted, format_duration
from goodput.system.system import System

SIZES = tuple(2**power for power in range(3, 18))
"""8 to 131,072 GPUs."""
_HOPELESS = 0.01
"""Below this goodput a larger job shows nothing new, and is the slowest of all to simulate."""


@dataclass(frozen=True)
class Sizes:
    """The sizes that could be planned, and why the others are missing."""

    sweep: Sweep | None
    notes: tuple[str, ...]


def at_other_sizes(plan: PlanFile, say: Callable[[str], None]) -> Sizes:
    """One size at a time, since a scenario's limits may rule some of them out."""
    scenario, seed = plan.scenario, plan.seed
    if not (own := scenario.job.gpus):
        return Sizes(
            None, ("The scenario does not give its number of GPUs, so it is not resized.",)
        )
    rows: list[SweepRow] = []
    warnings: dict[str, Notice] = {}
    refused: dict[int, str] = {}
    notes = []
    sizes = sorted({*SIZES, own})
    for gpus in sizes:
        say(f"Planning for {counted(gpus, 'GPU')}")
        try:
            found = _own(plan) if gpus == own else sweep(scenario, vary={"gpus": [gpus]}, seed=seed)
        except InputError as error:
            refused[gpus] = str(error).removeprefix(f"--vary gpus={gpus}: ")
            continue
        rows += found.rows
        for notice in found.warnings:
            message = f"first at {counted(gpus, 'GPU')}: {notice.message}"
            warnings.setdefault(notice.code, Notice(code=notice.code, message=message))
        if own <= gpus < sizes[-1] and rows[-1].goodput < _HOPELESS:
            notes.append(f"Goodput is below 1% at {counted(gpus, 'GPU')}, so no more are tried.")
            break
    if refused:
        listed, reason = "; ".join(f"{gpus:,}" for gpus in refused), next(iter(refused.values()))
        notes.append(f"There is no plan for {listed} GPUs. For the first: {reason}")
    found = Sweep(fields=("gpus",), rows=tuple(rows), seed=seed, warnings=tuple(warnings.values()))
    return Sizes(found, tuple(notes))


def _own(plan: PlanFile) -> Sweep:
    """The plan itself, since a sweep's quicker search could name a slightly different interval."""
    row = SweepRow(
        values={"gpus": str(plan.scenario.job.gpus)},
        current_goodput=plan.current.goodput if plan.current else None,
        **{key: value for key, value in plan if key in SweepRow.model_fields},
    )
    return Sweep(fields=("gpus",), rows=(row,), seed=plan.seed, warnings=())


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
    if plan.mtbf_s and plan.sensitivity and plan.goodput >= _HOPELESS:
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
    # Several tiers take much longer to plan.
    factors = (0.25, 1.0, 4.0) if len(plan.scenario.tiers) > 1 else (0.25, 0.5, 1.0, 2.0, 4.0)
    goodputs = [[best_goodput(plan, rate, cost) for cost in factors] for rate in factors]
    labels = [f"{factor:g}x" for factor in factors]
    sides = (Side("Failure rate", labels), Side("Save cost", labels))
    figure = heat_map(*sides, goodputs, (factors.index(1), factors.index(1)))
    return Picture(figure, "Goodput over the failure rate and the cost of a save")


def best_goodput(plan: PlanFile, rate_factor: float, cost_factor: float) -> float:
    """Planned anew, on the plan's own runs. NaN where the scenario's limits allow no plan."""
    if rate_factor == cost_factor == 1:
        return plan.goodput
    with suppress(InputError):
        scenario = changed(plan.scenario, failure_rate_times(plan.scenario, rate_factor))
        system = System(scenario, lenient=True)
        system.options = {
            name: [_dearer(costs, cost_factor) for costs in options]
            for name, options in system.options.items()
        }
        setup = system.setup(search(system, plan.seed, quick=True).choices)
        return fresh(setup, plan.seed, plan.runs, plan.failures + 1).goodput
    return math.nan


def _dearer(costs: SaveCosts, factor: float) -> SaveCosts:
    return replace(
        costs,
        stall_s=factor * costs.stall_s,
        persist_s=factor * costs.persist_s,
        slowest_persist_s=costs.slowest_persist_s and factor * costs.slowest_persist_s,
    )
