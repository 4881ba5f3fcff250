"""What really happened in a drill's run: its ledger, its data and its weights."""

from typing import Any

from goodput.auditing import Audit, audit
from goodput.drilling.result import KillMade
from goodput.drilling.supervising import Run
from goodput.files.text import Upload
from goodput.recorder import event_line

_NOTES = ("spawned", "batch", "error", "weights")
"""What a drill's ranks note beside the event log."""


def audit_run(run: Run, steps: int) -> Audit:
    """`goodput audit` of the loop's event log, with the moments that only the supervisor knows.

    As in the model, the clock runs from the first step's start to the last step's end.
    """
    began_s = run.of("train")[0]["time_s"]
    ended_s = next(record["time_s"] for record in run.of("step") if record["step"] == steps)
    events: list[dict[str, Any]] = [
        record
        for record in run.records
        if record["event"] not in _NOTES and began_s <= record["time_s"] <= ended_s
    ]
    for strike in run.strikes:
        cause = "freeze" if strike.kill.kind == "freeze" else "crash"
        events += [
            {"time_s": strike.time_s, "event": "failure", "cause": cause, "scope": "process"},
            {"time_s": run.respawned_s(strike), "event": "detected"},
            {"time_s": run.respawned_s(strike), "event": "start"},
        ]
    events.append({"time_s": ended_s, "event": "finish"})
    events.sort(key=lambda event: event["time_s"])
    log = "".join(event_line(**event) for event in events)
    return audit(Upload("the drill's event log", log.encode()))


def kills_made(run: Run, landings_s: tuple[float, ...]) -> tuple[KillMade, ...]:
    """Each kill, what it interrupted, and where the job went on from."""
    resumes = run.of("train")
    return tuple(
        KillMade(
            kind=strike.kill.kind,
            rank=strike.kill.rank,
            predicted_s=landing_s,
            time_s=strike.time_s - resumes[0]["time_s"],
            during=strike.during,
            step=strike.step,
            resumed_step=next(r["step"] for r in resumes if r["time_s"] > run.respawned_s(strike)),
        )
        for strike, landing_s in zip(run.strikes, landings_s, strict=False)
    )


def repeated_batches(run: Run) -> int:
    """Steps that were kept, and whose batch another kept step had already trained on."""
    kept = {record["step"]: record["digest"] for record in run.of("batch")}  # The last try wins.
    return len(kept) - len(set(kept.values()))


def final_weights(run: Run) -> list[str]:
    """Each rank's SHA-256 of its weights."""
    return [record["digest"] for record in sorted(run.of("weights"), key=lambda r: r["rank"])]
