"""The choices that the scenario itself makes: today's intervals."""

from collections.abc import Mapping

from goodput.costs.options import save_options
from goodput.costs.save_costs import SaveCosts
from goodput.errors import InputError, located
from goodput.formats.base import Notice
from goodput.formats.scenario import MAX_STEPS
from goodput.formats.tier import Tier
from goodput.spelling import counted, format_duration
from goodput.system.system import Choice, Choices, System


def todays_choices(
    system: System, preferred: Mapping[str, SaveCosts] | None = None
) -> tuple[Choices, list[Notice]]:
    """The tiers that have an interval, and a warning for each that had to be moved.

    Where a tier leaves its mode open, it gets `preferred`, or else the cheapest at that interval.
    """
    step_s, unit = system.job.step_s, 1
    choices: list[Choice] = []
    warnings = []
    for tier in system.scenario.tiers:
        wanted = tier.interval_steps or (tier.interval_s or 0.0) / step_s
        if not wanted:
            continue
        if wanted > MAX_STEPS:
            raise InputError(f"tiers.{tier.name}: the interval is over {MAX_STEPS:.0e} steps.")
        if tier.drains_from and tier.drains_from not in (c.tier.name for c in choices):
            raise InputError(
                f"tiers.{tier.name} drains from {tier.drains_from}, which has no interval. Add one."
            )
        steps = max(1, int(wanted / unit + 0.5)) * unit
        if tier.interval_steps and steps != wanted:
            raise InputError(
                f"tiers.{tier.name}.interval_steps: {wanted} is not a multiple of the {unit} steps "
                f"of the tier before. Write {steps}."
            )
        if abs(steps - wanted) > 1:
            message = (
                f"{tier.name}'s interval of {format_duration(wanted * step_s)} became "
                f"{format_duration(steps * step_s)} ({counted(steps, 'step')}), the nearest "
                f"multiple of {choices[-1].tier.name}'s. List tiers fastest first, and give a "
                "multiple to choose for yourself."
            )
            warnings.append(Notice(code="interval-rounded", message=message))
        with located(f"tiers.{tier.name}.current_mode"):
            options = _todays_options(system, tier)
        costs = (preferred or {}).get(tier.name)
        if costs not in options:
            costs = _cheapest(system, options, steps * step_s)
        assert costs
        choices.append(Choice(tier, costs, steps, tier.keep))
        unit = steps
    return tuple(choices), warnings


def _todays_options(system: System, tier: Tier) -> list[SaveCosts]:
    given = tier.stall_s is not None or tier.persist_s is not None
    if given or not tier.current_mode:
        return system.options[tier.name]
    return save_options(system.scenario.job, tier.model_copy(update={"mode": tier.current_mode}))


def _cheapest(system: System, options: list[SaveCosts], interval_s: float) -> SaveCosts:
    """By the share of time that a mode costs, to first order."""
    mtbf_s = system.hazards.mtbf_s or float("inf")

    def waste(costs: SaveCosts) -> float:
        lost_s = costs.stall_s + max(costs.slowdown * costs.persist_s, costs.persist_s - interval_s)
        return lost_s / interval_s + (costs.persist_s + costs.load_s) / mtbf_s

    return min(options, key=waste)
