"""Costs from a calibration, scaled to a job.

A measured time is split into a fixed part, a part per tensor and a part per byte, in the shares
that the calibration's fit gives; without a fit that passed its check, all of it is per byte. The
last part grows with the bytes that one node moves. A node is taken to move no more a second than
it was seen to, however many ranks it has, and nodes to add up until the store's ceiling.
"""

from dataclasses import dataclass, replace

from goodput.costs.save_costs import Layout, SaveCosts
from goodput.formats.base import Notice
from goodput.formats.calibration import Calibration, CostFit, Measurement, Target, Writers
from goodput.spelling import counted, format_number, format_size

FAR = 4.0
"""The held-out check reaches this many times the size that was fitted."""
MANY_RANKS = 1_000
FLAT_GROWTH = 0.2
"""Nodes that add less than this share of their own bandwidth have met the store's ceiling."""
_CARRIED = ("tmpfs", "warm-cache", "noisy-samples", "incomplete", "small-state")
"""The calibration's warnings that bear on a plan."""


def measured_costs(
    calibration: Calibration,
    layout: Layout | None,
    *,
    target: str | None,
    total_write_bandwidth: float | None,
    total_read_bandwidth: float | None,
) -> list[SaveCosts]:
    """The job's costs in each mode that was measured on `target`, from its largest size."""
    place = calibration.target(target)
    by_size = sorted(calibration.measurements_on(target), key=lambda m: m.size_bytes)
    largest = {measurement.mode: measurement for measurement in by_size}
    modes = dict.fromkeys(m.mode for m in calibration.measurements_on(target))
    runs = [_Run(calibration, place, largest[mode]) for mode in modes]
    if layout is None:
        return [_unscaled(run) for run in runs]
    read_bandwidth = total_read_bandwidth or total_write_bandwidth
    return [_scaled(run, layout, total_write_bandwidth, read_bandwidth) for run in runs]


@dataclass(frozen=True)
class _Run:
    """One measurement, and the ranks that made it."""

    calibration: Calibration
    target: Target
    measurement: Measurement

    @property
    def ranks(self) -> int:
        return self.target.ranks or self.calibration.ranks

    @property
    def nodes(self) -> int:
        return self.target.nodes or self.calibration.nodes

    @property
    def gathers(self) -> bool:
        return self.measurement.mode == "torch-save"

    def __str__(self) -> str:
        ranks = counted(self.ranks, f"{self.calibration.device} rank")
        return f"{format_size(self.measurement.size_bytes)} on {ranks}"


def _as_measured(run: _Run) -> SaveCosts:
    measured = run.measurement
    return SaveCosts(
        mode=measured.mode,
        stall_s=measured.stall_s,
        persist_s=measured.persist_s,
        slowdown=measured.slowdown,
        load_s=measured.load_s,
        slowest_persist_s=max((measured.persist_s, *measured.samples.persist_s)),
        host_memory_bytes=measured.host_memory_bytes,
        basis="measured",
        warnings=_carried_warnings(run),
    )


def _unscaled(run: _Run) -> SaveCosts:
    costs = _as_measured(run)
    unscaled = Notice(
        code="unscaled-calibration",
        message=f"the job's size is not known, so the costs are those of {run}, unscaled. A larger "
        "checkpoint costs more. Give --gpus and --parameters (or job.checkpoint_size).",
    )
    return replace(costs, note=f"{run}, not scaled", warnings=(unscaled, *costs.warnings))


def _scaled(
    run: _Run, layout: Layout, write_bandwidth: float | None, read_bandwidth: float | None
) -> SaveCosts:
    costs = _as_measured(run)
    growth = _growth(run, layout)
    seen_ceiling = None if write_bandwidth else _seen_ceiling(run.target)
    ceiling = write_bandwidth or seen_ceiling
    least_write_s = layout.size_bytes / ceiling if ceiling else 0.0
    least_load_s = layout.size_bytes / read_bandwidth if read_bandwidth else 0.0
    if "async" in costs.mode:
        stall_s = costs.stall_s * growth.copy
        persist_s = max(costs.persist_s * growth.write, least_write_s)
    else:
        persist_s = costs.persist_s * growth.write
        stall_s = max(costs.stall_s * growth.write, least_write_s - persist_s)
    # A write that the store's ceiling holds back is taken to vary as much as the measured ones.
    slowest = (costs.slowest_persist_s or 0.0) / costs.persist_s if costs.persist_s else 1.0
    return replace(
        costs,
        stall_s=stall_s,
        persist_s=persist_s,
        load_s=max(costs.load_s * growth.load, least_load_s),
        slowest_persist_s=persist_s * slowest,
        host_memory_bytes=_host_memory_bytes(run, layout),
        note=_note(run, layout, growth),
        warnings=(
            *_extrapolation_warnings(run, layout, growth),
            *(() if write_bandwidth else _ceiling_warnings(run, layout, seen_ceiling)),
            *costs.warnings,
        ),
    )


@dataclass(frozen=True)
class _Growth:
    """The job's figures over the measured ones."""

    size: float
    """Of the bytes on one node; for `torch-save`, of all bytes."""
    write: float
    load: float
    copy: float


def _growth(run: _Run, layout: Layout) -> _Growth:
    measured, target = run.measurement, run.target
    whole = layout.size_bytes / measured.size_bytes
    if run.gathers:
        return _Growth(whole, whole, whole, whole)
    job_ranks_per_node = min(layout.gpus, layout.gpus_per_node)
    crowding = job_ranks_per_node / (run.ranks / run.nodes)
    per_rank = whole * run.ranks / layout.gpus
    tensors = 1.0
    if layout.tensors_per_rank and measured.tensors_per_rank:
        tensors = layout.tensors_per_rank / measured.tensors_per_rank

    def grown(fit: CostFit | None, bytes_growth: float) -> float:
        if fit is None or not fit.trusted or not measured.tensors_per_rank:
            return bytes_growth
        size_bytes, count = measured.size_bytes / run.ranks, measured.tensors_per_rank
        bytes_s = fit.per_byte_s * size_bytes
        other_s = fit.predict_s(0, count)
        if bytes_growth > 1:
            # The check hardly tests a term that is the lesser part, and this one is multiplied.
            bytes_s = max(bytes_s, other_s)
        job_s = bytes_s * bytes_growth + fit.predict_s(0, count * tensors)
        return job_s / (bytes_s + other_s)

    # Under DDP each rank copies and reads the whole state, and writes only its share.
    replicated = run.calibration.sharding == "ddp"
    copied = whole if replicated else per_rank
    read = per_rank / run.ranks if replicated else per_rank
    node_rate = _node_rate(run, job_ranks_per_node)
    return _Growth(
        size=per_rank * crowding,
        write=grown(target.save_fit, per_rank * crowding / node_rate),
        load=grown(target.load_fit, read * max(crowding, 1.0)),
        copy=grown(target.copy_fit, copied * max(crowding, 1.0)),
    )


def _host_memory_bytes(run: _Run, layout: Layout) -> float | None:
    """One copy of the state that the node stages or gathers, and the rest as so much a rank.

    From a GPU, even `dcp.save` holds a rank's whole share in host memory until its file is closed.
    """
    measured, ranks_per_node = run.measurement, min(layout.gpus, layout.gpus_per_node)
    if measured.host_memory_bytes is None:
        return None

    def copy_bytes(size_bytes: float, ranks: int, on_node: float) -> float:
        if run.gathers:
            return size_bytes
        if "async" not in measured.mode:
            return 0.0 if run.calibration.on_cpu else size_bytes * on_node / ranks
        return size_bytes * on_node / (1 if run.calibration.sharding == "ddp" else ranks)

    measured_copy = copy_bytes(measured.size_bytes, run.ranks, run.ranks / run.nodes)
    rest_per_rank = max(0.0, measured.host_memory_bytes - measured_copy) * run.nodes / run.ranks
    job_copy = copy_bytes(layout.size_bytes, layout.gpus, ranks_per_node)
    return job_copy + rest_per_rank * ranks_per_node


def _node_rate(run: _Run, ranks_per_node: int) -> float:
    """What a node of this many ranks writes a second, over what a measured node wrote."""
    measured_ranks = run.ranks / run.nodes
    if ranks_per_node >= measured_ranks:
        return 1.0
    rates = {w.ranks: w.bytes_per_s for w in run.target.writers if w.nodes == 1}
    fewer = [ranks for ranks in rates if ranks <= ranks_per_node]
    proportional = ranks_per_node / measured_ranks
    if not fewer or round(measured_ranks) not in rates:
        return proportional
    return min(1.0, max(proportional, rates[max(fewer)] / rates[round(measured_ranks)]))


def _seen_ceiling(target: Target) -> float | None:
    """The store's total bandwidth, where the last nodes that joined added next to nothing."""
    by_nodes: dict[int, Writers] = {
        w.nodes: w for w in sorted(target.writers, key=lambda w: (w.nodes, w.ranks))
    }
    if len(by_nodes) < 2:
        return None
    *_, fewer, most = by_nodes.values()
    gained = (most.bytes_per_s / fewer.bytes_per_s - 1) / (most.nodes / fewer.nodes - 1)
    return max(most.bytes_per_s, fewer.bytes_per_s) if gained < FLAT_GROWTH else None


def _reach(run: _Run, growth: _Growth) -> str:
    what = "the size" if run.gathers else "the bytes per node"
    return f"{format_number(growth.size)}x {what}"


def _note(run: _Run, layout: Layout, growth: _Growth) -> str:
    note = f"{run}, scaled to {_reach(run, growth)}"
    if run.gathers:
        return note
    if layout.nodes != run.nodes:
        note += f" and from {counted(run.nodes, 'node')} to {layout.nodes:,}"
    if layout.gpus >= MANY_RANKS > run.ranks:
        note += "; DCP's planning on so many ranks comes on top"
    if layout.tensors_per_rank and not (run.target.save_fit and run.target.save_fit.trusted):
        note += "; tensors_per_rank is not used, for want of a good fit"
    return note


def _extrapolation_warnings(run: _Run, layout: Layout, growth: _Growth) -> tuple[Notice, ...]:
    if 1 / FAR <= growth.size <= FAR:
        return ()
    way_out = (
        "Time one real save, and give it as --stall."
        if run.gathers
        else f"Calibrate with --size {format_size(layout.size_bytes / layout.nodes)} on one of "
        "the job's nodes."
    )
    message = (
        f"costs measured with {run} were scaled to {_reach(run, growth)}. Beyond {FAR:g}x either "
        f"way the scaling is unchecked, and so is the interval. {way_out}"
    )
    return (Notice(code="far-extrapolation", message=message),)


def _ceiling_warnings(run: _Run, layout: Layout, seen: float | None) -> tuple[Notice, ...]:
    if run.gathers or layout.nodes <= run.nodes:
        return ()
    if seen:
        message = (
            f"the store took no more than {format_size(seen)}/s as the calibration's last nodes "
            "joined, so that is taken as its ceiling for writes. If it takes more from "
            f"{layout.nodes:,} nodes, give the tier's total_write_bandwidth. Loads have no "
            "ceiling unless you give total_read_bandwidth."
        )
        return (Notice(code="measured-store-ceiling", message=message),)
    kind = (
        "That holds for a disk in each node; for a shared store, give"
        if run.target.survives == "process"
        else "A shared store has one, and saves would be slower. Give"
    )
    message = (
        f"the calibration ran on {counted(run.nodes, 'node')}, so each of the job's "
        f"{layout.nodes:,} is assumed to write as fast, with no ceiling on the total. {kind} the "
        "tier's total_write_bandwidth."
    )
    return (Notice(code="no-store-ceiling", message=message),)


def _carried_warnings(run: _Run) -> tuple[Notice, ...]:
    warnings = [
        Notice(code=caveat.code, message=caveat.message)
        for caveat in run.calibration.warnings
        if caveat.code in _CARRIED
        and caveat.target in (None, run.target.name)
        and caveat.mode in (None, run.measurement.mode)
    ]
    if run.calibration.on_cpu:
        message = (
            "the costs were measured on CPU ranks, with no copy from a GPU and with training on "
            "the cores that also write, so a GPU job's stall and slowdown will differ. Run "
            "`goodput calibrate` on one of the job's nodes."
        )
        warnings.insert(0, Notice(code="cpu-calibration", message=message))
    return tuple(warnings)
