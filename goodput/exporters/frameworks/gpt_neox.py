"""GPT-NeoX, which merges several files and raises if two of them give the same key."""

from goodput.errors import InputError
from goodput.exporters.draft import Draft
from goodput.exporters.framework import Framework, Switch
from goodput.exporters.schedule import Schedule
from goodput.exporters.section import Section
from goodput.exporters.syntax.base import Config

_MARKS = ("checkpoint_factor", "pipe_parallel_size", "checkpoint_validation_with_forward_pass")


class GptNeox(Framework):
    name = "gpt-neox"
    title = "GPT-NeoX"
    marks = (*_MARKS, *(mark.replace("_", "-") for mark in _MARKS))
    interval = "checkpoint_factor"
    switches = (Switch("checkpoint_scale", "linear", "linear"),)
    keep = "keep_last_n_checkpoints"

    def locate(self, config: Config) -> Section:
        section = Section(config, separator="-" if "checkpoint-factor" in config.data else "_")
        if not section.has(self.interval):
            raise InputError(
                "it has no checkpoint_factor, and GPT-NeoX raises if two files of a launch give "
                "the same key. Use the file that has it; if none does, add it to one."
            )
        return section

    def write(self, draft: Draft, schedule: Schedule) -> None:
        super().write(draft, schedule)
        present = draft.section.config.data
        if not draft.blank and any(path[-1] not in present for path in draft.settings):
            draft.warn(
                "may-be-repeated",
                "a key is added, and GPT-NeoX raises if another file of the launch gives it too. "
                "Check the others.",
            )
