"""`goodput schema`."""

from typing import Annotated

import typer


def command(
    kind: Annotated[str, typer.Argument(metavar="scenario|calibration|plan")],
) -> None:
    """Print the JSON Schema of a file format.

    \b
    Example:
      goodput schema scenario
    """
    from goodput.files.documents import dump_json
    from goodput.formats.schemas import json_schema

    print(dump_json(json_schema(kind)), end="")
