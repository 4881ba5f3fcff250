"""Reading a trainer's text log into the events that the recorder would have written."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import tzinfo

from goodput.auditing.events import MAX_TIME_S, Event, Reading
from goodput.auditing.patterns import Line, Matcher
from goodput.auditing.stamps import Stamps
from goodput.errors import InputError, quoted
from goodput.spelling import format_duration

MAX_SKEW_S = 600.0
"""How far a line's time may lie before that of an earlier line, as ranks' output is buffered."""
MAX_UNANCHORED = 100_000
"""Events held back while waiting for a stamp that places them."""
HINT_LINES = 2_000
_OVERSHOOT_S = 5.0
"""A timer starts before its line is printed, so its end may seem to pass the next stamp."""

_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[A-Za-z]")
_ENDINGS = ("detected", "failure", "stop", "finish")


def read_text_log(
    lines: Iterable[str], reading: Reading, matcher: Matcher, zone: tzinfo
) -> Iterator[Event]:
    """The events in a text log. Lines that no pattern fits are passed over."""
    reader = _Reader(reading, Stamps(zone))
    for text in lines:
        if "\x1b" in text:
            text = _COLOUR.sub("", text)
        if reading.lines <= HINT_LINES and not reading.hint:
            reading.hint = next((h.message for h in matcher.hints if h.contains in text), None)
        try:
            if line := matcher.match(text):
                reader.take(line)
                yield from reader.clock.release()
        except InputError as error:
            raise InputError(f"{reading.name}, line {reading.lines}: {error}") from None
    reader.close_save(cut_short=True)
    reader.clock.give_up()
    reading.has_clock = reader.clock.has_stamps
    reading.zoneless = reader.stamps.zoneless
    # A run that died before its first stamp or step cannot be placed, and has nothing to add.
    if reading.has_clock or reading.format:
        yield from reader.clock.release()


class _Clock:
    """The time in a log where only some lines have a stamp, and others a duration.

    Until a process prints its first stamp, its events are held, and then placed back from it.
    """

    def __init__(self) -> None:
        self.now_s = 0.0
        self.has_stamps = False
        self.events: list[Event] = []
        self.anchored = False
        self._latest_stamp_s = 0.0
        self._offset_s: float | None = 0.0

    def move(self, elapsed_s: float, stamp: tuple[float, float] | None) -> float:
        """Go on by `elapsed_s`, or to the stamp. Returns the shift given to held events."""
        self.now_s += elapsed_s
        if self.now_s > MAX_TIME_S or (stamp and stamp[0] > MAX_TIME_S):
            raise InputError("its time or duration is out of range. Check the line and its unit.")
        if stamp is None:
            if len(self.events) > MAX_UNANCHORED:
                self.give_up()
            return 0.0
        stamp_s, digit_s = stamp
        if stamp_s < self._latest_stamp_s - MAX_SKEW_S:
            raise InputError(
                f"the time goes back by {format_duration(self._latest_stamp_s - stamp_s)}. If the "
                "clocks changed for winter, give --timezone. If several logs were joined into "
                "this one, give them as separate files."
            )
        self._latest_stamp_s = max(self._latest_stamp_s, stamp_s)
        if self._offset_s is None:
            self._offset_s = self.now_s - stamp_s
        stamp_s += self._offset_s
        self.has_stamps = not self._offset_s
        shift_s = 0.0 if self.anchored else stamp_s - self.now_s
        for event in self.events:
            event.time_s += shift_s
        # Within a whole-second stamp, the sum of the printed durations is the finer clock.
        if not (self.anchored and 0 <= self.now_s - stamp_s < digit_s):
            self.now_s = stamp_s
        for event in self.events:
            if 0 < event.time_s - self.now_s < _OVERSHOOT_S:
                event.time_s = self.now_s
        self.anchored = True
        return shift_s

    def give_up(self) -> None:
        """Stop waiting for a stamp: held events stay where their durations put them."""
        if not self.anchored and not self.has_stamps:
            self._offset_s = None
        self.anchored = True

    def release(self) -> list[Event]:
        """The events whose times are final."""
        if not self.anchored:
            return []
        events, self.events = self.events, []
        return events


@dataclass
class _Save:
    """One save, put together from the several lines that tell of it."""

    begin: Event
    end_s: float | None = None
    background: bool | None = False
    timed: bool = False
    """Whether a stamp or a duration gave its end."""


class _Reader:
    def __init__(self, reading: Reading, stamps: Stamps) -> None:
        self.reading = reading
        self.stamps = stamps
        self.clock = _Clock()
        self._save: _Save | None = None
        self._load_begin: Event | None = None
        self._step: int | None = None
        self._step_time_s = 0.0

    def take(self, line: Line) -> None:
        """Turn one matched line into events."""
        values, kind = line.values, line.pattern.event
        stamp = self._stamp(line)
        duration_s: float | None = values.pop("duration_s", None)
        event = _event(line)
        if line.pattern.warning:
            self.reading.warn(line.pattern.warning.code, line.pattern.warning.message)
        if kind in _ENDINGS and not (stamp or self.clock.anchored or self.clock.events):
            return  # Nothing places it, as in a file of standard error alone.
        if kind == "step":
            self.reading.format = line.format
        if self._save and not self._belongs(event, self._save):
            self.close_save(cut_short=kind in ("start", *_ENDINGS))
        if kind == "start":
            self._step = self._load_begin = None
            self.clock.anchored &= stamp is not None

        shift_s = self.clock.move(self._elapsed_s(event, duration_s), stamp)
        if self._save and shift_s:
            self._save.begin.time_s += shift_s
            if self._save.end_s is not None:
                self._save.end_s += shift_s
        event.time_s = self.clock.now_s
        event.timed = stamp is not None or duration_s is not None or bool(event.step_time_s)
        if event.step is not None and kind not in ("persisted", "save_end"):
            self._step = event.step

        if kind == "save_begin":
            self._save = self._save or _Save(event)
        elif kind == "save_end" or (kind == "persisted" and self._save):
            self._end_save(event, duration_s)
        elif kind != "persisted" or event.timed:
            self._pass_on(event, duration_s)

    def close_save(self, cut_short: bool) -> None:
        """Give out the open save. Where no line timed its end, only a death shows its fate."""
        save, self._save = self._save, None
        if save is None:
            return
        if save.end_s is not None and save.timed:
            end = replace(save.begin, kind="save_end", background=save.background)
            end.time_s = max(save.end_s, save.begin.time_s)
            self.clock.events += [save.begin, end]
        elif cut_short and save.end_s is None:
            self.clock.events.append(save.begin)
        elif save.begin.step is not None:
            self.clock.events.append(replace(save.begin, kind="step"))

    def _stamp(self, line: Line) -> tuple[float, float] | None:
        if "unix_s" in line.values:
            return line.values.pop("unix_s"), 0.0
        written = line.values.pop("time", None)
        stamp = self.stamps.read(written or line.prefix)
        if written and not stamp:
            self.reading.warn(
                "unread-time",
                f"the time {quoted(written)} on line {self.reading.lines} is not like "
                "2026-01-31 23:59:59, so such lines were read as having none.",
            )
        return stamp

    def _belongs(self, event: Event, save: _Save) -> bool:
        """Whether the line tells more of the open save, or is another rank's copy of one."""
        if None not in (event.step, save.begin.step) and event.step != save.begin.step:
            return False
        if event.kind == "step":
            return event.step == self._step
        if event.kind == "persisted":
            return save.background is False
        return event.kind == "save_end" or (event.kind == "save_begin" and save.end_s is None)

    def _elapsed_s(self, event: Event, duration_s: float | None) -> float:
        """The time since the line before, as far as this line's figures tell."""
        if duration_s is not None:
            opened = self._save.begin if self._save else self._load_begin
            since_s = self.clock.now_s - opened.time_s if opened else 0.0
            return max(duration_s - since_s, 0.0)
        self._step_time_s = event.step_time_s or self._step_time_s
        if event.kind in ("step", "save_begin") and event.step and self._step is not None:
            return max(event.step - self._step, 0) * self._step_time_s
        return 0.0

    def _end_save(self, event: Event, duration_s: float | None) -> None:
        if self._save is None:
            if duration_s is None:
                return
            begin_s = event.time_s - duration_s
            self._save = _Save(replace(event, kind="save_begin", time_s=begin_s))
        save = self._save
        save.end_s = event.time_s
        save.timed |= event.timed
        save.background = save.background or event.background
        save.begin.tier = event.tier or save.begin.tier
        save.begin.survives = event.survives or save.begin.survives

    def _pass_on(self, event: Event, duration_s: float | None) -> None:
        if event.kind == "load_end" and duration_s is not None and not self._load_begin:
            begin = replace(event, kind="load_begin", time_s=event.time_s - duration_s)
            self.clock.events.append(begin)
        if event.kind in ("load_begin", "load_end"):
            self._load_begin = event if event.kind == "load_begin" else self._load_begin
        elif event.kind != "info":
            self._load_begin = None
        if event.kind == "start" and duration_s is not None:
            event.time_s -= duration_s
        self.clock.events.append(event)


def _event(line: Line) -> Event:
    pattern, values = line.pattern, line.values
    values.setdefault("step", pattern.step)
    values["tier"] = values.get("tier") or pattern.tier
    values["cause"] = values.get("cause") or pattern.cause
    return Event(
        0.0,
        pattern.event,
        survives=pattern.survives,
        background=None if pattern.background == "maybe" else pattern.background,
        reason=pattern.reason,
        printed=True,
        **values,
    )
