"""Dates and times as people write them."""

import contextlib
import re
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Optional

from . import DemoError
from .numerals import is_missing

MONTHS = ("january february march april may june july august september october november "
          "december").split()
# Abbreviations with several meanings, such as CST and IST, are left out.
ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9,
              "est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
SPREADSHEET_EPOCH = datetime(1899, 12, 30)

PLAIN = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d")
CLOCK = re.compile(r"""
    (?: (?:^|[\s,t_]|(?<=/\d{4}):) (?P<hour>\d\d?)
        (?: [:h](?P<minute>\d\d) (?: :(?P<second>\d\d) (?:[.,](?P<fraction>\d+))? )?
          | (?=\s?[ap]\.?m\b) ) )
    (?: \s?(?P<half>[ap])\.?m\b\.? )?
    (?: \s?(?P<zone>""" + "|".join(ZONE_HOURS) + r""")\b )?
    (?: \s?(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?\b (?:\s(?:utc|\(.*\)))? )?
    """, re.VERBOSE | re.ASCII)
COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:[t _]?(\d\d)(\d\d)(\d\d)?(?!\d))?(?![\d:])")
DOTTED_CLOCK = re.compile(r"(?<=\d )(\d\d?)\.(\d\d)(?:\.(\d\d))?$")
MIDNIGHT = re.compile(r"(?<=\d)[ T](?:0?0:00(?::00(?:\.0+)?)?|12:00(?::00)? AM)$")
FILLER = re.compile(r"\b(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|at|of)\b|(?<=\d)(?:st|nd|rd|th)\b")


def month_number(word: str) -> int:
    for number, name in enumerate(MONTHS, 1):
        if len(word) >= 3 and name.startswith(word):
            return number
    raise ValueError(word)


def full_year(digits: str) -> int:
    """Two digits are a year from 1969 to 2068, as in POSIX."""
    if len(digits) not in (2, 4):
        raise ValueError(digits)
    year = int(digits)
    return year if len(digits) == 4 else year + (1900 if year >= 69 else 2000)


def read_date(text: str, order: str) -> datetime:
    """Midnight of the date. The order, such as "dmy", counts only where the text leaves it open."""
    parts = re.findall(r"[0-9]+|[^\W0-9]+|[:+]", FILLER.sub(" ", text))
    if len(parts) != 3:
        raise ValueError(text)
    if len(parts[0]) == 4 and parts[0].isdigit():
        order = "ymd"
    elif parts[0].isalpha():
        order = "mdy"
    elif order != "ymd" and parts[1].isalpha():
        order = "dmy"
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    return datetime(full_year(year), int(month) if month.isdigit() else month_number(month),
                    int(day))


def read_zone(clock: "re.Match[str]") -> Optional[timezone]:
    if clock["sign"]:
        offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
        return timezone(-offset if clock["sign"] == "-" else offset)
    return timezone(timedelta(hours=ZONE_HOURS[clock["zone"]])) if clock["zone"] else None


def read_clock(day: datetime, clock: "re.Match[str]") -> datetime:
    hour, minute, second = (int(clock[part] or 0) for part in ("hour", "minute", "second"))
    microsecond = int((clock["fraction"] or "").ljust(6, "0")[:6])
    if clock["half"]:
        if hour > 12:
            raise ValueError(clock[0])
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    if (hour, minute, second, microsecond) == (24, 0, 0, 0):
        day, hour = day + timedelta(days=1), 0
    return day.replace(hour=hour, minute=minute, second=second, microsecond=microsecond,
                       tzinfo=read_zone(clock))


def read_time(text: str, order: str) -> Optional[datetime]:
    """The time, with a zone if the text has one; None where the text is not a time."""
    if PLAIN.fullmatch(text):
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(text)
    text = " ".join(text.lower().removeprefix("'").split())
    if compact := COMPACT.match(text):
        year, month, day, hour, minute, second = compact.groups()
        time = f" {hour}:{minute}:{second or '00'}" if hour else ""
        text = f"{year}-{month}-{day}{time}{text[compact.end():]}"
    text = DOTTED_CLOCK.sub(lambda m: f"{m[1]}:{m[2]}:{m[3] or '00'}", text)
    try:
        clock = CLOCK.search(text)
        if not clock:
            return read_date(text, order)
        return read_clock(read_date(f"{text[:clock.start()]} {text[clock.end():]}", order), clock)
    except (ValueError, OverflowError):
        return None


def join_time(parts: list[str]) -> str:
    """One text for a time that is spread over cells; empty if any of them is missing."""
    if len(parts) == 1:
        return parts[0]
    if any(map(is_missing, parts)):
        return ""
    # Spreadsheets and databases export a date as its midnight.
    if sum(":" in part for part in parts) > 1:
        parts = [MIDNIGHT.sub("", part) for part in parts]
    return " ".join(parts)


def is_dated(text: str) -> bool:
    """Whether the text is a date, with or without a time of day, in either order."""
    return any(read_time(text, order) for order in ("dmy", "mdy"))


def from_number(number: Decimal, unit: str) -> Optional[datetime]:
    """A number of units since 1970, or a spreadsheet's number of days; None if out of range."""
    try:
        if unit == "spreadsheet":
            return SPREADSHEET_EPOCH + timedelta(milliseconds=round(number * 86_400_000))
        if unit == "auto":
            unit = next((u for u in UNITS if abs(number) < 10**11 * UNITS[u]), "ns")
        return EPOCH + timedelta(microseconds=int(number * 10**6 / UNITS[unit]))
    except OverflowError:
        return None


class OrderEvidence:
    """What a column's cells have shown about whether the day or the month comes first."""

    def __init__(self, order: Optional[str]) -> None:
        self.orders = {order} if order else {"dmy", "mdy"}
        self.dates = 0
        self.ambiguous: Optional[tuple[int, str]] = None

    def add(self, line: int, text: str) -> None:
        # Most files start their dates with the year, which needs no second reading.
        if re.match(r"\d{4}[-/.]\d\d?[-/.]", text):
            self.dates += 1
            return
        readings = {order: time for order in self.orders if (time := read_time(text, order))}
        if readings:
            self.dates += 1
            self.orders = set(readings)
        if len(set(readings.values())) > 1:
            self.ambiguous = self.ambiguous or (line, text)

    def order(self) -> str:
        if len(self.orders) == 1 or not self.ambiguous:
            return min(self.orders)
        line, text = self.ambiguous
        if re.search(r"\d\.\s?\d\d?\.\s?\d{4}", text):
            return "dmy"  # No country writes the month first with dots.
        raise DemoError(f'line {line}: "{text}" could have the day or the month first, and no '
                        "other row settles it. Set --date-order dmy or --date-order mdy.")
