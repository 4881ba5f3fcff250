"""The start of one simulated run."""

from collections.abc import Iterator

from goodput.formats.plan import PlanFile
from goodput.planner.whatif import planned_choices
from goodput.reporting.blocks import Block, Picture, Text
from goodput.reporting.timeline_chart import timeline_figure
from goodput.simulation import timeline
from goodput.spelling import counted, exact_duration, format_duration

_FAILURES = 5
_MOST_SAVES = 1_000


def blocks(plan: PlanFile) -> Iterator[Block]:
    """Long enough for a few failures, and short enough to tell the saves apart."""
    system, _ = planned_choices(plan)
    wanted_s = max(_FAILURES * (plan.mtbf_s or plan.wall_s), 2 * plan.tiers[-1].interval_s)
    until_s = min(wanted_s, _MOST_SAVES * plan.tiers[0].interval_s, system.max_wall_s)
    run = timeline(plan, seed=plan.seed, set={"job.max_wall": exact_duration(until_s)})
    failures = sum(event.kind == "failure" for event in run.events)
    part = "The whole" if run.finished else "The first"
    yield Text(
        f"{part} {format_duration(run.wall_s)} of one simulated run of the recommended plan, with "
        f"{counted(failures, 'failure')}. The strip says what the job is doing. One run shows how "
        "time is lost, not how much."
    )
    yield Picture(timeline_figure(run), "Steps done against wall time, with saves and failures")
