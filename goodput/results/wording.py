"""The phrases that several reports share."""

from collections.abc import Iterable, Mapping

from goodput.formats.plan import Input, TierInUse
from goodput.spelling import counted, format_duration, roughly
from goodput.system.inputs import describe_inputs

Row = tuple[str, str]


def share_range(bounds: tuple[float, float], digits: int = 2) -> str:
    """`84.83 to 85.07`."""
    return f"{100 * bounds[0]:.{digits}f} to {100 * bounds[1]:.{digits}f}"


def interval_words(steps: int, step_s: float) -> str:
    """`470 steps (39.2 min)`."""
    return f"{counted(steps, 'step')} ({format_duration(steps * step_s)})"


def tier_words(tier: TierInUse, named: bool) -> str:
    """`nvme: every 75 steps (5 min), async, keep 2`."""
    every = interval_words(tier.interval_steps, tier.interval_s / tier.interval_steps)
    mode = f"drained from {tier.drains_from}" if tier.drains_from else tier.mode
    keep = f", keep {tier.keep}" if tier.keep else ""
    return f"{f'{tier.name}: ' if named else ''}every {every}, {mode}{keep}"


def overhead_words(ledger_s: Mapping[str, float]) -> str:
    """The ledger's lines other than `productive`, largest first, as shares of wall time."""
    wall_s = sum(ledger_s.values())
    shares = {line: s / wall_s for line, s in ledger_s.items() if line != "productive"}
    lines = sorted((line for line in shares if shares[line] >= 5e-5), key=shares.__getitem__)[::-1]
    return ", ".join(f"{shares[line]:.2%} {line.replace('_', ' ')}" for line in lines) or "none"


def cause_rows(causes_s: Mapping[str, float], wall_s: float) -> list[Row]:
    """The three dearest causes, where there are several."""
    dearest = sorted(causes_s.items(), key=lambda cause: -cause[1])[:3]
    words = ", ".join(f"{seconds / wall_s:.2%} {cause}" for cause, seconds in dearest)
    more = f", and {len(causes_s) - 3} more" if len(causes_s) > 3 else ""
    return [("Causes", words + more)] if len(causes_s) > 1 else []


def saving_words(gpu_hours: float | None, money: float | None) -> str:
    """`, 1,200 GPU-hours, worth 3,000`, as far as they are known."""
    hours = "" if gpu_hours is None else f", {roughly(gpu_hours)} GPU-hours"
    return hours + ("" if money is None else f", worth {roughly(money)}")


def input_rows(inputs: tuple[Input, ...]) -> list[Row]:
    """The inputs under one label, a sentence for each basis."""
    return in_one_label("Inputs", describe_inputs(inputs))


def in_one_label(label: str, texts: Iterable[str]) -> list[Row]:
    """Rows of which only the first is labelled."""
    return [("" if index else label, text) for index, text in enumerate(texts)]
