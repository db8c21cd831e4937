-- A rollup's allowed_lateness, count_partly_late and publish_every, on seeded random events, beside a
-- model in plain SQL. Any difference is an error.
\i sql/include/stream.sql
\pset format unaligned
\pset tuples_only on

CREATE SCHEMA model;
-- Lengths and times are in seconds. "aggregate" decides whether a change is subtracted or counted again.
CREATE TABLE model.rollups (name text, size int, slide int, step int, lateness int, partly boolean,
                            every int, aggregate text, published_at int);
-- A row for each event and each window that counts it. "shown" once it is in the result table.
CREATE TABLE model.counted (rollup text, start int, "end" int, id int, key text, value int, shown boolean);
CREATE TABLE model.seen (what text);

CREATE FUNCTION windows_of(r model.rollups, at int) RETURNS TABLE (start int, "end" int) LANGUAGE sql AS $$
    SELECT s, e
    FROM generate_series(at - at % coalesce(r.slide, r.size), at - r.size + 1, -coalesce(r.slide, r.size)) s,
         generate_series(s + coalesce(r.step, r.size), s + r.size, coalesce(r.step, r.size)) e
    WHERE e > at
$$;

-- The windows that take an event, or a change, at that time. The stream's lateness is 12.
CREATE FUNCTION takers(at int, watermark int) RETURNS TABLE (rollup text, start int, "end" int, in_part boolean)
LANGUAGE sql AS $$
    SELECT name, start, "end", any_final
    FROM (SELECT name, partly, w.*, final, bool_or(final) OVER (PARTITION BY name) AS any_final
          FROM model.rollups r, windows_of(r, at) w,
               LATERAL (SELECT "end" <= watermark - coalesce(lateness, 12)) f (final)) w
    WHERE NOT final AND (partly OR NOT any_final)
$$;

CREATE PROCEDURE compare(live boolean) LANGUAGE plpgsql AS $$
DECLARE
    r model.rollups;
    difference text;
BEGIN
    FOR r IN TABLE model.rollups LOOP
        EXECUTE format($q$
            WITH expected AS (SELECT start, "end", key, count(*), %s FROM model.counted
                              WHERE rollup = $1 AND (shown OR $2) GROUP BY 1, 2, 3),
                 actual AS (SELECT seconds(window_start)::int, seconds(window_end)::int, key, n, figure FROM %I)
            SELECT 'missing ' || m FROM (TABLE expected EXCEPT ALL TABLE actual) m
            UNION ALL SELECT 'extra ' || x FROM (TABLE actual EXCEPT ALL TABLE expected) x$q$,
            r.aggregate, r.name || CASE WHEN live THEN '_live' ELSE '' END)
        INTO difference USING r.name, live;
        ASSERT difference IS NULL, format('%s, live: %s, %s', r, live, difference);
    END LOOP;
END $$;

-- With "changes", rows are stored, some are deleted again, and only live views and forced flushes are compared.
CREATE PROCEDURE run(changes boolean, steps int) LANGUAGE plpgsql AS $$
DECLARE
    r model.rollups;
    clock int := 1000;
    watermark int := -1000;
    newest int := -1000;
    last_id int := 0;
    e record;
    expected wm_verdict;
BEGIN
    CALL fresh($s$allowed_lateness => '12 s'$s$ || CASE WHEN changes THEN $s$, on_change => 'follow'$s$ ELSE '' END,
               NULL, 'ts timestamptz, key text, value int, id int');
    TRUNCATE model.rollups, model.counted;
    INSERT INTO model.rollups
    SELECT name, size, slide, step, CASE WHEN name <> 'common' THEN below(4) * 7 END, partly,
           below(3) * 4, (ARRAY['sum(value)', 'max(value)'])[1 + below(2)]
    FROM (VALUES ('common', 20, 5, NULL, true), ('tumbling', 10, NULL, NULL, false), ('hopping', 30, 10, NULL, false),
                 ('uneven', 25, 10, NULL, true), ('cumulative', 40, NULL, 10, true)) v (name, size, slide, step, partly)
    WHERE partly OR NOT changes;
    FOR r IN TABLE model.rollups LOOP
        PERFORM wm_create_rollup(r.name, format('SELECT key, count(*) AS n, %s AS figure FROM events GROUP BY key', r.aggregate),
            r.size * interval '1 s', r.slide * interval '1 s', r.step * interval '1 s',
            allowed_lateness => r.lateness * interval '1 s', count_partly_late => r.partly,
            publish_every => r.every * interval '1 s');
    END LOOP;
    COMMIT;

    FOR i IN 1 .. steps LOOP
        clock := clock + below(7);
        CALL set_clock(clock);
        FOR e IN SELECT clock - floor(random() ^ 2 * 70)::int AS at, 'k' || below(3) AS key, below(100) AS value
                 FROM generate_series(0, below(4)) LOOP
            last_id := last_id + 1;
            newest := greatest(newest, e.at);
            INSERT INTO model.counted SELECT rollup, start, "end", last_id, e.key, e.value, false FROM takers(e.at, watermark);
            SELECT CASE WHEN count(DISTINCT rollup) < (SELECT count(*) FROM model.rollups) THEN 'too_late'
                        WHEN bool_or(in_part OR "end" <= watermark) THEN 'late' ELSE 'on_time' END
            INTO expected FROM takers(e.at, watermark);
            INSERT INTO model.seen SELECT expected::text UNION ALL SELECT 'partly late' FROM takers(e.at, watermark) WHERE in_part;
            IF changes THEN
                INSERT INTO events VALUES (t(e.at), e.key, e.value, last_id);
            ELSE
                ASSERT wm_ingest('events', t(e.at), e.key, e.value, last_id) = expected, format('%s is not %s', e, expected);
            END IF;
        END LOOP;
        FOR e IN DELETE FROM events WHERE id = last_id - below(25) RETURNING id, seconds(ts)::int AS at LOOP
            DELETE FROM model.counted c USING takers(e.at, watermark) w
            WHERE id = e.id AND (c.rollup, c.start, c."end") = (w.rollup, w.start, w."end");
            INSERT INTO model.seen SELECT 'partly deleted' FROM takers(e.at, watermark) WHERE in_part;
        END LOOP;
        COMMIT;
        IF below(3) = 0 THEN
            CALL compare(live => true);
        END IF;
        CONTINUE WHEN below(4) = 0;

        PERFORM wm_flush('events', force => changes AND i % 5 = 0);
        COMMIT;
        watermark := newest;
        UPDATE model.counted SET shown = true WHERE NOT shown AND ("end" <= watermark OR changes);
        WITH due AS (UPDATE model.rollups SET published_at = clock
                     WHERE every > 0 AND clock >= coalesce(published_at + every, 0)
                       AND name IN (SELECT rollup FROM model.counted WHERE NOT shown) RETURNING name),
             early AS (UPDATE model.counted SET shown = true WHERE NOT shown AND rollup IN (TABLE due))
        INSERT INTO model.seen SELECT 'early' FROM due;
        IF NOT changes OR i % 5 = 0 THEN
            CALL compare(live => false);
        END IF;
    END LOOP;
    CALL compare(live => true);
END $$;

CALL run(false, 50);
CALL run(true, 40);
SELECT DISTINCT what COLLATE "C" FROM model.seen ORDER BY 1;

CALL clear();
SET client_min_messages = error;
DROP SCHEMA scratch, model CASCADE;
