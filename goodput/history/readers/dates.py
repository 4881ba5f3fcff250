"""Dates as people write them. Where day and month could be swapped, both readings are given."""

import calendar
import functools
import math
import re
from datetime import date

import numpy as np
import pandas as pd

from goodput.history.records import Bools, Floats
from goodput.quantities import DAY_S

Readings = tuple[float, float, float]
"""Unix time if the numbers are day first, month first or year first. NaN where impossible."""

YEARS = (1970, 2200)

_CLOCK = re.compile(
    r"[ t_,]?([0-9]{1,2}):([0-5][0-9])(?::([0-6][0-9](?:[.,][0-9]+)?))?"
    r"(?:\s*([ap])\.?m\b\.?)?"
    r"(?:\s*((?:utc|gmt)?\s*[+-][0-9]{1,2}(?::?[0-9]{2})?|z|utc|gmt|[ecmp][sd]t|ces?t|jst)\b)?"
)
_BASIC = re.compile(r"([0-9]{8})[Tt _]?([0-9]{2})([0-9]{2})([0-9]{2})")
_ZONES_H = {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONES_H |= {"cet": 1, "cest": 2, "jst": 9, "z": 0, "utc": 0, "gmt": 0}
_NONE: Readings = (math.nan, math.nan, math.nan)
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for length in (3, 4, 9)
}
_FILLER = re.compile(r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|st|nd|rd|th|at|of|t")
_EPOCH = date(1970, 1, 1).toordinal()


def read_dates(cells: "pd.Series[str]") -> tuple[Floats, Bools]:
    """Each cell's `Readings`, and whether it names a time zone.

    A history repeats its days and its times of day, so the cells are cut before the hour, and each
    distinct half is read once.
    """
    readings, zoned = np.empty((len(cells), 3)), np.zeros(len(cells), bool)
    colons = cells.str.find(":").to_numpy()
    for colon in np.unique(colons).tolist():
        rows = colons == colon
        if colon < 0:
            which, distinct = pd.factorize(cells[rows])
            found = [read_date(cell) for cell in distinct.tolist()]
            readings[rows], zoned[rows] = (
                np.array(part)[which] for part in zip(*found, strict=True)
            )
            continue
        head, heads = pd.factorize(cells[rows].str[: max(0, colon - 2)])
        tail, tails = pd.factorize(cells[rows].str[max(0, colon - 2) :])
        time_s, zones, afters = zip(*map(_time_of_day, tails.tolist()), strict=True)
        after, endings = pd.factorize(np.array(afters, object))
        day, pairs = pd.factorize(head * len(endings) + after[tail])
        texts = heads.tolist()
        days = [_day(texts[pair // len(endings)] + endings[pair % len(endings)]) for pair in pairs]
        readings[rows] = np.array(days)[day] + np.array(time_s)[tail, None]
        zoned[rows] = np.array(zones)[tail]
    return readings, zoned


def read_date(text: str) -> tuple[Readings, bool]:
    """The readings of one date, and whether it names a time zone."""
    if ":" not in text and (basic := _BASIC.match(text)):
        text = "{} {}:{}:{}".format(*basic.groups()) + text[basic.end() :]
    if ":" not in text:
        return _day(text), False
    hour = max(0, text.find(":") - 2)
    time_s, zoned, after = _time_of_day(text[hour:])
    dmy, mdy, ymd = _day(text[:hour] + after)
    return (dmy + time_s, mdy + time_s, ymd + time_s), zoned


def _time_of_day(text: str) -> tuple[float, bool, str]:
    """Seconds from midnight UTC, whether a zone is named, and the text that follows."""
    text = text.lower()
    if not (clock := _CLOCK.match(text)):
        return math.nan, False, ""
    hours, minutes, seconds, half, zone = clock.groups()
    hour = int(hours)
    if hour > (12 if half else 24):
        return math.nan, False, ""
    if half:
        hour = hour % 12 + 12 * (half == "p")
    time_s = hour * 3600 + int(minutes) * 60 + (float(seconds.replace(",", ".")) if seconds else 0)
    return time_s - (_offset_s(zone) if zone else 0), bool(zone), " " + text[clock.end() :]


def _offset_s(zone: str) -> float:
    if not (offset := re.search(r"([+-])([0-9]{1,2}?):?([0-9]{2})?$", zone)):
        return _ZONES_H.get(zone, math.nan) * 3600  # CST is both Chicago's and China's.
    sign, hours, minutes = offset.groups()
    return int(f"{sign}1") * (int(hours) * 3600 + int(minutes or 0) * 60)


@functools.lru_cache(maxsize=8192)
def _day(text: str) -> Readings:
    text = text.lower()
    words = [w for w in re.findall(r"[0-9]+|[^\W0-9_]+", text) if not _FILLER.fullmatch(w)]
    if len(words) == 1 and len(words[0]) == 8:
        words = [words[0][:4], words[0][4:6], words[0][6:]]
    numbers = [word for word in words if re.fullmatch("[0-9]{1,4}", word)]
    months = [MONTHS[word] for word in words if word in MONTHS]
    if len(words) != 3 or len(numbers) + len(months) != 3 or len(months) > 1:
        return _NONE
    if months:
        day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
        return (_midnight(year, str(months[0]), day),) * 3
    first, second, third = numbers
    if len(first) == 4:
        return (_midnight(first, second, third),) * 3
    return (
        _midnight(third, second, first),
        _midnight(third, first, second),
        _midnight(first, second, third) if len(third) <= 2 else math.nan,
    )


def _midnight(year: str, month: str, day: str) -> float:
    y, m, d = int(year) + (2000 if len(year) == 2 else 0), int(month), int(day)
    if YEARS[0] <= y <= YEARS[1] and 1 <= m <= 12 and 1 <= d <= calendar.monthrange(y, m)[1]:
        return (date(y, m, d).toordinal() - _EPOCH) * DAY_S
    return math.nan
