"""Run the example loop under torchrun, and kill its ranks as planned."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from goodput.calibrating.processes import Child, supervised, torchrun
from goodput.drilling.diagnosis import diagnosis
from goodput.drilling.kills import During, Kill
from goodput.drilling.settings import KEEP, Settings
from goodput.drilling.watching import Record, Watch
from goodput.errors import RunError
from goodput.spelling import format_duration

ENDLESS_STEPS = 10**9
_POLL_S = 0.005
_SILENCE_S = 300.0
"""Importing torch from a cold network file system can take minutes."""


@dataclass(frozen=True)
class Strike:
    """A kill as it was carried out."""

    kill: Kill
    time_s: float
    """Unix time, as in the logs."""
    during: During
    step: int
    early: bool
    """It was brought forward, since the job was about to end."""


@dataclass(frozen=True)
class Run:
    """All that one launch left on record."""

    records: Sequence[Record]
    strikes: Sequence[Strike]

    def of(self, event: str) -> list[Record]:
        """The records of one kind, in order."""
        return [record for record in self.records if record["event"] == event]

    def next_s(self, event: str, after_s: float) -> float:
        """When the first such event after a moment came."""
        return float(next(r["time_s"] for r in self.of(event) if r["time_s"] > after_s))

    def respawned_s(self, strike: Strike) -> float:
        """When torchrun had noticed the kill and started the first new rank."""
        return self.next_s("spawned", strike.time_s)


def run_job(
    settings: Settings,
    kills: Sequence[Kill],
    steps: int,
    *,
    scratch: Path,
    folder: Path,
    report: Callable[[str], None],
) -> Run:
    """Train for `steps`, saving in `folder`. An endless job stops once back from its last kill."""
    scratch.mkdir()
    files = {name: scratch / name for name in ("events", "notes", "plan", "store")}
    tier = {"interval_steps": settings.interval_steps, "mode": settings.mode, "keep": KEEP}
    files["plan"].write_text(json.dumps({"tiers": [tier]}))
    orders = settings.to_dict() | {"width": settings.width, "steps": steps, "folder": folder}
    (scratch / "orders").write_text(json.dumps(orders | files, default=str))
    launch = torchrun(
        "goodput.calibrate.drill",
        [str(scratch / "orders")],
        ranks=settings.ranks,
        scratch=scratch,
        max_restarts=len(kills),
    )
    with supervised(launch.without_gpus(), scratch / "log") as child:
        watch = Watch(files["events"], files["notes"])
        return _Supervisor(settings, kills, steps, folder, child, watch).supervise(report)


class _Supervisor:
    """Each kill ends one attempt, so attempt N is the one that kill N is meant for."""

    def __init__(
        self,
        settings: Settings,
        kills: Sequence[Kill],
        steps: int,
        folder: Path,
        child: Child,
        watch: Watch,
    ) -> None:
        self.settings, self.kills, self.steps, self.folder = settings, kills, steps, folder
        self.child, self.watch = child, watch
        self.strikes: list[Strike] = []
        self.ranks: dict[int, psutil.Process] = {}
        """The processes of the attempt that is to be struck next."""
        self.frozen: psutil.Process | None = None

    def supervise(self, report: Callable[[str], None]) -> Run:
        shown = None
        while True:
            ended = self.child.wait(0) is not None
            self.watch.update()
            if self._done():
                return Run(self.watch.records, self.strikes)
            self._check(ended)
            self._end_frozen_rank()
            self._strike_if_due()
            if shown != (shown := (self.watch.step, len(self.strikes))):
                of_steps = "" if self.steps == ENDLESS_STEPS else f" of {self.steps}"
                of_kills = f", {len(self.strikes)} of {len(self.kills)} kills" if self.kills else ""
                report(f"step {self.watch.step}{of_steps}{of_kills}")
            time.sleep(_POLL_S)

    def _done(self) -> bool:
        watch = self.watch
        if self.steps == ENDLESS_STEPS:
            return watch.attempt == len(self.kills) and watch.steps_since_resume >= 2
        if watch.step < self.steps:
            return False
        return sum(record["event"] == "weights" for record in watch.records) == self.settings.ranks

    def _check(self, ended: bool) -> None:
        """Raise on any failure that the drill did not cause."""
        unstruck = len(self.strikes)
        reported = any(
            record["event"] == "error" and record["attempt"] == unstruck
            for record in self.watch.records[-4 * self.settings.ranks :]
        )
        if ended or reported or self.watch.attempt > unstruck:
            self.child.wait(0.5)  # For the other ranks to say what they saw.
            self.watch.update()
            errors = self.watch.errors(unstruck)
            raise RunError(diagnosis(self.settings, errors, self.child, self.folder))
        limit_s = _SILENCE_S + self.settings.timeout_s
        if time.monotonic() - self.watch.heard_at > limit_s:
            raise RunError(
                f"the ranks have done nothing for {format_duration(limit_s)}. Check that "
                f"{self.folder.parent.parent} responds and that memory is not short."
            )

    def _end_frozen_rank(self) -> None:
        """Once a peer has timed out, stand in for torchrun, which would wait 30 s to do this."""
        if self.frozen and self.watch.errors(len(self.strikes) - 1):
            with suppress(psutil.NoSuchProcess):
                self.frozen.kill()
            self.frozen = None

    def _strike_if_due(self) -> None:
        watch, attempt = self.watch, len(self.strikes)
        if attempt == len(self.kills) or watch.attempt != attempt or watch.step >= self.steps:
            return
        if not self.ranks and len(watch.pids) == self.settings.ranks:
            # Only descendants of our own launcher are ever signalled, whatever the notes say.
            ours = {process.pid: process for process in self.child.descendants()}
            self.ranks = {rank: ours[pid] for rank, pid in watch.pids.items() if pid in ours}
        kill = self.kills[attempt]
        since_s = watch.resumed_s if kill.since_resume else watch.began_s
        # No kill comes before the first checkpoint, so that every one tests a resume.
        if kill.rank not in self.ranks or since_s is None or (watch.saved_s or 0) < since_s:
            return
        on_time = time.time() >= since_s + kill.at_s
        training = watch.resumed_s is not None
        last_chance = training and watch.step >= self.steps - self.settings.interval_steps - 1
        if not ((on_time or last_chance) and self._exposed(kill)):
            return
        victim, time_s = self.ranks[kill.rank], time.time()
        try:
            if kill.kind == "freeze":
                victim.suspend()
                self.frozen = victim
            else:
                victim.kill()
        except psutil.NoSuchProcess:
            return  # It died by itself, which the next check reports.
        during: During = "save" if watch.saving else "training" if training else "restart"
        self.strikes.append(Strike(kill, time_s, during, watch.step, not on_time))
        self.ranks = {}

    def _exposed(self, kill: Kill) -> bool:
        """Whether the job is doing what this kind of kill is meant to interrupt."""
        if kill.kind == "mid-save":
            checkpoint = self.folder / f"step-{self.watch.saving}"
            begun = (checkpoint / f"__{kill.rank}_0.distcp").exists()
            return begun and not (checkpoint / ".metadata").exists()
        return kill.kind != "freeze" or self.watch.resumed_s is not None
