"""A drill's warnings: what it found, and what weakens its comparison."""

from collections.abc import Iterator
from statistics import fmean

from goodput.drilling.result import Drill
from goodput.drilling.supervising import Run
from goodput.formats.base import Notice
from goodput.spelling import counted, format_duration, format_points

ENOUGH_KILLS = 20
TOLERANCE = 0.03
"""Of goodput, with that many kills."""
_DRIFT = 0.15


def verdicts(drill: Drill, run: Run) -> Iterator[Notice]:
    """For a drill whose judged run has ended."""
    assert drill.measured_goodput is not None and drill.measured_ledger_s is not None
    settings, costs = drill.settings, drill.costs
    if drill.repeated_batches:
        yield Notice(
            code="repeated-data",
            message=f"{counted(drill.repeated_batches, 'step')} of {drill.steps:,} trained on a "
            "batch that the model had already seen, since each resume sent the loader back to its "
            "start. Save the loader's position with the checkpoint.",
        )
    error = drill.predicted_goodput - drill.measured_goodput
    if drill.kills < ENOUGH_KILLS:
        yield Notice(
            code="few-kills",
            message=f"with {counted(drill.kills, 'kill')}, one lost interval or slow restart moves "
            f"the goodput by points. Give --kills {ENOUGH_KILLS} or more to judge the prediction.",
        )
    elif abs(error) > TOLERANCE:
        predicted, measured = drill.predicted_ledger_s, drill.measured_ledger_s
        line = max(measured, key=lambda line: abs(measured[line] - predicted.get(line, 0)))
        yield Notice(
            code="prediction-missed",
            message=f"the prediction is off by {format_points(error)}, most of all in {line}. If "
            "other work shared this machine, run the drill again when it is idle.",
        )
    if early := sum(strike.early for strike in run.strikes) + settings.kills - drill.kills:
        yield Notice(
            code="schedule-changed",
            message=f"the job ran ahead of its prediction, so {counted(early, 'kill')} came early "
            "or not at all, and the two runs did not meet the same schedule. Run the drill again "
            "on an idle machine.",
        )
    restarts_s = [
        run.next_s("load_begin", run.respawned_s(strike)) - run.respawned_s(strike)
        for strike, later in zip(run.strikes, [*run.strikes[1:], None], strict=True)
        if later is None or later.during != "restart"
    ]
    if restarts_s and abs(fmean(restarts_s) / costs.restart_s - 1) > _DRIFT:
        yield Notice(
            code="costs-drifted",
            message=f"a restart took {format_duration(costs.restart_s)} when costs were measured "
            f"and {format_duration(fmean(restarts_s))} in the judged run, so the difference in "
            "goodput says more about the machine than the model. Run the drill when it is idle.",
        )
    if costs.step_time_s > 1.25 * settings.step_time_s:
        yield Notice(
            code="steps-overran",
            message=f"steps took {format_duration(costs.step_time_s)}, more than their pace of "
            f"{format_duration(settings.step_time_s)}, so they vary with the machine's load. Raise "
            "--step-time or lower --parameters.",
        )
