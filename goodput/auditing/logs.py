"""Any number of logs, of any kind and in any order, as one stream of events in time order."""

import heapq
import itertools
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from datetime import tzinfo
from operator import attrgetter

from goodput.auditing.event_log import is_event, read_event_log
from goodput.auditing.events import MAX_LINE, Event, Reading
from goodput.auditing.patterns import Matcher
from goodput.auditing.text_log import MAX_SKEW_S, read_text_log
from goodput.errors import InputError
from goodput.files.text import Readable, Upload, name_of, open_text
from goodput.history.inputs import can_reopen
from goodput.spelling import format_duration

MAX_FILES = 10_000
MAX_OPEN_FILES = 64
"""Logs that cover the same moment."""
REORDER_EVENTS = 5_000
"""A line may stand this many events away from its place in time."""
_HEAD_LINES = 500
_PROGRESS_LINES = 1 << 17

Progress = Callable[[str], None]
_Events = Generator[Event, None, None]


class Logs:
    """Streams the files. Only those that cover the present moment are open."""

    def __init__(
        self, files: Iterable[Readable], matcher: Matcher, zone: tzinfo, progress: Progress | None
    ) -> None:
        distinct = {_identity(file): file for file in files}
        if not 0 < len(distinct) <= MAX_FILES:
            raise InputError(f"{len(distinct):,} logs were given. Give 1 to {MAX_FILES:,}.")
        self._files = list(distinct.values())
        self._matcher, self._zone, self._progress = matcher, zone, progress
        self.readings = [Reading(name_of(file)) for file in self._files]

    def __iter__(self) -> Iterator[Event]:
        if len(self._files) == 1:
            return self._events(0)
        return self._merged()

    def _merged(self) -> Iterator[Event]:
        heap: list[tuple[float, int, Event, _Events | None]] = []
        for index, file in enumerate(self._files):
            events = self._events(index)
            if first := next(events, None):
                self._refuse_copy(index, first, heap)
                if is_closed := can_reopen(file):
                    events.close()
                heap.append((first.time_s, index, first, None if is_closed else events))
        heapq.heapify(heap)
        reopened = 0
        while heap:
            _, index, event, rest = heap[0]
            if rest is None:
                if (reopened := reopened + 1) > MAX_OPEN_FILES:
                    raise InputError(
                        f"more than {MAX_OPEN_FILES} logs cover the same time. Give those of one "
                        "run, and of one rank (for Megatron, the first and the last)."
                    )
                rest = self._events(index)
                next(rest, None)
            yield event
            if following := next(rest, None):
                heapq.heapreplace(heap, (following.time_s, index, following, rest))
            else:
                heapq.heappop(heap)
                reopened -= can_reopen(self._files[index])

    def _refuse_copy(
        self, index: int, first: Event, others: list[tuple[float, int, Event, _Events | None]]
    ) -> None:
        for time_s, other, event, _ in () if first.printed else others:
            if time_s == first.time_s and event == first:
                raise InputError(
                    f"{self.readings[other].name} and {self.readings[index].name} begin with the "
                    "same event, so one is a copy or they are different runs. Give one of them."
                )

    def _events(self, index: int) -> _Events:
        reading = self.readings[index] = Reading(self.readings[index].name)
        lines = self._lines(self._files[index], reading)
        try:
            head = list(itertools.islice(lines, _HEAD_LINES))
            reading.lines = 0
            counted = self._counted(itertools.chain(head, lines), reading)
            if any(map(is_event, head)):
                events = read_event_log(counted, reading)
            else:
                events = read_text_log(counted, reading, self._matcher, self._zone)
            for event in _in_order(events, reading):
                event.opens_file = not reading.events
                reading.events += 1
                yield event
        finally:
            lines.close()

    def _lines(self, file: Readable, reading: Reading) -> Generator[str, None, None]:
        with open_text(file) as stream:
            while line := stream.readline(MAX_LINE):
                if "\0" in line and "\ufffd" in line and not reading.events:
                    reading.hint = "It is not a text file."
                # A node that dies can leave a hole of zeros where its output was still cached.
                while line.startswith("\0"):
                    if not (line := line.lstrip("\0")).endswith("\n"):
                        line += stream.readline(MAX_LINE - len(line))
                rest = line
                while len(rest) == MAX_LINE and rest[-1] != "\n":
                    rest = stream.readline(MAX_LINE)
                yield line

    def _counted(self, lines: Iterable[str], reading: Reading) -> Iterator[str]:
        for line in lines:
            reading.lines += 1
            if self._progress and not reading.lines % _PROGRESS_LINES:
                self._progress(f"Reading {reading.name}, line {reading.lines:,}")
            yield line


def _in_order(events: Iterator[Event], reading: Reading) -> Iterator[Event]:
    """Sort within a sliding window. Events of one instant keep the file's order."""
    held: list[Event] = []
    given_s = -float("inf")
    while True:
        fresh = list(itertools.islice(events, REORDER_EVENTS))
        held = sorted(held + fresh, key=attrgetter("time_s"))
        if held and held[0].time_s < given_s - MAX_SKEW_S:
            raise InputError(
                f"{reading.name}: before line {reading.lines:,} the time goes back by "
                f"{format_duration(given_s - held[0].time_s)}. Sort the lines by time, or give "
                "the logs that were joined into this one as separate files."
            )
        if not fresh:
            yield from held
            return
        ready, held = held[:-REORDER_EVENTS], held[-REORDER_EVENTS:]
        if ready:
            given_s = ready[-1].time_s
            yield from ready


def _identity(file: Readable) -> object:
    return file if isinstance(file, Upload) or file == "-" else os.path.realpath(file)
