"""Rollups that are stacked on a rollup."""

from functools import partial

import work
from method import Bench, Benchmark, Result, expect_equal, short

TOTALS = "sum(n)::bigint AS n, sum(total) AS total, min(low) AS low, max(high) AS high"


def stack(bench: Bench) -> list[Result]:
    """The flush is forced, so that it publishes every hour and the day too."""
    db, count = bench.db, bench.scaled(work.EVENTS)
    work.make_events(db, count)

    def run(schema: str, levels: list[tuple[str, str]]) -> float:
        work.new_stream(db, schema)
        for size, beneath in levels:
            work.add_rollup(db, schema, size,
                            f"SELECT key, {TOTALS} FROM {schema}.{beneath} GROUP BY key",
                            f"size => '1 {size}'")
        return work.timed(db, work.ingest(schema, "events") + work.flush(schema))

    ours, alone = bench.interleave(partial(run, "ours", [("hour", "result"), ("day", "hour")]),
                                   partial(run, "plain", []), rounds=3)
    days = (f"(SELECT date_bin('1 day', window_start, {work.START}) AS window_start, key, {TOTALS}"
            " FROM plain.result GROUP BY 1, 2)")
    expect_equal(db, "ours.day", days, work.RESULT)
    return [Result(f"{short(count)} events with hour and day stacked on a minute rollup, against"
                   " the minute rollup alone", "s", ours, alone, at_least=0.8)]


BENCHMARKS: dict[str, Benchmark] = {"stack": stack}
