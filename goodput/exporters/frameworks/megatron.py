"""Megatron-LM: flags in a launch script, or in the YAML of its tests, Primus or FlagScale."""

from dataclasses import replace

from goodput.errors import InputError
from goodput.exporters.draft import Draft
from goodput.exporters.framework import Framework, Match, Trap
from goodput.exporters.schedule import Rules, Schedule
from goodput.exporters.section import Section, mappings, only_mapping
from goodput.exporters.syntax.base import Config
from goodput.exporters.syntax.shell_config import ShellConfig
from goodput.exporters.syntax.yaml_config import YamlConfig

_RETAIN = "save_retain_interval"
_TYPE = "non_persistent_ckpt_type"
_MARKS = ("--train-iters", "--train-samples", "--tensor-model-parallel-size")
_INTERVALS = ("--save-interval", "--persistent-save-interval")


class MegatronCore(Framework):
    """The checkpoint settings that Megatron-LM and Megatron-Bridge share."""

    interval = "save_interval"
    folder = "save"
    asynchronous = "async_save"
    local_interval = "non_persistent_save_interval"
    local_folder = "non_persistent_local_ckpt_dir"
    async_formats: tuple[str, ...] = ("torch_dist", "torch_dcp", "fsdp_dtensor")

    def rules(self, draft: Draft) -> Rules:
        section, rules = draft.section, super().rules(draft)
        if section.text(_TYPE) == "global":
            rules = replace(rules, no_local=None)
        elif section.flag("use_checkpoint_args"):
            rules = replace(
                rules, no_local=f"{section.name('use_checkpoint_args')} bars a local tier"
            )
        if (form := section.text("ckpt_format")) in {"torch", "torch_dcp"} - {*self.async_formats}:
            reason = f"{section.name('ckpt_format')} {form} cannot save in the background"
            rules = replace(rules, no_async=f"{reason} (torch_dist can)")
        if retain := self._retain(section):
            name = section.name(_RETAIN)
            return replace(
                rules,
                divides=retain,
                rounding=f"{name} {retain} must be a multiple of the interval",
                keeps_one=f"between its milestones {name} keeps only the newest copy",
            )
        return rules

    def write_interval(self, draft: Draft, steps: int) -> None:
        super().write_interval(draft, steps)
        caution = "If you resume from a milestone, copy it first: the next save deletes it."
        draft.align(draft.section, _RETAIN, steps, caution)

    def write_asynchronous(self, draft: Draft, schedule: Schedule) -> None:
        super().write_asynchronous(draft, schedule)
        if schedule.asynchronous:
            draft.set("use_persistent_ckpt_worker", True)

    def write_keep(self, draft: Draft, schedule: Schedule) -> None:
        if not draft.section.text(_RETAIN):
            super().write_keep(draft, schedule)

    def write_local(self, draft: Draft, schedule: Schedule) -> None:
        assert schedule.local
        section, survives = draft.section, schedule.local.survives
        if survives == "cluster" or (section.text(_TYPE) == "global" and not self.local_dir(draft)):
            draft.set(_TYPE, "global")
            draft.set(self.local_interval, schedule.local.interval_steps)
            return
        draft.set(_TYPE, "local")
        super().write_local(draft, schedule)
        if survives == "node":
            draft.set("replication", True)
            if not section.text("replication_jump"):  # So that the copy lands on another node.
                draft.set("replication_jump", schedule.plan.scenario.job.gpus_per_node)
        draft.warn(
            "local-tier",
            f"{self.title}'s local tier needs the package nvidia-resiliency-ext, and is read only "
            "if the job restarts on the same nodes. Try one restart before you rely on it.",
        )
        if schedule.durable.mode == "drain":
            draft.warn(
                "mode-differs",
                f"{self.title} cannot copy one tier to another, so it writes "
                f"{schedule.durable.name} itself, in place of that step's local save.",
            )

    def kept(self, section: Section) -> int | None:
        return 1 if section.text(_RETAIN) else super().kept(section)

    def _retain(self, section: Section) -> int | None:
        try:
            return max(0, section.count(_RETAIN) or 0) or None
        except InputError as error:
            raise InputError(f"{error} It must be a multiple of the interval.") from None


class Megatron(MegatronCore):
    name = "megatron"
    title = "Megatron-LM"
    syntaxes = (ShellConfig, YamlConfig)
    traps = (Trap("no_save_optim", "checkpoints lack the optimizer's state"),)
    limit_minutes = "exit_duration_in_mins"
    signal_switch = "exit_signal_handler"
    before_limit = (
        "Set --exit-duration-in-mins {minutes}, which saves and exits, and have the job requeued."
    )
    on_signal = (
        "Add --exit-signal-handler, which saves on SIGTERM and exits, and see that the signal "
        "reaches the ranks."
    )

    def match(self, config: Config) -> Match:
        for _, mapping in mappings(config.data):
            if mapping.get("framework") == "megatron" or mapping.get("backend") == "megatron":
                return Match.SURE
            if any(flag in mapping for flag in _INTERVALS + _MARKS):
                return Match.SURE
        is_flagscale = config.get("system", "checkpoint", self.interval) is not None
        return Match.SURE if is_flagscale else super().match(config)

    def locate(self, config: Config) -> Section:
        root = only_mapping(config, *_INTERVALS, "--save", *_MARKS)
        if root is not None or isinstance(config, ShellConfig):
            return Section(config, root or (), "--", "-")
        root = only_mapping(config, self.interval, self.folder, "train_iters")
        if root is None:
            raise InputError("it has no save_interval to show where the settings go. Add that key.")
        return Section(config, root)

    def blank(self) -> Section:
        return Section(ShellConfig(""), (), "--", "-")

    def interval_key(self, section: Section) -> str:
        alias = "persistent_save_interval"
        if section.has(alias) and section.has(self.interval):
            raise InputError(f"{section.name(alias)} repeats --save-interval. Keep one.")
        return alias if section.has(alias) else self.interval

    def anchors(self, section: Section) -> tuple[str, ...]:
        return (*super().anchors(section), "train_iters", "train_samples")

    def write(self, draft: Draft, schedule: Schedule) -> None:
        super().write(draft, schedule)
        section = draft.section
        if not (draft.blank or section.text("load") or section.flag("auto_continue_train")):
            draft.warn(
                "no-resume",
                f"there is no {section.name('load')} folder, so a restart begins at step 0. Set it "
                f"to the {section.name('save')} folder.",
            )

    def pruning(self, name: str | None, copies: int) -> str:
        return (
            "--save-retain-interval N, a multiple of the interval, keeps only every Nth step and "
            "the newest."
        )
