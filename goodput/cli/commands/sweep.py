"""`goodput sweep`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from goodput.cli.output import JsonFlag, progress, show
from goodput.cli.scenario_options import (
    RunsOption,
    ScenarioArgument,
    SeedOption,
    files_in,
    split_assignments,
    with_scenario_flags,
)


@with_scenario_flags
def command(
    scenario: ScenarioArgument = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=VALUES",
            help="A flag or a path, once or twice: mtbf=1h,3h,6h or gpus=8..131072 or "
            "tiers.nvme.stall=1s..1m:5.",
        ),
    ] = None,
    runs: RunsOption = None,
    seed: SeedOption = 0,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the table.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw it: .png, .svg or .pdf.")
    ] = None,
    as_json: JsonFlag = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Vary one or two fields, and plan each case.

    \b
    Example:
      goodput sweep --preset meta-rsc-2 --vary gpus=1024..131072 --csv scale.csv
    """
    from goodput.cli.destinations import check_outputs
    from goodput.files.atomic import write_file

    check_outputs(csv, picture=plot, inputs=(scenario, *files_in(flags)))
    with progress("Sweeping (the first run compiles the engine)") as say:
        from goodput.planner import sweep

        result = sweep(
            scenario,
            vary=split_assignments(vary or (), "--vary"),
            runs=runs,
            seed=seed,
            on_progress=lambda share: say(f"Sweeping: {share:.0%}"),
            **flags,
        )
        if csv:
            write_file(csv, result.to_csv())
        if plot:
            from goodput.reporting.plots import plot as draw

            draw(result, plot)
    show(result, as_json)
