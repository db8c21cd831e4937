"""Aggregates whose state is a summary, or is large."""

from functools import partial

import work
from method import Bench, Benchmark, Result, short
from probes import wal_position
from session import BenchError


def heavy_hitters(bench: Bench) -> list[Result]:
    """One window. A fifth of the events go to 100 keys, and the others to any key."""
    db, count, keys = bench.db, bench.scaled(work.EVENTS), bench.scaled(1_000_000)
    queries = {"ours": "SELECT wm_heavy_hitters(key, 10) AS hitters FROM {stream}",
               "exact": "SELECT key, count(*) AS n FROM {stream} GROUP BY key"}
    db.run(f"""
        SELECT setseed(0.5);
        CREATE UNLOGGED TABLE events AS
        SELECT {work.START} + random() * interval '59 s' AS ts, 1::float8 AS value,
            'k' || (CASE WHEN random() < 0.2 THEN floor(100 ^ random())
                    ELSE floor(random() * {keys}) END)::int AS key
        FROM generate_series(1, {count});
        VACUUM (FREEZE, ANALYZE) events""")
    sizes = []

    def run(schema: str) -> float:
        work.new_stream(db, schema, queries[schema])
        seconds = work.timed(db, work.ingest(schema, "events") + work.flush(schema))
        if schema == "ours":
            sizes.append(db.number("SELECT bytes FROM wm_panes"
                                   " WHERE rollup = 'ours.result'::regclass"))
        return seconds

    ours, exact = bench.interleave(partial(run, "ours"), partial(run, "exact"))
    if db.number(f"""
            SELECT count(*)
            FROM ours.result, jsonb_to_recordset(hitters) h (value text, count int, error int)
                JOIN (SELECT * FROM exact.result ORDER BY n DESC LIMIT 12) e ON e.key = h.value
            WHERE e.n BETWEEN h.count AND h.count + h.error
                AND h.error <= {count // 1000}""") != 10:
        raise BenchError("the heavy hitters are not those of the exact rollup")
    return [Result(f"`wm_heavy_hitters(key, 10)` of {short(count)} events over {short(keys)} keys,"
                   " against an exact rollup by key", "s", ours, exact, at_least=3),
            Result("the stored state of that group", "B", sizes, at_most=1e6, part="state")]


def month_p99(bench: Bench) -> list[Result]:
    """Latencies from 1 ms to 8 s. Each side reads its table from the cache."""
    db, count, reads = bench.db, bench.scaled(work.EVENTS), 10
    work.new_stream(db, "ours", "SELECT wm_sketch_agg(value) AS sketch FROM {stream}",
                    "size => '1 hour'")
    db.run(f"""
        SELECT setseed(0.5);
        INSERT INTO ours.stream
        SELECT {work.START} + i / {count}.0 * interval '30 days', exp(9 * random() * random()), 'k'
        FROM generate_series(0, {count - 1}) i;
        {work.flush("ours")}
        VACUUM (FREEZE, ANALYZE)""")
    merged = "SELECT wm_sketch_percentile(wm_sketch_merge(sketch), 0.99) FROM ours.result"
    exact = "SELECT percentile_disc(0.99) WITHIN GROUP (ORDER BY value) FROM ours.stream"
    if abs(float(db.run(merged)) / float(db.run(exact)) - 1) > 0.01:
        raise BenchError("the merged percentile is off by more than 1%")
    ours, plain = bench.interleave(lambda: db.seconds(f"{merged};" * reads) / reads,
                                   partial(db.seconds, exact))
    return [Result("the p99 of 30 days from hourly sketches, against `percentile_disc` over the"
                   f" {short(count)} stored rows", "s", ours, plain, at_least=100)]


def large_session(bench: Bench) -> list[Result]:
    """The mean over enough events, each with its flush, that layers of state are merged too."""
    db, steps = bench.db, 500
    sizes = {"large": bench.scaled(1_000_000), "small": bench.scaled(10_000)}

    def add(schema: str, first: int, last: int) -> str:
        return work.ingest(schema, f"generate_series({first}, {last}) i",
                           f"{work.START}, 1, 'k' || i") + work.flush(schema, force=False)

    def run(schema: str) -> float:
        size = sizes[schema]
        work.new_stream(db, schema, "SELECT count(DISTINCT key) AS n FROM {stream}",
                        "gap => '1 hour'")
        db.run(add(schema, 1, size))
        work.settle(db)
        start = wal_position(db)
        for number in range(size + 1, size + steps + 1):
            db.run(add(schema, number, number))
        written = wal_position(db) - start
        if db.number(f"SELECT n FROM {schema}.result_live") != size + steps:
            raise BenchError("the session lacks values")
        return written / steps

    large, small = bench.interleave(partial(run, "large"), partial(run, "small"), rounds=3)
    return [Result(f"the WAL of one more event in a session of {short(sizes['large'])} distinct"
                   f" values, against {short(sizes['small'])}", "B", large, small, at_most=2)]


BENCHMARKS: dict[str, Benchmark] = {
    "heavy-hitters": heavy_hitters, "month-p99": month_p99, "large-session": large_session}
