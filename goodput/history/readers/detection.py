"""Telling a history's format, and putting several files together."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from goodput.errors import InputError, located, quoted
from goodput.files.text import Readable, name_of
from goodput.history.inputs import several
from goodput.history.options import Options
from goodput.history.readers import events, infinitehbd, plain, sacct, spot, xid
from goodput.history.readers.protocol import Reader, Rows
from goodput.history.readers.slurm import SACCT_COMMAND
from goodput.history.readers.stream import check_rows, opened
from goodput.history.records import History

READERS: tuple[Reader, ...] = (infinitehbd, spot, sacct, events, plain, xid)
"""The first that recognises a file reads it."""

_IS_A_TRAINING_LOG = "this is a training log, not a history. Read it with `goodput audit`."
_TRAINING_LOG = re.compile(
    r'(?m)^ *saving checkpoint at iteration|\| consumed samples|"log_type_name"'
)
"""Looked for first, since Megatron's `time (ms)` lines would pass for a table's headings."""


def read_history(history: Readable | Sequence[Readable], options: Options) -> History:
    """The records in one or more files of one format."""
    files = several(history)
    if not files:
        raise InputError("no history was given. Name a file, or - for standard input.")
    reader, first = _parse(files[0], options)
    parts = [first]
    for file in files[1:]:
        other, rows = _parse(file, options)
        if other is not reader:
            raise InputError(
                f"{name_of(files[0])} is in the {reader.NAME} format, and {name_of(file)} in the "
                f"{other.NAME} format. They may record the same failures, so fit each alone."
            )
        parts.append(rows)
        check_rows(sum(len(part.frame) for part in parts))
    if options.min_nodes and reader is not sacct:
        raise InputError("--min-nodes picks among the jobs in sacct output. Remove it.")
    rows = _together(parts) if parts[1:] else first
    with located(", ".join(rows.files[:3])):
        return reader.interpret(rows, options)


def _parse(file: Readable, options: Options) -> tuple[Reader, Rows]:
    with opened(file) as texts:
        head = ""
        for text in texts:
            head = head or text.head
            is_text = text.head.count("\0") * 10 < len(text.head)
            if _TRAINING_LOG.search(text.head):
                raise InputError(_IS_A_TRAINING_LOG)
            for reader in READERS:
                if is_text and reader.recognises(text.head):
                    return reader, reader.parse(text, options)
        raise InputError(_why_unknown(head))


def _why_unknown(head: str) -> str:
    if not head.strip():
        return "it is empty. Check the command that wrote it."
    if "\0" in head:
        return "it is not text, gzip or an .xlsx workbook. Unpack it, or save it as CSV."
    if re.search(r"iteration +[0-9]+/|step: +[0-9]+", head):
        return _IS_A_TRAINING_LOG
    if '"event_time"' in head:
        return "it is not a JSON list of events. Remove what stands before the opening [."
    if re.match(r"\s*(\[\s*)?\{", head):
        return f"this JSON is not a history. For Slurm, run: {SACCT_COMMAND}"
    if re.search(r"\b(COMPLETED|NODE_FAIL|CANCELLED|TIMEOUT)\b", head):
        return f"this looks like sacct output with no line of headings. Run: {SACCT_COMMAND}"
    return (
        f"no column is headed `time`; the file starts {quoted(head.strip().splitlines()[0])}. Add "
        "that heading, or give the output of sacct, sacctmgr show event, dmesg or journalctl."
    )


def _together(parts: list[Rows]) -> Rows:
    """All the rows, without those that an earlier file already gave: exports often overlap."""
    clocks = {part.clock: part.files[0] for part in parts if part.clock}
    if len(clocks) > 1:
        found = " and ".join(f"{name} gives {clock}" for clock, name in clocks.items())
        raise InputError(f"{found}. Use one kind of time.")
    frame = pd.concat([part.frame for part in parts], ignore_index=True)
    row = frame.groupby(list(frame.columns), sort=False, dropna=False).ngroup()
    file = np.repeat(np.arange(len(parts)), [len(part.frame) for part in parts])
    again = pd.DataFrame({"row": row, "copy": row.groupby([file, row]).cumcount()}).duplicated()
    skipped = sum((part.skipped for part in parts), Counter[str]())
    skipped["repeated rows"] += int(again.sum())
    files = tuple(part.files[0] for part in parts)
    return Rows(files, frame[~again], next(iter(clocks), None), skipped)
