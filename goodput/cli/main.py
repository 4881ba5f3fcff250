"""The `goodput` command: its list of commands, and how errors end."""

import gc
import importlib
import io
import sys
from typing import Annotated

import typer

from goodput.cli.output import say
from goodput.errors import InputError, RunError
from goodput.version import VERSION

COMMANDS = (
    *("calibrate", "plan", "export", "init", "presets", "simulate", "sweep", "compare"),
    *("fit", "audit", "inspect", "drill", "dashboard", "report", "schema"),
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _name in COMMANDS:
    app.command(_name)(importlib.import_module(f"goodput.cli.commands.{_name}").command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"goodput {VERSION}")
        raise typer.Exit


@app.callback()
def _goodput(
    version: Annotated[
        bool,
        typer.Option("--version", help="Print the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Find how often a GPU training job should checkpoint, and what goodput to expect.

    \b
    Example:
      goodput calibrate --path /scratch -o calibration.json
      goodput plan --calibration calibration.json --gpus 2048 --parameters 70B \\
          --step-time 4s --profile llama3 --restart 10m -o plan.json
      goodput export plan.json --to megatron
    """


def main() -> None:
    """Run the command. Bad input exits 2, and work that failed exits 1, with no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports make most of a short command's objects, and sweeping them for garbage, as they come
    # and again at exit, takes a quarter of its time.
    gc.set_threshold(100_000)
    try:
        app(prog_name="goodput")
    except (InputError, RunError) as error:
        say(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()
