"""What Slurm's words mean: which ends of a job are failures, and how it spells no time."""

from typing import TYPE_CHECKING

from goodput.history.records import Kind

if TYPE_CHECKING:
    import pandas as pd

SACCT_COMMAND = (
    "sacct -a -D -X -P -S now-90days -E now -o JobID,State,Start,End,ElapsedRaw,NNodes,NodeList"
)
EVENTS_COMMAND = (
    "sacctmgr -P show event Event=Node Start=now-90days format=NodeName,Start,End,State,Reason"
)
EARLY_S = 600.0
"""A job that exits with an error sooner than this never got going."""

_KINDS = {
    kind.name: kind
    for kind in (
        Kind("NODE_FAIL", True, "a node failed under the job", "node"),
        Kind("FAILED", True, "crashed after 10 min or more", "process"),
        Kind("FAILED_EARLY", False, "FAILED within 10 min: a bad launch", "process"),
        Kind("STEP_FAILED", False, "a step failed, and its job went on", "process"),
        Kind("OUT_OF_MEMORY", False, "the job's own settings", "process"),
        Kind("BOOT_FAIL", False, "before the job started", "node"),
        Kind("PREEMPTED", False, "the scheduler's choice", "node"),
        Kind("REQUEUED", False, "requeued on request", "node"),
        Kind("TIMEOUT", False, "reached its time limit", "process"),
        Kind("DEADLINE", False, "reached its deadline", "process"),
        Kind("CANCELLED", False, "cancelled", "process"),
        Kind("COMPLETED", False, "finished"),
        Kind("RESIZING", False, "changed its size"),
        Kind("REVOKED", False, "ran on another cluster"),
        Kind("SUSPENDED", False, "not over yet"),
        Kind("RUNNING", False, "not over yet"),
        Kind("PENDING", False, "not started"),
    )
}
_OTHER_SPELLINGS = {
    **{"NF": "NODE_FAIL", "F": "FAILED", "OOM": "OUT_OF_MEMORY", "BF": "BOOT_FAIL"},
    **{"PR": "PREEMPTED", "RQ": "REQUEUED", "TO": "TIMEOUT", "DL": "DEADLINE", "CA": "CANCELLED"},
    **{"CD": "COMPLETED", "RS": "RESIZING", "RV": "REVOKED", "S": "SUSPENDED", "R": "RUNNING"},
    **{"PD": "PENDING", "COMPLETING": "RUNNING", "CONFIGURING": "PENDING", "STOPPED": "SUSPENDED"},
    **{"REQUEUE_HOLD": "REQUEUED", "REQUEUE_FED": "REQUEUED", "SPECIAL_EXIT": "REQUEUED"},
}


def state_of(cell: str) -> str | None:
    """The state in `CANCELLED by 501`, `OUT_OF_ME+` or `NF`. None if it is no state."""
    word = cell.upper().partition(" ")[0]
    if word.endswith("+") and len(word) > 3:
        return next((state for state in _KINDS if state.startswith(word[:-1])), None)
    return word if word in _KINDS else _OTHER_SPELLINGS.get(word)


def job_kind(state: str) -> Kind:
    """Whether a job that ended in `state` met a failure."""
    return _KINDS[state]


def known_times(cells: "pd.Series[str]") -> "pd.Series[str]":
    """The cells, emptied where Slurm says that there is no time."""
    return cells.mask(cells.str.lower().isin(["unknown", "none", "n/a"]), "")
