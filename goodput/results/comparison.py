"""The result of `compare`."""

from goodput.formats.base import Document, Model, Notice
from goodput.formats.plan import TierInUse
from goodput.plaintext import labelled
from goodput.results import wording
from goodput.spelling import counted, format_duration, format_points, roughly


class Compared(Model):
    """One scenario, and its gain over the first."""

    name: str
    planned: bool
    """Whether the intervals were planned, not given."""
    tiers: tuple[TierInUse, ...]
    goodput: float
    goodput_ci95: tuple[float, float]
    wall_s: float
    ledger_s: dict[str, float]
    runs: int
    goodput_gain: float
    goodput_gain_ci95: tuple[float, float]
    """Paired run by run."""
    gpu_hours_saved: float | None
    money_saved: float | None


class Comparison(Document):
    """Scenarios on the same random numbers. The first is the one to beat."""

    scenarios: tuple[Compared, ...]
    seed: int
    warnings: tuple[Notice, ...]

    def __repr__(self) -> str:
        goodputs = ", ".join(f"{scenario.goodput:.2%}" for scenario in self.scenarios)
        return f"<Comparison: goodput {goodputs}>"

    def __str__(self) -> str:
        blocks = [_block(scenario, index > 0) for index, scenario in enumerate(self.scenarios)]
        basis = f"Paired over {counted(self.scenarios[0].runs, 'run')}, seed {self.seed}."
        return "\n\n".join((*blocks, basis))


def _saving(scenario: Compared) -> str:
    """Hours and money can go opposite ways, where the price differs."""
    amounts = ((scenario.gpu_hours_saved, " GPU-hours"), (scenario.money_saved, " in money"))
    return "".join(
        f"; {'saves' if amount > 0 else 'costs'} {roughly(abs(amount))}{unit}"
        for amount, unit in amounts
        if amount
    )


def _block(scenario: Compared, with_gain: bool) -> str:
    rows = [("  Goodput", f"{scenario.goodput:.2%}, in {format_duration(scenario.wall_s)}")]
    if with_gain:
        low, high = scenario.goodput_gain_ci95
        gain = (
            f"{format_points(scenario.goodput_gain)} (95% CI {100 * low:+.2f} to {100 * high:+.2f})"
        )
        saving = _saving(scenario)
        rows.append(("  Gain", gain + ", within the noise" * (low < 0 < high) + saving))
    tiers = (wording.tier_words(tier, len(scenario.tiers) > 1) for tier in scenario.tiers)
    rows += wording.in_one_label("  Planned" if scenario.planned else "  Given", tiers)
    return f"{scenario.name}\n{labelled(rows, indent=11)}"
