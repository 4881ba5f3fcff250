"""What to fix first: changes to the system, each planned anew and ranked by its gain.

Where a change needs a figure that the scenario lacks, its description states the assumption.
"""

from collections.abc import Iterator

from goodput.costs.hardware import ASSUMED_COPY_BANDWIDTH, pass_on_s
from goodput.costs.options import layout_of
from goodput.costs.reading import replicas
from goodput.engines.setup import NODE, NONE, PROCESS
from goodput.errors import InputError
from goodput.formats.fields import SCOPES
from goodput.formats.plan import Lever, Spares
from goodput.planner.baseline import Baseline
from goodput.planner.variations import Settings, failure_rate_times, recovery_changed
from goodput.scenarios.loading import changed
from goodput.spelling import counted, format_duration
from goodput.system.system import System

Change = tuple[str, str, Settings]
"""A stable name, a description, and the settings that make the change."""

ASYNC_STALL_SHARE = 0.1
ASSUMED_SLOWDOWN = "3%"
SHORT_DETECT_S = 60.0
LOCAL_DISK_BANDWIDTH = 2e9


def rank_levers(base: Baseline, spares: Spares | None) -> tuple[Lever, ...]:
    """Every change that applies to the scenario and fits its limits, the largest gain first."""
    levers = []
    for change, description, settings in _changes(base, spares):
        try:
            other = base.alternative(System(changed(base.system.scenario, settings)))
        except InputError:  # The scenario's limits, or its calibration, rule it out.
            continue
        gains = other.gain_over(base)
        levers.append(Lever(change=change, description=description, settings=settings, **gains))
    return tuple(sorted(levers, key=lambda lever: -lever.goodput_gain))


def _changes(base: Baseline, spares: Spares | None) -> Iterator[Change]:
    scenario = base.system.scenario
    changes = [
        *_go_async(base),
        *_add_tier(base, "add-local-tier", "local", PROCESS, "a local-disk tier"),
        *_add_tier(base, "add-peer-tier", "peer", NODE, "a peer-memory tier"),
        *_nodes(base, spares),
        (
            "shorten-watchdog",
            f"detect every failure within {format_duration(SHORT_DETECT_S)}",
            recovery_changed(scenario, "detect", lambda seconds: min(seconds, SHORT_DETECT_S)),
        ),
        (
            "restart-faster",
            "restart in half the time",
            recovery_changed(scenario, "restart", lambda seconds: seconds / 2),
        ),
        (
            "broadcast-reads",
            "read once and broadcast to the replicas",
            {
                f"tiers.{index}.read": "broadcast"
                for index, tier in enumerate(scenario.tiers)
                if replicas(scenario.job) > 1 and tier.read != "broadcast" and tier.load_s is None
                if tier.calibration or tier.has_bandwidths
            },
        ),
        (
            "save-loader-state",
            "save the data loader's position",
            {"data.fast_forward": "0s"} if scenario.data.fast_forward_s else {},
        ),
        ("halve-failure-rate", "halve the failure rate", failure_rate_times(scenario, 0.5)),
    ]
    return (change for change in changes if change[2])


def _go_async(base: Baseline) -> Iterator[Change]:
    settings: Settings = {}
    assumed = []
    for choice in base.choices:
        tier, costs = choice.tier, choice.costs
        place = f"tiers.{base.system.scenario.tiers.index(tier)}"
        if costs.asynchronous or not costs.stall_s:
            continue
        if tier.stall_s is None:
            settings |= {f"{place}.mode": "async"} if tier.mode else {}
            continue
        stall_s = min(costs.stall_s, max(ASYNC_STALL_SHARE * costs.stall_s, _copy_s(base) or 0))
        times = {"stall": _rounded(stall_s), "persist": _rounded(costs.stall_s)}
        keys = {"mode": "async", **times, "slowdown": ASSUMED_SLOWDOWN}
        settings |= {f"{place}.{key}": value for key, value in keys.items()}
        assumed.append(format_duration(stall_s))
    basis = f" (assuming stall {' and '.join(assumed)}, slowdown {ASSUMED_SLOWDOWN})"
    yield "go-async", f"save asynchronously{basis if assumed else ''}", settings


def _add_tier(base: Baseline, change: str, name: str, scope: int, words: str) -> Iterator[Change]:
    scenario = base.system.scenario
    helps = any(kind.scope <= scope for kind in base.system.hazards.kinds)
    if not helps or any(t.survives == SCOPES[scope] or t.name == name for t in scenario.tiers):
        return
    stall_s, move_s = 2.0, 20.0 if scope == PROCESS else 5.0
    if layout := layout_of(scenario.job):
        node_bytes = layout.size_bytes / layout.nodes
        stall_s = 1.0 + (_copy_s(base) or 0.0)
        to_disk_s, to_peer_s = (
            node_bytes / LOCAL_DISK_BANDWIDTH,
            pass_on_s(scenario.job, node_bytes),
        )
        move_s = 1.0 + (to_disk_s if scope == PROCESS else to_peer_s)
        if scope == NODE and layout.nodes == 1:
            return
    times = {"stall": _rounded(stall_s), "persist": _rounded(move_s), "load": _rounded(move_s)}
    tier = {"survives": SCOPES[scope], **times, "slowdown": ASSUMED_SLOWDOWN}
    basis = f"stall {format_duration(stall_s)}, persist and load {format_duration(move_s)}"
    if all(kind.scope <= scope for kind in base.system.hazards.kinds):
        basis += ", and that it survives every failure"
    yield change, f"add {words} (assuming {basis})", {f"tiers.{name}": tier}


def _nodes(base: Baseline, spares: Spares | None) -> Iterator[Change]:
    scenario, job = base.system.scenario, base.system.job
    if job.spares == NONE or not scenario.job.gpus:
        return
    if spares and spares.recommended > job.spares:
        words = f"hold {counted(spares.recommended, 'spare node')}"
        yield "add-spares", words, {"recovery.spares": spares.recommended}
    if not scenario.elastic and job.nodes >= 2 * job.replica_nodes:
        # A restart to grow pays if the GPUs it adds make up for it before the next failure.
        cost_s = job.restart_s + base.choices[-1].costs.load_s
        share = min(0.5, cost_s / (base.system.hazards.mtbf_s or base.system.length_s))
        gpus = scenario.job.gpus
        settings = {"elastic.min_gpus": gpus // 2, "elastic.regrow_gpus": 1 + int(share * gpus)}
        yield "go-elastic", "train on with fewer nodes, down to half", settings


def _copy_s(base: Baseline) -> float | None:
    job = base.system.scenario.job
    layout = layout_of(job)
    bandwidth = job.copy_bandwidth or ASSUMED_COPY_BANDWIDTH
    return layout.size_bytes / layout.gpus / bandwidth if layout else None


def _rounded(seconds: float) -> str:
    return f"{float(f'{seconds:.3g}'):g}s"
