"""MaxText, which saves through Orbax."""

from goodput.errors import InputError
from goodput.exporters.draft import Draft
from goodput.exporters.framework import Framework, Switch
from goodput.exporters.results import ConfigSettings
from goodput.exporters.schedule import Schedule
from goodput.exporters.section import Section
from goodput.quantities import MINUTE_S

_MULTI_TIER = "enable_multi_tier_checkpointing"
_EMERGENCY = "enable_emergency_checkpoint"
_BACKUP = "multi_tier_checkpointing_backup_interval"


class MaxText(Framework):
    name = "maxtext"
    title = "MaxText"
    marks = ("checkpoint_period", "base_emb_dim", "base_output_directory", "base_config")
    interval = "checkpoint_period"
    switches = (
        Switch("enable_checkpointing", True, True),
        Switch("enable_continuous_checkpointing", False, False),
    )
    asynchronous = "async_checkpointing"
    default_asynchronous = True
    keep = "max_num_checkpoints_to_keep"
    local_interval = "local_checkpoint_period"
    local_folder = "local_checkpoint_directory"
    signal_switch = "enable_autocheckpoint"
    on_signal = "Set enable_autocheckpoint: true, which saves on SIGTERM and exits."
    before_limit = f"{on_signal} Have it sent early: #SBATCH --signal=TERM@{{lead_s}}."

    def write(self, draft: Draft, schedule: Schedule) -> None:
        super().write(draft, schedule)
        section = draft.section
        if section.flag(_MULTI_TIER):  # The backup is then what reaches durable storage.
            if not schedule.local and schedule.steps < (self.local_steps(section) or 0):
                raise InputError(
                    f"{_BACKUP}_steps may not be below local_checkpoint_period. Add the local tier "
                    "to the scenario and plan again."
                )
            draft.set(f"{_BACKUP}_steps", schedule.steps)
            draft.clear(f"{_BACKUP}_minutes")
        if not draft.blank:
            draft.warn(
                "may-be-overridden",
                "the model's own file, named by model_name, overrides the main config, and a "
                "command-line value that differs from it raises. Set each key in one place.",
            )

    def write_local(self, draft: Draft, schedule: Schedule) -> None:
        super().write_local(draft, schedule)
        if not draft.section.flag(_MULTI_TIER):
            draft.set(_EMERGENCY, True)
            if schedule.durable.mode == "drain":
                draft.warn(
                    "mode-differs",
                    f"MaxText copies one tier to another only with {_MULTI_TIER}, which needs its "
                    f"replicator service. Without that it writes {schedule.durable.name} itself.",
                )

    def local_steps(self, section: Section) -> int | None:
        is_on = section.flag(_MULTI_TIER) or section.flag(_EMERGENCY)
        return super().local_steps(section) if is_on else None

    def read_interval(self, section: Section) -> ConfigSettings:
        if section.flag(_MULTI_TIER):
            steps, minutes = (section.count(f"{_BACKUP}_{unit}") for unit in ("steps", "minutes"))
            if max(steps or 0, minutes or 0) > 0:
                return self.today(section, steps, None if steps else (minutes or 0) * MINUTE_S)
        if not section.has(self.interval):
            raise InputError(
                "it has no checkpoint_period, so another of MaxText's files sets that."
            )
        return super().read_interval(section)
