"""The times that loggers print."""

import re
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from goodput.errors import InputError, quoted
from goodput.quantities import DAY_S

_TIME = r"(\d\d):(\d\d):(\d\d)(?:[.,](\d{1,9}))?"
_FULL = re.compile(rf"(\d{{4}})[-/](\d\d)[-/](\d\d)[ T]{_TIME}(Z|[+-]\d\d:?\d\d)?")
_GLOG = re.compile(rf"\b[IWEF](\d\d)(\d\d) {_TIME}")
"""PyTorch's own messages give no year."""


def find_zone(name: str | None) -> tzinfo:
    """The time zone of that name. Default UTC."""
    try:
        return UTC if name is None or name.upper() == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"{quoted(name)} is not a time zone. Write it like Europe/Paris or America/Chicago."
        ) from None


class Stamps:
    """Reads one file's stamps. The one before settles a missing year, or an hour that repeats."""

    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self._last_s: float | None = None
        self.zoneless = False

    def read(self, text: str) -> tuple[float, float] | None:
        """The Unix time of the first stamp in `text`, and the size of its last digit."""
        if found := _FULL.search(text):
            *date, fraction, offset = found.groups()
            time_s = self._unix(list(map(int, date)), offset)
        elif self._last_s is not None and (found := _GLOG.search(text)):
            *date, fraction = found.groups()
            time_s = self._without_year(list(map(int, date)), self._last_s)
        else:
            return None
        if time_s is None:
            return None
        self._last_s = time_s
        digits = len(fraction or "")
        return time_s + int(fraction or 0) / 10**digits, 10.0**-digits

    def _without_year(self, date: list[int], last_s: float) -> float | None:
        for near_s in (last_s, last_s + 30 * DAY_S):
            year = datetime.fromtimestamp(near_s, self._zone).year
            time_s = self._unix([year, *date], None)
            if time_s is not None and abs(time_s - last_s) < 30 * DAY_S:
                return time_s
        return None

    def _unix(self, date: list[int], offset: str | None) -> float | None:
        year, month, day, hour, minute, second = date
        if not 1971 <= year < 5000:
            return None
        try:
            zone = datetime.strptime(offset, "%z").tzinfo if offset else self._zone
            moment = datetime(year, month, day, hour, minute, second, tzinfo=zone)
        except ValueError:
            return None
        self.zoneless |= not offset
        time_s = moment.timestamp()
        if self._last_s is not None and time_s < self._last_s - 60:
            return moment.replace(fold=1).timestamp()
        return time_s
