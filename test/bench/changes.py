"""Updates of stored rows, under on_change => 'follow'."""

import tempfile
from functools import partial

import work
from method import Bench, Benchmark, Result, expect_equal, short
from session import Session, released_server

COLUMNS = "ts timestamptz, value bigint, key text"
SUMS = "count(*) AS n, sum(value) AS total"


def following_stream(db: Session, schema: str, columns: str, aggregates: str, window: str) -> None:
    work.new_stream(db, schema, f"SELECT key, {aggregates} FROM {{stream}} GROUP BY key", window,
                    columns)
    db.run(f"SELECT wm_alter_stream('{schema}.stream', on_change => 'follow')")


def upserts(bench: Bench) -> list[Result]:
    """Half of each batch updates rows that the batch before it inserted."""
    size = 10_000
    db, batches = bench.db, bench.scaled(50)
    columns = COLUMNS + ", id bigint PRIMARY KEY"
    work.make_events(db, (batches + 1) * size // 2, more=", i::bigint AS id")
    db.run("CREATE INDEX ON events (id)")

    def upsert(table: str, batch: int) -> str:
        return f"""
            INSERT INTO {table} SELECT ts, value + {batch}, key, id FROM events
            WHERE id >= {batch * size // 2} AND id < {batch * size // 2 + size}
            ON CONFLICT (id) DO UPDATE SET value = excluded.value;"""

    def stream() -> float:
        following_stream(db, "ours", columns, SUMS, "size => '1 minute'")
        return work.timed(db, "".join(
            upsert("ours.stream", batch) + (work.flush("ours", False) if batch % 6 == 5 else "")
            for batch in range(batches)) + work.flush("ours"))

    def table() -> float:
        work.new_schema(db, "plain")
        db.run(f"CREATE TABLE plain.events ({columns})")
        return work.timed(db, "".join(upsert("plain.events", batch) for batch in range(batches)))

    ours, plain = bench.interleave(stream, table, rounds=3)
    expect_equal(db, "ours.result", f"({work.grouped('plain.events', SUMS)})",
                 "window_start, key, n, total")
    return [Result(f"{short(batches * size)} upserts of which half update, in batches of {size:,},"
                   " against a plain table", "s", ours, plain, at_least=0.6)]


def one_update(bench: Bench) -> list[Result]:
    """Each key has 1,000 rows. A figure is the mean of 20 updates, each with its forced flush."""
    db, large = bench.db, bench.scaled(5_000_000, multiple_of=10_000)
    sizes = {"large": large, "small": large // 10}
    for schema, count in sizes.items():
        work.new_schema(db, schema)
        db.run(f"""
            CREATE TABLE {schema}.stream ({COLUMNS});
            INSERT INTO {schema}.stream SELECT {work.START} + i * interval '100 ms', i % 997,
                'k' || i / 1000 FROM (SELECT generate_series(0, {count - 1})) s (i);
            CREATE INDEX ON {schema}.stream (key);
            ANALYZE {schema}.stream;
            SELECT wm_create_stream('{schema}.stream', 'ts', flush_interval => '0',
                on_change => 'follow')""")

    def update(schema: str) -> float:
        return work.timed(db, "".join(f"""
            UPDATE {schema}.stream SET value = value + 500
            WHERE ctid = (SELECT min(ctid) FROM {schema}.stream WHERE key = 'k{key}');
            {work.flush(schema)}""" for key in range(20))) * 1000 / 20

    results = []
    for name in "sum", "max":
        query = f"SELECT key, {name}(value) FROM {{stream}} GROUP BY key"
        for schema in sizes:
            work.add_rollup(db, schema, name, query, "size => '1 month'")
        ours, small = bench.interleave(partial(update, "large"), partial(update, "small"))
        expect_equal(db, f"small.{name}", f"({query.format(stream='small.stream')})",
                     f"key, {name}")
        for schema in sizes:
            db.run(f"SELECT wm_drop_rollup('{schema}.{name}')")
        results.append(Result(
            f"one `UPDATE` and its flush under `{name}`, in a window of {short(large)} rows,"
            f" against {short(large // 10)}", "ms", ours, small, at_most=2, part=name))
    return results


def ignoring(bench: Bench) -> list[Result]:
    """What noticing changes costs a stream that has none."""
    count = bench.scaled(1_000_000)
    results = []

    def load(db: Session, statement: str) -> float:
        work.new_stream(db, "ours")
        db.run("ALTER TABLE ours.stream SET (autovacuum_enabled = off)")
        return work.timed(db, statement + work.flush("ours"))

    with released_server() as old, tempfile.NamedTemporaryFile() as file:
        for db in bench.db, old:
            work.make_events(db, count)
        old.run(f"\\copy events TO '{file.name}'")
        for name, statement in (("INSERT", "INSERT INTO ours.stream TABLE events;"),
                                ("COPY", f"\\copy ours.stream FROM '{file.name}'\n")):
            now, then = bench.interleave(partial(load, bench.db, statement),
                                         partial(load, old, statement))
            for db in bench.db, old:
                expect_equal(db, "ours.result", f"({work.grouped('events')})", work.RESULT)
            results.append(Result(
                f"`{name}` of {short(count)} rows under `on_change => 'ignore'`, against 0.1.0",
                "s", now, then, at_least=1, part=name.lower()))
    return results


BENCHMARKS: dict[str, Benchmark] = {
    "upserts": upserts, "one-update": one_update, "ignoring": ignoring}
