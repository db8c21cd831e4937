"""Polling triggers."""

import itertools
import math
import random
import statistics
import time
from functools import partial

import work
from method import Bench, Benchmark, Result, expect_equal, short
from probes import cpu_seconds, writes
from session import BenchError, Session


def make_source(db: Session, count: int) -> None:
    work.make_events(db, count, more=", i::bigint AS id")
    db.run("""
        CREATE TABLE source AS TABLE events;
        ALTER TABLE source ADD PRIMARY KEY (id);
        CREATE INDEX ON source (ts);
        VACUUM (FREEZE, ANALYZE) source""")


def new_trigger(db: Session, name: str, settings: str = "", source: str = "source") -> None:
    work.new_stream(db, name)
    db.run(f"""SELECT wm_create_trigger('{name}', '{source}', 'ts', stream => '{name}.stream',
        poll_interval => '0' {settings})""")


def poll_all(db: Session, name: str) -> None:
    while db.number(f"SELECT wm_poll('{name}')") > 0:
        pass


def drain(bench: Bench) -> list[Result]:
    db, count = bench.db, bench.scaled(1_000_000)
    make_source(db, count)

    def trigger() -> float:
        new_trigger(db, "ours")
        work.settle(db)
        began = time.perf_counter()
        poll_all(db, "ours")
        db.run(work.flush("ours"))
        return time.perf_counter() - began

    def insert() -> float:
        work.new_schema(db, "plain")
        db.run(f"CREATE TABLE plain.events ({work.COLUMNS})")
        return work.timed(db, "INSERT INTO plain.events SELECT ts, value, key FROM source")

    ours, plain = bench.interleave(trigger, insert, rounds=3)
    expect_equal(db, "ours.result", f"({work.grouped('plain.events')})", work.RESULT)
    return [Result(f"a trigger drains {short(count)} rows into a stream, against `INSERT … SELECT`",
                   "s", ours, plain, at_least=0.2)]


def ties(bench: Bench) -> list[Result]:
    """All rows have one time, as after a bulk load with DEFAULT now()."""
    db, counts = bench.db, {"many": bench.scaled(1_000_000, 10), "few": bench.scaled(100_000)}
    for name, count in counts.items():
        db.run(f"""
            CREATE TABLE {name} AS SELECT {work.START} AS ts, 1::float8 AS value,
                'k' || i % 1000 AS key, i::bigint AS id FROM generate_series(1, {count}) i;
            ALTER TABLE {name} ADD PRIMARY KEY (id);
            CREATE INDEX ON {name} (ts);
            VACUUM (FREEZE, ANALYZE) {name}""")

    def trigger(name: str) -> float:
        new_trigger(db, name, source=name)
        work.settle(db)
        began = time.perf_counter()
        poll_all(db, name)
        return time.perf_counter() - began

    many, few = bench.interleave(partial(trigger, "many"), partial(trigger, "few"), rounds=3)
    for name in counts:
        expect_equal(db, f"{name}.result_live", f"({work.grouped(name)})", work.RESULT)
    return [Result(f"a trigger drains {short(counts['many'])} rows of one time, against"
                   f" {short(counts['few'])}", "s", many, few, at_most=12)]


def firing(bench: Bench) -> list[Result]:
    """Each commit fills a window with 10 keys, and so closes the one before it."""
    db, samples = bench.db, max(5, bench.scaled(100))
    minutes, pauses = itertools.count(), random.Random(1)
    work.new_stream(db, "ours", worker=True)
    db.run("""
        CREATE TABLE ours.handled AS TABLE ours.result;
        CREATE INDEX ON ours.handled (window_start);
        CREATE FUNCTION ours.handle(r ours.result) RETURNS void LANGUAGE sql
            AS 'INSERT INTO ours.handled SELECT r.*';
        SELECT wm_create_trigger('ours', 'ours.result', 'window_end', handler => 'ours.handle',
            fire_on => 'closed')""")

    def close_window(wait: bool = True) -> float:
        start = f"{work.START} + {next(minutes)} * interval '1 minute'"
        time.sleep(pauses.uniform(0.01, 0.06))
        db.run("BEGIN;" + work.ingest("ours", "generate_series(1, 10) k",
                                      f"{start} + interval '65 s', k, 'k' || k"))
        began = time.perf_counter()
        db.run("COMMIT")
        if wait:
            db.wait_for(f"SELECT count(*) = 10 FROM ours.handled WHERE window_start = {start}",
                        pause=0.001)
        return time.perf_counter() - began

    def p99() -> float:
        return sorted(close_window() for _ in range(samples))[math.ceil(0.99 * samples) - 1]

    close_window(wait=False)
    close_window()  # the worker has to start
    ours, = bench.interleave(p99, rounds=3)
    expect_equal(db, "ours.handled", """(SELECT * FROM ours.result
        WHERE window_end <= (SELECT watermark FROM wm_streams))""", work.RESULT)
    return [Result("from the commit that closes a window to its handler's commit, p99", "s", ours,
                   at_most=0.1)]


def usual_poll(db: Session, name: str) -> float:
    """The median of the worker's processor time from one poll to the next.

    Transactions commit all the while: on a silent server the worker would skip its polls.
    """
    last_poll = f"SELECT last_poll_at FROM wm_triggers WHERE trigger_name = '{name}'"
    worker = "FROM wm_workers WHERE database = current_database()"
    db.run(f"SELECT wm_alter_trigger('{name}', poll_interval => '20 ms')")
    db.wait_for(f"SELECT count(*) = 1 {worker}")
    pid = db.number(f"SELECT pid {worker}")

    readings = []
    for _ in range(50):
        db.wait_for(f"""SELECT pg_current_xact_id() IS NOT NULL
            AND ({last_poll})::text <> '{db.run(last_poll)}'""", pause=0.002)
        time.sleep(0.005)
        readings.append(cpu_seconds([pid]))
    db.run(f"SELECT wm_alter_trigger('{name}', poll_interval => '0')")
    db.wait_for(f"SELECT count(*) = 0 {worker}")
    return statistics.median(after - before for before, after in zip(readings, readings[1:]))


def empty_poll(bench: Bench) -> list[Result]:
    db, count = bench.db, bench.scaled(1_000_000)
    make_source(db, count)
    new_trigger(db, "dense", ", lookback => '2 days'")
    new_trigger(db, "bare", ", lookback => '0', start_at => (SELECT max(ts) FROM source)")
    poll_all(db, "dense")
    poll_all(db, "bare")

    dense, bare = bench.interleave(partial(usual_poll, db, "dense"),
                                   partial(usual_poll, db, "bare"), rounds=3)
    wal, xids = writes(db, lambda: db.run("SELECT wm_poll('dense'), wm_poll('bare');" * 3))
    if db.number("SELECT delivered_total FROM wm_triggers WHERE trigger_name = 'dense'") != count:
        raise BenchError("the trigger did not deliver each row once")
    return [Result(f"the worker's usual poll with {short(count)} rows in the lookback, against one",
                   "s", dense, bare, at_least=1 / 3),
            Result("the WAL of polls that find nothing", "B", [wal], at_most=0, part="wal"),
            Result("their transaction ids", "", [xids], at_most=0, part="xids")]


BENCHMARKS: dict[str, Benchmark] = {
    "drain": drain, "ties": ties, "firing": firing, "empty-poll": empty_poll}
