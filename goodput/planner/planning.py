"""From a scenario to a plan."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

from goodput.engines.formulas import daly_s, first_order_goodput, long_run_goodput, young_s
from goodput.errors import InputError, located, quoted
from goodput.formats.base import Notice
from goodput.formats.plan import Current, Finish, PlannedTier, UnusedTier
from goodput.formats.scenario import Scenario
from goodput.planner.advice import advice, headrooms
from goodput.planner.baseline import Baseline
from goodput.planner.levers import rank_levers
from goodput.planner.search import Best, search
from goodput.planner.sensitivity import at_confidence_limits, at_half_and_twice
from goodput.planner.spares import recommend_spares
from goodput.planner.target import routes_to
from goodput.planner.trials import as_asked
from goodput.quantities import parse_share
from goodput.results.plan import Plan
from goodput.scenarios.loading import ScenarioLike, load_scenario
from goodput.simulation import check_runs
from goodput.spelling import format_points
from goodput.system.cautions import cautions
from goodput.system.inputs import inputs_of
from goodput.system.system import System
from goodput.system.today import todays_choices


def plan(
    scenario: ScenarioLike = None,
    *,
    levers: bool = True,
    target: float | str | None = None,
    runs: int | None = None,
    seed: int = 0,
    on_progress: Callable[[str], None] | None = None,
    **flags: Any,
) -> Plan:
    """Recommend tiers, modes, intervals and retention. `flags` are those of `load_scenario`.

    With `levers` it also ranks what to fix first and recommends a number of spares. `target`, such
    as `"90%"`, asks what would reach that goodput. `on_progress` hears what is being worked on.
    """
    check_runs(runs, seed)
    wanted = _target(target)
    say = on_progress or (lambda _: None)
    system = plannable(load_scenario(scenario, **flags))
    todays_choices(system)  # Refuses bad intervals before the search.
    say("Searching for the best intervals")
    best = search(system, seed)
    setup = system.setup(best.choices)
    outcome = as_asked(setup, seed, runs)
    base = Baseline(system, best.choices, outcome, seed)
    current, rounded = _current(base)
    say("Trying other failure rates")
    sensitivity, rate_uncertainty = at_half_and_twice(base), at_confidence_limits(base)
    say("Ranking what to fix first")
    spares = recommend_spares(base) if levers else None
    ranked = rank_levers(base, spares) if levers else ()
    say("Looking for ways to the target")
    routes = routes_to(base, wanted) if wanted else None
    mtbf_s, last = system.hazards.mtbf_s, best.choices[-1]
    return Plan(
        tiers=_tiers(system, best),
        unused_tiers=tuple(_unused(name, gain) for name, gain in best.unused.items()),
        goodput=outcome.goodput,
        goodput_ci95=outcome.goodput_ci95,
        goodput_p5_p95=outcome.goodput_p5_p95,
        paid_goodput=outcome.goodput / system.paid_nodes_share,
        long_run_goodput=long_run_goodput(setup),
        mtbf_s=mtbf_s,
        failure_probability=system.hazards.chance_within(system.length_s),
        young_s=mtbf_s and young_s(last.costs.cost_s, mtbf_s),
        daly_s=mtbf_s and daly_s(last.costs.cost_s, mtbf_s),
        wall_s=outcome.wall_s,
        finish=_finish(base),
        failures=outcome.failures,
        ledger_s=outcome.ledger_s,
        causes_s=outcome.causes_s,
        **system.ledger_costs(outcome.ledger_s),
        skipped_batches=outcome.skipped_batches,
        current=current,
        sensitivity=sensitivity,
        rate_uncertainty=rate_uncertainty,
        spares=spares,
        levers=ranked,
        target=routes,
        inputs=inputs_of(system, best.choices),
        runs=outcome.runs,
        seed=seed,
        engine="fast",
        warnings=(
            *cautions(system, best.choices, outcome),
            *advice(base, best.noise, rate_uncertainty),
            *rounded,
        ),
        scenario=system.scenario,
    )


def plannable(scenario: Scenario) -> System:
    """The scenario worked out, if it has failures to plan for."""
    if not scenario.failures:
        raise InputError(
            "a plan needs a failure rate. Give --mtbf 3h, --afr 1%, --per-1000-node-days 2.34 or "
            "--profile llama3, or learn yours with `goodput fit`."
        )
    return System(scenario)


def _target(target: float | str | None) -> float | None:
    if target is None:
        return None
    with located("--target"):
        if not 0 < (share := parse_share(target)) < 1:
            raise InputError(f"{quoted(target)} is not between 0% and 100%. Give one like 90%.")
    return share


def _tiers(system: System, best: Best) -> tuple[PlannedTier, ...]:
    rows = zip(best.choices, best.near_best_steps, headrooms(system, best.choices), strict=True)
    return tuple(
        PlannedTier(**system.tier_figures(choice), near_best_steps=near_best, headroom=headroom)
        for choice, near_best, headroom in rows
    )


def _unused(name: str, gain: float | None) -> UnusedTier:
    if gain is None:
        return UnusedTier(name=name, reason="it does not fit the limits")
    return UnusedTier(name=name, reason=f"with it, goodput changes by {format_points(gain)}")


def _current(base: Baseline) -> tuple[Current | None, list[Notice]]:
    """Today's intervals. Where today's mode is not known, the gain is the intervals' alone."""
    modes = {choice.tier.name: choice.costs for choice in base.choices}
    choices, rounded = todays_choices(base.system, modes)
    if not choices:
        return None, []
    today = base.alternative(base.system, choices)
    setup = base.system.setup(choices)
    current = Current(
        interval_steps=today.intervals,
        modes={choice.tier.name: choice.costs.mode for choice in choices},
        goodput=today.outcome.goodput,
        long_run_goodput=long_run_goodput(setup),
        first_order_goodput=first_order_goodput(setup),
        ledger_s=today.outcome.ledger_s,
        causes_s=today.outcome.causes_s,
        **base.gain_over(today),
    )
    return current, rounded


def _finish(base: Baseline) -> Finish | None:
    outcome, start = base.outcome, base.system.scenario.job.start or date.today()
    if outcome.unfinished_runs > 0.04 * outcome.runs:
        return None

    def after(seconds: float) -> date | None:
        fits = seconds < (date.max - start).total_seconds()
        return start + timedelta(seconds=seconds) if fits else None

    p50_s, p95_s = outcome.wall_quantile_s(0.5), outcome.wall_quantile_s(0.95)
    return Finish(
        start=start, p50_s=p50_s, p95_s=p95_s, p50_date=after(p50_s), p95_date=after(p95_s)
    )
