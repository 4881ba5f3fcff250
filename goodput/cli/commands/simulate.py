"""`goodput simulate`."""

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


@with_scenario_flags
def command(
    scenario: ScenarioArgument = None,
    engine: Annotated[
        str, typer.Option(metavar="fast|simpy", help="Both give the same answer.")
    ] = "fast",
    runs: RunsOption = None,
    seed: SeedOption = 0,
    event_log: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the first run as a log for `goodput audit`."),
    ] = None,
    as_json: JsonFlag = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Run the job at the given intervals.

    \b
    Example:
      goodput simulate --step-time 5s --mtbf 3h --stall 5m --restart 10m \\
          --interval 30m
    """
    from goodput.cli.destinations import check_outputs

    check_outputs(event_log, inputs=(scenario, *files_in(flags)))
    with progress("Simulating (the first run compiles the engine)") as say:
        from goodput.scenarios.loading import load_scenario
        from goodput.simulation import simulate, timeline

        loaded = load_scenario(scenario, **flags)
        result = simulate(
            loaded,
            runs=runs,
            seed=seed,
            engine=engine.lower(),
            on_progress=lambda share: say(f"Simulating: {share:.0%}"),
        )
        if event_log:
            from goodput.auditing import write_event_log

            write_event_log(timeline(loaded, seed=seed), event_log, loaded)
    show(result, as_json)
