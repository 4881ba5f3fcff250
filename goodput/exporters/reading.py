"""Today's checkpoint settings, read from a training config."""

from goodput.errors import InputError
from goodput.exporters.configfile import ConfigFile
from goodput.exporters.frameworks import TRAINERS
from goodput.exporters.recognition import recognise, target_name
from goodput.exporters.results import ConfigSettings
from goodput.files.text import Readable


def read_config(config: Readable, framework: str | None = None) -> ConfigSettings:
    """How `config` saves today. One with no interval in steps or time raises `InputError`."""
    name = target_name(framework) if framework else None
    if name and name not in TRAINERS:
        raise InputError(f"{name} is only written, never read. Name a training framework.")
    file = ConfigFile.read(config)
    try:
        parsed = file.parse()
        trainer, _ = recognise(parsed, TRAINERS[name] if name else None)
        return trainer.read(trainer.locate(parsed))
    except InputError as error:
        raise InputError(
            f"{file.name}: {error} To compare with today's interval, give --interval-steps or "
            "--interval instead."
        ) from None
