"""A calibration, written out for people."""

from collections.abc import Iterator

from goodput.formats.calibration import Calibration, CostFit, Measurement, Target
from goodput.plaintext import labelled, table
from goodput.spelling import counted, format_duration, format_size

_SURVIVES = {
    "process": "taken to be lost with its node",
    "node": "taken to outlive a node",
    "cluster": "taken to outlive any failure",
}


def report(calibration: Calibration) -> str:
    """The measurements of each target, and how they were made."""
    sections = [labelled([("Measured", _headline(calibration))])]
    for name in calibration.target_names or (None,):
        measurements = calibration.measurements_on(name)
        sections += _section(calibration.target(name), measurements, calibration.nodes)
    return "\n\n".join(filter(None, (*sections, labelled(_closing_rows(calibration)))))


def _headline(calibration: Calibration) -> str:
    size = format_size(max(measurement.size_bytes for measurement in calibration.measurements))
    ranks = counted(calibration.ranks, "CPU rank" if calibration.on_cpu else "GPU")
    nodes = f" over {calibration.nodes:,} nodes" if calibration.nodes > 1 else ""
    torch = calibration.torch_version and f"torch {calibration.torch_version}"
    how = (calibration.device_name, calibration.backend, calibration.sharding.upper(), torch)
    return f"{size} on {ranks}{nodes} ({', '.join(filter(None, how))})"


def _closing_rows(calibration: Calibration) -> Iterator[tuple[str, str]]:
    if calibration.restart_s is not None:
        phases = ", ".join(
            f"{phase.replace('_', ' ')} {format_duration(seconds)}"
            for phase, seconds in calibration.restart_phases_s.items()
            if phase != "load"
        )
        restart = f"{format_duration(calibration.restart_s)} from process start, without the load"
        yield "Restart", f"{restart}{phases and f' ({phases})'}. A scheduler's delay comes on top."
    pinned = (m.staging for m in calibration.measurements if m.mode == "dcp-async-pinned")
    if staging := next(pinned, None):  # It depends on torch's version.
        yield "Staging", f"dcp-async-pinned: {staging}"
    reasons: dict[str, dict[str, None]] = {}
    for skipped in calibration.skipped:
        where = f" on {skipped.target}" if len(calibration.targets) > 1 else ""
        reasons.setdefault(skipped.reason, {})[skipped.mode + where] = None
    for index, (reason, what) in enumerate(reasons.items()):
        yield "" if index else "Skipped", f"{', '.join(what)}: {reason}"
    counts = sorted({len(measurement.samples.stall_s) for measurement in calibration.measurements})
    if not counts[0]:  # Written by hand, so nothing is known of its method.
        return
    saves = counted(counts[-1], "steady save")
    basis = (
        f"Medians of {f'{counts[0]} to ' * (len(counts) > 1)}{saves} in a running training "
        "loop, on the slowest rank; ± is the standard deviation. Every restore matched the "
        "saved state."
    )
    yield "Basis", basis


def _section(target: Target, measurements: tuple[Measurement, ...], nodes: int) -> list[str]:
    facts = [target.file_system, _SURVIVES.get(target.survives or "")]
    if (target.nodes or nodes) < nodes:
        facts.append(
            f"not shared, so only the first node's {format_size(measurements[0].size_bytes)}"
        )
    title = ", ".join(filter(None, (f"{target.name}: {target.path}", *facts)))
    if target.path in (None, target.name):
        title = ", ".join(filter(None, (target.name, *facts)))
    steady = [("Mode", "Stall", "Persist", "Slowdown", "Cold load")]
    others = [("Mode", "First stall", "First persist", "Host memory")]
    for m in measurements:
        stall, load = _varying(m.stall_s, m.spread.stall), _varying(m.load_s, m.spread.load)
        persist = _varying(m.persist_s, m.spread.persist)
        steady.append((m.mode, stall, persist, f"{m.slowdown:.0%}" if m.persist_s else "-", load))
        first = (m.first.stall_s, m.first.persist_s) if m.first else (0.0, 0.0)
        memory = "unknown" if m.host_memory_bytes is None else format_size(m.host_memory_bytes)
        others.append((m.mode, _varying(first[0], None), _varying(first[1], None), memory))
    parts = [
        labelled([("Target", title)]),
        table(steady),
        table(others) if any(m.first or m.host_memory_bytes for m in measurements) else "",
        labelled(_studies(target)),
    ]
    return [part for part in parts if part]


def _varying(seconds: float, spread: float | None) -> str:
    if not seconds:
        return "-"
    return format_duration(seconds) + ("" if spread is None else f" ±{spread:.0%}")


def _studies(target: Target) -> Iterator[tuple[str, str]]:
    for label, fit in (("Save fit", target.save_fit), ("Load fit", target.load_fit)):
        if fit:
            yield label, _formula(fit)
    if target.writers:
        rates = (f"{format_size(w.bytes_per_s)}/s from {w.ranks:,}" for w in target.writers)
        yield "Writers", ", ".join(rates)
    if reads := target.reads:
        direct, broadcast = format_duration(reads.direct_s), format_duration(reads.broadcast_s)
        replicas = f"{format_size(reads.size_bytes)} to every rank"
        yield "Replicas", f"{replicas}: {direct} direct, {broadcast} by broadcast"
    if fewer := target.fewer_ranks:
        yield (
            "Reshard",
            f"a load onto {counted(fewer.ranks, 'rank')} takes {format_duration(fewer.load_s)}",
        )


def _formula(fit: CostFit) -> str:
    return (
        f"{format_duration(fit.fixed_s)} + {format_duration(1e9 * fit.per_byte_s)} per GB + "
        f"{format_duration(fit.per_tensor_s)} per tensor, on each rank; held-out error "
        f"{fit.held_out_error:+.0%} at 4x the size"
    )
