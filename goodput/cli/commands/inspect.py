"""`goodput inspect`."""

from typing import Annotated

import typer

from goodput.cli.output import JsonFlag, progress, show


def command(
    checkpoint: Annotated[
        str,
        typer.Argument(
            metavar="CHECKPOINT", help="A DCP checkpoint's folder, or a folder of them."
        ),
    ],
    as_json: JsonFlag = False,
) -> None:
    """Show a checkpoint's size, and what a resume from it would lack.

    Reads only the metadata, without torch and without running any code in it.
    In a folder of checkpoints it finds the newest complete one and the interval.

    \b
    Example:
      goodput inspect outputs/checkpoint/step-1000
      goodput inspect outputs/checkpoint --json
    """
    from goodput.checkpoints import inspect_checkpoint

    with progress("Reading the metadata"):
        inspection = inspect_checkpoint(checkpoint)
    show(inspection, as_json)
