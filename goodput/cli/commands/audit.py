"""`goodput audit`."""

from pathlib import Path
from typing import Annotated

import typer

from goodput.cli.destinations import check_outputs
from goodput.cli.output import JsonFlag, progress, say, show


def command(
    logs: Annotated[
        list[str],
        typer.Argument(metavar="LOG...", help="One job's logs, in any order; gzip or - is fine."),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write a scenario for `goodput plan`."),
    ] = None,
    gpus: Annotated[
        str | None, typer.Option(metavar="N", help="The job's GPUs, if the logs do not say.")
    ] = None,
    patterns: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Patterns for another log format. Repeatable."),
    ] = None,
    timezone: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="Of the logs' local times: Europe/Paris. Default UTC."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure the goodput and costs of a real run, from its logs.

    Reads the output of Megatron-LM and torchtitan, across restarts and files, and the event log
    that goodput.recorder writes for any other loop.

    \b
    Example:
      goodput audit logs/slurm-*.out -o scenario.yaml
      goodput plan scenario.yaml
    """
    check_outputs(output, inputs=(*logs, *(patterns or ())))

    from goodput.auditing import audit

    with progress("Reading the logs") as relabel:
        result = audit(
            logs, patterns=patterns or (), timezone=timezone, gpus=gpus, on_progress=relabel
        )
    if output:
        result.save_scenario(output)
    show(result, as_json)
    if output:
        say(f"Wrote {output}. Next: goodput plan {output}")
