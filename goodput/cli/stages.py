"""Progress through the stages of a command that runs ranks for minutes."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from goodput.calibrating.interrupts import Interrupted
from goodput.cli.output import progress, say


@contextmanager
def stages(label: str) -> Iterator[Callable[[str], None]]:
    """Yields a function that hears `stage: detail`. A log gets one line for each stage.

    A signal that stops the work ends the command, with that signal's exit code.
    """
    begun: set[str] = set()
    try:
        with progress(label) as relabel:

            def hear(state: str) -> None:
                relabel(state)
                if (stage := state.partition(":")[0]) not in begun and not sys.stderr.isatty():
                    say(stage)
                begun.add(stage)

            yield hear
    except Interrupted as interrupted:
        say(" ".join([f"Stopped by {interrupted}.", *getattr(interrupted, "__notes__", ())]))
        raise typer.Exit(interrupted.exit_code) from None
