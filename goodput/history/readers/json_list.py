"""A JSON list of events, read in batches so that a large file is never held whole."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from goodput.errors import InputError
from goodput.history.readers.stream import MAX_LINE, Text

Pairs = tuple[tuple[str, Any], ...]
"""A JSON object, with any key that it gives twice."""

_BATCH = 20_000
"""In characters. Larger batches are slower, since their objects outgrow the processor's cache."""
_DECODER = json.JSONDecoder(object_pairs_hook=tuple)
_BETWEEN = re.compile(r"[\s,]*")
_LAST_JOINT = re.compile(r".*\}(?=\s*,\s*\{)", re.DOTALL)


def batches(text: Text) -> Iterator[list[Any]]:
    """The items of the list that `text` starts with, in order. Objects come as `Pairs`."""
    pieces = text.pieces()
    buffer = next(pieces).lstrip()[1:]
    position = seen = 0
    while True:
        items, position, problem = _some_items(buffer, position)
        seen += len(items)
        if items:
            yield items
        if buffer.startswith("]", position):
            if buffer[position + 1 :].strip() or next(pieces, "").strip():
                raise InputError("there is more after the list of events. Give each list a file.")
            return
        if problem:
            more = next(pieces, "") if len(buffer) - position < MAX_LINE else ""
            if not more:
                raise InputError(
                    f"event {seen + 1} is not valid JSON ({problem}). The file may be cut short: "
                    "copy it again."
                )
            buffer, position = buffer[position:] + more, 0


def _some_items(buffer: str, position: int) -> tuple[list[Any], int, str]:
    """The next items, where they end, and what is wrong with the text there, if anything."""
    position, limit = _past_commas(buffer, position), position + _BATCH
    if joint := _LAST_JOINT.match(buffer, position, limit):
        # The joint may lie inside an item. If the text up to it decodes, it does not.
        with suppress(ValueError, RecursionError):
            return _DECODER.decode(f"[{joint[0]}]"), joint.end(), ""
    items = []
    try:
        while True:
            item, end = _DECODER.raw_decode(buffer, position)
            items.append(item)
            if (position := _past_commas(buffer, end)) >= limit:
                return items, position, ""
    except (ValueError, RecursionError) as error:
        return items, position, getattr(error, "msg", "too deeply nested, or a number too long")


def _past_commas(buffer: str, position: int) -> int:
    between = _BETWEEN.match(buffer, position)
    return between.end() if between else position
