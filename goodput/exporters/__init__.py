"""A plan as a trainer's own settings, and a trainer's settings read back."""

from goodput.exporters.exporting import export
from goodput.exporters.reading import read_config
from goodput.exporters.recognition import FRAMEWORKS
from goodput.exporters.results import ConfigSettings, Export

__all__ = ["FRAMEWORKS", "ConfigSettings", "Export", "export", "read_config"]
