"""A file's rows as events: which columns to use, and how to read their cells."""

import itertools
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple, Optional

from . import DemoError
from .csvfile import SAMPLE_ROWS, CsvFile
from .numerals import NumberEvidence, is_missing, read_number
from .times import OrderEvidence, from_number, is_dated, join_time, read_time

IDENTIFIER = re.compile(r"(?i:(?:^|[\W_]|[a-z]{4})id)$|[a-z]I[Dd]$")
MAX_DEFAULT_KEYS = 20
# A column that has shown this many more texts than numbers is not examined further.
TEXT_MARGIN = 100
SPREADSHEET_DAYS = (20_000, 80_000)  # 1954 to 2119


@dataclass
class ReadOptions:
    """None leaves a choice to the file's content. An empty key or value means none."""

    file: Path
    time: Optional[str]
    key: Optional[str] = None
    value: Optional[str] = None
    delimiter: Optional[str] = None
    encoding: str = "utf-8"
    decimal: Optional[str] = None
    date_order: Optional[str] = None
    time_unit: Optional[str] = None
    row_names: bool = False
    keep_going: bool = False


class Event(NamedTuple):
    line: int
    time: Optional[datetime]
    key: Optional[str]
    value: Optional[Decimal]


class EventFile:
    """Examines the whole file once, so that every row is then read by the same rules."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.file = CsvFile(options.file, options.time, options.delimiter, options.encoding,
                            options.row_names)
        self.time = self.file.time
        self.count = 0
        self.numbers = [NumberEvidence(options.decimal) for _ in self.file.header]
        self.distinct: list[set[str]] = [set() for _ in self.file.header]
        self.dates = OrderEvidence(options.date_order)
        self._examine()
        self.key: Optional[int] = None
        self.value = self.file.column(options.value) if options.value else None
        self.key = self._choose(options.key, self._suits_key)
        self.value = self._choose(options.value, self._suits_value)
        self.read_time = self._time_reader()
        self.value_mark = "point" if self.value is None else self._mark(self.value)

    def _time_text(self, cells: list[str]) -> str:
        return join_time([cells[column] for column in self.time])

    def _examine(self) -> None:
        for line, cells in self.file.rows():
            self.count += 1
            self.dates.add(line, self._time_text(cells))
            for cell, numbers, distinct in zip(cells, self.numbers, self.distinct):
                if numbers.others < numbers.numbers + TEXT_MARGIN:
                    numbers.add(line, cell)
                if cell and len(distinct) <= MAX_DEFAULT_KEYS:
                    distinct.add(cell)
        if not self.count:
            raise DemoError(f"{self.file.path} has no rows below its header.")

    def _choose(self, name: Optional[str], suits: Callable[[int], bool]) -> Optional[int]:
        if name is not None:
            return self.file.column(name) if name else None
        return next((i for i, title in enumerate(self.file.header)
                     if title and i not in (*self.time, self.key, self.value) and suits(i)), None)

    def _is_identifier(self, column: int) -> bool:
        return bool(IDENTIFIER.search(self.file.header[column]))

    def _suits_key(self, column: int) -> bool:
        return (2 <= len(self.distinct[column]) <= min(MAX_DEFAULT_KEYS, self.count - 1)
                and (self._is_identifier(column) or not self.numbers[column].mostly_numbers))

    def _suits_value(self, column: int) -> bool:
        return self.numbers[column].mostly_numbers and not self._is_identifier(column)

    def _mark(self, column: int) -> str:
        return self.numbers[column].mark(self.numbers, self.file.delimiter)

    def _time_reader(self) -> Callable[[str], Optional[datetime]]:
        unit, column = self.options.time_unit, self.time[0]
        if not unit and not self.dates.dates and len(self.time) == 1:
            self._refuse_time_of_day(column)
        if len(self.time) > 1 or not unit and self.dates.dates * 2 >= self.numbers[column].numbers:
            order = self.dates.order()
            return lambda text: read_time(text, order)
        mark = self._mark(column)
        if not unit:
            self._refuse_doubtful_epoch(column, mark)

        def read(text: str) -> Optional[datetime]:
            number = read_number(text, mark)
            return None if number is None else from_number(number, unit or "auto")
        return read

    def _refuse_time_of_day(self, column: int) -> None:
        """Names the nearest column whose date would complete this one's times, if there is one."""
        header = self.file.header
        nearest = sorted(range(len(header)), key=lambda other: abs(other - column))
        for line, cells in itertools.islice(self.file.rows(), SAMPLE_ROWS):
            text = cells[column]
            for other in nearest:
                if is_dated(cells[other]) and is_dated(join_time([cells[other], text])):
                    both = shlex.quote(f"{header[other]},{header[column]}")
                    epoch = ", or --time-unit if it counts from 1970" if text.isdigit() else ""
                    raise DemoError(f'line {line}: "{text}" in column {self.name(column)} is a '
                                    f"time of day with no date. Set TIME={both}{epoch}.")

    def _refuse_doubtful_epoch(self, column: int, mark: str) -> None:
        sample = {text: number for text in sorted(self.distinct[column])
                  if (number := read_number(text, mark)) is not None}
        text = next(iter(sample), "")
        if sample and all(SPREADSHEET_DAYS[0] < n < SPREADSHEET_DAYS[1] for n in sample.values()):
            raise DemoError(f'the time "{text}" could be a spreadsheet\'s count of days, or '
                            "seconds since 1970. Set --time-unit spreadsheet or --time-unit s.")
        if sample and all(re.fullmatch(r"\d[.,]\d{1,6}[eE]\+?\d+", t) for t in sample):
            raise DemoError(f'the time "{text}" has lost digits, as in a spreadsheet\'s scientific '
                            "format. Save it as a whole number, or set --time-unit to accept it.")

    def name(self, *columns: Optional[int]) -> str:
        names = [self.file.header[column] for column in columns if column is not None]
        return f'"{",".join(names)}"' if names else "none"

    def _refuse(self, line: int, name: str, text: str, remedy: str) -> None:
        if not is_missing(text) and not self.options.keep_going:
            raise DemoError(f'line {line}: cannot read "{text[:80]}" in column {name} '
                            f"{remedy}, or set --keep-going to read it as NULL.")

    def __iter__(self) -> Iterator[Event]:
        for line, cells in self.file.rows():
            text = self._time_text(cells)
            time, key, value = self.read_time(text), None, None
            if time is None:
                self._refuse(line, self.name(*self.time), text,
                             "as a time. Correct it, set --date-order or --time-unit")
            if self.key is not None:
                key = cells[self.key] or None
            if self.value is not None:
                value = read_number(cells[self.value], self.value_mark)
                if value is None:
                    self._refuse(line, self.name(self.value), cells[self.value],
                                 "as a number. Correct it, set --decimal or --value")
            yield Event(line, time, key, value)
