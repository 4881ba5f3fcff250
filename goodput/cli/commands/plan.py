"""`goodput plan`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from goodput.cli.output import JsonFlag, progress, show
from goodput.cli.scenario_options import (
    RunsOption,
    ScenarioArgument,
    SeedOption,
    files_in,
    with_scenario_flags,
)
from goodput.errors import InputError


@with_scenario_flags
def command(
    scenario: ScenarioArgument = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Take today's interval from a training config."),
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="SHARE", help="Say what would reach, say, 90%.")
    ] = None,
    levers: Annotated[bool, typer.Option(help="Rank what to fix first.")] = True,
    runs: RunsOption = None,
    seed: SeedOption = 0,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write the plan as JSON.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the ETTR curve: .png, .svg or .pdf.")
    ] = None,
    as_json: JsonFlag = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Recommend how and how often to save, and say why.

    \b
    Example:
      goodput plan --gpus 2048 --step-time 4s --profile llama3 --stall 30s \\
          --detect 1m --restart 5m --interval 2h -o plan.json
    """
    from goodput.cli.destinations import check_outputs

    check_outputs(output, picture=plot, inputs=(scenario, config, *files_in(flags)))
    with progress("Planning (the first run compiles the engine)") as say:
        from goodput.formats.base import Notice
        from goodput.planner import plan
        from goodput.scenarios.loading import load_scenario

        loaded = load_scenario(scenario, **flags)
        warnings: tuple[Notice, ...] = ()
        if config:
            from goodput.exporters.today import with_config

            if "interval" in flags or "interval_steps" in flags:
                raise InputError("--config and --interval both give today's interval. Keep one.")
            loaded, warnings = with_config(loaded, config)
        result = plan(loaded, levers=levers, target=target, runs=runs, seed=seed, on_progress=say)
        result = result.model_copy(update={"warnings": (*warnings, *result.warnings)})
        if output:
            result.save(output)
        if plot:
            from goodput.reporting.plots import plot as draw

            say("Drawing")
            draw(result, plot)
    show(result, as_json)
