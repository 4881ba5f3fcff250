"""Megatron-Bridge: a YAML file of overrides to a Python recipe."""

from dataclasses import replace

from goodput.errors import InputError
from goodput.exporters.draft import Draft
from goodput.exporters.framework import Trap
from goodput.exporters.frameworks.megatron import MegatronCore
from goodput.exporters.results import ConfigSettings
from goodput.exporters.schedule import Rules
from goodput.exporters.section import Section


class MegatronBridge(MegatronCore):
    name = "megatron-bridge"
    title = "Megatron-Bridge"
    marks = ("train.train_iters", "checkpoint.ckpt_format", "checkpoint.most_recent_k")
    root = ("checkpoint",)
    keep = "most_recent_k"
    async_formats = ("torch_dist", "fsdp_dtensor")
    traps = (Trap("save_optim", "checkpoints lack the optimizer's state", when=False),)
    before_limit = (
        "Set train.exit_duration_in_mins: {minutes}, which saves and exits, and have the job "
        "requeued."
    )
    on_signal = "Set train.exit_signal_handler: true, which saves on SIGTERM and exits."

    def rules(self, draft: Draft) -> Rules:
        rules = super().rules(draft)
        if draft.section.flag("also_save_hf_checkpoint") and not rules.no_local:
            return replace(rules, no_local="also_save_hf_checkpoint bars a local tier")
        return rules

    def lacks_folder(self, draft: Draft) -> None:
        if draft.section.has("save"):  # An absent key leaves the recipe's folder in force.
            super().lacks_folder(draft)

    def read(self, section: Section) -> ConfigSettings:
        if not section.has(self.interval):
            raise InputError("it has no checkpoint.save_interval, so the Python recipe sets that.")
        return super().read(section) if section.has("save") else self.read_interval(section)
