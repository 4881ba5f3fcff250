"""Warnings about a scenario and the choices made in it, whichever command runs it."""

from collections.abc import Iterator

from goodput.engines import rules
from goodput.engines.outcome import Outcome
from goodput.engines.setup import CLUSTER, NONE, Setup
from goodput.formats.base import Notice
from goodput.formats.fields import SCOPES
from goodput.spelling import counted, format_duration, format_number
from goodput.system.slips import slips
from goodput.system.sources import fleet_share
from goodput.system.system import Choices, System

DEFAULT_COLLECTIVE_TIMEOUT_S = 600.0
"""PyTorch's for NCCL, and Megatron's."""


def cautions(system: System, choices: Choices, outcome: Outcome) -> list[Notice]:
    """Those that change the answer most come first."""
    setup = system.setup(choices)
    found = [
        *_unfinished(setup, outcome),
        *_unprotected(setup, choices),
        *_defaults(system),
        *_ideal_stalls(choices),
        *_shapes(system),
        *_timeout(system, setup),
        *_short_notice(system, setup),
        *slips(system.scenario),
        *_smaller_batch(system, outcome),
    ]
    notices = [Notice(code=code, message=message) for code, message in found]
    return list(dict.fromkeys([*notices, *(w for c in choices for w in c.costs.warnings)]))


Found = Iterator[tuple[str, str]]


def _unfinished(setup: Setup, outcome: Outcome) -> Found:
    if outcome.unfinished_runs:
        ledger_s = outcome.ledger_s
        worst = max((line for line in ledger_s if line != "productive"), key=ledger_s.__getitem__)
        yield (
            "unfinished-runs",
            f"the job does not finish: {outcome.unfinished_runs:,} of "
            f"{counted(outcome.runs, 'run')} stopped at the cap of "
            f"{format_duration(setup.max_wall_s)} of wall time, so the figures are for the steps "
            f"done by then. Most time lost went to {worst}: cut that, or raise job.max_wall.",
        )


def _unprotected(setup: Setup, choices: Choices) -> Found:
    widest = max((kind.scope for kind in setup.kinds), default=0)
    if rules.first_surviving(setup.tiers, widest) == NONE:
        yield (
            "no-surviving-tier",
            f"no tier survives a failure or stop of scope {SCOPES[widest]}, so each sends the job "
            "back to step 0. Add a tier that does.",
        )
    for choice in choices:
        calibration = choice.tier.calibration
        seen = calibration.survives(choice.tier.target) if calibration else None
        if seen and "survives" not in choice.tier.model_fields_set and seen != SCOPES[CLUSTER]:
            yield (
                "local-storage",
                f"{choice.tier.name} was calibrated on storage that looks local to one node, but "
                "is taken to survive every failure. Calibrate on the shared store, or give "
                f"survives: {seen} and a durable tier after it.",
            )
    for kind in setup.kinds:
        reach = [(t.keep - 1) * t.interval_steps for t in setup.tiers if t.survives >= kind.scope]
        if reach and kind.rollback_steps > max(reach):
            yield (
                "rollback-too-deep",
                f"{setup.causes[kind.cause]} rolls back {counted(kind.rollback_steps, 'step')}, "
                f"but the copies kept reach back as little as {max(reach):,}. With none old enough "
                "the job starts from step 0. Raise the last tier's keep or max_space.",
            )


def _defaults(system: System) -> Found:
    scenario, kinds = system.scenario, system.hazards.kinds
    if not scenario.failures:
        yield (
            "no-failures",
            "the scenario has no failure source, so the job never fails. Give --mtbf, --afr, "
            "--per-1000-node-days or --profile.",
        )
    missing = [
        key
        for key in ("detect", "restart")
        if getattr(scenario.recovery, f"{key}_s") is None
        and (
            any(not getattr(kind, f"{key}_s") for kind in kinds)
            or (key == "restart" and (system.stops or scenario.elastic))
        )
    ]
    if missing:
        measured = next((t.calibration.restart_s for t in scenario.tiers if t.calibration), None)
        hint = ""
        if measured and "restart" in missing:
            hint = (
                f" The calibration's restart, without a scheduler, was {format_duration(measured)}."
            )
        yield (
            "zero-recovery",
            f"{' and '.join(missing)} default{'s' * (len(missing) == 1)} to 0, which flatters the "
            f"goodput. Give {' and '.join(f'--{key}' for key in missing)}.{hint}",
        )


def _ideal_stalls(choices: Choices) -> Found:
    for tier, costs in ((choice.tier, choice.costs) for choice in choices):
        if tier.has_bandwidths and tier.stall_s is None and 0 < costs.stall_s < 0.5:
            yield (
                "ideal-stall",
                f"{tier.name}'s stall of {format_duration(costs.stall_s)} follows from bandwidths "
                "alone. Real saves also coordinate their ranks (0.78 s on 1,856 GPUs, in PyTorch's "
                "blog), so the interval may be too short. Calibrate, or give the tier's stall.",
            )


def _shapes(system: System) -> Found:
    for source, _ in system.hazards.sources:
        if source.shape in (None, 1) or not system.scenario.job.gpus:
            continue
        share = fleet_share(source, system.scenario.job)
        if share and abs(share - 1) > 0.1:
            yield (
                "shape-carried",
                f"the Weibull shape {source.shape:.2g} was fitted on a fleet of another size (this "
                f"job has {format_number(share)} times as many nodes), and holds only for that "
                "size. Compare with shape 1, or replay the trace.",
            )


def _timeout(system: System, setup: Setup) -> Found:
    given_s = system.scenario.recovery.collective_timeout_s
    timeout_s = given_s or DEFAULT_COLLECTIVE_TIMEOUT_S
    stall_s = sum(tier.stall_s for tier in setup.tiers)
    if stall_s > 0.5 * timeout_s:
        yield (
            "stall-near-timeout",
            f"a save stalls for {format_duration(stall_s)}, and the collective timeout is "
            f"{format_duration(timeout_s)}{'' if given_s else ' (assumed)'}. A slow save can then "
            "look like a hang and end the job, which is not simulated. Raise the timeout, and "
            "give it as recovery.collective_timeout.",
        )


def _short_notice(system: System, setup: Setup) -> Found:
    for events in system.hazards.noticed:
        tier = rules.first_surviving(setup.tiers, max(setup.kinds[k].scope for k in events.kinds))
        save_s = rules.final_save_s(setup.tiers, tier)
        if tier != NONE and save_s + setup.job.step_s > events.notice_s:
            effect = "does not always help" if save_s <= events.notice_s else "is of no use"
            yield (
                "notice-too-short",
                f"a notice of {format_duration(events.notice_s)} is shorter than a step and a save "
                f"({format_duration(save_s + setup.job.step_s)}), so it {effect}. Make the save "
                "faster, or add a faster tier that survives that failure.",
            )


def _smaller_batch(system: System, outcome: Outcome) -> Found:
    elastic, job, ledger_s = system.scenario.elastic, system.job, outcome.ledger_s
    if elastic and not elastic.gradient_accumulation and ledger_s["shrunk"] > 0:
        training = ("productive", "lost_work", "rollback", "data_stall", "shrunk")
        average = ledger_s["shrunk"] / sum(ledger_s[line] for line in training)
        yield (
            "batch-shrinks",
            f"on fewer nodes the batch shrinks: by {average:.1%} on average, and by up to "
            f"{1 - job.min_nodes / job.nodes:.0%}. The learning rate should follow it. If gradient "
            "accumulation keeps the batch whole, set elastic.gradient_accumulation.",
        )
