"""What a run remembers, and the row of results that it leaves."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from goodput.compiling import plain
from goodput.engines.setup import MAX_CAUSES, JobNumbers
from goodput.failures.events import Floats, Ints
from goodput.formats.scenario import MAX_TIERS
from goodput.ledger import LINES

(
    PRODUCTIVE,
    STALL,
    SAVE_WAIT,
    SLOWDOWN,
    LOST_WORK,
    DETECT,
    RESTART,
    LOAD,
    ROLLBACK,
    NODE_WAIT,
    SHRUNK,
    REGROW,
    NOTICE,
    PLANNED_STOP,
    QUEUE,
    DATA_STALL,
    FAST_FORWARD,
) = range(len(LINES))
WALL, FINISHED, FAILURES, SKIPPED_BATCHES, CAUSES = range(len(LINES), len(LINES) + 5)
"""A row of results: the ledger's lines, then these, then from `CAUSES` on each cause's cost."""

MAX_STRETCHES = 256
"""A tier remembers this many unbroken stretches of copies, and forgets older ones."""


def _zeros(dtype: type, *shape: int) -> Callable[[], Any]:
    return lambda: np.zeros(shape, dtype)


@dataclass
class Run:
    """The state of one run."""

    position: float = 0.0
    """Steps trained and not thrown away, as of the last halt."""
    reached_step: int = 0
    """The last whole step before that halt. A rollback counts back from here."""
    struck_s: float = 0.0
    detected_s: float = 0.0
    restart_s: float = 0.0
    down_until_s: float = 0.0
    cause: int = 0
    """Of the incident that is being paid for."""
    active_nodes: int = 0
    nodes_down: int = 0
    row: Floats = field(default_factory=_zeros(np.float64, CAUSES + MAX_CAUSES))
    newest: Ints = field(default_factory=_zeros(np.int64, MAX_TIERS))
    """The step of each tier's newest copy; 0 for none."""
    held: Ints = field(default_factory=_zeros(np.int64, MAX_TIERS))
    top: Ints = field(default_factory=_zeros(np.int64, MAX_TIERS))
    stretches: Ints = field(default_factory=_zeros(np.int64, MAX_TIERS))
    first: Ints = field(default_factory=_zeros(np.int64, MAX_TIERS, MAX_STRETCHES))
    last: Ints = field(default_factory=_zeros(np.int64, MAX_TIERS, MAX_STRETCHES))


@plain
def begin(run: Run, job: JobNumbers) -> None:
    """Step 0, time 0, no copies, every node up."""
    run.position = 0.0
    run.reached_step = run.cause = run.nodes_down = 0
    run.struck_s = run.detected_s = run.down_until_s = -np.inf
    run.active_nodes = job.nodes
    for column in range(len(run.row)):
        run.row[column] = 0.0
    for tier in range(MAX_TIERS):
        run.newest[tier] = run.held[tier] = run.stretches[tier] = 0


@plain
def end(run: Run, job: JobNumbers, now_s: float, finished: bool) -> None:
    """Close the books. A run that stops at the cap counts the steps that it holds."""
    run.row[PRODUCTIVE] = run.position * job.step_s
    run.row[WALL] = now_s
    run.row[FINISHED] = finished


@plain
def blame(run: Run, line: int, cause: int, seconds: float) -> None:
    """Put time on a ledger line, and on the cause that it is owed to."""
    run.row[line] += seconds
    run.row[CAUSES + cause] += seconds
