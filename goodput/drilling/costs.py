"""The costs of a step, a save and a recovery, from a short run with kills of its own."""

from collections import defaultdict
from statistics import fmean

from goodput.drilling.result import Costs
from goodput.drilling.supervising import Run

_MOST_SLOWDOWN = 0.9


def measure_costs(run: Run) -> Costs:
    """Means, not medians: wall time is a sum, and each slow first save is part of it."""
    samples: dict[str, list[float]] = defaultdict(list)
    first_steps_s: list[float] = []
    slowed_steps_s: list[float] = []
    marks: dict[str, float] = {}
    writing = slowed = first = False
    for record in run.records:
        event, time_s = record["event"], record["time_s"]
        if event == "step":
            took_s = time_s - max(marks.get(mark, 0) for mark in ("train", "step", "save_end"))
            usual_steps_s = slowed_steps_s if slowed else samples["step_time_s"]
            (first_steps_s if first else usual_steps_s).append(took_s)
            first, slowed = False, writing
        elif event == "train":
            first, writing, slowed = True, False, False
        elif event == "save_end":
            samples["stall_s"].append(time_s - marks["save_begin"])
            writing = slowed = bool(record.get("background"))
        elif event == "persisted":
            samples["persist_s"].append(time_s - marks["save_end"])
            writing = False
        marks[event] = time_s
    step_time_s = fmean(samples["step_time_s"])

    for index, strike in enumerate(run.strikes):
        spawned_s = run.respawned_s(strike)
        began_s, ended_s, resumed_s = (
            run.of(event)[index + 1]["time_s"] for event in ("load_begin", "load_end", "train")
        )
        kind = "freeze_detect_s" if strike.kill.kind == "freeze" else "detect_s"
        samples[kind].append(spawned_s - strike.time_s)
        samples["load_s"].append(ended_s - began_s)
        # The first step of a process is slow, and the model has no other place for that.
        warm_up_s = max(0.0, first_steps_s[index + 1] - step_time_s)
        samples["restart_s"].append(began_s - spawned_s + resumed_s - ended_s + warm_up_s)

    lost_s = sum(slowed_steps_s) - len(slowed_steps_s) * step_time_s
    persisting_s = sum(samples["persist_s"])
    slowdown = min(max(lost_s / persisting_s, 0.0), _MOST_SLOWDOWN) if persisting_s else 0.0
    measured = {name: values for name, values in samples.items() if values}
    means = {name: fmean(values) for name, values in measured.items()}
    return Costs.model_validate(means | {"slowdown": slowdown, "samples": measured})
