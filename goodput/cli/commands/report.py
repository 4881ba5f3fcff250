"""`goodput report`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from goodput.cli.output import JsonFlag, progress, show
from goodput.cli.scenario_options import RunsOption, ScenarioArgument, files_in, with_scenario_flags


@with_scenario_flags
def command(
    scenario: ScenarioArgument = None,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="The page to write.")
    ] = Path("report.html"),
    target: Annotated[
        str | None, typer.Option(metavar="SHARE", help="Say what would reach, say, 90%.")
    ] = None,
    runs: RunsOption = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="The seed. Default: the plan's, or 0.")
    ] = None,
    as_json: JsonFlag = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Write a plan's whole story as one HTML file, to share.

    A plan is reported as it stands. With a flag, its scenario is planned again.

    \b
    Example:
      goodput report plan.json -o report.html
      goodput report --preset llama3-405b --restart 10m -o report.html
    """
    from goodput.cli.destinations import check_outputs

    check_outputs(output, inputs=(scenario, *files_in(flags)))
    with progress("Planning (the first run compiles the engine)") as say:
        from goodput.reporting.html import report

        result = report(
            scenario, output, target=target, runs=runs, seed=seed, on_progress=say, **flags
        )
    show(result, as_json)
