"""The result of `simulate`."""

from goodput.formats.base import Document, Notice
from goodput.formats.plan import Input, TierInUse
from goodput.ledger import LINES
from goodput.plaintext import labelled, table
from goodput.results import wording
from goodput.spelling import counted, format_duration, format_number, roughly


class Simulation(Document):
    """The goodput at given intervals, how sure it is, and where the time goes."""

    goodput: float
    goodput_ci95: tuple[float, float] | None
    """Of that mean. Null for a single run of a job whose runs differ."""
    goodput_p5_p95: tuple[float, float]
    """Nine single runs in ten fall between these."""
    paid_goodput: float
    """Over all nodes paid for, idle spares included."""
    long_run_goodput: float | None
    """Exact; null where no formula applies."""
    tiers: tuple[TierInUse, ...]
    mtbf_s: float | None
    wall_s: float
    wall_p50_s: float
    wall_p95_s: float
    ledger_s: dict[str, float]
    causes_s: dict[str, float]
    ledger_gpu_hours: dict[str, float] | None
    ledger_money: dict[str, float] | None
    failures: float
    skipped_batches: float
    unfinished_runs: int
    max_wall_s: float
    inputs: tuple[Input, ...]
    runs: int
    seed: int
    engine: str
    warnings: tuple[Notice, ...]

    def __repr__(self) -> str:
        return f"<Simulation: goodput {self.goodput:.2%} over {counted(self.runs, 'run')}>"

    def __str__(self) -> str:
        goodput = f"{self.goodput:.2%}"
        if self.goodput_ci95 and self.runs > 1:
            goodput += (
                f" (95% CI of the mean {wording.share_range(self.goodput_ci95)}); 9 runs in 10 "
                f"get {wording.share_range(self.goodput_p5_p95, 1)}"
            )
        if self.long_run_goodput is not None:
            goodput += f"; exactly {self.long_run_goodput:.2%} in the long run"
        if self.paid_goodput != self.goodput:
            goodput += f"; {self.paid_goodput:.2%} counting idle spares"
        wall = (
            f"{format_duration(self.wall_s)} on average, {format_duration(self.wall_p95_s)} at p95"
        )
        wall += f"; {counted(self.failures, 'failure')}"
        if self.skipped_batches:
            wall += f", {format_number(self.skipped_batches)} batches skipped"
        saving = (wording.tier_words(tier, len(self.tiers) > 1) for tier in self.tiers)
        answer = [
            ("Goodput", goodput),
            *wording.in_one_label("Saving", saving),
            ("Wall time", wall),
        ]
        basis = [
            *wording.cause_rows(self.causes_s, self.wall_s),
            *wording.input_rows(self.inputs),
            ("Basis", f"{counted(self.runs, 'run')}, {self.engine} engine, seed {self.seed}"),
        ]
        return "\n\n".join((labelled(answer), self._ledger(), labelled(basis)))

    def _ledger(self) -> str:
        costs = {"GPU-hours": self.ledger_gpu_hours, "money": self.ledger_money}
        known = {name: column for name, column in costs.items() if column}
        rows = [
            [line, f"{seconds / self.wall_s:.2%}", format_duration(seconds)]
            + [roughly(column[line]) for column in known.values()]
            for line in LINES
            if (seconds := self.ledger_s[line]) > 1e-9 * self.wall_s
        ]
        return table([["Ledger", "share", "time", *known], *rows])
