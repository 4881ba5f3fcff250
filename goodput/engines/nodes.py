"""Which nodes are up. `repairs` holds when each node that is down comes back, latest first."""

import numpy as np

from goodput.compiling import plain
from goodput.engines.setup import INSTANT_S, NONE, JobNumbers
from goodput.engines.state import Run
from goodput.failures.events import Floats


@plain
def nodes_up(run: Run, job: JobNumbers, repairs: Floats, now_s: float) -> int:
    """Take back the nodes repaired by now, and count those that are up, spares included."""
    while run.nodes_down and repairs[run.nodes_down - 1] <= now_s + INSTANT_S:
        run.nodes_down -= 1
    return job.nodes + job.spares - run.nodes_down


@plain
def take_out(run: Run, repairs: Floats, until_s: float) -> None:
    """One more node is down until `until_s`."""
    place = run.nodes_down
    while place and repairs[place - 1] < until_s:
        repairs[place] = repairs[place - 1]
        place -= 1
    repairs[place] = until_s
    run.nodes_down += 1


@plain
def up_again_s(run: Run, job: JobNumbers, repairs: Floats, wanted: int) -> float:
    """When `wanted` nodes are up, if no more fail."""
    missing = wanted - (job.nodes + job.spares - run.nodes_down)
    if job.spares == NONE or missing <= 0:
        return -np.inf
    return float(repairs[run.nodes_down - missing])


@plain
def resize(run: Run, job: JobNumbers, repairs: Floats, now_s: float) -> None:
    """Run on all the job's nodes, or else on as many whole replicas as are up."""
    if job.spares != NONE:
        up = nodes_up(run, job, repairs, now_s)
        run.active_nodes = job.nodes if up >= job.nodes else up - up % job.replica_nodes


@plain
def can_grow_s(run: Run, job: JobNumbers, repairs: Floats) -> float:
    """When enough nodes are back to be worth a restart; never, for a job that is whole."""
    if run.active_nodes == job.nodes:
        return np.inf
    return up_again_s(run, job, repairs, min(job.nodes, run.active_nodes + job.regrow_nodes))
