"""LLM Foundry, whose intervals are Composer's times: `1000ba`, `1ep`, `1h30m`."""

import re

from goodput.errors import InputError, quoted
from goodput.exporters.draft import Draft
from goodput.exporters.framework import Framework, Trap
from goodput.exporters.results import ConfigSettings
from goodput.exporters.section import Section, as_count, is_reference
from goodput.quantities import parse_duration

_FOLDER = "./{run_name}/checkpoints"
"""As in its own examples."""
_DEFAULT_BATCHES = 1000


class LlmFoundry(Framework):
    name = "llm-foundry"
    title = "LLM Foundry"
    marks = (
        "global_train_batch_size",
        "max_duration",
        "save_num_checkpoints_to_keep",
        "save_folder",
    )
    interval = "save_interval"
    folder = "save_folder"
    keep = "save_num_checkpoints_to_keep"
    traps = (
        Trap("save_weights_only", "checkpoints lack the optimizer's state"),
        Trap("save_overwrite", "autoresume is off unless you set it"),
    )

    def write_interval(self, draft: Draft, steps: int) -> None:
        draft.set(self.interval, f"{steps}ba")  # A bare number would mean epochs.

    def lacks_folder(self, draft: Draft) -> None:
        draft.set(self.folder, _FOLDER)
        draft.warn(
            "save-dir",
            f"saving was off, so save_folder is set to {_FOLDER}. It must be on storage that "
            "outlives a node; --save-dir names another.",
        )

    def read_interval(self, section: Section) -> ConfigSettings:
        text = section.text(self.interval)
        if text is None:
            note = self.default_notice(self.interval, _DEFAULT_BATCHES)
            return self.today(section, _DEFAULT_BATCHES, None, (note,))
        if text.endswith("ba") and (steps := as_count(text[:-2]) or 0) > 0:
            return self.today(section, steps)
        is_time = re.fullmatch(r"[0-9]+sec|([0-9]+h)?([0-9]+m)?([0-9]+s)?", text)
        if is_time and (seconds := parse_duration(text)):
            return self.today(section, None, seconds)
        problem = "is set outside this file" if is_reference(text) else "is not in batches or time"
        raise InputError(f"save_interval is {quoted(text)}, which {problem}.")
