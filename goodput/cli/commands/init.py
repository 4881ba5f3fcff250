"""`goodput init`."""

from pathlib import Path
from typing import Annotated

import typer

from goodput.cli.output import say
from goodput.errors import InputError


def command(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="Where to write it; - for standard output.")
    ] = "scenario.yaml",
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Write a bundled scenario instead.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
) -> None:
    """Write a commented scenario to start from.

    \b
    Example:
      goodput init scenario.yaml
      goodput plan scenario.yaml
    """
    from goodput.files.atomic import write_file
    from goodput.scenarios.bundled import TEMPLATE, preset_path

    text = (preset_path(preset) if preset else TEMPLATE).read_text(encoding="utf-8")
    if file == "-":
        print(text, end="")
        return
    if Path(file).suffix.lower() in (".json", ".toml"):
        raise InputError(f"{file} would hold YAML. End its name with .yaml.")
    if Path(file).expanduser().exists() and not force:
        raise InputError(f"{file} exists. Name another file, or replace it with --force.")
    write_file(file, text)
    say(f"Wrote {file}. Put in your job's figures, then run `goodput plan` on it.")
