"""What torch's launcher starts: one rank, which runs each case in a child and watches over it.

A rank itself touches neither the GPU nor a process group, so it can always end a case that another
rank has given up, and go on to the next.
"""

import multiprocessing
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
import torch.distributed as dist

from goodput.calibrating import s3
from goodput.calibrating.processes import death_of
from goodput.calibrating.protocol import OUT_OF_TIME, Order, Outcome, Post, Report, Started

from . import case
from .meeting import FATAL, Meeting

_POLL_S = 0.1
_SILENCE_S = 10.0
"""A rank on another node that gives no sign of life for this long is taken for dead."""


class _Ended(Exception):
    """The run cannot go on."""


class _Child:
    """The process of one case."""

    def __init__(self, assignment: case.Assignment) -> None:
        # A fork spares the imports. CUDA does not survive one, and a restart must pay for them.
        kind = assignment.order.cases[assignment.index].kind
        self._forked: multiprocessing.process.BaseProcess | None = None
        if _may_fork(assignment.order) and kind != "restart":
            self._forked = multiprocessing.get_context("fork").Process(
                target=case.run, args=(assignment,)
            )
            self._forked.start()
        else:
            command = [sys.executable, "-m", case.__name__, assignment.model_dump_json()]
            self._spawned = subprocess.Popen(command)

    def exit_code(self) -> int | None:
        return self._forked.exitcode if self._forked else self._spawned.poll()

    def kill(self) -> None:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()


def _may_fork(order: Order) -> bool:
    return order.device == "cpu" and sys.platform == "linux"


class Rank:
    """Runs the cases in step with the other ranks."""

    def __init__(self, meeting: Meeting) -> None:
        self._meeting = meeting
        if meeting.rank == 0 and meeting.post.order:
            meeting.store.set("order", meeting.post.order.model_dump_json())
        self._order = Order.model_validate_json(meeting.get("order"))
        if _may_fork(self._order):
            import torch._dynamo  # noqa: F401 - Each forked case's optimizer would import it again.
        self._unshared = self._survey()
        self._heard = (0, time.monotonic())

    def run(self) -> None:
        """Run every case that there is time for."""
        meeting, order = self._meeting, self._order
        meeting.report(Report(started=Started(folders=order.folders, unshared=self._unshared)))
        for index in range(len(order.cases)):
            if meeting.rank == 0:
                meeting.store.set(f"allowance/{index}", str(self._allowance_s(index)))
            self._barrier(f"start/{index}")
            allowance_s = float(meeting.get(f"allowance/{index}"))
            if allowance_s <= 0:
                break
            meeting.report(Report(case=index, progress="starting"))
            if reason := self._run_case(index, allowance_s):
                meeting.report(Report(case=index, outcome=Outcome(skipped=reason)))
        meeting.report(Report(finished=True))
        meeting.store.set(f"left/{meeting.rank}", "")
        if meeting.rank == 0:  # The store may end with this rank.
            meeting.store.wait([f"left/{rank}" for rank in range(meeting.ranks)])

    def _survey(self) -> tuple[str, ...]:
        """The targets whose work folder, which the first node made, some node cannot see."""
        meeting = self._meeting
        if meeting.ranks != meeting.ranks_per_node * int(os.environ["GROUP_WORLD_SIZE"]):
            meeting.set_once(FATAL, "the nodes have unequal GPUs. Give --ranks, the fewest.")
        for name, folder in self._order.folders.items():
            if not s3.is_s3(folder) and not os.path.isdir(folder):  # noqa: PTH112 - Path's can raise.
                meeting.store.set(f"unshared/{name}", "yes")
        meeting.store.set(f"surveyed/{meeting.rank}", "")
        meeting.store.wait([f"surveyed/{rank}" for rank in range(meeting.ranks)])
        return tuple(name for name in self._order.folders if meeting.find(f"unshared/{name}"))

    def _allowance_s(self, index: int) -> float:
        """Twice an even share of the time left, since the cases come most important first."""
        if self._order.deadline is None:
            return float("inf")
        left_s = self._order.deadline - time.monotonic()
        return min(left_s, 2 * left_s / (len(self._order.cases) - index))

    def _run_case(self, index: int, allowance_s: float) -> str | None:
        """Returns why the case gave nothing, if so."""
        meeting, order = self._meeting, self._order
        kind, target = order.cases[index].kind, order.cases[index].target
        savers = meeting.ranks_per_node if target in self._unshared else meeting.ranks
        if savers == 1 and kind in ("fewer-ranks", "writers", "reads"):
            return "it takes two ranks or more"
        ranks = savers // 2 if kind == "fewer-ranks" else savers
        share = savers / meeting.ranks if order.sharding == "fsdp2" else 1.0
        if meeting.rank < ranks:
            assignment = case.Assignment(
                post=meeting.post,
                order=order,
                index=index,
                ranks=ranks,
                size_bytes=share * order.size_bytes,
                allowance_s=None if order.deadline is None else allowance_s,
                started=time.monotonic(),
            )
            self._watch(_Child(assignment), index)
        self._barrier(f"end/{index}")
        return meeting.find(case.error_key(index))

    def _watch(self, child: _Child, index: int) -> None:
        meeting, error_key = self._meeting, case.error_key(index)

        def over() -> bool:
            deadline = self._order.deadline
            if meeting.rank == 0 and deadline is not None and time.monotonic() > deadline:
                meeting.set_once(error_key, OUT_OF_TIME)
            return child.exit_code() is not None or meeting.store.check([error_key])

        try:
            self._wait(over)
            # A killed child's sockets close before it can be waited for, so a peer's error about
            # them can come first.
            patience = time.monotonic() + 5 * _POLL_S
            self._wait(lambda: child.exit_code() is not None or time.monotonic() > patience)
            if (code := child.exit_code()) not in (None, 0, case.REPORTED):
                meeting.set_once(FATAL, death_of(f"rank {meeting.rank}", code))
        finally:
            child.kill()
        self._wait(lambda: child.exit_code() is not None)

    def _barrier(self, name: str) -> None:
        store = self._meeting.store
        store.add(name, 1)
        self._wait(lambda: store.add(name, 0) == self._meeting.ranks)

    def _wait(self, condition: Callable[[], bool]) -> None:
        """Wait, unless the run ends meanwhile."""
        while True:
            met = condition()
            if reason := self._meeting.find(FATAL):
                raise _Ended(reason)
            if met:
                return
            self._exchange_signs_of_life()
            time.sleep(_POLL_S)

    def _exchange_signs_of_life(self) -> None:
        """A launcher sees only its own node's ranks die, so each rank listens to the next."""
        meeting = self._meeting
        if meeting.ranks == meeting.ranks_per_node:
            return
        following = (meeting.rank + 1) % meeting.ranks
        meeting.store.add(f"alive/{meeting.rank}", 1)
        if (count := meeting.store.add(f"alive/{following}", 0)) != self._heard[0]:
            self._heard = (count, time.monotonic())
        elif time.monotonic() - self._heard[1] > _SILENCE_S:
            meeting.set_once(
                FATAL, f"rank {following} has stopped answering. See its node's output."
            )


def main() -> int:
    """Run as one rank. The only argument is the file that holds the `Post`."""
    # Shared-memory staging takes a descriptor for each tensor.
    with suppress(ValueError, OSError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    meeting = Meeting.join(Post.model_validate_json(Path(sys.argv[1]).read_text()), may_host=True)
    try:
        Rank(meeting).run()
    except _Ended as ended:
        meeting.report(Report(failure=str(ended)))
        time.sleep(10 * _POLL_S)  # Time for the others to read why, before the launcher ends them.
        return 1
    except dist.DistError:
        lost = "contact with the first node was lost. See its output."
        meeting.report(Report(failure=lost))
        raise
    return 0


if __name__ == "__main__":
    sys.exit(main())
