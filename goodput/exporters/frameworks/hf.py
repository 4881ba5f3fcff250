"""The Hugging Face Trainer's arguments, as TRL, LLaMA-Factory and plain scripts take them."""

from dataclasses import replace

from goodput.errors import InputError, quoted
from goodput.exporters.draft import Draft
from goodput.exporters.framework import Framework, Match, Switch, Trap
from goodput.exporters.schedule import Rules, Schedule
from goodput.exporters.section import Section, mappings, only_mapping
from goodput.exporters.syntax.base import Config
from goodput.exporters.syntax.shell_config import ShellConfig
from goodput.exporters.syntax.yaml_config import YamlConfig

_PLACES = ("save_steps", "save_strategy", "per_device_train_batch_size", "output_dir")
_DEFAULT_LOGGING_STEPS = 500


class TrainerArguments(Framework):
    """What every wrapper of the Trainer shares."""

    interval = "save_steps"
    keep = "save_total_limit"

    def write(self, draft: Draft, schedule: Schedule) -> None:
        super().write(draft, schedule)
        if draft.blank or draft.section.known_count(self.interval) != schedule.steps:
            draft.warn(
                "resume-keeps-interval",
                "a resumed run ignores a changed save_steps. For a job under way, also set "
                f'"save_steps": {schedule.steps} in trainer_state.json of the checkpoint that it '
                "resumes from.",
            )

    def anchors(self, section: Section) -> tuple[str, ...]:
        return (self.interval, "save_strategy", "saves_per_epoch", self.keep, "output_dir")


class HuggingFace(TrainerArguments):
    name = "hf"
    title = "the Hugging Face Trainer"
    syntaxes = (YamlConfig, ShellConfig)
    marks = ("per_device_train_batch_size", "model_name_or_path", "num_train_epochs")
    default_interval = 500
    switches = (Switch("save_strategy", "steps", "steps"),)
    traps = (Trap("save_only_model", "checkpoints lack the optimizer's state"),)
    before_limit = (
        "Set enable_jit_checkpoint: true, which saves on SIGTERM, and have that sent early: "
        "#SBATCH --signal=TERM@{lead_s}."
    )
    signal_switch = "enable_jit_checkpoint"
    on_signal = "Set enable_jit_checkpoint: true, which saves on SIGTERM."

    def match(self, config: Config) -> Match:
        top = Section(config, prefix="--" if isinstance(config, ShellConfig) else "")
        anywhere = {key for _, mapping in mappings(config.data) for key in mapping}
        if any(map(top.has, self.marks)) or self.marks[0] in anywhere:
            return Match.SURE
        is_likely = any(top.has(key) or key in anywhere for key in _PLACES[:2])
        return Match.MAYBE if is_likely else Match.NO

    def locate(self, config: Config) -> Section:
        if isinstance(config, ShellConfig):
            return Section(config, prefix="--")
        return Section(config, only_mapping(config, *_PLACES) or ())

    def rules(self, draft: Draft) -> Rules:
        section, rules = draft.section, super().rules(draft)
        if not section.flag("load_best_model_at_end"):
            return rules
        rule = "load_best_model_at_end needs save_steps to be a multiple of eval_steps"
        strategy = section.text("eval_strategy") or section.text("evaluation_strategy") or "no"
        if strategy != "steps":
            raise InputError(
                f"{rule}, but eval_strategy is {quoted(strategy)}. Set it to steps and give "
                "eval_steps, or turn load_best_model_at_end off."
            )
        key = "eval_steps" if section.text("eval_steps") not in (None, "0") else "logging_steps"
        if "save_steps}" in str(section.config.get(*section.path(key))):
            return rules
        try:
            every = max(1, section.count(key) or _DEFAULT_LOGGING_STEPS)
        except InputError as error:
            raise InputError(f"{rule}. {error} Give it in steps.") from None
        return replace(rules, multiple_of=every, rounding=f"{rule} ({every})")

    def write(self, draft: Draft, schedule: Schedule) -> None:
        super().write(draft, schedule)
        section = draft.section
        if section.flag("overwrite_output_dir") and not section.text("resume_from_checkpoint"):
            draft.warn(
                "no-resume",
                "overwrite_output_dir is on, which stops LLaMA-Factory and the example scripts "
                "from resuming by themselves. Turn it off, or give resume_from_checkpoint.",
            )
