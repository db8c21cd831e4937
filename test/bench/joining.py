"""A rollup with a lookup join."""

from functools import partial

import work
from bulk import one_shot
from method import Bench, Benchmark, Result, expect_equal, short

ROWS = 10_000


def lookup_join(bench: Bench) -> list[Result]:
    """Each event has a random one of the table's keys, and is grouped by one of 100 regions."""
    db, count = bench.db, bench.scaled(work.EVENTS)
    work.make_events(db, count, keys=ROWS)
    db.run(f"""
        CREATE TABLE device (key text PRIMARY KEY, region text);
        INSERT INTO device SELECT 'k' || {ROWS} + i, 'r' || i % 100
        FROM generate_series(0, {ROWS - 1}) i;
        VACUUM (FREEZE, ANALYZE) device""")
    select = f"region, {work.AGGREGATES}"
    join = "JOIN device USING (key) GROUP BY region"

    def stream() -> float:
        work.new_stream(db, "ours", f"SELECT {select} FROM {{stream}} {join}")
        return work.timed(db, work.ingest("ours", "events") + work.flush("ours"))

    query = f"SELECT {work.MINUTE} AS window_start, {select} FROM events {join}, 1"
    ours, plain = bench.interleave(stream, partial(one_shot, db, query), rounds=3)
    expect_equal(db, "ours.result", "plain.result", "window_start, region, n, total, low, high")
    return [Result(f"{short(count)} events with a lookup join to {ROWS:,} rows, against"
                   " `INSERT … JOIN … GROUP BY`", "s", ours, plain, at_least=1)]


BENCHMARKS: dict[str, Benchmark] = {"lookup-join": lookup_join}
