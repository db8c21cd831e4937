"""Files as people save them give the events of the clean file, or a message with the remedy."""

import tempfile
import unittest
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any, Union

from wmdemo import DemoError
from wmdemo.events import EventFile, ReadOptions

CLEAN = """\
seen at,shop,amount
2024-03-05 09:07:00,Zürich,1234.5
2024-03-14 21:30:15,Oslo,-0.25
2024-03-14 00:00:00,Oslo,
"""
EVENTS = [
    (datetime(2024, 3, 5, 9, 7), "Zürich", Decimal("1234.5")),
    (datetime(2024, 3, 14, 21, 30, 15), "Oslo", Decimal("-0.25")),
    (datetime(2024, 3, 14), "Oslo", None),
]
SEMICOLONS = CLEAN.replace(",", ";")


def read(content: Union[str, bytes], time: str = "seen at", **options: Any) -> list[Any]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "events.csv")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return [event[1:] for event in EventFile(ReadOptions(path, time, **options))]


def times(*cells: str, **options: Any) -> list[Any]:
    return [event[0] for event in read("\n".join(["t", *cells]), "t", **options)]


def values(*cells: str, **options: Any) -> list[Any]:
    text = "t;v\n" + "".join(f"1700000000;{cell}\n" for cell in cells)
    return [event[2] for event in read(text, "t", **options)]


class Layout(unittest.TestCase):
    def test_same_events(self) -> None:
        files: dict[str, Union[str, bytes]] = {
            "clean": CLEAN,
            "CRLF": CLEAN.replace("\n", "\r\n"),
            "CR": CLEAN.replace("\n", "\r"),
            "no last newline": CLEAN.rstrip(),
            "byte-order mark": CLEAN.encode("utf-8-sig"),
            "semicolons": SEMICOLONS,
            "tabs": CLEAN.replace(",", "\t"),
            "sep line": "sep=;\n" + SEMICOLONS,
            "decimal commas": SEMICOLONS.replace(".", ","),
            "quoted decimal commas": CLEAN.replace("1234.5", '"1.234,5"').replace(
                "-0.25", '"-0,25"'),
            "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
            "title": "Sales, by shop, by day, 2024\nSeen at,\n\n" + CLEAN,
            "letter case": CLEAN.replace("seen at,shop", "SEEN_AT,Shop"),
            "spaces": CLEAN.replace(",", " , "),
            "trailing delimiters": CLEAN.replace("\n", ",,\n"),
            "short row": CLEAN.replace("Oslo,\n", "Oslo\n"),
            "Markdown fence": f"```csv\n{CLEAN}```\n",
            "totals": CLEAN + "Total,,1234.25\n",
            "totals with no time": CLEAN + ",Grand total:,1234.25\n",
            "header again, comment": CLEAN + "seen at,shop,amount\n# the end\n",
        }
        for name, content in files.items():
            with self.subTest(name):
                self.assertEqual(read(content), EVENTS)

    def test_other_encodings(self) -> None:
        for encoding in ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "latin-1", "cp1252"]:
            with self.subTest(encoding):
                self.assertEqual(read(CLEAN.encode(encoding), encoding=encoding), EVENTS)
                with self.assertRaisesRegex(DemoError, "--encoding"):
                    read(CLEAN.encode(encoding))

    def test_encoding_refusals(self) -> None:
        with self.assertRaisesRegex(DemoError, "line 1 holds a zero byte.*--encoding"):
            read("seen at\n2024-03-14\n".encode("utf-16-le"))
        with self.assertRaisesRegex(DemoError, "--encoding"):
            read((CLEAN.replace("ü", "u") * 1000 + CLEAN).encode("latin-1"), keep_going=True)
        with self.assertRaisesRegex(DemoError, "unknown encoding: klingon.*--encoding"):
            read(CLEAN, encoding="klingon")

    def test_chosen_columns(self) -> None:
        self.assertEqual(read(CLEAN, key="AMOUNT", value="")[0][1:], ("1234.5", None))

    def test_refusals(self) -> None:
        files: dict[str, Union[str, bytes]] = {
            'no column "seen at".*when, shop, amount': "Title\n" + CLEAN.replace("seen at", "when"),
            "line 1: 2 columns": CLEAN.replace("shop", "seen at"),
            "line 2 has 4 fields": CLEAN.replace("1234.5", "1234,5"),
            "line 3: a quotation mark": CLEAN.replace("Oslo,-", '"Oslo,-'),
            'line 5: cannot read "soon".*--keep-going': CLEAN + "soon,,1234.25\n",
            "is empty": "\n",
            "no rows": "seen at,shop\n",
            "workbook": b"PK\x03\x04\x14\x00rest",
        }
        for message, content in files.items():
            with self.subTest(message), self.assertRaisesRegex(DemoError, message):
                read(content)

    def test_key_named_total(self) -> None:
        self.assertEqual(read("shop,t\nTotal,2024-03-14\n", "t", key="shop"),
                         [(datetime(2024, 3, 14), "Total", None)])

    def test_keep_going(self) -> None:
        self.assertEqual(read(CLEAN + "soon,,many\n", value="amount", keep_going=True),
                         EVENTS + [(None, None, None)])


class RowNames(unittest.TestCase):
    """R's write.table begins each row with its name, and has no title for that field."""

    EVENT = (datetime(2024, 5, 1, 12), None, Decimal("20.5"))

    def test_header_one_field_short(self) -> None:
        for text in ['"date","temp"\n"1","2024-05-01 12:00:00",20.5\n',
                     '"date" "temp"\n"1" "2024-05-01 12:00:00" 20.5\n',
                     '"temp";"date"\n"7";20,5;2024-05-01 12:00:00\n',
                     "date\ttemp\nroof\t2024-05-01 12:00:00\t20.5\n",
                     '"since","date","temp"\n"1",2020-01-01,2024-05-01 12:00:00,20.5\n',
                     '"","date","temp"\n"1","2024-05-01 12:00:00",20.5\n']:
            with self.subTest(text):
                self.assertEqual(read(text, "date"), [self.EVENT])

    def test_numeric_time_and_empty_last_field(self) -> None:
        instant = datetime(2024, 5, 1, 12, tzinfo=timezone.utc)
        self.assertEqual(read("t,v\n1,1714564800,\n2,1714564800,3\n", "t"),
                         [(instant, None, None), (instant, None, 3)])

    def test_split_time(self) -> None:
        self.assertEqual(read("d,t,v\n1,2024-05-01,12:00,20.5\n", "d,t"), [self.EVENT])

    def test_trailing_delimiter_is_no_row_name(self) -> None:
        self.assertEqual(read('"date","temp"\n"2024-05-01 12:00",20.5,\n', "date"), [self.EVENT])
        self.assertEqual(read("t,day\n5,2024-05-01,\n", "t")[0][0].timestamp(), 5)

    def test_stray_delimiter_is_no_row_name(self) -> None:
        for text in ['t,v\n"2024-05-01",20,5\n', "t,v\n1714564800,20,5\n",
                     "id,t,end,v\n1,2024-05-01,2024-05-02,20,5\n",
                     "who,t\nLee, Al,2024-05-01\nLee, Bo,2024-05-01\n"]:
            with self.subTest(text), self.assertRaisesRegex(DemoError, "line 2 has.*--row-names"):
                read(text, "t")

    def test_option(self) -> None:
        text = "since,date,temp\n1,2020-01-01,2024-05-01 12:00,20.5\n"
        self.assertEqual(read(text, "date", row_names=True), [self.EVENT])
        with self.assertRaisesRegex(DemoError, "line 3 has 3 fields"):
            read(text + "2020-01-01,2024-05-01 12:00,20.5\n", "date", row_names=True)


class SplitTimes(unittest.TestCase):
    FILE = "Date,Time,n\n2024-05-01,12:00:01.008,1\n"
    NOON = datetime(2024, 5, 1, 12)

    def test_date_and_time(self) -> None:
        for name in ["Date,Time", "time, date"]:
            with self.subTest(name):
                self.assertEqual(read(self.FILE, name),
                                 [(datetime(2024, 5, 1, 12, 0, 1, 8000), None, 1)])

    def test_spellings(self) -> None:
        for name, row in [("d,t", "20240501,120000"), ("d,t", "1 May 2024,12:00 PM"),
                          ("d,t", "01.05.2024,12.00.00"), ("d,t", "2024-05-01 00:00:00,12:00"),
                          ("y,m,d,t", "2024,5,1,12:00")]:
            with self.subTest(row):
                self.assertEqual(read(f"{name}\n{row}\n", name), [(self.NOON, None, None)])

    def test_parts_are_neither_key_nor_value(self) -> None:
        text = ("Export\nDay;Shop;Clock;Sum\n01/05/2024;a;12:00;1,5\n01/05/2024;b;;2\n"
                "13/05/2024;a;12:00;3\n")
        self.assertEqual(read(text, "Day,Clock"), [
            (self.NOON, "a", Decimal("1.5")), (None, "b", 2), (self.NOON.replace(day=13), "a", 3)])

    def test_which_columns_a_name_means(self) -> None:
        row = "\n2024-05-01;12:00;2020-01-01\n"
        self.assertEqual(read("Date;Time;DateTime" + row, "Date,Time")[0][0], self.NOON)
        self.assertEqual(read("Date;Time;Date,Time" + row, "Date,Time")[0][0], datetime(2020, 1, 1))
        with self.assertRaisesRegex(DemoError, 'no column "Date,Hour".*Date, Time, n'):
            read(self.FILE, "Date,Hour")

    def test_time_of_day_suggests_its_date(self) -> None:
        for text, name, advice in [
                (self.FILE, "Time", "line 2: .*12:00:01.008.* TIME=Date,Time"),
                ("d,t\n20240501,120000\n", "t", "TIME=d,t.*--time-unit"),
                ("in day,in at,out day,out at\n1/2/2024,9:00,1/2/2024,\n"
                 "1/2/2024,9:00,2/2/2024,5 PM\n", "out at", "line 3: .*TIME='out day,out at'")]:
            with self.subTest(name), self.assertRaisesRegex(DemoError, advice):
                read(text, name)


class Times(unittest.TestCase):
    def test_local_spellings(self) -> None:
        for text in ["2024-03-14T21:30:00", "2024/3/14 21:30", "14.03.2024 21:30", "14/03/24 21:30",
                     "3/14/2024 9:30 PM", "14-Mar-2024 21:30:00.000", "March 14th, 2024 at 9:30pm",
                     "Thu Mar 14 21:30:00 2024", "20240314T213000", "20240314213000",
                     "14.3.2024 21.30", "14/Mar/2024:21:30:00"]:
            with self.subTest(text):
                self.assertEqual(times(text), [datetime(2024, 3, 14, 21, 30)])

    def test_instants(self) -> None:
        instant = datetime(2024, 3, 14, 21, 30, tzinfo=timezone.utc)
        for text in ["2024-03-14T21:30:00Z", "2024-03-14 22:30:00+01", "2024-03-15 03:00 +05:30",
                     "Thu, 14 Mar 2024 17:30:00 -0400", "2024-03-14 17:30 EDT", "1710451800",
                     "1710451800000", "1710451800000000", "1710451800000000000", "1710451800.0"]:
            with self.subTest(text):
                self.assertEqual(times(text), [instant])
        self.assertEqual(times("2024-03-14T21:30:00,25Z"), [instant + timedelta(seconds=0.25)])

    def test_midnight_and_noon(self) -> None:
        self.assertEqual(times("3/14/2024 12:00 AM", "3/14/2024 12:00 PM", "3/13/2024 24:00"),
                         [datetime(2024, 3, 14, hour) for hour in (0, 12, 0)])

    def test_day_or_month_first(self) -> None:
        with self.assertRaisesRegex(DemoError, 'line 2: "01/02/2024".*--date-order'):
            times("01/02/2024")
        self.assertEqual(times("01/02/2024", date_order="mdy"), [datetime(2024, 1, 2)])
        self.assertEqual(times("01/02/2024", "13/02/2024")[0], datetime(2024, 2, 1))
        self.assertEqual(times("01/02/2024", "02/13/2024")[0], datetime(2024, 1, 2))
        with self.assertRaisesRegex(DemoError, 'line 3: cannot read "02/13/2024"'):
            times("13/02/2024", "02/13/2024")

    def test_spreadsheets(self) -> None:
        with self.assertRaisesRegex(DemoError, "--time-unit spreadsheet"):
            times("45365.5")
        self.assertEqual(times("45365.5", time_unit="spreadsheet"), [datetime(2024, 3, 14, 12)])
        with self.assertRaisesRegex(DemoError, "lost digits"):
            times("1.71045E+12")

    def test_not_times(self) -> None:
        for text in ["2024-02-30", "2024-03-14 25:00", "2024-03-14 09:00 CST", "21:30"]:
            with self.subTest(text), self.assertRaisesRegex(DemoError, "as a time"):
                times(text)


class Numbers(unittest.TestCase):
    def test_spellings(self) -> None:
        for text in ["-1234.5", "-1,234.50", "-1.234,5", "-1 234,5", "-1'234.5", "(1,234.50)",
                     "-$1,234.50", "\u22121234,50 €", "-1.2345e3"]:
            with self.subTest(text):
                self.assertEqual(values(text), [Decimal("-1234.5")])

    def test_point_or_comma(self) -> None:
        with self.assertRaisesRegex(DemoError, 'line 2: "1,234".*--decimal'):
            values("1,234")
        self.assertEqual(values("1,234", decimal="point"), [1234])
        self.assertEqual(values("1,234", "0,5")[0], Decimal("1.234"))
        self.assertEqual(values("1,234", "0.5")[0], 1234)

    def test_missing(self) -> None:
        self.assertEqual(values("1", "n/a", "NULL"), [1, None, None])
