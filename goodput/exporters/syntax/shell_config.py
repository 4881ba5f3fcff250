"""Flags in a shell or sbatch script."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from goodput.errors import InputError, quoted
from goodput.exporters.syntax.base import Config, KeyPath, Value
from goodput.exporters.syntax.shell_words import Word, split_words

_FLAG = re.compile(r"""(["']?)(--[A-Za-z][\w.-]*)(?:=(.*))?\1""", re.DOTALL)
_APOSTROPHE = shlex.quote("'")[1:-1]
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")


@dataclass(frozen=True)
class _Flag:
    word: Word
    value: tuple[int, int] | None
    """The span of its value, inside any quotes."""


class ShellConfig(Config):
    """Its data maps each flag to its value, or to True."""

    syntax = "a shell script"
    has_bare_flags = True

    def parse(self, text: str) -> dict[str, Any]:
        self.words = split_words(text)
        self.flags: dict[str, list[_Flag]] = {}
        for word, following in zip(self.words, [*self.words[1:], None], strict=False):
            if match := _FLAG.fullmatch(word.text):
                span = None
                if match[3] is not None:
                    span = _unquoted(text, word.start + match.start(3), word.start + match.end(3))
                elif following and following.group == word.group and not _is_flag(following):
                    span = _unquoted(text, following.start, following.end)
                self.flags.setdefault(match[2], []).append(_Flag(word, span))
        return {
            name: text[slice(*flags[-1].value)] if flags[-1].value else True
            for name, flags in self.flags.items()
        }

    def resolved(self, path: KeyPath) -> Any:
        """Follows a variable that the script sets once. A flag given with two values has none."""
        flags = self.flags.get(str(path[0]), [])
        if len({self.text[slice(*flag.value)] for flag in flags if flag.value}) > 1:
            self._only(str(path[0]))
        value = self.get(*path)
        if span := self._assignment(value):
            return self.text[slice(*span)]
        if isinstance(value, str) and _APOSTROPHE in value:
            return value[1:-1].replace(_APOSTROPHE, "'")
        return value

    def render(self, settings: Mapping[KeyPath, Value]) -> str:
        flags = [
            _spelled(str(path[0]), value)
            for path, value in settings.items()
            if value is not None and value is not False
        ]
        return " \\\n".join(flags) + "\n"

    def check_certain(self, path: KeyPath, near: KeyPath) -> None:
        flags, anchors = (self.flags.get(str(key[0]), []) for key in (path, near))
        for anchor in anchors if flags else ():
            branch = anchor.word.branch
            if not any(branch[: len(flag.word.branch)] == flag.word.branch for flag in flags):
                line = self.line_number(flags[0].word.start)
                raise InputError(
                    f"{path[0]} on line {line} depends on a condition. Move it beside {near[0]}."
                )
        used = self._used_variables()
        unused = [
            flag.word.variable for flag in (*flags, *anchors) if flag.word.variable not in used
        ]
        # A script that only sets variables is read by another one.
        if unused and any(found[0].word.variable in used for found in self.flags.values()):
            raise InputError(
                f"the script sets {unused[0]} but never uses it, so the trainer may "
                "not get the flags in it. Pass it to the trainer, or remove it."
            )

    def _used_variables(self) -> frozenset[str | None]:
        """Those that the script reads or hands to a command, and `None` for words in none."""
        commands = {word.group for word in self.words if word.variable is None}
        handed = (word.variable for word in self.words if word.group in commands)
        return frozenset((None, *handed, *re.findall(r"\b\w+\b(?!\+?=)", self._code())))

    def _code(self) -> str:
        return "\n".join(re.sub(r"(^|\s)#.*", "", line) for line in self.text.splitlines())

    def set(self, path: KeyPath, value: Value, near: KeyPath) -> None:
        name, is_off = str(path[0]), value is None or value is False
        if name not in self.flags:
            text = self._added(name, value, self._only(str(near[0])).word)
        elif is_off:
            text = self._removed(self._only(name))
        else:
            text = self._replaced(name, self._only(name), value)
        before = self._others(name)
        self.text, self.data = text, self.parse(text)
        wanted = None if is_off else value if value is True else str(value)
        found = bool(self.get(name)) if value is True else self.resolved(path)
        if self._others(name) != before or found != wanted:
            raise InputError(f"setting {name} would change the script's other words too.")

    def _others(self, name: str) -> list[tuple[str, str]]:
        """Every other flag, with its value unless that may be a variable of more flags."""
        return [
            (other, self.text[slice(*flag.value)] if flag.value else "")
            for other, flags in sorted(self.flags.items())
            for flag in flags
            if other != name and not (flag.value and "--" in self.text[slice(*flag.value)])
        ]

    def _only(self, name: str) -> _Flag:
        if name not in self.flags:
            raise InputError(f"it has no {name} to put the settings beside. Add that flag.")
        if len(self.flags[name]) > 1:
            lines = [str(self.line_number(flag.word.start)) for flag in self.flags[name][:5]]
            raise InputError(
                f"{name} is given more than once (lines {', '.join(lines)}), and only running the "
                "script would show which counts. Keep one."
            )
        return self.flags[name][0]

    def _assignment(self, value: object) -> tuple[int, int] | None:
        """The span of the plain value that the script gives the variable `value`, once."""
        match = _VARIABLE.fullmatch(str(value))
        if not match:
            return None
        name = match[1] or match[2]
        words = [word for word in self.words if re.match(rf"{name}\+?=", word.text)]
        if len(words) != 1 or words[0].branch:
            return None
        span = _unquoted(self.text, words[0].start + len(name) + 1, words[0].end)
        return span if re.fullmatch(r"[\w./-]+", self.text[slice(*span)]) else None

    def _replaced(self, name: str, flag: _Flag, value: Value) -> str:
        if flag.value is None:
            raise InputError(f"{name} has no value beside it. Give it one.")
        old = self.text[slice(*flag.value)]
        span = flag.value
        if assigned := self._assignment(old):
            mentions = len(re.findall(rf"\b{old.strip('${}')}\b", self._code()))
            if mentions == 2:  # Set, and used only here.
                span = assigned
        is_bare = self.text[span[0] - 1] not in "\"'" and flag.word.context != "string"
        return self.spliced(*span, _argument(value, may_quote=is_bare))

    def _added(self, name: str, value: Value, anchor: Word) -> str:
        """Before `anchor`, so that its line's ending, comment or closing quote is untouched."""
        _argument(value, may_quote=anchor.context != "string")
        indent = self.indent_before(anchor.start)
        gap = " "
        if indent is not None:
            previous = self.text[: self.line_start(anchor.start)].removesuffix(self.newline)
            slashes = previous[len(previous.rstrip("\\")) :]
            gap = f" {slashes}\n{indent}" if slashes else f"\n{indent}"
        return self.spliced(anchor.start, anchor.start, _spelled(name, value) + gap)

    def _removed(self, flag: _Flag) -> str:
        start, end = flag.word.start, flag.word.end
        rest = self.text[end : self.line_end(end)].strip()
        ends_command = not rest and flag.word.context != "array"
        if self.indent_before(start) is not None and rest in ("", "\\") and not ends_command:
            return self.spliced(self.line_start(start), self.line_end(end) + len(self.newline), "")
        return self.spliced(start, end + (self.text[end : end + 1] == " "), "")


def _is_flag(word: Word) -> bool:
    return word.text.lstrip("\"'").startswith("--")


def _unquoted(text: str, start: int, end: int) -> tuple[int, int]:
    for quote in ('"', "'", '\\"'):
        inner = text[start + len(quote) : end - len(quote)]
        if text[start:end] == quote + inner + quote and quote not in inner:
            return start + len(quote), end - len(quote)
    return start, end


def _argument(value: Value, may_quote: bool) -> str:
    text = shlex.quote(str(value))
    if text != str(value) and not may_quote:
        raise InputError(
            f"{quoted(value)} needs quotes, and the flags are already inside quotes. Choose a path "
            "of letters, digits and ./_- only."
        )
    return text


def _spelled(name: str, value: Value) -> str:
    return name if value is True else f"{name} {shlex.quote(str(value))}"
