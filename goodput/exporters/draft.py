"""The settings that a framework asks for, and the least editing that brings them about."""

import re
from dataclasses import dataclass, field

from goodput.errors import quoted
from goodput.exporters.section import Section, as_count, as_flag, as_text, is_reference, mappings
from goodput.exporters.syntax.base import KeyPath, Value, dotted, nested
from goodput.formats.base import Notice


@dataclass
class Draft:
    """Collects settings and warnings. The config is untouched until `apply`."""

    section: Section
    blank: bool
    """There is no config, so every setting is to be printed."""
    save_dir: str | None = None
    local_dir: str | None = None
    settings: dict[KeyPath, Value] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)

    def set(self, key: str, value: Value) -> None:
        """Ask for a setting of the section."""
        self.settings[self.section.path(key)] = value

    def sets(self, key: str) -> bool:
        """Whether a setting of the section is asked for, alone or inside a new mapping."""
        name = self.section.name(key)
        return any(name in mapping for _, mapping in mappings(nested(self.settings)))

    def clear(self, *keys: str) -> None:
        """Ask for settings to be null, where they have a value."""
        for key in keys:
            if self.section.text(key) not in (None, "0"):
                self.set(key, None)

    def align(self, section: Section, key: str, steps: int, caution: str = "") -> None:
        """Move a setting that must be a multiple of the interval to the nearest one."""
        today = section.known_count(key)
        if today and today % steps:
            moved = self.settings[section.path(key)] = max(1, round(today / steps)) * steps
            self.warn(
                "setting-moved",
                f"{section.name(key)} must be a multiple of the interval, so it moves from {today} "
                f"to {moved}. {caution}".rstrip(),
            )

    def warn(self, code: str, message: str) -> None:
        """Add a warning."""
        self.warnings.append(Notice(code=code, message=message))

    def apply(self, beside: tuple[str, ...]) -> str:
        """The edited text. New settings go by the first of the keys `beside` that is there."""
        config = self.section.config
        for path, value in self.settings.items():
            near = self.section.path(next(filter(self.section.has, beside), beside[0]))
            config.check_certain(path, near)
            if self._holds(path, value):
                continue
            old = config.get(*path)
            config.set(path, value, near)
            if is_reference(old) and config.get(*path) != old:
                self.warn(
                    "reference-replaced",
                    f"{dotted(path)} was {quoted(old)} and no longer follows it. If something "
                    "else fills in this file, make the change there.",
                )
            self._warn_of_followers(path)
        return config.text

    def _holds(self, path: KeyPath, value: Value) -> bool:
        text = as_text(self.section.config.resolved(path))
        if isinstance(value, bool):
            is_bare = self.section.config.has_bare_flags
            return (text is not None if is_bare else as_flag(text)) == value
        return as_count(text) == value if isinstance(value, int) else text == value

    def _warn_of_followers(self, path: KeyPath) -> None:
        reference = re.compile(rf"\$\{{([\w.]*\.)?{re.escape(str(path[-1]))}\}}")
        config = self.section.config
        for place, mapping in mappings(config.data):
            for key, value in mapping.items():
                follows = isinstance(value, str) and reference.fullmatch(value)
                if follows and config.resolved((*place, key)) == config.get(*path):
                    self.warn(
                        "follows-edit",
                        f"{dotted((*place, key))} is {value}, so it changes too. Give it a value "
                        "of its own if it should not.",
                    )
