"""Starting the ranks, and gathering what they report until they end."""

import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from goodput.calibrating.processes import (
    Child,
    Launch,
    death_of,
    loopback_environment,
    rank_environment,
    supervised,
    torchrun,
)
from goodput.calibrating.protocol import Device, Order, Outcome, Post, Report, Started, inbox
from goodput.calibrating.seat import Seat
from goodput.calibrating.workfolder import work_folder
from goodput.errors import RunError

Progress = Callable[[str], None]
"""Hears the case that runs, and after a colon how far it is."""

_RANK = "goodput.calibrate.rank"
_POLL_S = 0.1
_GRACE_S = 1.0
"""For the ranks to end by themselves, past the deadline or after a failure."""
_PARTING_S = 30.0
"""For the launchers of several nodes to see each other off."""
_ROOT_CAUSE = re.compile(r"Root Cause.*?rank\s*: (\d+).*?exitcode\s*: (-?\d+)", re.DOTALL)
_LAST_WORDS = {
    "died with exit code": re.compile(r"\w(Error|Exception): ."),
    "died of SIGABRT": re.compile(r"what\(\): ."),
}
"""For each kind of crash, the line of output that gives its cause."""


@dataclass
class Harvest:
    """What the ranks have reported so far. It outlives an error."""

    started: Started | None = None
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    failure: str | None = None
    finished: bool = False

    def add(self, report: Report) -> None:
        """Take in one report."""
        self.started = report.started or self.started
        self.failure = self.failure or report.failure
        self.finished |= report.finished
        if report.outcome and report.case is not None:
            self.outcomes.setdefault(report.case, report.outcome)


def run_ranks(
    order: Order | None,
    seat: Seat,
    device: Device,
    ranks_per_node: int,
    harvest: Harvest,
    progress: Progress,
) -> None:
    """Fill `harvest`, and return when the ranks have finished or the order's time is up."""
    with work_folder(None) as scratch, inbox(scratch / "reports") as reports:
        alone = seat.local_rank is None and seat.rendezvous is None
        post = Post(
            pipe=str(scratch / "reports"),
            reporter=seat.local_rank or 0,
            store_file=str(scratch / "store") if alone else None,
            order=order,
        )
        (scratch / "post.json").write_text(post.model_dump_json())
        deadline = order.deadline + _GRACE_S if order and order.deadline else float("inf")
        launch = _launch(seat, device, ranks_per_node, scratch)
        with supervised(launch, scratch / "log") as child:
            exit_code = None
            while not (harvest.finished or harvest.failure) and exit_code is None:
                if time.monotonic() > deadline:
                    return
                exit_code = child.wait(_POLL_S)
                for report in reports.read():
                    harvest.add(report)
                    if order and report.progress and report.case is not None:
                        progress(f"{_title(order, report.case)}: {report.progress}")
            if not alone:
                child.wait(_PARTING_S if harvest.finished else _GRACE_S)
            if not harvest.finished:
                raise RunError(_why_it_ended(harvest.failure, child, exit_code or 0))


def _launch(seat: Seat, device: Device, ranks_per_node: int, scratch: Path) -> Launch:
    arguments = [str(scratch / "post.json")]
    if seat.local_rank is None:
        launch = torchrun(
            _RANK, arguments, ranks=ranks_per_node, scratch=scratch, rendezvous=seat.rendezvous
        )
    else:
        on_loopback = loopback_environment() if seat.nodes == 1 else {}
        launch = Launch(
            [sys.executable, "-m", _RANK, *arguments], rank_environment(scratch) | on_loopback
        )
    return launch.without_gpus() if device == "cpu" else launch


def _title(order: Order, index: int) -> str:
    case = order.cases[index]
    kind = "a checkpoint to restore" if case.kind == "prepare" else case.kind
    return f"[{index + 1}/{len(order.cases)}] {kind} on {case.target}"


def _why_it_ended(failure: str | None, child: Child, exit_code: int) -> str:
    """The log goes with its folder, so a crash, such as NCCL's abort, is quoted from it."""
    lines = child.last_lines(200)
    if failure is None:
        who, code = "the launcher", 128 - exit_code if exit_code > 128 else exit_code
        if cause := _ROOT_CAUSE.search("\n".join(lines)):
            who, code = f"rank {cause[1]}", int(cause[2])
        failure = death_of(who, code)
    for crash, cause_line in _LAST_WORDS.items():
        if crash in failure and (line := next(filter(cause_line.search, lines), None)):
            return f"{failure} It said: {line.strip()[:300]}"
    return failure
