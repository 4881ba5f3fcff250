"""What would change the answer: levers, spares, a target, and another failure rate."""

from collections.abc import Iterator

from goodput.formats.plan import Lever, PlanFile, Route, Sensitivity, Spares, TargetGoodput
from goodput.reporting.blocks import Block, Cell, Row, Table, Text
from goodput.spelling import counted, format_duration, format_points, roughly


def levers(plan: PlanFile) -> Iterator[Block]:
    """The ranked changes, then spares and the target where the plan has them."""
    if plan.levers:
        yield Text(
            "Each change is made alone, and the intervals are planned again. Gains are over the "
            "recommended plan, on the same runs, and do not add up."
        )
        largest = max(lever.goodput_gain for lever in plan.levers)
        yield Table.of(_lever(lever, largest) for lever in plan.levers)
    else:
        yield Text("This plan ranks no changes: none applies, or it was made with --no-levers.")
    if plan.spares:
        yield from _spares(plan, plan.spares)
    if plan.target:
        yield from _target(plan.target)


def sensitivity(plan: PlanFile) -> Iterator[Block]:
    """Empty where the failures are scripted, and so have no rate."""
    cases = [
        *zip(("halved", "doubled"), plan.sensitivity, strict=False),
        *zip(
            ("low end of its 95% CI", "high end of its 95% CI"), plan.rate_uncertainty, strict=False
        ),
    ]
    if not (cases and plan.mtbf_s):
        return
    given = Sensitivity(
        mtbf_s=plan.mtbf_s,
        goodput=plan.goodput,
        best_goodput=plan.goodput,
        best_interval_steps={tier.name: tier.interval_steps for tier in plan.tiers},
    )
    cases = sorted([("as given", given), *cases], key=lambda case: case[1].mtbf_s)
    regret = max(case.best_goodput - case.goodput for _, case in cases)
    goodputs = [case.goodput for _, case in cases]
    yield Text(
        "The mean time between failures (MTBF) may not be what the scenario says. In these cases "
        f"this plan gets {min(goodputs):.1%} to {max(goodputs):.1%}, and planning again would gain "
        f"up to {100 * regret:.2f} points."
    )
    tiers = [tier.name for tier in plan.scenario.tiers]
    rows = (_case(words, case, tiers) for words, case in cases)
    yield Table.of(rows, marked=cases.index(("as given", given)))


def _lever(lever: Lever, largest: float) -> Row:
    low, high = lever.goodput_gain_ci95
    clear = not low <= 0 <= high
    hours, money = lever.gpu_hours_saved, lever.money_saved
    return {
        "Change": lever.description[:1].upper() + lever.description[1:],
        "Gain": format_points(lever.goodput_gain),
        "": Cell(bar=lever.goodput_gain / largest if low > 0 else 0.0),
        "95% CI": f"{100 * low:+.2f} to {100 * high:+.2f}" if clear else "within the noise",
        "GPU-hours saved": roughly(hours) if clear and hours is not None else None,
        "Money saved": roughly(money) if clear and money is not None else None,
    }


def _spares(plan: PlanFile, spares: Spares) -> Iterator[Block]:
    held = plan.scenario.recovery.spares
    now = "assumes that a replacement is always at hand" if held is None else f"has {held:,}"
    yield Text("Spares", "heading")
    yield Text(
        f"Holding {counted(spares.recommended, 'spare node')} gets the most from the nodes paid "
        f"for. The plan {now}."
    )
    rows: list[Row] = [
        {
            "Spare nodes": f"{option.spares:,}",
            "Goodput": f"{option.goodput:.1%}",
            "Counting idle spares": f"{option.paid_goodput:.1%}",
        }
        for option in spares.options
    ]
    counts = [option.spares for option in spares.options]
    yield Table.of(rows, marked=counts.index(spares.recommended))


def _target(target: TargetGoodput) -> Iterator[Block]:
    yield Text(f"Reaching {100 * target.goodput:.4g}%", "heading")
    if target.reached:
        yield Text("This plan reaches it.")
    elif target.routes:
        yield Text("What one input alone would have to be.")
        yield Table.of(map(_route, target.routes))


def _route(route: Route) -> Row:
    needed_s = route.required_s
    return {
        "Input": "MTBF" if route.input == "mtbf" else route.input,
        "Now": format_duration(route.current_s),
        "Needed": "no value is enough" if needed_s is None else format_duration(needed_s),
        "Goodput at its ideal": f"{route.best_goodput:.1%}",
    }


def _case(words: str, case: Sensitivity, tiers: list[str]) -> Row:
    steps = {name: f"{count:,}" for name, count in case.best_interval_steps.items()}
    several = len(tiers) > 1
    return {
        "Case": words + (", and the spares run out" if case.spares_run_out else ""),
        "MTBF": format_duration(case.mtbf_s),
        "This plan": f"{case.goodput:.2%}",
        "Best plan": f"{case.best_goodput:.2%}",
        **{f"Best interval{f' of {name}' * several} (steps)": steps.get(name) for name in tiers},
    }
