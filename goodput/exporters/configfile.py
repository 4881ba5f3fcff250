"""A user's config file: its bytes, its text and its syntax."""

import codecs
import difflib
import re
from dataclasses import dataclass
from pathlib import Path, PurePath

from goodput.errors import InputError
from goodput.exporters.syntax.base import Config
from goodput.exporters.syntax.python_config import PythonConfig
from goodput.exporters.syntax.shell_config import ShellConfig
from goodput.exporters.syntax.toml_config import TomlConfig
from goodput.exporters.syntax.yaml_config import JsonConfig, YamlConfig
from goodput.files.atomic import write_file
from goodput.files.text import Readable, Upload, encoding_of, name_of, read_bytes

MAX_CONFIG_BYTES = 500_000

_BY_ENDING: dict[str, type[Config]] = {
    **dict.fromkeys((".sh", ".bash", ".sbatch", ".slurm", ".sub", ".pbs"), ShellConfig),
    **dict.fromkeys((".yaml", ".yml"), YamlConfig),
    ".json": JsonConfig,
    ".toml": TomlConfig,
    ".py": PythonConfig,
}
_BY_CONTENT: tuple[tuple[str, type[Config]], ...] = (
    (r"(?m)^(from [\w.]+ import |def \w+\()", PythonConfig),
    (r"\A#!|(?m:^#SBATCH)", ShellConfig),
    (r"(?m)^\[[\w.]+\]", TomlConfig),
    (r'\A\s*\{\s*"', JsonConfig),
    (r"(?m)^[\w-]+:\s", YamlConfig),
    (r"(?m)(^|\s)--[a-z]", ShellConfig),
)
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


@dataclass(frozen=True)
class ConfigFile:
    """Decoded so that encoding it again gives the very same bytes."""

    source: Readable
    text: str
    mark: bytes
    encoding: str

    @classmethod
    def read(cls, source: Readable) -> "ConfigFile":
        """Read a path, `-` or an upload."""
        content = read_bytes(source, MAX_CONFIG_BYTES)
        marked = (pair for pair in _MARKS if content.startswith(pair[0]))
        mark, likely = next(marked, (b"", encoding_of(content)))
        for encoding in (likely, "cp1252", "latin-1"):
            try:
                text = content[len(mark) :].decode(encoding)
            except UnicodeDecodeError:
                continue
            if "\0" not in text:
                return cls(source, text, mark, encoding)
        raise InputError(f"{name_of(source)} is not a text file. Check that it is the config.")

    @property
    def name(self) -> str:
        """What to call it in a message."""
        return name_of(self.source)

    def parse(self) -> Config:
        """An editor for its syntax, which the name's ending tells, or else the content."""
        by_content = (syntax for pattern, syntax in _BY_CONTENT if re.search(pattern, self.text))
        ending = PurePath(self.name.lower().removesuffix(".gz")).suffix
        return (_BY_ENDING.get(ending) or next(by_content, YamlConfig))(self.text)

    def encode(self, text: str) -> bytes:
        """`text` in this file's encoding."""
        try:
            return self.mark + text.encode(self.encoding)
        except UnicodeEncodeError:
            raise InputError(f"its encoding, {self.encoding}, cannot hold the new text.") from None

    def diff(self, text: str) -> str:
        """A unified diff from this file to `text`, as `patch` takes it."""
        old, new = (re.findall(r"[^\r\n]*(?:\r\n|\n|\r)|[^\r\n]+", t) for t in (self.text, text))
        return "".join(
            line if line.endswith(("\n", "\r")) else f"{line}\n\\ No newline at end of file\n"
            for line in difflib.unified_diff(old, new, self.name, self.name)
        )

    def replace(self, content: bytes) -> None:
        """Write atomically, unless the file no longer holds what was read."""
        assert not isinstance(self.source, Upload)
        path = Path(self.source).expanduser()
        if not path.is_file() or path.read_bytes() != self.encode(self.text):
            raise InputError(
                f"{self.name} is compressed, is not a regular file, or changed meanwhile. Nothing "
                "was written. Export into the plain file."
            )
        write_file(path, content)
