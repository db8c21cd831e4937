"""Streams a file's events in their order, and checks the rollup against a plain GROUP BY."""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from . import DemoError
from .events import EventFile
from .session import Session, literal

WINDOW_SIZES = ["1 second", "10 seconds", "1 minute", "10 minutes", "1 hour", "1 day", "7 days"]
MAX_DEFAULT_WINDOWS = 100
MIN_DEFAULT_LATENESS_DAYS = 7  # the extension's own default
DEFAULT_FLUSHES = 100
PROGRESS_LINES = 10
VERDICTS = "on_time_total, late_total, too_late_total, future_total, invalid_total"


@dataclass
class ReplayOptions:
    size: Optional[str]
    delay: str
    lateness: Optional[str]
    max_jump: str
    zone: str
    batch: Optional[int]
    output: Optional[Path]


class Replay:
    """The file's rows wait in the table "arrivals", and their verdicts go to "verdicts"."""

    def __init__(self, session: Session, events: EventFile, options: ReplayOptions) -> None:
        self.session, self.events, self.options = session, events, options
        self.keys = [] if events.key is None else ["key"]
        self.aggregates = {"events": "count(*)"}
        if events.value is not None:
            self.aggregates |= {name: f"{name}(value)" for name in ("sum", "min", "max")}
        self.size = ""

    def show(self, title: str, query: str) -> None:
        print(f"\n{title}\n\n{self.session.run(query + ';')}")

    def arrivals(self) -> Iterator[list[Optional[str]]]:
        started = time.monotonic()
        for number, event in enumerate(self.events, 1):
            yield [None if cell is None else str(cell) for cell in (number, *event)]
            if time.monotonic() > started + 5:
                started = time.monotonic()
                print(f"Loaded {number:,} of {self.events.count:,} rows.", file=sys.stderr)

    def load(self) -> None:
        self.session.run(f"""
            SET client_min_messages = warning;
            SET TimeZone = {literal(self.options.zone)};
            CREATE UNLOGGED TABLE arrivals (n bigint PRIMARY KEY, line bigint,
                event_time timestamptz, key text, value numeric);
            CREATE UNLOGGED TABLE verdicts (n bigint, verdict wm_verdict);""")
        self.session.copy("arrivals", self.arrivals())
        self.session.run("ANALYZE arrivals;")

    def default_size(self) -> str:
        """The least size that gives the bulk of the events, strays aside, few enough windows."""
        return str(self.session.value(f"""
            SELECT coalesce((array_agg(size ORDER BY size::interval))[1], '1 month')
            FROM unnest(ARRAY[{', '.join(map(literal, WINDOW_SIZES))}]) size,
                (SELECT percentile_disc(ARRAY[0.05, 0.95]) WITHIN GROUP (ORDER BY event_time) p
                 FROM arrivals) bulk
            WHERE size::interval * {MAX_DEFAULT_WINDOWS} >= p[2] - p[1]"""))

    def default_lateness(self) -> str:
        """Enough for the row that is furthest behind one before it, whatever the batch."""
        # An event ahead of the clock does not take the watermark past the clock.
        days = self.session.value("""
            SELECT coalesce(ceil(extract(epoch FROM max(behind)) / 86400), 0)::int
            FROM (SELECT max(event_time) OVER (ORDER BY n) - event_time AS behind
                  FROM arrivals WHERE event_time < now() + interval '1 day') lags""")
        return f"{max(days, MIN_DEFAULT_LATENESS_DAYS)} days"

    def declare(self) -> None:
        options = self.options
        self.size = options.size or self.default_size()
        lateness = options.lateness or self.default_lateness()
        columns = self.keys + [f"{call} AS {name}" for name, call in self.aggregates.items()]
        query = f"SELECT {', '.join(columns)} FROM events" + (" GROUP BY key" if self.keys else "")
        sql = f"""\
CREATE TABLE events (event_time timestamptz, key text, value numeric, line bigint);
SELECT wm_create_stream('events', 'event_time', delay => {literal(options.delay)},
    allowed_lateness => {literal(lateness)}, max_jump => {literal(options.max_jump)},
    flush_interval => '0', idle_timeout => '0');
SELECT wm_create_rollup('results',
    {literal(query)},
    size => {literal(self.size)}, time_zone => {literal(options.zone)});"""
        print(f"\n{sql}")
        self.session.run(sql)

    def stream(self) -> None:
        total = self.events.count
        batch = self.options.batch or max(1, total // DEFAULT_FLUSHES)
        print(f"\nStreaming in the file's order, with a flush after every {batch:,}:\n")
        print("        rows       closed windows     late set aside  watermark")
        reported = 0
        for done in range(0, total, batch):
            last = min(done + batch, total)
            self.session.run(f"""
                INSERT INTO verdicts SELECT n, wm_ingest('events', event_time, key, value, line)
                FROM arrivals WHERE n BETWEEN {done + 1} AND {last};
                SELECT wm_flush('events');""")
            if last * PROGRESS_LINES // total > reported:
                reported = last * PROGRESS_LINES // total
                self.report_progress(last)
        self.session.run("SELECT wm_flush('events', force => true);")

    def report_progress(self, done: int) -> None:
        row = self.session.rows("""
            SELECT (SELECT count(DISTINCT window_start) FROM results) AS windows, late_total,
                too_late_total + future_total + invalid_total AS bad, watermark::text
            FROM wm_streams""")[0]
        print(f"{done:>12,} {done * 100 // self.events.count:>3}%  {row['windows']:>14,} "
              f"{row['late_total']:>8,} {row['bad']:>9,}  {row['watermark'] or ''}", flush=True)

    def results(self) -> str:
        columns = self.keys + [f"trim_scale({name}) AS {name}" for name in self.aggregates]
        return f"SELECT window_start, {', '.join(columns)}, revision FROM results"

    def report(self) -> None:
        self.show("The first results (a forced flush has published the windows still open):",
                  f"{self.results()} ORDER BY 1, 2 LIMIT 10")
        if self.session.value("SELECT count(*) FROM results WHERE revision > 1"):
            self.show("Results that late events corrected:",
                      f"{self.results()} WHERE revision > 1 ORDER BY 1, 2 LIMIT 5")
        if self.session.value("SELECT count(*) FROM wm_dead_letters"):
            self.show("Events set aside, in wm_dead_letters:", """
                SELECT reason, count(*), min((event->>'line')::bigint) AS first_line,
                    min(event_time) AS oldest, max(event_time) AS newest
                FROM wm_dead_letters GROUP BY 1 ORDER BY 1""")
        if self.session.value("SELECT too_late_total * 100 > events_total FROM wm_streams"):
            print("\nOver 1% came too late. If a stray row ran ahead of its neighbours, set "
                  "--max-jump;\nif the file is not in order of time, raise or omit --lateness.")
        self.show("wm_streams:", f"SELECT watermark, events_total, {VERDICTS} FROM wm_streams")

    def bucket(self, column: str) -> str:
        """Plain SQL for the window of a time, as a reading of the local clock."""
        size = f"{literal(self.size)}::interval"
        months = self.session.value(
            f"SELECT (extract(year FROM {size}) * 12 + extract(month FROM {size}))::int")
        if months:
            return (f"floor(((extract(year FROM {column}) - 1970) * 12 "
                    f"+ extract(month FROM {column}) - 1) / {months})")
        weeks = self.session.value(f"SELECT extract(epoch FROM {size}) % (7 * 86400) = 0")
        return f"date_bin({size}, {column}::timestamp, '1970-01-0{5 if weeks else 1}')"

    def check(self) -> None:
        # Where clocks go back, two windows share one local reading, and are added up here.
        merged = [f"{'sum' if name == 'events' else name}({name})" for name in self.aggregates]
        group = ", ".join(["1"] + self.keys)
        ours = ", ".join([self.bucket("window_start"), *self.keys, *merged])
        plain = ", ".join([self.bucket("event_time"), *self.keys, *self.aggregates.values()])
        row = self.session.rows(f"""
            WITH counted AS (SELECT * FROM arrivals JOIN verdicts USING (n)
                             WHERE verdict IN ('on_time', 'late')),
                ours AS (SELECT {ours} FROM results GROUP BY {group}),
                plain AS (SELECT {plain} FROM counted GROUP BY {group})
            SELECT (SELECT count(*) FROM counted) AS events, (SELECT count(*) FROM results) AS rows,
                (SELECT count(*) FROM ((TABLE ours EXCEPT TABLE plain)
                    UNION ALL (TABLE plain EXCEPT TABLE ours)) d) AS differences""")[0]
        if row["differences"]:
            raise DemoError(f"the rollup and a plain GROUP BY differ in {row['differences']} rows.")
        print(f"\nThe rollup's {row['rows']:,} rows equal a plain GROUP BY over the "
              f"{row['events']:,} counted events.")

    def save(self, path: Path) -> None:
        query = f"COPY ({self.results()} ORDER BY 1, 2) TO STDOUT (FORMAT csv, HEADER);"
        path.write_text(self.session.run(query) + "\n", encoding="utf-8")
        print(f"All of them are in {path}.")


def replay(events: EventFile, options: ReplayOptions) -> None:
    print(f"{events.count:,} rows. Time: {events.name(*events.time)}. "
          f"Key: {events.name(events.key)}. Value: {events.name(events.value)}.", flush=True)
    with Session() as session:
        run = Replay(session, events, options)
        run.load()
        run.declare()
        run.stream()
        run.report()
        run.check()
        if options.output:
            run.save(options.output)
