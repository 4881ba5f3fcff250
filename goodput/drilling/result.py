"""What `goodput drill` reports."""

import datetime
from collections import Counter
from typing import Any

from goodput.drilling.kills import During, Kind
from goodput.drilling.settings import Settings
from goodput.formats.base import Document, Model, Notice
from goodput.ledger import LINES
from goodput.plaintext import labelled, table
from goodput.spelling import counted, format_duration, format_points, format_size


class Costs(Model):
    """Means from a separate short run with kills of its own."""

    step_time_s: float
    stall_s: float
    persist_s: float = 0.0
    slowdown: float
    detect_s: float
    """From a SIGKILL until torchrun has started new ranks."""
    freeze_detect_s: float | None = None
    """The same from a SIGSTOP. Null if the drill freezes no rank."""
    restart_s: float
    """From then until training goes on, without the load, and with the first step's extra time."""
    load_s: float
    samples: dict[str, tuple[float, ...]]


class KillMade(Model):
    """One kill of the judged run. Times count from the start of training."""

    kind: Kind
    rank: int
    predicted_s: float
    time_s: float
    during: During
    step: int
    """Steps done by then."""
    resumed_step: int


class Machine(Model):
    """Where the drill ran."""

    cpu: str
    cores: int
    memory_bytes: int
    system: str
    python: str
    torch: str
    goodput: str
    load_average: float
    """Over the minute before the drill."""


class Drill(Document):
    """A prediction and a real run, side by side. What a stopped drill did not reach is null."""

    KIND = "drill"

    complete: bool = False
    kills: int = 0
    """Those made in the judged run."""
    predicted_goodput: float
    measured_goodput: float | None = None
    weights_identical: bool | None = None
    """Whether every rank's final weights equal an undisturbed run's, bit for bit."""
    repeated_batches: int | None = None
    """Kept steps that trained on a batch again."""
    predicted_wall_s: float
    measured_wall_s: float | None = None
    predicted_ledger_s: dict[str, float]
    measured_ledger_s: dict[str, float] | None = None
    steps: int
    size_bytes: int
    """Of one checkpoint."""
    costs: Costs
    history: tuple[KillMade, ...] = ()
    settings: Settings
    scenario: dict[str, Any]
    """What was simulated. `goodput simulate` gives the prediction from it."""
    machine: Machine
    date: datetime.date
    warnings: tuple[Notice, ...] = ()

    def __repr__(self) -> str:
        return f"Drill({counted(self.kills, 'kill')}, {self._answer})"

    def __str__(self) -> str:
        answer = [("Goodput", self._answer), ("Weights", self._weights)]
        if self.repeated_batches is not None:
            again = f"{self.repeated_batches:,} of {self.steps:,} steps trained on a batch again"
            answer.append(("Data", again if self.repeated_batches else "no batch was repeated"))
        if self.history:
            answer.append(("Kills", self._kills))
        settings, machine = self.settings, self.machine
        basis = (
            f"{counted(self.steps, 'step')} paced to {format_duration(settings.step_time_s)}, on "
            f"{settings.ranks} CPU ranks; {format_size(self.size_bytes)} saved every "
            f"{settings.interval_steps} steps with {settings.mode}; seed {settings.seed}; torch "
            f"{machine.torch} on {counted(machine.cores, 'core')}"
        )
        return "\n\n".join(
            (labelled(answer), self._ledgers, labelled([("Costs", self._costs), ("Basis", basis)]))
        )

    @property
    def _answer(self) -> str:
        predicted = f"{self.predicted_goodput:.2%} predicted"
        if self.measured_goodput is None:
            return f"{predicted}, not measured"
        error = format_points(self.predicted_goodput - self.measured_goodput)
        return f"{predicted}, {self.measured_goodput:.2%} measured ({error})"

    @property
    def _weights(self) -> str:
        if self.weights_identical is None:
            return "not compared: the drill stopped early"
        verdict = "bit-identical to" if self.weights_identical else "DIFFERENT from"
        return f"{verdict} an undisturbed run's"

    @property
    def _kills(self) -> str:
        hits: Counter[str] = Counter(kill.during for kill in self.history)
        places = {"training": "in training", "save": "in mid-save", "restart": "in mid-restart"}
        text = ", ".join(f"{hits[key]} {place}" for key, place in places.items() if key in hits)
        frozen = sum(kill.kind == "freeze" for kill in self.history)
        return f"{self.kills}: {text}" + (f"; {frozen} of them froze a rank" if frozen else "")

    @property
    def _ledgers(self) -> str:
        predicted = self.predicted_ledger_s | {"wall time": self.predicted_wall_s}
        measured = (self.measured_ledger_s or {}) | {"wall time": self.measured_wall_s or 0.0}
        rows = [["Seconds", "Predicted", "Measured", "Difference"]]
        for line in dict.fromkeys([*LINES, *(self.measured_ledger_s or ()), "wall time"]):
            ours, real = predicted.get(line, 0.0), measured.get(line, 0.0)
            if max(ours, abs(real)) >= 0.005:
                rows.append([line, f"{ours:.2f}", f"{real:.2f}", f"{ours - real:+.2f}"])
        return table(rows if self.measured_ledger_s else [row[:2] for row in rows])

    @property
    def _costs(self) -> str:
        costs, time = self.costs, format_duration
        parts = [f"step {time(costs.step_time_s)}", f"stall {time(costs.stall_s)}"]
        if self.settings.asynchronous:
            parts += [f"persist {time(costs.persist_s)}", f"slowdown {costs.slowdown:.0%}"]
        frozen = f" ({time(costs.freeze_detect_s)} if frozen)" if costs.freeze_detect_s else ""
        restarts_s = costs.samples["restart_s"]
        spread = f" ({time(min(restarts_s))} to {time(max(restarts_s))})" if restarts_s[1:] else ""
        parts += [
            f"detect {time(costs.detect_s)}{frozen}",
            f"restart {time(costs.restart_s)}{spread}",
            f"load {time(costs.load_s)}",
        ]
        return (
            f"{', '.join(parts)}; measured beforehand, in a separate run with "
            f"{counted(len(restarts_s), 'kill')}"
        )
