"""Calibrations that come with goodput, each just as `goodput calibrate` wrote it."""

from pathlib import Path


def bundled_calibrations() -> dict[str, Path]:
    """Their files, by name."""
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.json"))}
