"""A drill from start to end: measure, predict, kill, compare."""

import datetime
import importlib.util
import os
import platform
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from goodput.calibrating.interrupts import interruptible
from goodput.calibrating.machine import (
    PROCESS_BYTES,
    free_memory_bytes,
    processor_name,
    torch_version,
)
from goodput.calibrating.processes import require_torch
from goodput.calibrating.workfolder import work_folder
from goodput.checkpoints import inspect_checkpoint
from goodput.drilling import accounting
from goodput.drilling.costs import measure_costs
from goodput.drilling.kills import Kill, costing_kills
from goodput.drilling.prediction import predict
from goodput.drilling.result import Drill, Machine
from goodput.drilling.settings import BYTES_PER_PARAMETER, KEEP, Settings
from goodput.drilling.supervising import ENDLESS_STEPS, Run, run_job
from goodput.drilling.verdicts import verdicts
from goodput.errors import InputError, RunError, located
from goodput.formats.base import validate
from goodput.quantities import parse_duration
from goodput.spelling import format_size
from goodput.version import VERSION

_FLAGS = {name: f"--{name.replace('_', '-')}" for name in Settings.model_fields}
_STAGES = ("Measuring costs", "Judged run", "Undisturbed run")


def drill(
    *,
    kills: int = 20,
    seed: int = 0,
    mode: str = "dcp-async-thread",
    ranks: int = 2,
    parameters: int | str = "4M",
    step_time: str = "0.2s",
    interval_steps: int = 10,
    timeout: str = "5s",
    loader_state: bool = True,
    path: str | os.PathLike[str] | None = None,
    on_progress: Callable[[str], None] | None = None,
    on_result: Callable[[Drill], None] | None = None,
) -> Drill:
    """Run the example training loop three times, in a new folder under `path` that is removed.

    The first run is short and measures costs, from which the simulator predicts the second. The
    second meets the kills. The third is undisturbed, and gives the weights to compare.
    `on_result` gets the result so far after each, so that a failure or Ctrl-C loses none of it.
    """
    with located("--step-time"):
        step_time_s = parse_duration(step_time)
    with located("--timeout"):
        timeout_s = parse_duration(timeout)
    asked = {"kills": kills, "seed": seed, "mode": mode, "ranks": ranks, "parameters": parameters}
    asked |= {"step_time_s": step_time_s, "interval_steps": interval_steps}
    asked |= {"timeout_s": timeout_s, "loader_state": loader_state}
    settings = validate(Settings, asked, _FLAGS)
    require_torch("drill")
    if importlib.util.find_spec("torchdata") is None:
        raise InputError("goodput drill needs torchdata. Install it: `pip install torchdata`.")
    with interruptible(), work_folder(path) as storage, work_folder(None) as scratch:
        _check_room(settings, storage)
        try:
            return _stages(settings, storage, scratch, on_progress or _quiet, on_result or _quiet)
        except OSError as error:
            raise RunError(f"cannot use {error.filename or scratch}: {error.strerror}.") from None


def _quiet(_: object) -> None:
    pass


def _stages(
    settings: Settings,
    storage: Path,
    scratch: Path,
    on_progress: Callable[[str], None],
    on_result: Callable[[Drill], None],
) -> Drill:
    folder = storage / "checkpoints"

    def run(name: str, settings: Settings, kills: Sequence[Kill], steps: int) -> Run:
        shutil.rmtree(folder, ignore_errors=True)
        title = f"[{_STAGES.index(name) + 1}/{len(_STAGES)}] {name}"
        on_progress(f"{title}: starting the ranks")
        return run_job(
            settings,
            kills,
            steps,
            scratch=scratch / name.replace(" ", "-"),
            folder=folder,
            report=lambda state: on_progress(f"{title}: {state}"),
        )

    machine = _machine()
    costs = measure_costs(run("Measuring costs", settings, costing_kills(settings), ENDLESS_STEPS))
    prediction = predict(settings, costs)
    steps, simulated = prediction.steps, prediction.timeline
    result = Drill(
        predicted_goodput=simulated.ledger_s["productive"] / simulated.wall_s,
        predicted_wall_s=simulated.wall_s,
        predicted_ledger_s=simulated.ledger_s,
        steps=steps,
        size_bytes=inspect_checkpoint(folder).size_bytes,
        costs=costs,
        settings=settings,
        scenario=prediction.scenario,
        machine=machine,
        date=datetime.date.today(),
    )
    on_result(result)

    judged = run("Judged run", settings, prediction.kills, steps)
    audited = accounting.audit_run(judged, steps)
    result = result.model_copy(
        update={
            "kills": len(judged.strikes),
            "measured_goodput": audited.goodput,
            "measured_wall_s": audited.wall_s,
            "measured_ledger_s": audited.ledger_s,
            "repeated_batches": accounting.repeated_batches(judged),
            "history": accounting.kills_made(judged, prediction.landings_s),
        }
    )
    warnings = (*inspect_checkpoint(folder).warnings, *verdicts(result, judged))
    result = result.model_copy(update={"warnings": warnings})
    on_result(result)

    # Neither paced nor saving, so this also shows that saving leaves the training alone.
    plain = settings.model_copy(update={"step_time_s": 0.0, "interval_steps": steps})
    undisturbed = run("Undisturbed run", plain, (), steps)
    identical = accounting.final_weights(judged) == accounting.final_weights(undisturbed)
    result = result.model_copy(update={"weights_identical": identical, "complete": True})
    on_result(result)
    return result


def _check_room(settings: Settings, storage: Path) -> None:
    size_bytes = settings.parameters * BYTES_PER_PARAMETER
    needed, free = (KEEP + 1) * size_bytes + 1_000_000, shutil.disk_usage(storage).free
    if needed > free:
        raise InputError(
            f"{storage.parent} has {format_size(free)} free, and the drill's checkpoints need "
            f"{format_size(needed)}. Free some space, name another folder with --path, or lower "
            "--parameters."
        )
    # Each rank holds the state, a staged copy of it, and gradients with their buckets.
    memory_bytes = settings.ranks * (PROCESS_BYTES["cpu"] + 3 * size_bytes)
    if memory_bytes > (available := free_memory_bytes()):
        raise InputError(
            f"{settings.ranks} ranks need about {format_size(memory_bytes)} of memory, and "
            f"{format_size(available)} is available. Lower --ranks or --parameters."
        )


def _machine() -> Machine:
    return Machine(
        cpu=processor_name(),
        cores=os.cpu_count() or 1,
        memory_bytes=psutil.virtual_memory().total,
        system=f"{platform.system()} {platform.machine()}",
        python=platform.python_version(),
        torch=torch_version() or "unknown",
        goodput=VERSION,
        load_average=os.getloadavg()[0],
    )
