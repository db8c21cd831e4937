"""A running system: the cost of a read or a flush should follow what it touches."""

import itertools
import random
from collections.abc import Callable
from functools import partial
from statistics import median

import work
from method import Bench, Benchmark, Result, expect_equal, short
from probes import wal_position
from session import BenchError, Session, other_server

READS = 200
BY_START = "window_start = '2024-01-01 00:00Z'"
BY_END = "window_end = '2024-01-01 00:01Z'"
TUMBLING = "size => '1 {unit}'"
HOPPING = "size => '{size}', slide => '1 {unit}'"


def every_key(schema: str, keys: int, first: int, last: int, unit: str = "minute") -> str:
    """Ingests an event for each key in each of these panes, which are numbered from START."""
    return work.ingest(
        schema, f"(SELECT generate_series({first}, {last})) s (p), generate_series(1, {keys}) k",
        f"{work.START} + p * interval '1 {unit}', k, 'k' || k")


def read_keys(db: Session, relation: str, keys: int,
              window: str = f"{BY_START} AND {BY_END}") -> Callable[[], float]:
    """Each read is of another key, whose total is its number, and is planned afresh."""
    choices = random.Random(1)

    def read() -> float:
        numbers = [choices.randint(1, keys) for _ in range(READS)]
        query = f"SELECT total / n FROM {relation} WHERE {window} AND key = "
        if db.run(f"{query}'k{numbers[0]}'") != str(numbers[0]):
            raise BenchError(f"{relation} has a wrong row for a key")
        return db.seconds("".join(f"{query}'k{number}';\n" for number in numbers)) / READS

    return read


def open_window(db: Session, schema: str, keys: int) -> None:
    """All the keys in one flush, and a hundredth of them in each of five more."""
    work.new_stream(db, schema)
    for count in [keys] + 5 * [max(1, keys // 100)]:
        db.run(every_key(schema, count, 0, 0) + work.flush(schema, force=False))


def one_key(bench: Bench) -> list[Result]:
    db, many, few = bench.db, bench.scaled(500_000), bench.scaled(5000)
    for schema, keys in ("many", many), ("few", few), ("published", many):
        open_window(db, schema, keys)
    db.run(work.flush("published") + """
        CREATE TABLE wanted AS SELECT 'k' || k AS key FROM generate_series(1, 5) k;
        VACUUM ANALYZE""")

    def join(schema: str) -> float:
        query = f"SELECT sum(total / n) FROM wanted JOIN {schema}.result_live USING (key);"
        if db.run(query) != "15":
            raise BenchError("the join has wrong rows")
        return db.seconds(query * 20) / 20

    large, small, table, published, large_join, small_join = bench.interleave(
        read_keys(db, "many.result_live", many), read_keys(db, "few.result_live", few),
        read_keys(db, "published.result", many),
        read_keys(db, "published.result_live", many, BY_END),
        partial(join, "many"), partial(join, "few"))
    return [Result(f"one key from a live view with {short(many)} groups in the open window,"
                   f" against {short(few)}", "s", large, small, at_most=2),
            Result("the same, against a lookup in the result table", "s", large, table, at_most=10,
                   part="table"),
            Result("the same once the window is published, by `window_end` and the key", "s",
                   published, table, at_most=10, part="published"),
            Result(f"five keys by a join, against {short(few)} groups", "s", large_join, small_join,
                   at_most=2, part="join")]


def published_window(bench: Bench) -> list[Result]:
    """Each window that is read has 100 rows. The sides differ in what surrounds it."""
    db, minutes, groups = bench.db, max(5, bench.scaled(5000)), bench.scaled(500_000)
    for schema, history, keys in ("large", minutes, groups), ("small", 5, 100):
        work.new_stream(db, schema)
        db.run(every_key(schema, 100, -history, -1) + every_key(schema, keys, 0, 0)
               + work.flush(schema, force=False) + every_key(schema, 100, 0, 0))
    db.run("VACUUM ANALYZE")

    def compare(column: str, part: str) -> Result:
        rows = f"(SELECT * FROM {{}}.result_live WHERE {column} = {work.START} - interval '3 min')"

        def read(schema: str) -> float:
            return db.seconds(f"SELECT sum(total) FROM {rows.format(schema)} r;\n" * READS) / READS

        large, small = bench.interleave(partial(read, "large"), partial(read, "small"))
        expect_equal(db, rows.format("large"), rows.format("small"), work.RESULT)
        return Result(f"a live read of a published window by `{column}`, beside"
                      f" {short(100 * minutes)} result rows and {short(groups)} open groups,"
                      " against 500 and 100", "s", large, small, at_most=2, part=part)

    return [compare("window_start", ""), compare("window_end", "end")]


class Sliding:
    """A rollup whose window is full of panes, and which then closes one window after another."""

    def __init__(self, db: Session, schema: str, window: str, unit: str, keys: int,
                 panes: int) -> None:
        self.db, self.schema, self.unit, self.keys = db, schema, unit, keys
        self.next_pane = itertools.count(1)
        work.new_stream(db, schema, window=window)
        db.run(every_key(schema, keys, -panes, 0, unit) + work.flush(schema, force=False))

    def close_one(self) -> float:
        """Returns the time of the flush."""
        pane = next(self.next_pane)
        self.db.run(every_key(self.schema, self.keys, pane, pane, self.unit))
        return self.db.seconds(work.flush(self.schema, force=False))

    def seconds(self, windows: int = 64) -> float:
        """A mean, since some flushes make more partial merges than others."""
        return sum(self.close_one() for _ in range(windows)) / windows

    def wal(self, windows: int = 64) -> float:
        start = wal_position(self.db)
        self.seconds(windows)
        return (wal_position(self.db) - start) / windows

    def expect_full(self, panes: int) -> None:
        if self.db.run(f"""
                SELECT count(*), min(n), max(n) FROM {self.schema}.result
                WHERE window_start = (SELECT max(window_start) FROM {self.schema}.result)
                """) != f"{self.keys}|{panes}|{panes}":
            raise BenchError("the last window lacks events")


def beside_tumbling(bench: Bench, unit: str, panes: int, keys: int,
                    measure: Callable[[Sliding], float]) -> list[list[float]]:
    hopping = Sliding(bench.db, "hopping", HOPPING.format(size=f"{panes} {unit}", unit=unit), unit,
                      keys, panes)
    tumbling = Sliding(bench.db, "tumbling", TUMBLING.format(unit=unit), unit, keys, panes)
    work.settle(bench.db)
    figures = bench.interleave(partial(measure, hopping), partial(measure, tumbling))
    hopping.expect_full(panes)
    tumbling.expect_full(1)
    return figures


def sliding_day(bench: Bench) -> list[Result]:
    keys = bench.scaled(1000)
    hopping, tumbling = beside_tumbling(bench, "minute", 1440, keys, Sliding.seconds)
    return [Result(f"closing one window of 24 hours sliding by the minute, {short(keys)} keys,"
                   " against tumbling", "s", hopping, tumbling, at_most=3)]


def sliding_hour(bench: Bench) -> list[Result]:
    hopping, tumbling = beside_tumbling(bench, "second", 3600, 1, Sliding.wal)
    return [Result("the WAL of closing one window of an hour sliding by the second, one key,"
                   " against tumbling", "B", hopping, tumbling, at_most=3)]


def backlog(bench: Bench) -> list[Result]:
    """An event a second on one key. Only the flush is timed."""
    db, panes = bench.db, bench.scaled(4000)

    def flush(window: str, count: int, panes_in_window: int) -> float:
        work.new_stream(db, "ours", window=window)
        db.run(every_key("ours", 1, 1, count, "second"))
        seconds = work.timed(db, work.flush("ours"))
        if db.number("SELECT sum(n) FROM ours.result") != count * panes_in_window:
            raise BenchError("the windows lack events")
        return seconds

    def compare(name: str, window: str, panes_in_window: int, part: str) -> Result:
        long, brief = bench.interleave(partial(flush, window, 10 * panes, panes_in_window),
                                       partial(flush, window, panes, panes_in_window), rounds=3)
        return Result(f"one flush of {short(10 * panes)} seconds of {name}, against {short(panes)}",
                      "s", long, brief, at_most=12, part=part)

    return [compare("1-second windows", TUMBLING.format(unit="second"), 1, ""),
            compare("10 minutes sliding by the second",
                    HOPPING.format(size="10 minutes", unit="second"), 600, "hopping")]


def week(bench: Bench) -> list[Result]:
    """One key, with a flush each hour and a vacuum every six. Indexes count on both sides."""
    db, hours = bench.db, bench.scaled(168)
    work.new_stream(db, "ours", window=TUMBLING.format(unit="second"))
    for hour in range(hours):
        db.run(every_key("ours", 1, 3600 * hour, 3600 * hour + 3599, "second")
               + work.flush("ours", force=False) + ("VACUUM" if hour % 6 == 5 else ""))
    if db.number("SELECT sum(n) FROM ours.result_live") != 3600 * hours:
        raise BenchError("the windows lack events")
    catalog = db.number("""SELECT sum(pg_total_relation_size(oid)) FROM pg_class
        WHERE relnamespace = 'wm_catalog'::regnamespace AND relkind = 'r'""")
    return [Result(f"the size of `wm_catalog` after {hours} hours of 1-second windows, against the"
                   " results'", "B", [catalog],
                   [db.number("SELECT pg_total_relation_size('ours.result')")], at_most=1)]


def max_memory(bench: Bench) -> list[Result]:
    """The setting needs a restart, so the other side has a server of its own."""
    groups, keys = bench.scaled(500_000), bench.scaled(1000)

    def steady_flush(db: Session) -> float:
        """Into the large open window, which stays open."""
        def one() -> float:
            db.run(every_key("wide", keys, 0, 0))
            return db.seconds(work.flush("wide", force=False))
        return median(one() for _ in range(20))

    with other_server("watermark.max_memory=1MB") as starved:
        servers = bench.db, starved
        for db in servers:
            open_window(db, "wide", groups)
        hours = [Sliding(db, "hour", HOPPING.format(size="1 hour", unit="minute"), "minute", keys,
                         60) for db in servers]
        for db in servers:
            work.settle(db)
        reads = bench.interleave(*(read_keys(db, "wide.result_live", groups) for db in servers))
        flushes = bench.interleave(*(partial(steady_flush, db) for db in servers))
        closings = bench.interleave(*(partial(hour.seconds, 32) for hour in hours))
        for hour in hours:
            hour.expect_full(60)
    return [Result(f"one key from a live view of {short(groups)} groups, against the same with"
                   " `watermark.max_memory = 1MB`", "s", reads[0], reads[1], at_least=2),
            Result(f"a flush of {short(keys)} of those groups, against the same", "s", flushes[0],
                   flushes[1], at_least=1, part="flush"),
            Result(f"closing an hour that slides by the minute, {short(keys)} keys, against the"
                   " same", "s", closings[0], closings[1], at_least=1, part="hopping")]


BENCHMARKS: dict[str, Benchmark] = {
    "one-key": one_key, "published-window": published_window, "sliding-day": sliding_day,
    "sliding-hour": sliding_hour, "backlog": backlog, "week": week, "max-memory": max_memory}
