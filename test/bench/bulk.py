"""Many events at a time: one statement, batches, and COPY."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Optional

import work
from method import Bench, Benchmark, Result, expect_equal, short
from probes import wal_position
from session import BenchError, Session


def one_shot(db: Session, query: str) -> float:
    """Into a table with no index, although our result table has one."""
    work.new_schema(db, "plain")
    db.run(f"CREATE TABLE plain.result AS {query} WITH NO DATA")
    return work.timed(db, f"INSERT INTO plain.result {query}")


def statement(bench: Bench) -> list[Result]:
    db, count = bench.db, bench.scaled(work.EVENTS)
    work.make_events(db, count)

    def stream() -> float:
        work.new_stream(db, "ours")
        return work.timed(db, work.ingest("ours", "events") + work.flush("ours"))

    plain, ours, scan = bench.interleave(
        partial(one_shot, db, work.grouped("events")), stream,
        partial(work.timed, db, "SELECT count(ts), count(value), count(key) FROM events"))
    expect_equal(db, "ours.result", "plain.result", work.RESULT)
    return [Result(f"{short(count)} events in one statement, against `INSERT … GROUP BY`", "s",
                   ours, plain, at_least=2.2),
            Result("the same, against a bare scan", "s", ours, scan, at_least=0.8, part="scan")]


def parallel(bench: Bench) -> list[Result]:
    """Every side may use PostgreSQL's default of two workers."""
    db, count = bench.db, bench.scaled(work.EVENTS)
    work.make_events(db, count)
    db.run("ALTER TABLE events SET LOGGED; VACUUM (FREEZE) events;"
           " SELECT wm_create_stream('events', 'ts', flush_interval => '0');"
           " SET max_parallel_workers_per_gather = 2")

    def table() -> float:
        work.new_schema(db, "plain")
        return work.timed(db, f"CREATE TABLE plain.result AS {work.grouped('events')}")

    def ingest() -> float:
        work.new_stream(db, "ours")
        return work.timed(db, work.ingest("ours", "events") + work.flush("ours"))

    def backfill() -> float:
        work.new_schema(db, "stored")
        return work.timed(db, f"""SELECT wm_create_rollup('stored.result',
            $q${work.QUERY.format(stream="events")}$q$, size => '1 minute')""")

    plain, ingested, backfilled = bench.interleave(table, ingest, backfill)
    for ours in "ours.result", "stored.result":
        expect_equal(db, ours, "plain.result", work.RESULT)
    return [Result(f"{short(count)} events in one statement with parallel workers, against"
                   " `CREATE TABLE AS … GROUP BY` with them", "s", ingested, plain, at_least=1.5),
            Result("a backfill of as many rows, against the same", "s", backfilled, plain,
                   at_least=1.5, part="backfill")]


def general(bench: Bench) -> list[Result]:
    db, count = bench.db, bench.scaled(work.EVENTS)
    work.make_events(db, count, more=", floor(random() * 4)::int AS region,"
                     " (floor(random() * 10000)::int * 0.01)::numeric(8, 2) AS price")
    select = "key, region, sum(price) AS revenue, stddev(value) AS deviation"
    where = "WHERE value > 100 GROUP BY key, region"

    def stream() -> float:
        work.new_stream(db, "ours", f"SELECT {select} FROM {{stream}} {where}",
                        columns=work.COLUMNS + ", region int, price numeric(8, 2)")
        return work.timed(db, work.ingest("ours", "events", "ts, value, key, region, price")
                          + work.flush("ours"))

    query = f"SELECT {work.MINUTE} AS window_start, {select} FROM events {where}, 1"
    ours, plain = bench.interleave(stream, partial(one_shot, db, query), rounds=3)
    expect_equal(db, "ours.result", "plain.result", "window_start, key, region, revenue",
                 near=("deviation", 1e-9))
    return [Result("two keys, a WHERE, `sum(numeric)` and `stddev`, against `INSERT … GROUP BY`",
                   "s", ours, plain, at_least=1)]


class Cost(NamedTuple):
    seconds: float
    wal: int


def play_batches(db: Session, query: str, count: int, size: int,
                 after: Callable[[int], None]) -> Cost:
    """Runs the query on each batch, which is a range of tids: the cheapest way to fetch one.

    Batches are sent some 10,000 events at a time, and "after" is told how many have gone.
    """
    per_page = db.number("SELECT count(*) FROM events WHERE ctid < '(1,0)'")
    tids = [f"'({row // per_page},{row % per_page + 1})'" for row in range(0, count + 1, size)]
    calls = [f"EXECUTE batch({low}, {high});" for low, high in zip(tids, tids[1:])]
    step = max(1, 10_000 // size)

    db.run(f"DEALLOCATE ALL; PREPARE batch (tid, tid) AS {query}")
    work.settle(db)
    wal, began = wal_position(db), time.perf_counter()
    for first in range(0, len(calls), step):
        db.run("\n".join(calls[first:first + step]))
        after(min(count, (first + step) * size))
    return Cost(time.perf_counter() - began, wal_position(db) - wal)


def batches(bench: Bench, size: int, events: int, target: float, wal_target: Optional[float] = None,
            keys: int = 1000, spacing: int = 1000) -> list[Result]:
    db, count = bench.db, bench.scaled(events, multiple_of=size)
    batch = "events WHERE ctid >= $1 AND ctid < $2"
    work.make_events(db, count, keys=keys, spacing=spacing)

    def stream() -> Cost:
        flushed_at, flushed_minute = 0.0, 0

        def flush_as_the_worker_would(sent: int) -> None:
            """When a window has closed, and otherwise once a second."""
            nonlocal flushed_at, flushed_minute
            minute = (sent * spacing - 1_000_000) // 60_000_000
            if sent == count or minute > flushed_minute or time.monotonic() > flushed_at + 1:
                db.run(work.flush("ours", force=sent == count))
                flushed_at, flushed_minute = time.monotonic(), minute

        work.new_stream(db, "ours")
        return play_batches(db, work.ingest("ours", batch), count, size, flush_as_the_worker_would)

    def upsert() -> Cost:
        work.new_upsert_table(db, "plain")
        query = f"INSERT INTO plain.result AS r {work.grouped(batch)} {work.ON_CONFLICT}"
        return play_batches(db, query, count, size, lambda sent: None)

    ours, plain = bench.interleave(stream, upsert, rounds=3)
    expect_equal(db, "ours.result", "plain.result", work.RESULT)
    if db.number("SELECT sum(n) FROM ours.result") != count:
        raise BenchError("the batches did not cover the events")

    results = [Result(f"{short(count)} events on {short(keys)} keys in batches of {size:,},"
                      " against the upsert", "s", [cost.seconds for cost in ours],
                      [cost.seconds for cost in plain], at_least=target)]
    if wal_target:
        results.append(Result("the WAL of the same", "B", [cost.wal for cost in ours],
                              [cost.wal for cost in plain], at_most=wal_target, part="wal"))
    return results


def flush_each_minute(db: Session, count: int, sent: int) -> None:
    if sent == count or sent % 60_000 == 0:
        db.run(work.flush("ours", force=sent == count))


def retries(bench: Bench) -> list[Result]:
    """Every tenth event repeats the id of one in the batch before."""
    size = 10_000
    db, count = bench.db, bench.scaled(1_000_000, multiple_of=size)
    batch = "events WHERE ctid >= $1 AND ctid < $2"
    columns = work.COLUMNS + ", id bigint"
    work.make_events(db, count,
                     more=f", (CASE i % 10 WHEN 0 THEN i - {size - 1} ELSE i END)::bigint AS id")

    def stream() -> float:
        work.new_stream(db, "ours", columns=columns)
        db.run("SELECT wm_alter_stream('ours.stream', id_columns => '{id}')")
        query = work.ingest("ours", batch, "ts, value, key, id")
        return play_batches(db, query, count, size, partial(flush_each_minute, db, count)).seconds

    def table() -> float:
        work.new_schema(db, "plain")
        db.run(f"CREATE TABLE plain.events ({columns} PRIMARY KEY)")
        query = f"INSERT INTO plain.events SELECT * FROM {batch} ON CONFLICT DO NOTHING"
        return play_batches(db, query, count, size, lambda sent: None).seconds

    ours, plain = bench.interleave(stream, table, rounds=3)
    expect_equal(db, "ours.result", f"({work.grouped('plain.events')})", work.RESULT)
    return [Result(f"{short(count)} events with `id_columns` in batches of {size:,}, a tenth of"
                   " them retries, against `ON CONFLICT DO NOTHING`", "s", ours, plain, at_least=1)]


def insert_select(bench: Bench) -> list[Result]:
    size = 10_000
    db, count = bench.db, bench.scaled(2_000_000, multiple_of=size)
    work.make_events(db, count)

    def load(target: str, after: Callable[[int], None]) -> float:
        db.run(f"ALTER TABLE {target} SET (autovacuum_enabled = off)")
        query = f"INSERT INTO {target} SELECT * FROM events WHERE ctid >= $1 AND ctid < $2"
        return play_batches(db, query, count, size, after).seconds

    def stream() -> float:
        work.new_stream(db, "ours")
        return load("ours.stream", partial(flush_each_minute, db, count))

    def table() -> float:
        work.new_schema(db, "plain")
        db.run(f"CREATE TABLE plain.events ({work.COLUMNS})")
        return load("plain.events", lambda sent: None)

    ours, plain = bench.interleave(stream, table, rounds=3)
    expect_equal(db, "ours.result", f"({work.grouped('plain.events')})", work.RESULT)
    return [Result(f"`INSERT … SELECT` of {short(count)} rows into a stream, {size:,} at a time,"
                   " against a plain table", "s", ours, plain, at_least=0.85)]


def copy(bench: Bench) -> list[Result]:
    db, count = bench.db, bench.scaled(work.EVENTS)
    work.make_events(db, count)

    with tempfile.NamedTemporaryFile() as file:
        db.run(f"\\copy events TO '{file.name}'")

        def stream() -> float:
            work.new_stream(db, "ours")
            return load("ours.stream", work.flush("ours"))

        def table() -> float:
            work.new_schema(db, "plain")
            db.run(f"CREATE TABLE plain.events ({work.COLUMNS})")
            return load("plain.events", "")

        def load(target: str, then: str) -> float:
            db.run(f"ALTER TABLE {target} SET (autovacuum_enabled = off)")
            return work.timed(db, f"\\copy {target} FROM '{file.name}'\n{then}")

        ours, plain = bench.interleave(stream, table, rounds=3)
    expect_equal(db, "ours.result", f"({work.grouped('plain.events')})", work.RESULT)
    return [Result(f"COPY of {short(count)} events into a stream, against a plain table", "s",
                   ours, plain, at_least=0.75)]


def hopping(bench: Bench) -> list[Result]:
    db, count = bench.db, max(bench.scaled(work.EVENTS), 100_000)
    work.make_events(db, count)
    work.make_events(db, 360_000, "first_hour", spacing=10_000,
                     start=f"{work.START} - interval '1 hour'")

    def stream(schema: str, window: str) -> float:
        flush = work.flush(schema, force=False)
        work.new_stream(db, schema, window=window)
        db.run(work.ingest(schema, "first_hour") + flush)
        return work.timed(db, work.ingest(schema, "events") + flush)

    hops, tumbles = bench.interleave(
        partial(stream, "hopping", "size => '1 hour', slide => '1 minute'"),
        partial(stream, "tumbling", "size => '1 minute'"))
    expect_equal(db, "hopping.result", """(SELECT * FROM (
        SELECT window_end, key, sum(n) OVER w AS n, sum(total) OVER w AS total,
            min(low) OVER w AS low, max(high) OVER w AS high
        FROM (SELECT DISTINCT window_end FROM tumbling.result) e
            CROSS JOIN (SELECT DISTINCT key FROM tumbling.result) k
            LEFT JOIN tumbling.result USING (window_end, key)
        WINDOW w AS (PARTITION BY key ORDER BY window_end ROWS 59 PRECEDING)
        ) h WHERE n > 0)""", "window_end, key, n, total, low, high")
    return [Result("a 1-hour window sliding by the minute, against our 1-minute tumbling", "s",
                   hops, tumbles, at_least=0.7)]


BENCHMARKS: dict[str, Benchmark] = {
    "statement": statement,
    "parallel": parallel,
    "general": general,
    "batch-10000": partial(batches, size=10_000, events=work.EVENTS, target=5, wal_target=1 / 3),
    "batch-1000": partial(batches, size=1000, events=1_000_000, target=4),
    "batch-100": partial(batches, size=100, events=300_000, target=1.5),
    # At the usual pace a window would hold only 60,000 of the keys.
    "many-keys": partial(batches, size=10_000, events=2_500_000, target=2, keys=1_000_000,
                         spacing=20),
    "retries": retries,
    "insert-select": insert_select,
    "copy": copy,
    "hopping": hopping,
}
