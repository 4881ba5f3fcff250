"""What a module must offer to be a format of history."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Protocol

import pandas as pd

from goodput.history.options import Options
from goodput.history.readers.stream import Text
from goodput.history.records import Clock, History, Kind


@dataclass(frozen=True)
class Rows:
    """What was parsed from one file, or from several put together."""

    files: tuple[str, ...]
    frame: pd.DataFrame
    clock: Clock | None
    """None if there is no time to tell by."""
    skipped: Counter[str] = field(default_factory=Counter)

    def history(
        self, name: str, records: pd.DataFrame, kinds: tuple[Kind, ...], **shown: Any
    ) -> History:
        """These rows as a history. `shown` holds the fields that only some formats have."""
        shown.setdefault("skipped", self.skipped)
        return History(name, self.files, self.clock or "dates", records, kinds, **shown)


class Reader(Protocol):
    """A format. Files are parsed one by one, and interpreted together."""

    NAME: str

    def recognises(self, head: str) -> bool:
        """Whether a file that starts so is of this format."""

    def parse(self, text: Text, options: Options) -> Rows:
        """Read one file, refusing what is wrong with it by line."""

    def interpret(self, rows: Rows, options: Options) -> History:
        """Turn the rows of all the files into records."""
