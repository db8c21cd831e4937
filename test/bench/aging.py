"""What a stream's past costs its next flush. Commits are not waited for, which would hide it."""

import itertools
from collections.abc import Callable
from functools import partial
from statistics import median

import work
from method import Bench, Benchmark, Result, short
from session import BenchError, Session


def set_clock(db: Session, seconds: int) -> None:
    db.run(f"""SELECT set_config('watermark.fixed_clock',
        ({work.START} + '{seconds} s')::text, false)""")


def expect_events(db: Session, schema: str, events: int, windows_each: int = 1) -> None:
    db.run(work.flush(schema))
    if db.number(f"SELECT sum(n) FROM {schema}.result") != events * windows_each:
        raise BenchError("the results lack events")


def quiet_sources(bench: Bench) -> list[Result]:
    """Each quiet source has sent one event, an hour before the one that goes on sending."""
    db, sources, seconds = bench.db, bench.scaled(100_000), itertools.count(3600)
    quiet, sent = {"many": sources, "none": 0}, {"many": 0, "none": 0}

    def send(schema: str) -> float:
        now = next(seconds)
        set_clock(db, now)
        sent[schema] += 1
        return db.seconds(f"SELECT wm_ingest('{schema}.stream', {work.START} + '{now} s', 1, 'k');"
                          + work.flush(schema, force=False))

    db.run("SET synchronous_commit = off")
    for schema, count in quiet.items():
        set_clock(db, 0)
        work.new_schema(db, schema)
        db.run(f"""
            CREATE TABLE {schema}.stream ({work.COLUMNS});
            SELECT wm_create_stream('{schema}.stream', 'ts', flush_interval => '0',
                source_column => 'key')""")
        work.add_rollup(db, schema, "result", f"SELECT {work.AGGREGATES} FROM {{stream}}")
        db.run(work.ingest(schema, f"generate_series(1, {count}) k", f"{work.START}, 1, 'k' || k")
               + work.flush(schema, force=False))
        for _ in range(5):
            send(schema)
    work.settle(db)

    def usual(schema: str) -> float:
        return median(send(schema) for _ in range(100))

    many, none = bench.interleave(*(partial(usual, schema) for schema in quiet))
    for schema, count in quiet.items():
        expect_events(db, schema, count + sent[schema])
    return [Result(f"an event and its flush with {short(sources)} long-quiet sources, against none",
                   "s", many, none, at_most=2)]


def old_snapshot(bench: Bench) -> list[Result]:
    """Each flush takes in one second: an event on each of 100 keys. The last 20 are timed."""
    db, flushes, keys = bench.db, max(20, bench.scaled(600)), 100

    def last_flushes(window: str, windows_each: int, snapshot: bool) -> float:
        work.new_stream(db, "ours", window=window)
        work.settle(db)
        with Session() as reader:
            if snapshot:
                reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
            times = []
            for second in range(flushes):
                db.run(work.ingest("ours", f"generate_series(1, {keys}) k",
                                   f"{work.START} + '{second} s', k, 'k' || k"))
                times.append(db.seconds(work.flush("ours", force=False)))
        expect_events(db, "ours", flushes * keys, windows_each)
        return median(times[-20:])

    def row(part: str, what: str, side: Callable[[bool], float]) -> Result:
        old, none = bench.interleave(partial(side, True), partial(side, False), rounds=3)
        return Result(f"flush number {flushes} of {what} under an old snapshot, against none", "s",
                      old, none, at_most=2, part=part)

    db.run("SET synchronous_commit = off")
    return [row("hopping", "a minute sliding by the second",
                partial(last_flushes, "size => '1 minute', slide => '1 second'", 60)),
            row("sessions", "sessions", partial(last_flushes, "gap => '5 seconds'", 1))]


BENCHMARKS: dict[str, Benchmark] = {"quiet-sources": quiet_sources, "old-snapshot": old_snapshot}
