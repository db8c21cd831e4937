"""The layout of a delimited file: its delimiter, header and rows."""

import csv
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Optional

from . import DemoError
from .times import is_dated, join_time

Row = tuple[int, list[str]]  # a line number, and the cells

DELIMITERS = ",;\t|"
QUOTED_WORDS = re.compile(r'"[^"]*"(?: "[^"]*")+\s*')  # the header of R's write.table
EPOCH_NUMBER = re.compile(r"\d{9,}(?:[.,]\d+)?")  # seconds or less, from 1973 on
TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?", re.IGNORECASE)
HEADER_SEARCH_ROWS = 200
SAMPLE_ROWS = 100
MAX_CELL_CHARACTERS = 100_000_000


def fold(name: str) -> str:
    """A column's name without its letter case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def time_names(name: str, header: list[str]) -> list[str]:
    """The columns that a name means in this header: one, several with commas between, or none."""
    parts = [part.strip() for part in name.split(",")]
    folded = set(map(fold, header))
    if name not in header and all(part and fold(part) in folded for part in parts):
        return parts
    return [name] if fold(name) in folded else []


def filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


class CsvFile:
    """A file whose header is the row that names the time column. Each pass reads it afresh."""

    def __init__(self, path: Path, time_column: Optional[str], delimiter: Optional[str],
                 encoding: str, row_names: bool) -> None:
        if not path.is_file():
            raise DemoError(f"{path} is not a regular file." if path.exists()
                            else f"{path} does not exist.")
        csv.field_size_limit(MAX_CELL_CHARACTERS)
        self.path = path
        self.encoding = encoding
        if not delimiter and QUOTED_WORDS.fullmatch(self._line(1)):
            delimiter = " "
        heads = {d: list(itertools.islice(self._records(d, strict=False), HEADER_SEARCH_ROWS))
                 for d in delimiter or DELIMITERS}
        self.delimiter, (self.header_line, self.header) = self._find_header(heads, time_column)
        self.time = [self.column(name) for name in time_names(time_column or "", self.header)]
        self.row_names = row_names or self._has_row_names()

    def _lines(self) -> Iterator[str]:
        try:
            with self.path.open(encoding=self.encoding) as file:
                for number, line in enumerate(file, 1):
                    if "\0" in line:  # PostgreSQL's text cannot hold one.
                        raise self._not_text(f"line {number} holds a zero byte")
                    # Each part of a joined file may have a byte-order mark; DOS ends with Ctrl-Z.
                    yield line.lstrip("\ufeff").rstrip("\x1a")
        except (UnicodeError, LookupError) as error:
            raise self._not_text(str(error)) from error

    def _line(self, number: int) -> str:
        return next(itertools.islice(self._lines(), number - 1, None), "")

    def _not_text(self, cause: str) -> DemoError:
        return DemoError(f"cannot read {self.path} as {self.encoding} text ({cause}). Set "
                         "--encoding to the file's, such as utf-16, cp1252 or latin-1. If it is "
                         "a workbook or an archive, save it as CSV or unpack it.")

    def _records(self, delimiter: str, strict: bool) -> Iterator[Row]:
        """The rows that hold anything."""
        exhausted = False

        def lines() -> Iterator[str]:
            nonlocal exhausted
            yield from self._lines()
            exhausted = True

        reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)
        line = 1
        for cells in reader:
            if strict and exhausted:
                raise DemoError(f"line {line}: a quotation mark is never closed.")
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1

    def _find_header(self, heads: dict[str, list[Row]], name: Optional[str]) -> tuple[str, Row]:
        # A title may repeat the column's name, but it is not as wide as the header. A file of
        # one column has no delimiter: any will do that splits none of its rows.
        found = [((filled(cells), -max(len(other) for _, other in rows), -line), d, (line, cells))
                 for d, rows in heads.items() for line, cells in rows
                 if name and time_names(name, cells) and self._fits(cells, d)]
        if found:
            _, delimiter, header = max(found, key=lambda candidate: candidate[0])
            return delimiter, header
        if not any(heads.values()):
            raise DemoError(f"{self.path} is empty.")
        problem = f'has no column "{name}"' if name else "needs its time column named"
        raise DemoError(f"{self.path} {problem}. Set TIME to one of its header's names: "
                        f"{', '.join(guess_header(heads))[:500]}")

    @staticmethod
    def _fits(cells: list[str], delimiter: str) -> bool:
        """False for a whole line that only spells the name once its delimiters are dropped."""
        return len(cells) > 1 or not any(d in cells[0] for d in DELIMITERS if d != delimiter)

    def column(self, name: str) -> int:
        """The position of a column: by its exact name, else by a similar spelling."""
        matches = ([i for i, cell in enumerate(self.header) if cell == name]
                   or [i for i, cell in enumerate(self.header) if fold(cell) == fold(name)])
        if len(matches) > 1:
            raise DemoError(f'line {self.header_line}: {len(matches)} columns are named "{name}". '
                            "Rename all but one.")
        if not matches:
            raise DemoError(f'{self.path} has no column "{name}". Its columns are: '
                            f"{', '.join(filter(None, self.header))}")
        return matches[0]

    def _body(self) -> Iterator[Row]:
        """The rows below the header. Comments and repeats of it are skipped."""
        for line, cells in self._records(self.delimiter, strict=True):
            comment = cells[0].startswith(("#", "```")) and filled(cells) == 1
            if line > self.header_line and cells != self.header and not comment:
                yield line, cells

    def _has_row_names(self) -> bool:
        """Whether each row begins with a name of its own that the header leaves out, as in R.

        An unquoted delimiter in every row, such as a decimal comma, also adds a field. The place
        of the times tells the two apart. Where it does not, R's quotes around the name do.
        """
        sample = list(itertools.islice(self._body(), SAMPLE_ROWS))
        rows = [cells for _, cells in sample]
        if (any(len(cells) != len(self.header) + 1 for cells in rows)
                or len({cells[0] for cells in rows}) < len(rows) or not rows):
            return False

        def has_times(shift: int) -> bool:
            texts = (join_time([cells[column + shift] for column in self.time]) for cells in rows)
            return any(EPOCH_NUMBER.fullmatch(text) or is_dated(text) for text in texts)

        quoted = self._line(sample[0][0]).startswith('"')
        last_filled = any(cells[-1] for cells in rows)  # Else rows may just end with a delimiter.
        if has_times(0) != has_times(1):
            return has_times(1) and (quoted or last_filled)
        return quoted and last_filled

    def rows(self) -> Iterator[Row]:
        """The rows below the header, each as wide as it, without row names and totals."""
        width = len(self.header)
        for line, cells in self._body():
            if self.row_names:
                if len(cells) <= width or any(cells[width + 1:]):
                    raise DemoError(f"line {line} has {len(cells)} fields, and a row's name and "
                                    f"the header's {width} make {width + 1}. Correct it.")
                cells = cells[1:]
            if any(cells[width:]):
                raise DemoError(f"line {line} has {len(cells)} fields, and the header {width}. "
                                f"Quote values that hold {self.delimiter!r}, or set --delimiter. "
                                "If each row begins with a name, as in R, set --row-names.")
            cells = cells[:width] + [""] * (width - len(cells))
            if not self._is_total(cells):
                yield line, cells

    def _is_total(self, cells: list[str]) -> bool:
        """Whether the row is a spreadsheet's totals: it begins with that word, and has no time."""
        label = next(filter(None, cells), "")
        return bool(TOTAL.fullmatch(label)) and all(cells[i] in ("", label) for i in self.time)


def guess_header(heads: dict[str, list[Row]]) -> list[str]:
    """The first row of the usual width, with the delimiter that splits most."""
    guesses = []
    for rows in filter(None, heads.values()):
        width = Counter(filled(cells) for _, cells in rows).most_common(1)[0][0]
        guesses.append(next(cells for _, cells in rows if filled(cells) >= width))
    return max(guesses, key=filled)
