"""`goodput drill`."""

from typing import TYPE_CHECKING, Annotated

import typer

from goodput.cli.output import JsonFlag, show
from goodput.cli.stages import stages
from goodput.errors import RunError

if TYPE_CHECKING:
    from goodput.drilling import Drill


def command(
    kills: Annotated[int, typer.Option(metavar="N", help="Kills in the judged run.")] = 20,
    seed: Annotated[int, typer.Option(metavar="N", help="For their times and ranks.")] = 0,
    mode: Annotated[
        str, typer.Option("--mode", metavar="MODE", help="dcp-sync or dcp-async-thread.")
    ] = "dcp-async-thread",
    path: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Save in a new folder here. Default: the temporary one."),
    ] = None,
    ranks: Annotated[int, typer.Option(metavar="N", help="Processes that train.")] = 2,
    parameters: Annotated[str, typer.Option(metavar="N", help="The model's size.")] = "4M",
    step_time: Annotated[
        str, typer.Option(metavar="TIME", help="Each step is paced to this.")
    ] = "0.2s",
    interval_steps: Annotated[int, typer.Option(metavar="N", help="Steps between saves.")] = 10,
    timeout: Annotated[
        str, typer.Option(metavar="TIME", help="How long ranks wait for a frozen one.")
    ] = "5s",
    loader_state: Annotated[
        bool, typer.Option(help="Save the loader's position, or see what happens without it.")
    ] = True,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Write the JSON here too.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Kill real training, and hold the prediction against the result.

    Trains a small model under torchrun on this machine's CPU. A short run measures
    costs, the simulator predicts the goodput for a random schedule of kills, and a
    second run meets them. Only processes that the drill started are signalled.

    \b
    Example:
      goodput drill --kills 3
      goodput drill --mode dcp-sync --path /scratch -o drill.json
    """
    from goodput.drilling import drill
    from goodput.files.atomic import check_writable

    if output:
        check_writable(output)
    results: list[Drill] = []
    try:
        with stages("Checking the machine") as on_progress:
            drill(
                kills=kills,
                seed=seed,
                mode=mode,
                ranks=ranks,
                parameters=parameters,
                step_time=step_time,
                interval_steps=interval_steps,
                timeout=timeout,
                loader_state=loader_state,
                path=path,
                on_progress=on_progress,
                on_result=results.append,
            )
    finally:
        if results:
            show(results[-1], as_json)
            if output:
                results[-1].save(output)
    if loader_state and not results[-1].weights_identical:
        raise RunError(
            "the final weights differ from an undisturbed run's, so a resume did not restore "
            "everything, or this build of torch does not repeat its own results."
        )
