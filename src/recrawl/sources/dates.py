"""Dates as sitemaps and feeds write them: W3C Datetime at any precision, RFC 822, and the usual slips in both.

Every character must be accounted for. The libraries' parsers skip what they do not know, such as "PM" or a zone's
name, and so give another instant.
"""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import polars as pl

from recrawl.tables import TIME

# The bulk of real sitemaps, which Polars reads without a call per value.
_FULL = r"^[12][0-9]{3}-\d\d-\d\dT\d\d:\d\d:[0-5]\d(?:\.\d{1,6})?(?:Z|[+-](?:0\d|1[0-4]):?[0-5]\d)?$"
_UNIX_TIME = re.compile(r"(1\d{9})(?:\d{3})?")  # ten digits that start with 20 may be a date and an hour

_FRACTION = r"(?:[.,](?P<fraction>\d+))?"
_CLOCK = rf"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d){_FRACTION})?(?: ?(?P<half>[ap])\.?m\b\.?)?"
_ZONE = r"(?: ?(?P<zone>[a-z]{0,3} ?[+-][\d:]+|[a-z][\w/+-]*))?"
_TIME = rf"(?:(?:T|,? | at | - ){_CLOCK})?{_ZONE}"
_WEEKDAY = r"(?:[^\W\d]+\.?, ?|(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.? )?"
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})\.?", r"(?P<year>[12]\d{3})"
_SPELLINGS = [
    re.compile(spelling, re.IGNORECASE)
    for spelling in (
        rf"{_YEAR}(?:[-/](?P<month>\d\d?))?",
        rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){_TIME}",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)"
        rf"(?:T?(?P<hour>\d\d):?(?P<minute>\d\d)(?::?(?P<second>\d\d){_FRACTION})?)?{_ZONE}",
        rf"{_WEEKDAY}{_DAY}[ -]{_MONTH},?[ -](?P<year>[12]\d{{3}}|\d\d){_TIME}",
        rf"{_WEEKDAY}{_MONTH} {_DAY},? {_YEAR}{_TIME}",
        rf"{_WEEKDAY}{_MONTH} {_DAY} {_CLOCK}{_ZONE} {_YEAR}",
    )
]
_COMMENT = re.compile(r"(?:(?<=[+-]\d{4})|(?<=[+-]\d\d:\d\d)) ?(?:\([^()]*\)|\[[^\[\]]*\]|[A-Z]{3,5})$")
_OFFSET = re.compile(r"(?:GMT|UTC?)? ?([+-])(\d\d?)(?::?([0-5]\d))?")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
# RFC 822's names, and others that have one meaning. IST and BST have several.
_ZONE_HOURS = {
    **{"Z": 0, "UT": 0, "UTC": 0, "GMT": 0},
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3},
    **{"HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}


def parse_dates(written: pl.Series) -> pl.Series:
    """The times in UTC, null where there is none. One with no zone is read as UTC: only its moves matter."""
    text = pl.first()
    full = text.str.contains(_FULL)
    others = written.to_frame().filter(~full).to_series().unique()
    parsed = pl.Series([_parse(each) for each in others], dtype=TIME)
    zoned = pl.when(text.str.slice(19).str.contains("[Z+-]")).then(text).otherwise(text + "Z")
    quickly = pl.when(full).then(zoned).str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="us", strict=False)
    slowly = text.replace_strict(others, parsed, default=None, return_dtype=TIME)
    return written.to_frame().select(pl.coalesce(quickly, slowly) if len(others) else quickly).to_series()


def _parse(text: str) -> datetime | None:
    if len(text) > 100:
        return None
    if unix := _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(int(unix[1]), UTC)
    text = _COMMENT.sub("", " ".join(text.split()))
    found = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
    try:
        return found and _instant({name: part for name, part in found.groupdict().items() if part})
    except (ValueError, ZoneInfoNotFoundError, OSError):
        return None


def _instant(parts: dict[str, str]) -> datetime | None:
    year, zone = int(parts["year"]), _zone(parts.get("zone", "Z"))
    if year < 100:
        year += 2000 if year < 50 else 1900  # RFC 5322, 4.3
    day = datetime(year, _month(parts.get("month", "1")), int(parts.get("day", 1)), tzinfo=UTC)
    if "hour" not in parts:
        return day  # whatever its zone, since midnight UTC is what marks a date with no time
    time = day.replace(
        hour=_hour(int(parts["hour"]), parts.get("half", "").lower()),
        minute=int(parts["minute"]),
        second=int(parts.get("second", 0)),
        microsecond=int(parts.get("fraction", "")[:6].ljust(6, "0")),
        tzinfo=zone,
    )
    # When the clocks change, an hour comes twice or not at all.
    return time.astimezone(UTC) if time.utcoffset() == time.replace(fold=1).utcoffset() else None


def _month(written: str) -> int:
    if written.isdigit():
        return int(written)
    return [name.startswith(written.lower()) for name in _MONTHS].index(True) + 1


def _hour(hour: int, half: str) -> int:
    if (half == "a" and hour > 12) or (half == "p" and hour == 0):
        raise ValueError("the hour is in the other half of the day")
    return hour % 12 + 12 * (half == "p") if half and hour < 24 else hour


def _zone(written: str) -> tzinfo:
    if (name := written.upper()) in _ZONE_HOURS:
        return timezone(timedelta(hours=_ZONE_HOURS[name]))
    if (offset := _OFFSET.fullmatch(name)) and int(offset[2]) <= 14:
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    if "/" not in written:
        raise ValueError("no known zone")
    return ZoneInfo(written)
