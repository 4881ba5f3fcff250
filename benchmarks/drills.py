"""Two drills of 20 kills, as a section of the validation page."""

import subprocess
import sys

from goodput.drilling.result import Drill
from goodput.ledger import LINES
from goodput.spelling import format_size

MODES = ("dcp-sync", "dcp-async-thread")
COMMAND = "goodput drill --kills 20 --seed 0 --mode"


def run_drill(mode: str) -> Drill:
    """Through the command line, as a user would."""
    command = [sys.executable, "-m", *COMMAND.split(), mode, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    return Drill.model_validate_json(done.stdout)


def section() -> str:
    """Run the drills, and return the Markdown."""
    return describe([run_drill(mode) for mode in MODES])


def describe(drills: list[Drill]) -> str:
    """The drills side by side."""
    machine, settings = drills[0].machine, drills[0].settings
    header = ["", *(f"{d.settings.mode}: {w}" for d in drills for w in ("predicted", "measured"))]
    rows = [header, ["---"] * len(header)]
    goodputs = (share for d in drills for share in (d.predicted_goodput, d.measured_goodput))
    rows.append(["**goodput**", *(f"**{share:.2%}**" for share in goodputs)])
    ledgers = [
        {**ledger, "wall time": wall_s}
        for d in drills
        for ledger, wall_s in (
            (d.predicted_ledger_s, d.predicted_wall_s),
            (d.measured_ledger_s, d.measured_wall_s),
        )
    ]
    for line in (*LINES, "unexplained", "wall time"):
        if any(abs(ledger.get(line, 0)) >= 0.05 for ledger in ledgers):
            rows.append([line, *(f"{ledger.get(line, 0):.1f} s" for ledger in ledgers)])
    verdicts = (
        f"With {d.settings.mode} and {d.kills} kills, the prediction is off by "
        f"{100 * (d.predicted_goodput - d.measured_goodput):+.2f} points of goodput and by "
        f"{d.predicted_wall_s / d.measured_wall_s - 1:+.1%} of wall time, and the final weights "
        f"{'are bit-identical to' if d.weights_identical else 'DIFFER from'} an undisturbed run's."
        + "".join(f" It warned of `{warning.code}`." for warning in d.warnings)
        for d in drills
    )
    parts = (
        "## Real training, killed and resumed",
        f"`{COMMAND} MODE` on {machine.cpu}, {machine.cores} cores, torch {machine.torch}: "
        f"{settings.ranks} CPU ranks save {format_size(drills[0].size_bytes)} every "
        f"{settings.interval_steps} steps, with steps paced to {settings.step_time_s:g} s. "
        "The costs come from a separate short run, and nothing from the judged run feeds the "
        "prediction. [The drill's page](how-to/drill.md) gives the method.",
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        " ".join(verdicts),
        "Kills come seconds apart, so restarts dominate and goodput is low. That makes an error in "
        "points look small, and the error in wall time is the stricter measure. No drill has run "
        "on GPUs.",
    )
    return "\n\n".join(parts) + "\n"
