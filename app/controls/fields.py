"""The fields that the folded forms offer, in a scenario file's own spelling."""

from dataclasses import dataclass

from goodput.formats.fields import MODES, SCOPES
from goodput.scenarios.bundled import profile_names


@dataclass(frozen=True)
class Field:
    """A box to type in or, with `choices`, a list to pick from."""

    path: str
    label: str
    example: str = ""
    choices: tuple[str, ...] = ()


JOB = (
    Field("name", "Name"),
    Field("job.length", "Length", "30d"),
    Field("job.steps", "or steps", "648,000"),
    Field("job.checkpoint_size", "Checkpoint size", "980GB"),
    Field("job.parameters", "or parameters", "70B"),
    Field("job.gpu_hour_price", "Price of a GPU-hour", "2.50"),
    Field("job.start", "Start date", "2027-03-01"),
    Field("job.gpus_per_node", "GPUs per node", "8"),
    Field("job.replica_gpus", "GPUs per replica", "128"),
)
TIER = (
    Field("survives", "Survives the loss of a", choices=SCOPES),
    Field("mode", "Mode", choices=("sync", "async", *MODES)),
    Field("stall", "Stall", "30s"),
    Field("persist", "Persist, in the background", "2m"),
    Field("slowdown", "Slowdown meanwhile", "3%"),
    Field("load", "Load", "1m"),
    Field("interval", "Today's interval", "30m"),
    Field("total_write_bandwidth", "The store's write ceiling", "500GB/s"),
    Field("keep", "Copies kept", "2"),
    Field("max_space", "Most space", "100TB"),
)
SOURCE = (
    Field("mtbf", "MTBF", "3h"),
    Field("gpus", "as seen on this many GPUs", "16,384"),
    Field("per_1000_node_days", "or failures per 1000 node-days", "2.34"),
    Field("afr", "or failures per GPU per year", "9%"),
    Field("profile", "or a published profile", choices=tuple(profile_names())),
    Field("rate_factor", "Times that rate", "1"),
    Field("shape", "Weibull shape", "0.7"),
    Field("scope", "It takes down a", choices=SCOPES),
    Field("detect", "Its own time to detect", "10m"),
    Field("restart", "Its own time to restart", "2m"),
    Field("notice", "Notice", "2m"),
    Field("rollback", "Steps rolled back", "100"),
)
RECOVERY = (
    Field("recovery.detect", "Time to detect a failure", "1m"),
    Field("recovery.spares", "Spare nodes", "16"),
    Field("recovery.repair", "Time to repair a node", "20h"),
    Field("elastic.min_gpus", "Elastic: go on with as few GPUs as", "1,024"),
    Field("elastic.regrow_gpus", "Grow once this many are back", "128"),
)
SCHEDULE = (
    Field("scheduler.time_limit", "Time limit", "24h"),
    Field("scheduler.queue", "Then queue for", "20m"),
    Field("scheduler.maintenance_every", "Maintenance every", "30d"),
    Field("scheduler.maintenance", "Maintenance lasts", "8h"),
    Field("data.stall_share", "Input stalls and stragglers", "2%"),
    Field("data.fast_forward", "Loader fast-forward, per step", "1ms"),
    Field("limits.multiple_of_steps", "Save at multiples of (steps)", "100"),
    Field("limits.work_at_risk", "Most work at risk", "2h"),
    Field("limits.host_memory", "Most host memory per node", "512GB"),
)

NEW_TIERS = {
    "local": {"survives": "process", "stall": "2s", "persist": "20s", "load": "20s"},
    "peer": {"survives": "node", "stall": "2s", "persist": "10s", "load": "10s"},
    "remote": {"survives": "cluster", "stall": "30s", "persist": "5m", "load": "5m"},
}
NEW_SOURCES = {
    "hang": {"mtbf": "1d", "scope": "process", "detect": "10m"},
    "preemption": {"mtbf": "12h", "notice": "2m"},
    "loss spike": {"mtbf": "7d", "rollback": "100"},
    "outage": {"mtbf": "30d", "scope": "cluster", "restart": "1h"},
}
"""Figures to start from. Like all that is typed, a plan marks them as assumed."""
