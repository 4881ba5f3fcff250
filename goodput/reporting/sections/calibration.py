"""The measured modes of each calibrated tier, and what they become for this job."""

from collections.abc import Iterator

from goodput.costs.options import save_options
from goodput.costs.save_costs import SaveCosts
from goodput.formats.calibration import Calibration, Measurement
from goodput.formats.plan import PlanFile
from goodput.formats.tier import Tier
from goodput.reporting.blocks import Block, Picture, Row, Table, Text
from goodput.reporting.calibration_chart import calibration_figure
from goodput.spelling import counted, format_duration, format_size


def blocks(plan: PlanFile) -> Iterator[Block]:
    """Empty where no tier has a calibration."""
    for tier in plan.scenario.tiers:
        if not (calibration := tier.calibration):
            continue
        measurements = calibration.measurements_on(tier.target)
        if len(plan.scenario.tiers) > 1:
            yield Text(tier.name, "heading")
        yield Text(_circumstances(calibration, tier))
        yield Picture(calibration_figure(measurements), f"Measured costs of {tier.name}, by mode")
        yield Table.of(map(_measured, measurements))
        for skipped in calibration.skipped:
            if skipped.target in (None, calibration.target(tier.target).name):
                yield Text(f"Not measured, {skipped.mode}: {skipped.reason}", "note")
        options = save_options(plan.scenario.job, tier)
        modes = [costs.mode for costs in options]
        chosen = next((modes.index(t.mode) for t in plan.tiers if t.name == tier.name), None)
        yield Text("From those, the planner works out these costs for this job.")
        yield Table.of(map(_derived, options), left=2, marked=chosen)


def _circumstances(calibration: Calibration, tier: Tier) -> str:
    target = calibration.target(tier.target)
    ranks = counted(target.ranks or calibration.ranks, f"{calibration.device} rank")
    facts = (
        calibration.device_name,
        target.file_system,
        calibration.torch_version and f"torch {calibration.torch_version}",
        calibration.measured_on and str(calibration.measured_on),
    )
    known = ", ".join(fact for fact in facts if fact)
    return (
        f"Measured on {ranks} on {counted(target.nodes or calibration.nodes, 'node')}"
        f"{f' ({known})' if known else ''}. Figures are medians; ± is the standard deviation."
    )


def _varying(seconds: float, spread: float | None) -> str | None:
    if not seconds:
        return None
    return format_duration(seconds) + ("" if spread is None else f" ±{spread:.0%}")


def _measured(measurement: Measurement) -> Row:
    spread, saves = measurement.spread, len(measurement.samples.stall_s)
    return {
        "Mode": measurement.mode,
        "Size": format_size(measurement.size_bytes),
        "Stall": _varying(measurement.stall_s, spread.stall),
        "Persist": _varying(measurement.persist_s, spread.persist),
        "Slowdown": f"{measurement.slowdown:.0%}" if measurement.persist_s else None,
        "Load": _varying(measurement.load_s, spread.load),
        "Saves timed": f"{saves:,}" if saves else None,
    }


def _derived(costs: SaveCosts) -> Row:
    return {
        "Mode": costs.mode,
        "From": costs.note,
        "Stall": format_duration(costs.stall_s),
        "Persist": _varying(costs.persist_s, None),
        "Load": format_duration(costs.load_s),
    }
