"""NeMo's experiment manager, and NeMo-Aligner's own training loops."""

from dataclasses import replace

from goodput.errors import InputError
from goodput.exporters.draft import Draft
from goodput.exporters.framework import Trap
from goodput.exporters.frameworks.lightning import ModelCheckpointArguments
from goodput.exporters.results import ConfigSettings
from goodput.exporters.schedule import Rules, Schedule
from goodput.exporters.section import Section, mappings
from goodput.exporters.syntax.base import Config
from goodput.formats.base import Notice

_VALIDATION = "val_check_interval"
_CREATE = "create_checkpoint_callback"


class Nemo(ModelCheckpointArguments):
    name = "nemo"
    title = "NeMo"
    marks = ("exp_manager",)
    root = ("exp_manager", "checkpoint_callback_params")
    asynchronous = "async_save"
    default_keep = 3
    traps = (Trap("save_weights_only", "checkpoints lack the optimizer's state"),)
    before_limit = (
        'Set exp_manager.max_time_per_run: "{clock}", which saves and stops, and have the job '
        "requeued."
    )
    on_signal = "It saves on SIGTERM unless exp_manager.create_preemption_callback is off."

    def locate(self, config: Config) -> Section:
        """Aligner's loops save by `trainer.<algorithm>.save_interval` and ignore the callback's."""
        for path, mapping in mappings(config.get("trainer"), ("trainer",)):
            if len(path) == 2 and "save_interval" in mapping:
                return Section(config, path)
        return super().locate(config)

    def interval_key(self, section: Section) -> str:
        return self.interval if section.root == self.root else "save_interval"

    def rules(self, draft: Draft) -> Rules:
        section, rules = draft.section, super().rules(draft)
        if self._by_metric(section):
            reason = "the callback ranks copies by a metric and keeps only one as the newest"
            rules = replace(rules, keeps_one=reason)
        if section.root != self.root:
            every = max(1, section.count(_VALIDATION) or 1)
            every = 1 if section.text("limit_val_batches") in ("0", "0.0") else every
            rule = f"NeMo-Aligner needs save_interval to be a multiple of {_VALIDATION} ({every})"
            reason = "an asynchronous save is not set up for NeMo-Aligner's loop"
            return replace(rules, no_async=reason, multiple_of=every, rounding=rule)
        model = Section(section.config, ("model",))
        is_sharded = (model.flag("mcore_gpt") or model.flag("mcore_bert")) and not model.flag(
            "fsdp"
        )
        if draft.blank or is_sharded or self.saves_in_background(section):
            return rules
        return replace(rules, no_async="NeMo's async_save needs a Megatron Core model without FSDP")

    def write(self, draft: Draft, schedule: Schedule) -> None:
        section, manager = draft.section, Section(draft.section.config, self.root[:1])
        if not manager.flag(_CREATE, default=True):
            draft.settings[manager.path(_CREATE)] = True
        if section.root == self.root:
            super().write(draft, schedule)
            draft.set("every_n_epochs", 0)  # Its default is 1, and two triggers raise.
            draft.clear("train_time_interval")
            if not section.flag("save_last", default=True):
                draft.set("save_last", True)
        else:
            self.write_interval(draft, schedule.steps)
        if not draft.blank and not manager.flag("resume_if_exists"):
            draft.warn(
                "no-resume",
                "a restart begins at step 0. Set exp_manager.resume_if_exists: true.",
            )

    def write_keep(self, draft: Draft, schedule: Schedule) -> None:
        if not self._by_metric(draft.section):
            super().write_keep(draft, schedule)
        elif not draft.blank:
            draft.warn(
                "best-model",
                "NeMo has one checkpoint callback. It will write its -last checkpoint at this "
                "interval, and pick its best models at these steps too, by the latest validation "
                "result. To keep the newest instead, set monitor: step and mode: max.",
            )

    def kept(self, section: Section) -> int | None:
        return None if self._by_metric(section) else super().kept(section)

    def read(self, section: Section) -> ConfigSettings:
        config = section.config
        if not Section(config, self.root[:1]).flag(_CREATE, default=True):
            raise InputError(f"{_CREATE} is off, so it saves no checkpoints today.")
        if section.root != self.root:
            steps = section.count("save_interval") or 0
            if steps < 1:
                raise InputError("save_interval is not above 0, so it saves only at the end.")
            return self.today(section, steps)
        trainer = Section(config, ("trainer",))
        batches = trainer.text(_VALIDATION) or ""
        is_set = section.text(self.interval) or section.text("train_time_interval")
        if is_set or not batches.isdecimal() or not trainer.known_count(_VALIDATION):
            return self.read_interval(section)
        steps = max(1, int(batches) // max(1, trainer.count("accumulate_grad_batches") or 1))
        message = (
            f"the config has no {self.interval}, so NeMo saves after each validation, and today's "
            f"interval is taken from trainer.{_VALIDATION} ({batches})."
        )
        return self.today(section, steps, None, (Notice(code="default-interval", message=message),))

    def _by_metric(self, section: Section) -> bool:
        return Section(section.config, self.root).text("monitor") != "step"
