"""The demo's command line."""

import argparse
import csv
import dataclasses
import io
import sys
from pathlib import Path
from typing import Any

from . import DemoError
from .events import EventFile, ReadOptions
from .replay import ReplayOptions, replay
from .times import UNITS
from .tour import tour


def positive(text: str) -> int:
    if not text.isdigit() or int(text) == 0:
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number above zero')
    return int(text)


def delimiter(text: str) -> str:
    text = "\t" if text in ("tab", r"\t") else text
    if len(text) != 1 or text in '"\r\n':
        raise argparse.ArgumentTypeError(f'"{text}" is not one character or "tab"')
    return text


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tools/demo", description="Streams generated events, or a CSV file's, through a "
        "throwaway server.", epilog="With make: make demo FILE=x.csv TIME=column ARGS='--key id'")
    add = parser.add_argument_group("what to stream").add_argument
    add("--file", type=Path, help="a CSV file with a header (default: generated events)")
    add("--time", metavar="COLUMN", help="the event time, or its parts, as in Date,Time")
    add("--key", metavar="COLUMN", help="what to group by, or '' (default: a column of few values)")
    add("--value", metavar="COLUMN", help="what to add up, or '' (default: a numeric column)")
    add = parser.add_argument_group("how to stream it").add_argument
    add("--size", metavar="INTERVAL", help="of a window (default: to give at most about 100)")
    add("--delay", metavar="INTERVAL", default="5 seconds", help="(default: %(default)s)")
    add("--lateness", metavar="INTERVAL", help="(default: enough that no row is too late)")
    add("--max-jump", metavar="INTERVAL", default="0", help="(default: no limit)")
    add("--zone", default="UTC", help="of the windows, and of times without one (default: UTC)")
    add("--batch", metavar="ROWS", type=positive, help="rows a flush (default: 1%% of the file)")
    add("--output", metavar="FILE", type=Path, help="save all results as CSV")
    add = parser.add_argument_group("how to read it (default: by its content)").add_argument
    add("--delimiter", type=delimiter, help="one character, or tab")
    add("--encoding", default=ReadOptions.encoding,
        help="such as utf-16, cp1252 or shift_jis (default: %(default)s)")
    add("--row-names", action="store_true", help="each row begins with a field that has no title")
    add("--decimal", choices=["point", "comma"])
    add("--date-order", choices=["dmy", "mdy", "ymd"])
    add("--time-unit", choices=["auto", *UNITS, "spreadsheet"], help="of a numeric time")
    add("--keep-going", action="store_true", help="read an unreadable time or value as NULL")
    add("--print", action="store_true", help="only print the events as they are read")
    return parser


def print_events(events: EventFile) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["time", "key", "value"])
    for _, time, key, value in events:
        writer.writerow([time, key, None if value is None else f"{value.normalize():f}"])


def run(arguments: argparse.Namespace) -> None:
    def options(kind: Any) -> dict[str, Any]:
        return {field.name: getattr(arguments, field.name) for field in dataclasses.fields(kind)}

    events = EventFile(ReadOptions(**options(ReadOptions)))
    output = arguments.output
    if arguments.print:
        print_events(events)
    elif output and output.exists() and output.samefile(arguments.file):
        raise DemoError("--output would overwrite the file to be read.")
    else:
        replay(events, ReplayOptions(**options(ReplayOptions)))


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = make_parser()
    arguments = parser.parse_args()
    if not arguments.file and arguments != parser.parse_args([]):
        parser.error("these options are for a file: give FILE too")
    try:
        if arguments.file:
            run(arguments)
        else:
            tour()
    except BrokenPipeError:
        return 1
    except (DemoError, OSError) as error:
        sys.stdout.flush()
        print(f"demo: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
