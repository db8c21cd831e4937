"""Counting stored rows: backfill and refresh."""

import threading
import time

import work
from method import Bench, Benchmark, Result, expect_equal, short
from session import Session


def stored_stream(db: Session, schema: str, settings: str, index: bool = True) -> None:
    """A stream that holds the rows of "events", and has no rollup."""
    work.new_schema(db, schema)
    db.run(f"""
        CREATE TABLE {schema}.stream AS TABLE events;
        {f"CREATE INDEX ON {schema}.stream (ts);" if index else ""}
        VACUUM (FREEZE, ANALYZE) {schema}.stream;
        SELECT wm_create_stream('{schema}.stream', 'ts', {settings})""")


def concurrent(bench: Bench) -> list[Result]:
    """One writer inserts a row each millisecond, from before the creation to the last step."""
    db, count = bench.db, bench.scaled(2 * work.EVENTS)
    work.make_events(db, count)
    stored_stream(db, "ours", "allowed_lateness => '100 years'")
    insert = ("INSERT INTO ours.stream VALUES"
              f" ({work.START} + random() * {count} * interval '1 ms', 1, 'k')")

    def longest_wait() -> float:
        waits, done = [0.0], threading.Event()

        def write() -> None:
            with Session() as writer:
                while not done.wait(0.001):
                    waits.append(writer.seconds(insert))

        db.run("SELECT wm_drop_rollup(rollup, drop_table => true) FROM wm_rollups")
        work.settle(db)
        thread = threading.Thread(target=write)
        thread.start()
        try:
            time.sleep(0.1)
            work.add_rollup(db, "ours", "result", window="size => '1 minute', concurrently => true")
            db.wait_for("SELECT backfill_progress = 1 FROM wm_rollups", pause=0.1)
        finally:
            done.set()
            thread.join()
        return max(waits)

    (waits,) = bench.interleave(longest_wait, rounds=3)
    expect_equal(db, "ours.result_live", f"({work.grouped('ours.stream')})", work.RESULT)
    return [Result(f"the longest wait of a writer during a concurrent backfill of {short(count)}"
                   " rows", "s", waits, at_most=0.2)]


def refresh_beside_letters(bench: Bench) -> list[Result]:
    """The letters are stored rows that came too late, in the hour before the refreshed minute."""
    db, letters = bench.db, bench.scaled(200_000)
    work.make_events(db, 600_000)
    for schema in "ours", "plain":
        stored_stream(db, schema, "flush_interval => '0', allowed_lateness => '0'")
        work.add_rollup(db, schema, "result")
        db.run(f"SELECT wm_advance('{schema}.stream', {work.START} + interval '1 hour')")
    db.run(f"""
        INSERT INTO ours.stream SELECT {work.START} - random() * interval '1 hour', 1, 'k'
        FROM generate_series(1, {letters});
        {work.flush("ours")}""")

    def refresh(schema: str) -> float:
        return work.timed(db, f"""SELECT wm_refresh('{schema}.result',
            {work.START} + interval '1 min', {work.START} + interval '2 min')""")

    ours, plain = bench.interleave(lambda: refresh("ours"), lambda: refresh("plain"))
    expect_equal(db, "ours.result", "plain.result", work.RESULT)
    return [Result(f"refreshing one minute beside {short(letters)} dead letters, against none", "s",
                   ours, plain, at_most=2)]


BENCHMARKS: dict[str, Benchmark] = {
    "concurrent-backfill": concurrent,
    "refresh-letters": refresh_beside_letters,
}
