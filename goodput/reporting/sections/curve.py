"""Goodput against the interval."""

import math
from collections.abc import Iterator

from goodput.formats.plan import PlanFile, PlannedTier
from goodput.planner.curves import interval_grid
from goodput.reporting.blocks import Block, Picture, Row, Table, Text
from goodput.reporting.curve_chart import curve_figure
from goodput.reporting.heat_map import Side, heat_map
from goodput.spelling import format_duration, format_size


def blocks(plan: PlanFile) -> Iterator[Block]:
    """The ETTR curve, the costs behind it, and for several tiers a heat map."""
    words = "Save more often and the saves cost more; less often, and each failure loses more work."
    if plan.long_run_goodput is not None:
        words += (
            f" The line is exact for an endless job, and gives {plan.long_run_goodput:.2%} at the "
            "recommendation. The dots are simulations of this job."
        )
    else:
        words += " No exact formula covers this scenario, so the curve is simulated."
    yield Text(words)
    yield Picture(curve_figure(plan), "Goodput against the checkpoint interval")
    yield Table.of(map(_costs, plan.tiers), left=2)
    if any(tier.headroom is not None for tier in plan.tiers):
        words = (
            "Headroom is how much longer a background write could take before saves wait for it."
        )
        yield Text(words, "note")
    if len(plan.tiers) > 1:
        yield Text("Two intervals together", "heading")
        yield Text(
            "Goodput in percent, with the recommendation framed. A slower tier is never saved more "
            "often than a faster one."
        )
        yield _together(plan, plan.tiers[0], plan.tiers[-1])


def _costs(tier: PlannedTier) -> Row:
    rate, memory = tier.write_bytes_per_s, tier.host_memory_bytes
    return {
        "Tier": tier.name,
        "Survives": tier.survives,
        "Stall": format_duration(tier.stall_s),
        "Persist": format_duration(tier.persist_s) if tier.persist_s else None,
        "Slowdown": f"{100 * tier.slowdown:.3g}%" if tier.persist_s else None,
        "Load": format_duration(tier.load_s),
        "Headroom": None if tier.headroom is None else f"{max(tier.headroom, 0):,.0%}",
        "Mean write rate": f"{format_size(rate)}/s" if rate else None,
        "Host memory a node": format_size(memory) if memory else None,
    }


def _together(plan: PlanFile, fast: PlannedTier, slow: PlannedTier) -> Picture:
    cells = interval_grid(plan, fast.name, slow.name, points=7)
    goodputs = {(cell.fast_steps, cell.slow_steps): cell.goodput for cell in cells}
    across, up = (sorted(set(steps)) for steps in zip(*goodputs, strict=True))

    def side(tier: PlannedTier, steps: list[int]) -> Side:
        times = [format_duration(count * plan.scenario.job.step_time_s) for count in steps]
        return Side(f"Interval of {tier.name}", times)

    figure = heat_map(
        side(fast, across),
        side(slow, up),
        [[goodputs.get((x, y), math.nan) for y in up] for x in across],
        (across.index(fast.interval_steps), up.index(slow.interval_steps)),
        depth=0.05,
    )
    return Picture(figure, f"Goodput over the intervals of {fast.name} and {slow.name}")
