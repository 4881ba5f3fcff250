"""What it costs for every data-parallel replica to get the checkpoint back."""

from dataclasses import replace

from goodput.costs.hardware import interconnect_note, pass_on_s
from goodput.costs.save_costs import Layout, SaveCosts
from goodput.formats.scenario import Job
from goodput.formats.tier import Tier


def replicas(job: Job) -> int:
    """Without `replica_gpus`, the state is taken to be sharded over the whole job."""
    return job.gpus // job.replica_gpus if job.gpus and job.replica_gpus else 1


def with_reading(costs: SaveCosts, job: Job, tier: Tier, layout: Layout) -> SaveCosts:
    """`costs`, whose load is for reading the checkpoint once, with the replicas' share added.

    `direct`: each replica reads it all, so the store delivers it that many times.
    `broadcast`: it is read once, and each node receives its part of a replica from the others.
    """
    count = replicas(job)
    if count == 1:
        return costs
    if tier.read != "broadcast":
        if costs.mode == "torch-save":  # Each replica has one reader, so only the store limits.
            total = tier.total_read_bandwidth or tier.total_write_bandwidth
            load_s = max(costs.load_s, count * layout.size_bytes / total if total else 0.0)
        else:
            load_s = count * costs.load_s
        return replace(costs, load_s=load_s, note=f"{costs.note}; {count} replicas read directly")
    received_s = pass_on_s(job, layout.size_bytes / max(1.0, layout.nodes / count))
    note = f"{costs.note}; read once and broadcast{interconnect_note(job)}"
    return replace(costs, load_s=costs.load_s + received_s, note=note)
