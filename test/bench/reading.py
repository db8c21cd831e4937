"""How soon a reader has its rows."""

import itertools
import math
import random
import time
from collections.abc import Callable
from functools import partial

import work
from method import Bench, Benchmark, Result, expect_equal, short
from session import BenchError, Session


def live(bench: Bench) -> list[Result]:
    """Both sides have the same last five windows, and the same open one with unflushed events."""
    db, keys, reads = bench.db, 200, 100
    minutes = max(5, bench.scaled(5000))

    def ingest(schema: str, first: int, last: int) -> str:
        return work.ingest(
            schema, f"generate_series({first}, {last}) m, generate_series(1, {keys}) k",
            f"{work.START} + m * interval '1 minute' + interval '30 s', k, 'k' || k")

    for schema, history in ("long", minutes), ("brief", 5):
        work.new_stream(db, schema)
        db.run(ingest(schema, -history, 0) + work.flush(schema, force=False) + ingest(schema, 0, 0))
    db.run("VACUUM ANALYZE")

    def compare(column: str, since: str) -> Result:
        recent = (f"(SELECT * FROM {{}}.result_live"
                  f" WHERE {column} > {work.START} - interval '{since}')")

        def read(schema: str) -> float:
            query = f"SELECT sum(total) FROM {recent.format(schema)} r;\n"
            return db.seconds(query * reads) / reads

        long, brief = bench.interleave(partial(read, "long"), partial(read, "brief"))
        expect_equal(db, recent.format("long"), recent.format("brief"), work.RESULT)
        return Result(f"the last 5 minutes by `{column}` of a live view with"
                      f" {short(minutes * keys)} result rows, against {short(5 * keys)}", "s",
                      long, brief, at_most=2, part="" if column == "window_start" else "end")

    return [compare("window_start", "5 min"), compare("window_end", "4 min")]


def window_closer(db: Session) -> Callable[[], float]:
    """Makes a stream. Each call fills a window with 1,000 keys, and so closes the one before it.

    It returns the seconds from its commit until that window's rows are visible.
    """
    minutes, pauses = itertools.count(), random.Random(1)
    work.new_stream(db, "ours", worker=True)

    def close_window() -> float:
        start = f"{work.START} + {next(minutes)} * interval '1 minute'"
        time.sleep(pauses.uniform(0.01, 0.06))
        db.run("BEGIN;" + work.ingest("ours", "generate_series(1, 1000) k",
                                      f"{start} + interval '65 s', k, 'k' || k"))
        window = f"""FROM ours.result
            WHERE window_start = {start} AND window_end = {start} + interval '1 minute'"""
        began = time.perf_counter()
        db.run("COMMIT")
        db.wait_for(f"SELECT EXISTS (SELECT {window})", pause=0.001)
        seconds = time.perf_counter() - began
        if db.number(f"SELECT sum(n) {window}") != 1000:
            raise BenchError("a closed window lacks events")
        return seconds

    db.run(work.ingest("ours", "generate_series(1, 1000) k", f"{work.START}, k, 'k' || k"))
    close_window()  # waits for the worker to start
    return close_window


def p99(samples: list[float]) -> float:
    return sorted(samples)[math.ceil(len(samples) * 0.99) - 1]


def latency(bench: Bench) -> list[Result]:
    close_window, samples = window_closer(bench.db), max(5, bench.scaled(100))
    ours, = bench.interleave(lambda: p99([close_window() for _ in range(samples)]), rounds=3)
    return [Result("from the commit that closes a window to its 1,000 rows being visible, p99",
                   "s", ours, at_most=0.1)]


def latency_beside(bench: Bench) -> list[Result]:
    """The samples run from the commit that closes the large window until its rows are visible."""
    db, groups = bench.db, bench.scaled(5_000_000)
    close_window = window_closer(db)

    def beside_a_flush() -> float:
        work.new_stream(db, "large", worker=True)
        work.settle(db)
        db.wait_for("SELECT count(*) = 1 FROM wm_workers WHERE database = current_database()")
        db.run("BEGIN;" + work.ingest("large", f"(SELECT generate_series(1, {groups})) s (k)",
                                      f"{work.START}, k, 'k' || k")
               + f"SELECT wm_ingest('large.stream', {work.START} + interval '2 minutes', 0, 'k');"
               "COMMIT")
        samples = [close_window()]
        while db.run("""SELECT events_total FROM wm_streams
                WHERE stream = 'large.stream'::regclass""") == "0":
            samples.append(close_window())
        if db.number("SELECT count(*) FROM large.result WHERE key <> 'k'") != groups:
            raise BenchError("the large window lacks groups")
        return p99(samples)

    ours, = bench.interleave(beside_a_flush, rounds=3)
    return [Result(f"the same while another stream flushes {short(groups)} groups", "s", ours,
                   at_most=0.1)]


def verify(bench: Bench) -> list[Result]:
    """Both sides read one table, with statistics that tell the plain query of its minutes."""
    db, count = bench.db, bench.scaled(work.EVENTS)
    work.make_events(db, count)
    work.new_stream(db, "ours")
    db.run("INSERT INTO ours.stream TABLE events;" + work.flush("ours")
           + f"CREATE STATISTICS ours.minute ON ({work.MINUTE}) FROM ours.stream")
    db.run("VACUUM ANALYZE")

    problems = "SELECT count(*) FROM wm_verify('ours.result')"
    ours, plain = bench.interleave(
        partial(db.seconds, problems),
        partial(db.seconds, f"SELECT count(g) FROM ({work.grouped('ours.stream')}) g"))
    if db.number(problems) != 0:
        raise BenchError("wm_verify finds problems")
    return [Result(f"`wm_verify` over {short(count)} stored rows, against the plain `GROUP BY`",
                   "s", ours, plain, at_most=2)]


BENCHMARKS: dict[str, Benchmark] = {"live": live, "latency": latency,
                                    "latency-beside": latency_beside, "verify": verify}
