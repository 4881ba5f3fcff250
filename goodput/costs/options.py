"""The ways to save to a tier, each with its costs for this job."""

from dataclasses import replace

from goodput.costs.hardware import hardware_costs, sharded_load_s
from goodput.costs.measured import measured_costs
from goodput.costs.reading import with_reading
from goodput.costs.save_costs import Layout, SaveCosts
from goodput.errors import InputError
from goodput.formats.scenario import Job
from goodput.formats.tier import Tier


def layout_of(job: Job) -> Layout | None:
    """None unless the scenario gives both the job's size and the checkpoint's."""
    if not (job.size_bytes and job.gpus and job.nodes):
        return None
    return Layout(job.size_bytes, job.gpus, job.gpus_per_node, job.nodes, job.tensors_per_rank)


def save_options(job: Job, tier: Tier) -> list[SaveCosts]:
    """One for each mode that the planner may pick. Times in the tier override derived ones."""
    layout = layout_of(job)
    if tier.read and not job.replica_gpus:
        raise InputError(f"read: {tier.read} needs the size of a replica. Add job.replica_gpus.")
    reads = bool(tier.read_bandwidth or tier.total_read_bandwidth)
    if tier.calibration:
        options = measured_costs(
            tier.calibration,
            layout,
            target=tier.target,
            total_write_bandwidth=tier.total_write_bandwidth,
            total_read_bandwidth=tier.total_read_bandwidth,
        )
    elif tier.has_bandwidths and layout:
        options = hardware_costs(job, tier, layout)
    elif not layout and (tier.has_bandwidths or reads):
        raise InputError(
            "costs from bandwidths need the job's size and the checkpoint's. Give job.gpus, and "
            "job.parameters or job.checkpoint_size."
        )
    else:
        options = [_given(tier, layout)]
    if layout and (tier.calibration or tier.has_bandwidths or reads):
        options = [with_reading(costs, job, tier, layout) for costs in options]
    options = [_draining(options)] if tier.drains_from else _in_mode(options, tier)
    return [_overridden(costs, tier) for costs in options]


def _given(tier: Tier, layout: Layout | None) -> SaveCosts:
    mode = tier.mode or ("async" if tier.persist_s else "sync")
    staged = layout.size_bytes / layout.nodes if layout and "async" in mode else None
    load_s = sharded_load_s(tier, layout) if layout else 0.0
    return SaveCosts(mode, tier.stall_s or 0.0, load_s=load_s, host_memory_bytes=staged)


def _draining(options: list[SaveCosts]) -> SaveCosts:
    """A drain takes as long as the quickest whole write, and stages nothing."""
    quickest = min(options, key=lambda costs: costs.stall_s + costs.persist_s)
    return replace(
        quickest,
        mode="drain",
        stall_s=0.0,
        persist_s=quickest.stall_s + quickest.persist_s,
        slowdown=0.0,
        slowest_persist_s=None,
        host_memory_bytes=None,
    )


def _in_mode(options: list[SaveCosts], tier: Tier) -> list[SaveCosts]:
    mode = tier.mode
    if mode is None and (tier.persist_s or (tier.slowdown and tier.stall_s is not None)):
        return [costs for costs in options if costs.asynchronous] or options
    if mode is None and tier.stall_s is not None and len(options) > 1:
        # The stall would be the same in every mode, and the one with no write after it would win.
        return [costs for costs in options if not costs.asynchronous] or options
    if mode is None:
        return options
    alike = [costs for costs in options if costs.asynchronous == ("async" in mode)]
    if not tier.calibration:
        return [replace(costs, mode=mode) for costs in alike]
    if chosen := [costs for costs in alike if mode in (costs.mode, "sync", "async")]:
        return chosen
    skipped = next((s.reason for s in tier.calibration.skipped if s.mode == mode), None)
    raise InputError(
        f"the calibration has no measurement of mode {mode}{f' ({skipped})' if skipped else ''}. "
        f"Choose from: {', '.join(costs.mode for costs in options)}."
    )


def _overridden(costs: SaveCosts, tier: Tier) -> SaveCosts:
    persist_s = costs.persist_s if tier.persist_s is None else tier.persist_s
    return replace(
        costs,
        stall_s=costs.stall_s if tier.stall_s is None else tier.stall_s,
        persist_s=persist_s,
        slowdown=costs.slowdown if tier.slowdown is None or not persist_s else tier.slowdown,
        load_s=costs.load_s if tier.load_s is None else tier.load_s,
        slowest_persist_s=costs.slowest_persist_s if tier.persist_s is None else None,
    )
