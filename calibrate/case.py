"""One rank's part in one case. It has a process to itself, so its first save is a true first."""

import json
import math
import os
import sys
import time
import traceback
from contextlib import suppress
from typing import NoReturn

import psutil
import torch
import torch.distributed as dist

from goodput.calibrating.protocol import Order, Outcome, Post, Report
from goodput.formats.base import Model

from . import restores
from .bandwidth import measure_reads, measure_writers
from .bench import Bench
from .diagnosis import fatal_reason, one_line
from .meeting import FATAL, Meeting
from .modes import measure_mode
from .storage import Storage, storage_at
from .sweep import measure_sweep
from .world import World

REPORTED = 3
"""The exit code after an error that has been put in the store."""


class Assignment(Model):
    """A case, as a rank hands it to its child."""

    post: Post
    order: Order
    index: int
    ranks: int
    """The first so many take part."""
    size_bytes: float
    allowance_s: float | None
    started: float
    """When the child was started, on this node's `time.monotonic()`."""


def error_key(index: int) -> str:
    """The key of the reason that a case could not run."""
    return f"error/{index}"


def run(assignment: Assignment) -> NoReturn:
    """Measure, report, and end this process at once: tearing groups down can hang."""
    imported = time.monotonic()
    code = 1
    try:
        code = _attempt(assignment, imported)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        for helper in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                helper.kill()
        os._exit(code)


def _attempt(assignment: Assignment, imported: float) -> int:
    meeting, index = Meeting.join(assignment.post), assignment.index
    target = assignment.order.cases[index].target
    storage = storage_at(assignment.order.folders[target])
    try:
        outcome = _measure(assignment, meeting, storage, imported)
    except BaseException as error:  # DCP's CheckpointException is no Exception.
        traceback.print_exc()
        if reason := fatal_reason(error, storage, target):
            meeting.set_once(FATAL, reason)
        else:
            meeting.set_once(error_key(index), one_line(error))
        return REPORTED
    if meeting.rank == 0:
        meeting.report(Report(case=index, outcome=outcome))
    return 0


def _measure(
    assignment: Assignment, meeting: Meeting, storage: Storage, imported: float
) -> Outcome:
    order, index = assignment.order, assignment.index
    case = order.cases[index]
    torch.set_flush_denormal(True)  # Moments that decay to denormals would slow the steps down.
    if meeting.rank == 0 and case.kind not in ("restart", "fewer-ranks"):
        for name in storage.names():
            storage.remove(name)
    world = World(
        dist.PrefixStore(f"case/{index}", meeting.store),
        meeting.rank,
        assignment.ranks,
        meeting.ranks_per_node,
        order.device,
    )
    bench = Bench(
        order,
        world,
        storage,
        assignment.size_bytes,
        say=lambda text: meeting.report(Report(case=index, progress=text)),
        allowance_s=math.inf if assignment.allowance_s is None else assignment.allowance_s,
        started=assignment.started,
    )
    checksums_key = f"checksums/{case.target}"
    match case.kind:
        case "prepare":
            outcome, saved = Outcome(), restores.prepare(bench)
            if world.rank == 0:
                meeting.store.set(checksums_key, json.dumps(saved))
        case "restart" | "fewer-ranks" if not meeting.find(checksums_key):
            outcome = Outcome(skipped="the checkpoint for it could not be written")
        case "restart":
            saved = json.loads(meeting.get(checksums_key))
            outcome = restores.measure_restart(bench, saved, imported)
        case "fewer-ranks":
            outcome = restores.measure_fewer_ranks(bench, json.loads(meeting.get(checksums_key)))
        case "sweep":
            outcome = measure_sweep(bench)
        case "writers":
            outcome = measure_writers(bench)
        case "reads":
            outcome = measure_reads(bench)
        case mode:
            outcome = measure_mode(bench, mode)
    # No outcome counts before every rank has passed its checks. Waiting through the store keeps
    # a rank from closing its sockets while another still reads a last collective from them.
    world.store.set(f"done/{world.rank}", "")
    world.store.wait([f"done/{rank}" for rank in range(world.ranks)])
    return outcome


if __name__ == "__main__":
    run(Assignment.model_validate_json(sys.argv[1]))
