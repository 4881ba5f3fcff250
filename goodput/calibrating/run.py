"""A whole calibration: check, measure, clean up, and keep what was measured."""

import itertools
import os
import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from goodput.calibrating import checks, s3
from goodput.calibrating.interrupts import Interrupted, interruptible, uninterrupted
from goodput.calibrating.machine import find_gpus, free_memory_bytes
from goodput.calibrating.places import Place, parse_places
from goodput.calibrating.processes import require_torch
from goodput.calibrating.protocol import OUT_OF_TIME, Case, Device, Order, Outcome
from goodput.calibrating.request import Request, Setup, choose_ranks, list_cases, set_up
from goodput.calibrating.seat import Seat, find_seat
from goodput.calibrating.summary import summarise
from goodput.calibrating.supervising import Harvest, Progress, run_ranks
from goodput.calibrating.workfolder import MARKER, work_folder
from goodput.errors import InputError, RunError, located
from goodput.files.atomic import check_writable
from goodput.formats.calibration import Calibration, Caveat

_PREFIX = "goodput-calibrate-"
_WRAP_UP_S = 3.0
_WRAP_UP_SHARE = 0.04
"""Of a budget, both are set aside for ending the ranks, cleaning up and fitting."""


def calibrate(
    path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    output: str | os.PathLike[str] | None = None,
    on_progress: Progress | None = None,
    **flags: Any,
) -> Calibration | None:
    """Time real saves and restores in `path`. `flags` are those of `goodput calibrate`.

    The result is written to `output`, and so are the finished measurements of a run that ends in
    a `RunError` or a `KeyboardInterrupt`. Of the processes that srun or torchrun started, only the
    first gets the result, and the others None.
    """
    started = time.monotonic()
    request = Request.of(path=path, **flags)
    with located("--path"):
        places = parse_places(request.path)
    require_torch("calibrate")
    with interruptible():
        seat = find_seat()
        if seat.leads and output is not None:
            check_writable(output)
        gpus = () if request.device == "cpu" else find_gpus()
        ranks_per_node = choose_ranks(request, seat, gpus)
        if not seat.leads:
            _follow(seat, "cuda" if gpus else "cpu", ranks_per_node)
            return None
        setup = set_up(request, seat.nodes, ranks_per_node, gpus)
        deadline = None
        if request.budget:
            deadline = started + (1 - _WRAP_UP_SHARE) * request.budget - _WRAP_UP_S
        return _Lead(request, places, setup, seat, output).run(deadline, on_progress or _quiet)


def free_path(wanted: str | os.PathLike[str]) -> Path:
    """`wanted`, or the same name with a number if there is such a file."""
    path = Path(wanted).expanduser()
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(p for p in itertools.chain([path], numbered) if not os.path.lexists(p))


def _quiet(_: str) -> None:
    pass


def _follow(seat: Seat, device: Device, ranks_per_node: int) -> None:
    harvest = Harvest()
    try:
        run_ranks(None, seat, device, ranks_per_node, harvest, _quiet)
    finally:
        if harvest.started and not harvest.finished:
            for folder in harvest.started.folders.values():
                with uninterrupted(), suppress(Exception):
                    _remove_if_abandoned(folder)


def _remove_if_abandoned(folder: str) -> None:
    """A rank that was still saving may have made a work folder again, after it was removed."""
    if not Path(folder).name.startswith(_PREFIX):
        return
    if s3.is_s3(folder):
        if not s3.file_system().exists(f"{folder}/{MARKER}"):
            s3.clear(folder)
    elif not Path(folder, MARKER).exists():
        shutil.rmtree(folder, ignore_errors=True)


class _Lead:
    """The process that answers for the run."""

    def __init__(
        self,
        request: Request,
        places: Sequence[Place],
        setup: Setup,
        seat: Seat,
        output: str | os.PathLike[str] | None,
    ) -> None:
        self._request, self._places, self._setup, self._seat = request, places, setup, seat
        self._output = output
        self._harvest = Harvest()
        self._left_behind: list[str] = []
        free_bytes = free_memory_bytes()
        checks.check_memory(setup, places, free_bytes)
        unfit = checks.unfit_modes(setup, places, free_bytes)
        asked = list_cases(request, places)
        self._unfit = {c: Outcome(skipped=unfit[c.kind]) for c in asked if c.kind in unfit}
        self._cases = tuple(case for case in asked if case not in self._unfit)
        if not any(case.kind in request.modes for case in self._cases):
            raise InputError(f"no mode can run here. {_reasons(self._unfit)} Choose another.")

    def run(self, deadline: float | None, progress: Progress) -> Calibration:
        try:
            self._measure(deadline, progress)
        except Interrupted as interrupted:
            interrupted.add_note(self._rescue())
            raise
        except RunError as error:
            raise RunError(f"{error} {self._rescue()}") from None
        with uninterrupted():
            calibration = self._summary(OUT_OF_TIME, complete=True)
            if calibration is None:
                reasons = _reasons(self._outcomes(OUT_OF_TIME))
                way_out = " Give a longer --budget, or a smaller --size." * (OUT_OF_TIME in reasons)
                raise RunError(f"no mode was measured. {reasons}{way_out}")
            if self._output is not None:
                calibration.save(self._output)
        return calibration

    def _measure(self, deadline: float | None, progress: Progress) -> None:
        setup = self._setup
        with ExitStack() as stack:
            order = Order(
                device=setup.device,
                sharding=setup.sharding,
                size_bytes=setup.size_bytes,
                layers=setup.layers,
                repeats=self._request.repeats,
                folders={place.name: self._enter(stack, place) for place in self._places},
                cases=self._cases,
                deadline=deadline,
            )
            progress(f"Starting {setup}")
            try:
                run_ranks(
                    order, self._seat, setup.device, setup.ranks_per_node, self._harvest, progress
                )
            except OSError as error:
                raise RunError(
                    f"the ranks could not be run: {error}. Check that TMPDIR is a local folder "
                    "with free space."
                ) from None

    def _enter(self, stack: ExitStack, place: Place) -> str:
        if s3.is_s3(place.path):
            return stack.enter_context(s3.work_prefix(place.path, _PREFIX, self._left_behind))
        made: list[Path] = []
        stack.callback(lambda: self._left_behind.extend(str(f) for f in made if os.path.lexists(f)))
        made.append(stack.enter_context(work_folder(place.path, _PREFIX)))
        checks.check_space(place, made[0], self._setup)
        (made[0] / MARKER).touch()
        return str(made[0])

    def _outcomes(self, missing_because: str) -> dict[Case, Outcome]:
        missing = Outcome(skipped=missing_because)
        reported = self._harvest.outcomes
        return self._unfit | {c: reported.get(i, missing) for i, c in enumerate(self._cases)}

    def _summary(self, missing_because: str, *, complete: bool) -> Calibration | None:
        unshared = self._harvest.started.unshared if self._harvest.started else ()
        outcomes = self._outcomes(missing_because)
        calibration = summarise(self._setup, self._places, outcomes, unshared, complete=complete)
        if calibration and self._left_behind:
            left = Caveat(code="files-left", message=self._left_behind_text())
            return calibration.model_copy(update={"warnings": (*calibration.warnings, left)})
        return calibration

    def _left_behind_text(self) -> str:
        return " ".join(f"{f} could not be removed. Delete it." for f in self._left_behind)

    def _rescue(self) -> str:
        """Keep what was finished, never in place of an earlier file, and say where."""
        with uninterrupted():
            calibration = self._summary("the run ended before it", complete=False)
            text = "No measurement had finished."
            if calibration and self._output is None:
                text = "Give an output file to keep the finished measurements of such a run."
            elif calibration and self._output is not None:
                path = free_path(self._output)
                try:
                    calibration.save(path)
                    text = f"The finished measurements are in {path}."
                except InputError as error:
                    text = f"The finished measurements follow, as {error}\n{calibration.to_json()}"
        return f"{text} {self._left_behind_text()}".strip()


def _reasons(outcomes: dict[Case, Outcome]) -> str:
    reasons = {
        o.skipped: f"{case.kind}: {o.skipped}."
        for case, o in reversed(outcomes.items())
        if o.skipped
    }
    return " ".join(reversed(reasons.values()))
