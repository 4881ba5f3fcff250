"""`goodput compare`."""

from typing import Annotated, Any

import typer

from goodput.cli.output import JsonFlag, progress, show
from goodput.cli.scenario_options import RunsOption, SeedOption, settings_from, with_scenario_flags
from goodput.errors import located


@with_scenario_flags
def command(
    scenarios: Annotated[
        list[str] | None,
        typer.Argument(metavar="SCENARIO...", help="Scenarios or plans; the first is the base."),
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="FIELD=VALUE", help="Also compare the first, so changed."),
    ] = None,
    replan: Annotated[
        bool, typer.Option("--replan", help="Plan each, even where it gives its intervals.")
    ] = False,
    runs: RunsOption = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Give paired differences between scenarios.

    \b
    Example:
      goodput compare --preset llama3-405b --with recovery.restart=2m
      goodput compare today.yaml proposal.yaml
    """
    with progress("Comparing (the first run compiles the engine)"):
        from goodput.planner import compare
        from goodput.planner.variations import varied
        from goodput.scenarios.loading import load_scenario

        named = {}
        files: list[str | None] = [*scenarios] if scenarios else [None]
        for index, file in enumerate(files, start=1):
            name = file or flags.get("preset", "as given")
            named[f"{name} ({index})" if name in named else name] = load_scenario(file, **flags)
        first = next(iter(named.values()))
        for change in changes or ():
            with located(f"--with {change}"):
                named[f"with {change}"] = varied(first, settings_from([change], "--with"))
        result = compare(named, replan=replan, runs=runs, seed=seed)
    show(result, as_json)
