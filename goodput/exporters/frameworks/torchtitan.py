"""torchtitan: TOML (0.1 and 0.2), flag overrides (to 0.3) and Python recipes (from 0.3)."""

import re

from goodput.errors import InputError
from goodput.exporters.draft import Draft
from goodput.exporters.framework import Framework, Match, Switch
from goodput.exporters.results import ConfigSettings
from goodput.exporters.schedule import Schedule
from goodput.exporters.section import Section
from goodput.exporters.syntax.base import Config, KeyPath, Value
from goodput.exporters.syntax.python_config import CALL, PythonConfig
from goodput.exporters.syntax.shell_config import ShellConfig
from goodput.exporters.syntax.toml_config import TomlConfig

_PINNED = "async_with_pinned_mem"
_ASYNC_MODES = {"dcp-async-thread": "async", "dcp-async-process": _PINNED}
_ASYNC_MODES |= {"dcp-async-pinned": _PINNED}
_PREFIX = "--checkpoint."
_ON = ("enable", "enable_checkpoint")
_OFF = ("no_enable", "no_enable_checkpoint")
_WRAPPER = """\
# torchtitan 0.4. Save as planned.py and train with: --module planned --config planned
import dataclasses

from torchtitan.components.checkpointer import CheckpointManager

from {module} import {function}


def planned():
    config = {function}()
    config.checkpointer = dataclasses.replace(
        config.checkpointer or CheckpointManager.Config(),
{keywords}    )
    return config
"""


class Torchtitan(Framework):
    name = "torchtitan"
    title = "torchtitan"
    syntaxes = (TomlConfig, ShellConfig, PythonConfig)
    marks = ("job.dump_folder", "model.flavor", *(f"checkpoint.{key}" for key in _ON))
    root = ("checkpoint",)
    interval = "interval"
    default_interval = 500
    switches = (Switch("load_only", False, False),)
    asynchronous = "async_mode"
    keep = "keep_latest_k"
    default_keep = 10
    least_keep = 2  # It raises on 1, as the newest may still be being written.

    def match(self, config: Config) -> Match:
        if isinstance(config, TomlConfig):
            return super().match(config)
        code = re.sub(r"(?m)^\s*#.*", "", config.text)
        found = "torchtitan" in code or _has_flags(config) or _names_toml(config)
        return Match.SURE if found else Match.NO

    def locate(self, config: Config) -> Section:
        if isinstance(config, PythonConfig):
            config.field()
            return Section(config)
        if isinstance(config, TomlConfig):
            return Section(config, self.root)
        if not _has_flags(config):
            raise InputError(
                f"it has no {_PREFIX}* flags, so the settings are in the TOML file or the Python "
                "recipe that it names, and torchtitan 0.4 rejects such flags. Use that file."
            )
        return Section(config, prefix=_PREFIX)

    def blank(self) -> Section:
        return Section(TomlConfig(""), self.root)

    def anchors(self, section: Section) -> tuple[str, ...]:
        flags = [key.removeprefix(_PREFIX) for key in section.config.data if _PREFIX in key]
        return (self.interval, *_ON, *flags)

    def write_switches(self, draft: Draft) -> None:
        super().write_switches(draft)
        section = draft.section
        for negation in _OFF:
            if section.has(negation):
                raise InputError(f"{section.name(negation)} turns saving off. Remove it.")
        if key := self._switch(section):
            draft.set(key, True)
        elif isinstance(section.config, ShellConfig):
            draft.warn(
                "switch-elsewhere",
                "saving is off by default, and this script does not switch it on. Check that the "
                "TOML file that it names does, or export into that file too.",
            )
        if section.has("interval_type"):
            draft.set("interval_type", "steps")

    def write_asynchronous(self, draft: Draft, schedule: Schedule) -> None:
        today = draft.section.text("async_mode")
        mode = _ASYNC_MODES.get(schedule.durable.mode, _PINNED if today == _PINNED else "async")
        draft.set("async_mode", mode if schedule.asynchronous else "disabled")
        if schedule.durable.mode == "dcp-async-process":
            draft.warn(
                "mode-differs",
                f"torchtitan writes from a separate process only as {_PINNED}, which also holds "
                "one copy of the state in pinned host memory. Check that the nodes have room.",
            )

    def saves_in_background(self, section: Section) -> bool:
        return (section.text("async_mode") or "").lower() in ("async", _PINNED)

    def read(self, section: Section) -> ConfigSettings:
        key = self._switch(section)
        if any(map(section.has, _OFF)) or (key and not section.flag(key)):
            raise InputError("checkpointing is not enabled, so it saves no checkpoints today.")
        if section.text("interval_type") == "seconds":
            return self.today(section, None, section.count(self.interval))
        return super().read(section)

    def render(
        self, section: Section, settings: dict[KeyPath, Value], refused: Config | None
    ) -> str:
        text = super().render(section, settings, refused)
        if section.config.text:
            return text
        values = {str(path[-1]): value for path, value in settings.items()}
        keywords = [f"{key}={value!r}" for key, value in values.items() if key not in _ON]
        flags = ShellConfig("").render({(_PREFIX + key,): value for key, value in values.items()})
        if recipe := _recipe(refused):
            lines = "".join(f"        {keyword},\n" for keyword in keywords)
            wrapper = _WRAPPER.format(module=recipe[0], function=recipe[1], keywords=lines)
            if any(name.startswith("your_") for name in recipe):
                wrapper = f"# Replace the names that start with your_.\n{wrapper}"
            return f"{wrapper}\n\n# torchtitan 0.3 takes flags instead:\n{_commented(flags)}"
        call = "".join(f"    {keyword},\n" for keyword in keywords)
        return (
            f"# torchtitan 0.2 (in 0.1, enable is called enable_checkpoint):\n{text}\n"
            f"# 0.3, as flags:\n{_commented(flags)}\n# 0.4, in the recipe:\n"
            + _commented("from torchtitan.components.checkpointer import CheckpointManager\n")
            + _commented(f"config.checkpointer = {CALL}(\n{call})\n")
        )

    def _switch(self, section: Section) -> str | None:
        """The key that turns saving on, where this dialect has one and the file shows it."""
        config = section.config
        if written := next(filter(section.has, _ON), None):
            return written
        if isinstance(config, PythonConfig):
            return "enable" if config.field() == "checkpoint" else None
        if isinstance(config, ShellConfig):
            return "enable" if _recipe(config) and not _names_toml(config) else None
        # 0.2 renamed the switch, and rejects the old name. These keys changed in the same release.
        old = (("model", "tokenizer_path"), ("training", "compile"))
        is_new = config.get("model", "hf_assets_path") or "compile" in config.data
        is_old = any(config.get(*path) is not None for path in old) and not is_new
        return "enable_checkpoint" if is_old else "enable"


def _has_flags(config: Config) -> bool:
    return isinstance(config, ShellConfig) and any(key.startswith(_PREFIX) for key in config.data)


def _names_toml(config: Config) -> bool:
    return "--job.config" in config.text or bool(re.search(r"CONFIG_FILE=.*\.toml", config.text))


def _recipe(config: Config | None) -> tuple[str, str] | None:
    """The module and function of the recipe that a file runs or defines."""
    if isinstance(config, PythonConfig):
        functions = config.functions
        return "your_module", functions[0] if len(functions) == 1 else "your_recipe"
    if not isinstance(config, ShellConfig) or not re.search(r"--module|\bMODULE=", config.text):
        return None

    def name(flag: str, fallback: str) -> str:
        variable = re.search(rf"\b{flag.upper()}=[\"']?([\w.]+)", config.text)
        text = str(config.resolved((f"--{flag}",)) or (variable[1] if variable else ""))
        return text if all(part.isidentifier() for part in text.split(".")) else fallback

    return name("module", "your_module"), name("config", "your_recipe")


def _commented(text: str) -> str:
    return "".join(f"#   {line}\n" for line in text.splitlines())
