"""From the ranks' raw timings to a calibration."""

from collections.abc import Mapping, Sequence
from datetime import date
from statistics import mean, median, stdev
from typing import Any

from goodput.calibrating.caveats import caveats
from goodput.calibrating.fitting import fit_sweep
from goodput.calibrating.machine import torch_version
from goodput.calibrating.places import Place
from goodput.calibrating.protocol import Case, ModeSamples, Outcome
from goodput.calibrating.request import Setup
from goodput.formats.calibration import (
    Calibration,
    FirstSave,
    Measurement,
    Samples,
    Skipped,
    Spread,
    Target,
)
from goodput.formats.fields import MODES

MAX_SLOWDOWN = 0.99


def summarise(
    setup: Setup,
    places: Sequence[Place],
    outcomes: Mapping[Case, Outcome],
    unshared: Sequence[str],
    *,
    complete: bool,
) -> Calibration | None:
    """The calibration, or None where no mode was measured."""
    timed = {
        case: samples
        for place in places
        for mode in MODES
        if (samples := outcomes.get(case := Case(kind=mode, target=place.name), Outcome()).mode)
    }
    if not timed:
        return None
    restarts = (o.restart_phases_s for o in outcomes.values() if o.restart_phases_s)
    phases_s: dict[str, float] = next(restarts, {})
    calibration = Calibration(
        device=setup.device,
        ranks=setup.ranks,
        nodes=setup.nodes,
        device_name=setup.gpu.name if setup.gpu else None,
        backend="nccl" if setup.gpu else "gloo",
        sharding=setup.sharding,
        torch_version=torch_version(),
        measured_on=date.today(),
        complete=complete,
        measurements=tuple(measurement_of(case, samples) for case, samples in timed.items()),
        skipped=tuple(
            Skipped(mode=case.kind, target=case.target, reason=outcome.skipped)
            for case, outcome in outcomes.items()
            if outcome.skipped and case.kind != "prepare"
        ),
        targets=tuple(_target(p, setup, outcomes, p.name in unshared) for p in places),
        restart_s=sum(phases_s.values()) - phases_s["load"] if phases_s else None,
        restart_phases_s=phases_s,
    )
    cached = {
        place.name: max(
            (s.cached_share for c, s in timed.items() if c.target == place.name), default=0
        )
        for place in places
    }
    return calibration.model_copy(update={"warnings": caveats(calibration, cached)})


def measurement_of(case: Case, raw: ModeSamples) -> Measurement:
    """Medians of the steady saves.

    Training at speed 1 - s for `persist` seconds loses s x `persist` seconds. So a save's slowdown
    is the time that its steps took beyond undisturbed ones, over its persist.
    """
    first, *steady = raw.saves
    step_s = median(raw.step_s)
    samples = Samples(
        stall_s=tuple(save.stall_s for save in steady),
        persist_s=tuple(save.persist_s for save in steady),
        slowdown=tuple(
            (save.steps_s - save.steps * step_s) / save.persist_s if save.persist_s else 0.0
            for save in steady
        ),
        load_s=raw.load_s,
    )
    mode: Any = case.kind
    return Measurement(
        mode=mode,
        target=case.target,
        size_bytes=raw.size_bytes,
        tensors_per_rank=raw.tensors_per_rank,
        stall_s=median(samples.stall_s),
        persist_s=median(samples.persist_s),
        slowdown=min(max(median(samples.slowdown), 0.0), MAX_SLOWDOWN),
        load_s=median(samples.load_s),
        host_memory_bytes=raw.host_memory_bytes,
        step_s=step_s,
        delete_s=median(raw.delete_s),
        staging=raw.staging,
        first=FirstSave(stall_s=first.stall_s, persist_s=first.persist_s),
        spread=Spread(
            stall=_spread(samples.stall_s),
            persist=_spread(samples.persist_s),
            load=_spread(samples.load_s),
        ),
        samples=samples,
    )


def _spread(samples: Sequence[float]) -> float | None:
    return stdev(samples) / mean(samples) if len(samples) > 1 and mean(samples) else None


def _target(place: Place, setup: Setup, outcomes: Mapping[Case, Outcome], unshared: bool) -> Target:
    own = {case.kind: outcome for case, outcome in outcomes.items() if case.target == place.name}
    nothing = Outcome()
    sweep = own.get("sweep", nothing).sweep
    survives = place.survives
    if unshared:
        survives = "process"
    elif survives is None and setup.nodes > 1:
        survives = "cluster"
    return Target(
        name=place.name,
        path=place.path,
        file_system=place.file_system,
        survives=survives,
        ranks=setup.ranks_per_node if unshared else setup.ranks,
        nodes=1 if unshared else setup.nodes,
        save_fit=fit_sweep(sweep, "save_s"),
        load_fit=fit_sweep(sweep, "load_s"),
        copy_fit=fit_sweep(sweep, "copy_s"),
        sweep=sweep,
        writers=own.get("writers", nothing).writers,
        fewer_ranks=own.get("fewer-ranks", nothing).fewer_ranks,
        reads=own.get("reads", nothing).reads,
    )
