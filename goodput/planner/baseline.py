"""A plan's own runs, against which every alternative is held."""

from dataclasses import dataclass, replace
from typing import Any

from goodput.engines.outcome import Outcome
from goodput.planner.search import search
from goodput.planner.trials import fresh
from goodput.system.system import Choices, System


@dataclass(frozen=True)
class Baseline:
    """Choices for a system, and their outcome on fresh runs."""

    system: System
    choices: Choices
    outcome: Outcome
    seed: int

    def alternative(self, system: System, choices: Choices | None = None) -> "Baseline":
        """Another system or other choices on the same runs. Without `choices`, plan it anew."""
        choices = choices or search(system, self.seed, quick=True).choices
        outcome = fresh(system.setup(choices), self.seed, self.outcome.runs, self.outcome.failures)
        return replace(self, system=system, choices=choices, outcome=outcome)

    def gain_over(self, other: "Baseline") -> dict[str, Any]:
        """The gain in goodput, GPU-hours and money, under the names that a plan gives them."""
        gain, margin = self.outcome.gain_over(other.outcome)
        hours, other_hours = self._gpu_hours, other._gpu_hours
        saved = None if hours is None or other_hours is None else other_hours - hours
        return {
            "goodput_gain": gain,
            "goodput_gain_ci95": (gain - margin, gain + margin),
            "gpu_hours_saved": saved,
            "money_saved": self.system.money(saved),
        }

    @property
    def intervals(self) -> dict[str, int]:
        """Steps by tier."""
        return {choice.tier.name: choice.interval_steps for choice in self.choices}

    @property
    def _gpu_hours(self) -> float | None:
        """To finish the job, spares included; unknown if some runs never do."""
        return None if self.outcome.unfinished_runs else self.system.gpu_hours(self.outcome.wall_s)
