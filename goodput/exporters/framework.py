"""What a framework module fills in: a table of keys, and hooks for its own rules."""

from dataclasses import dataclass
from enum import IntEnum

from goodput.errors import InputError, quoted
from goodput.exporters.draft import Draft
from goodput.exporters.results import ConfigSettings
from goodput.exporters.schedule import Rules, Schedule
from goodput.exporters.section import Section, as_count, as_flag, is_reference
from goodput.exporters.syntax.base import Config, KeyPath, Value
from goodput.exporters.syntax.yaml_config import YamlConfig
from goodput.formats.base import Notice
from goodput.formats.fields import MODES
from goodput.quantities import DAY_S
from goodput.spelling import counted, format_number, format_size

LOCAL_DIR_PLACEHOLDER = "/path/to/local/disk"


class Match(IntEnum):
    """How much a config looks like a framework's."""

    NO = 0
    MAYBE = 1
    SURE = 2


@dataclass(frozen=True)
class Switch:
    """A setting that must hold for the interval to count."""

    key: str
    wanted: str | bool
    default: str | bool | None = None


@dataclass(frozen=True)
class Trap:
    """A setting that defeats resuming. It is the user's choice, so it is only pointed out."""

    key: str
    effect: str
    when: bool = True


class Framework:
    """The attributes are the table. A key that a framework lacks stays None."""

    name: str
    """For `--to`."""
    title: str
    syntaxes: tuple[type[Config], ...] = (YamlConfig,)
    marks: tuple[str, ...] = ()
    """Dotted keys, any of which shows that a config is this framework's."""
    root: KeyPath = ()
    """The mapping that holds the keys below."""

    interval: str
    default_interval: int | None = None
    switches: tuple[Switch, ...] = ()
    folder: str | None = None
    """Where checkpoints go."""
    asynchronous: str | None = None
    default_asynchronous = False
    keep: str | None = None
    default_keep: int | None = None
    """None: all."""
    least_keep = 1
    local_interval: str | None = None
    local_folder: str | None = None
    traps: tuple[Trap, ...] = ()
    before_limit: str | None = None
    """How to save before a scheduler's limit. May hold `{minutes}`, `{clock}` and `{lead_s}`."""
    on_signal: str | None = None
    """How to save on a preemption notice."""
    limit_minutes: str | None = None
    signal_switch: str | None = None
    """With these keys, a config already does so."""

    def match(self, config: Config) -> Match:
        """Whether `config`, in one of `syntaxes`, is this framework's."""
        if any(config.get(*mark.split(".")) is not None for mark in self.marks):
            return Match.SURE
        return Match.MAYBE if Section(config, self.root).has(self.interval) else Match.NO

    def locate(self, config: Config) -> Section:
        """Where the settings are, or would go."""
        return Section(config, self.root)

    def blank(self) -> Section:
        """An empty section, for printing the settings alone."""
        return Section(YamlConfig(""), self.root)

    def interval_key(self, section: Section) -> str:
        """The interval's key, as this config names it."""
        return self.interval

    def anchors(self, section: Section) -> tuple[str, ...]:
        """Keys that new settings go beside, best first."""
        others = (self.folder, *(switch.key for switch in self.switches), self.keep)
        return (self.interval_key(section), *filter(None, others))

    def rules(self, draft: Draft) -> Rules:
        """What the framework can do with this config."""
        no_local = None if self.local_interval else f"{self.title} has one interval"
        if self.local_folder and not (draft.blank or self.local_dir(draft)):
            no_local = "a local tier needs a folder, and neither the config nor --local-dir has one"
        no_async = None if self.asynchronous else f"{self.title} has no asynchronous save"
        return Rules(no_local, no_async)

    def write(self, draft: Draft, schedule: Schedule) -> None:
        """Ask for the settings that carry out `schedule`."""
        self.write_switches(draft)
        self.write_interval(draft, schedule.steps)
        self.write_folder(draft)
        self.write_mode(draft, schedule)
        self.write_keep(draft, schedule)
        if schedule.local:
            self.write_local(draft, schedule)
        elif steps := self.local_steps(draft.section):
            draft.warn(
                "unplanned-tier",
                f"the config also saves every {counted(steps, 'step')} to a local tier, which is "
                "left as it is and is not in the plan. Add it to the scenario and plan again.",
            )
        for trap in self.traps:
            if draft.section.flag(trap.key, not trap.when) == trap.when:
                state = "on" if trap.when else "off"
                draft.warn(
                    "no-resume",
                    f"{draft.section.name(trap.key)} is {state}, so {trap.effect}. The plan's "
                    "goodput needs a job that resumes: change it.",
                )

    def write_switches(self, draft: Draft) -> None:
        """Switch saving on."""
        for switch in self.switches:
            is_shown = draft.blank and switch.wanted is not False
            if is_shown or draft.section.text(switch.key) or switch.default != switch.wanted:
                draft.set(switch.key, switch.wanted)

    def write_interval(self, draft: Draft, steps: int) -> None:
        """Set the durable tier's interval."""
        draft.set(self.interval_key(draft.section), steps)

    def write_folder(self, draft: Draft) -> None:
        """See that checkpoints have somewhere to go."""
        if self.folder and draft.save_dir:
            draft.set(self.folder, draft.save_dir)
        elif self.folder and not draft.blank and not draft.section.text(self.folder):
            self.lacks_folder(draft)

    def lacks_folder(self, draft: Draft) -> None:
        """The config names no folder, and neither does the user."""
        raise InputError(
            f"{draft.section.name(str(self.folder))} is not set, and without it "
            f"{self.title} saves nothing. Name a folder on shared storage with --save-dir."
        )

    def write_mode(self, draft: Draft, schedule: Schedule) -> None:
        """Set saving in the background on or off."""
        is_on = self.saves_in_background(draft.section)
        if schedule.asynchronous or (is_on and schedule.durable.mode in MODES):
            self.write_asynchronous(draft, schedule)
        elif is_on and not schedule.synchronous:
            # Times that were given without a persist are no reason to give up a background write.
            draft.warn(
                "mode-differs",
                f"{self.title} saves in the background here, which is left on, but the plan was "
                "made for a synchronous save. Give the tier's stall and persist and plan again.",
            )

    def write_asynchronous(self, draft: Draft, schedule: Schedule) -> None:
        """Set the mode to `schedule.asynchronous`."""
        draft.set(str(self.asynchronous), schedule.asynchronous)

    def write_keep(self, draft: Draft, schedule: Schedule) -> None:
        """Keep enough copies. Fewer than today, which deletes some, only if the user asks."""
        wanted, today = max(schedule.keep, self.least_keep), self.kept(draft.section)
        name = draft.section.name(self.keep) if self.keep else None
        is_more = today is not None and wanted > today
        if self.keep and (draft.blank or is_more or schedule.keep_is_a_limit):
            self.write_copies(draft, wanted)
            if not draft.blank and not is_more and wanted != today:
                draft.warn(
                    "fewer-copies",
                    f"{name} becomes {wanted}, so the trainer will delete older checkpoints. "
                    "First move any that you want to keep.",
                )
        elif today is None and not (self.keep and is_reference(draft.section.text(self.keep))):
            draft.warn("keeps-all", f"{self._growth(schedule)} {self.pruning(name, wanted)}")

    def write_copies(self, draft: Draft, copies: int) -> None:
        """Set the number of copies kept."""
        draft.set(str(self.keep), copies)

    def pruning(self, name: str | None, copies: int) -> str:
        """How to have old checkpoints deleted."""
        if name:
            return f"The plan needs the newest {copies}: --keep {copies} sets {name}."
        return f"It has no setting to prune them; the plan needs only the newest {copies}."

    def write_local(self, draft: Draft, schedule: Schedule) -> None:
        """Set the faster tier's interval and folder."""
        assert schedule.local and self.local_interval and self.local_folder
        draft.set(self.local_interval, schedule.local.interval_steps)
        if draft.local_dir or draft.blank:
            draft.set(self.local_folder, draft.local_dir or LOCAL_DIR_PLACEHOLDER)
        if draft.blank and not draft.local_dir:
            draft.warn("local-dir", f"replace {LOCAL_DIR_PLACEHOLDER}, or give --local-dir.")

    def render(
        self, section: Section, settings: dict[KeyPath, Value], refused: Config | None
    ) -> str:
        """The settings as text. `refused` is a config that could not be edited."""
        return section.config.render(settings)

    def read(self, section: Section) -> ConfigSettings:
        """Today's settings."""
        for switch in self.switches:
            text = section.text(switch.key)
            found = as_flag(text) if isinstance(switch.wanted, bool) else text
            if (switch.default if text is None else found) != switch.wanted:
                outside = "which is set outside this file"
                effect = outside if is_reference(text) else "so it does not save by steps"
                raise InputError(f"{section.name(switch.key)} is {quoted(text)}, {effect}.")
        if self.folder and not section.text(self.folder):
            raise InputError(f"{section.name(self.folder)} is not set, so it saves nothing.")
        return self.read_interval(section)

    def read_interval(self, section: Section) -> ConfigSettings:
        """Today's settings, given that saving is on."""
        key = self.interval_key(section)
        steps, notes = section.count(key), []
        if steps is None and self.default_interval:
            steps = self.default_interval
            notes.append(self.default_notice(section.name(key), steps))
        if steps is None or steps < 1:
            raise InputError(f"{section.name(key)} is {'not set' if steps is None else steps}.")
        return self.today(section, steps, warnings=tuple(notes))

    def default_notice(self, name: str, steps: int) -> Notice:
        """Says that the interval was not in the file."""
        message = (
            f"the config has no {name}, so today's interval is taken to be {self.title}'s default, "
            f"{counted(steps, 'step')}. If it is set elsewhere, give --interval-steps."
        )
        return Notice(code="default-interval", message=message)

    def today(
        self,
        section: Section,
        steps: int | None,
        seconds: float | None = None,
        warnings: tuple[Notice, ...] = (),
    ) -> ConfigSettings:
        """An interval, with all else that the section tells."""
        return ConfigSettings(
            framework=self.name,
            interval_steps=steps,
            interval_s=seconds,
            asynchronous=self.saves_in_background(section),
            keep=self.kept(section),
            local_interval_steps=self.local_steps(section),
            warnings=warnings,
        )

    def saves_in_background(self, section: Section) -> bool:
        """Whether the config saves asynchronously."""
        return bool(
            self.asynchronous and section.flag(self.asynchronous, self.default_asynchronous)
        )

    def kept(self, section: Section) -> int | None:
        """The newest copies that the config keeps; None for all, or if it does not tell."""
        text = section.text(self.keep) if self.keep else None
        count = self.default_keep if text is None else as_count(text)
        return count if count and count > 0 else None

    def local_steps(self, section: Section) -> int | None:
        """The interval of the config's local tier, if it has one."""
        steps = section.known_count(self.local_interval) if self.local_interval else None
        return steps if steps and steps > 0 else None

    def local_dir(self, draft: Draft) -> str | None:
        """The local tier's folder, from the user or the config."""
        return draft.local_dir or draft.section.text(str(self.local_folder))

    def _growth(self, schedule: Schedule) -> str:
        job = schedule.plan.scenario.job
        daily = DAY_S / (schedule.steps * job.step_time_s)
        space = f" ({format_size(daily * job.size_bytes)})" if job.size_bytes else ""
        return f"{self.title} keeps every checkpoint here: {format_number(daily)} a day{space}."
