-- Random work on a stream, for test/t/078_panes.pl. Each check raises an error if a rollup differs
-- from plain SQL over the stored rows. No event or change is too late.
CREATE FUNCTION t(seconds integer) RETURNS timestamptz IMMUTABLE RETURN to_timestamp(1704067200 + seconds);
CREATE FUNCTION below(n integer) RETURNS integer RETURN floor(random() * n);

CREATE TABLE events (at integer, ts timestamptz, k integer, x integer);
CREATE TABLE present AS SELECT 0 AS at;
CREATE TABLE rollups (name text, size integer, slide integer, step integer, aggregates text, kept integer);
INSERT INTO rollups VALUES
    ('subtracted', 40, 1, NULL, 'count(*) AS a, sum(x) AS b', NULL),
    ('recounted', 24, 2, NULL, 'min(x) AS a, count(DISTINCT x) AS b', NULL),
    ('generic', 20, 1, NULL, 'max(x::text) AS a, bit_xor(x) AS b', NULL),
    ('growing', 32, NULL, 2, 'count(*) AS a, max(x) AS b', NULL),
    ('tumbling', 1, NULL, NULL, 'count(*) AS a, sum(x) AS b', 130);
SELECT wm_create_stream('events', 'ts', delay => '3 s', allowed_lateness => '100 s', flush_interval => '0',
                        idle_timeout => '0', on_change => 'follow');
SELECT wm_create_rollup(name, format('SELECT k, %s FROM events GROUP BY k', aggregates), size => size * s,
                        slide => slide * s, step => step * s, retention => coalesce(kept, 0) * s)
FROM rollups, (VALUES (interval '1 s')) second (s);

-- Many groups in a window that stays open, to compete for shared memory.
CREATE TABLE ballast (ts timestamptz, k integer);
SELECT wm_create_stream('ballast', 'ts', flush_interval => '0', idle_timeout => '0');
SELECT wm_create_rollup('weight', 'SELECT k, count(*) AS n FROM ballast GROUP BY k', size => '1 day');
SELECT wm_ingest_agg('ballast', t(0), k) FROM generate_series(1, 60000) k;
SELECT wm_flush('ballast');

-- "reading" is a FROM clause over the relation %s. Windows that retention may have taken are left out.
CREATE PROCEDURE compare(r rollups, suffix text, reading text) LANGUAGE plpgsql AS $$
DECLARE
    hop integer := coalesce(r.slide, r.size);
    plain text := format($q$(
        SELECT t(s) AS window_start, t(e) AS window_end, k, %s
        FROM events, generate_series(at - at %% %s, at - %3$s + 1, -%2$s) s,
             generate_series(s + %4$s, s + %3$s, %4$s) e
        WHERE e > at GROUP BY s, e, k)$q$, r.aggregates, hop, r.size, coalesce(r.step, r.size));
    difference text;
BEGIN
    EXECUTE format($q$
        WITH actual AS MATERIALIZED (SELECT window_start, window_end, k, a, b FROM %s),
             expected AS MATERIALIZED (SELECT window_start, window_end, k, a, b FROM %s)
        SELECT d::text
        FROM (SELECT 'extra', * FROM (TABLE actual EXCEPT ALL TABLE expected) d
              UNION ALL SELECT 'missing', * FROM (TABLE expected EXCEPT ALL TABLE actual) d) d
        WHERE (window_end <= t((TABLE present) - $1)) IS NOT TRUE LIMIT 1$q$,
        format(reading, r.name || suffix), format(reading, plain))
    INTO difference USING r.kept;
    IF difference IS NOT NULL THEN
        RAISE '% in %', difference, format(reading, r.name || suffix);
    END IF;
END $$;

CREATE PROCEDURE read_live() LANGUAGE plpgsql SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    r rollups := (SELECT r FROM rollups r ORDER BY random() LIMIT 1);
    near timestamptz := t((TABLE present) + 20 - below(70));
BEGIN
    CALL compare(r, '_live', CASE below(7)
        WHEN 0 THEN format('%%s v WHERE k = %s', below(6))
        WHEN 1 THEN format('%%s v WHERE k IN (%s, %s) AND window_start >= %L', below(6), below(7), near)
        WHEN 2 THEN '%s v WHERE k IS NULL'
        WHEN 3 THEN format('%%s v WHERE window_end = %L', near)
        WHEN 4 THEN format('%%s v WHERE window_end > %L AND k = %s', near, below(6))
        WHEN 5 THEN format('%%s v WHERE window_%s = %L AND k = %s', (ARRAY['start', 'end'])[1 + below(2)], near, below(6))
        ELSE format('unnest(ARRAY[%s, %s]) w (k) JOIN %%s v USING (k)', below(6), below(6)) END);
END $$;

CREATE PROCEDURE compare_all(suffix text) LANGUAGE plpgsql AS $$
DECLARE
    r rollups;
BEGIN
    FOR r IN TABLE rollups LOOP
        CALL compare(r, suffix, '%s v');
    END LOOP;
END $$;

-- New events, late ones, or changes to stored rows.
CREATE PROCEDURE write() LANGUAGE plpgsql AS $$
DECLARE
    now integer := (TABLE present);
    old integer := greatest(now - below(CASE below(2) WHEN 0 THEN 20 ELSE 80 END), 0);
    key integer := below(6);
BEGIN
    CASE below(7)
    WHEN 0 THEN
        INSERT INTO events VALUES (old, t(old), key, below(100));
    WHEN 1 THEN
        UPDATE events SET x = x + 1, k = nullif(key, 0) WHERE at = old;
    WHEN 2 THEN
        DELETE FROM events WHERE at BETWEEN old AND old + 1 AND k IS DISTINCT FROM key;
    ELSE
        UPDATE present SET at = at + 8;
        INSERT INTO events
        SELECT at, t(at), nullif(below(6), 0), below(100)
        FROM (SELECT now + below(8) FROM generate_series(1, 20)) e (at);
    END CASE;
END $$;

CREATE PROCEDURE play(steps integer) LANGUAGE plpgsql AS $$
BEGIN
    FOR step IN 1 .. steps LOOP
        CALL write();
        IF below(3) > 0 THEN
            COMMIT;
        END IF;

        -- What this flush and this read leave in shared memory is of blocks that never existed.
        IF below(3) = 0 THEN
            BEGIN
                CALL write();
                PERFORM wm_flush('events');
                CALL read_live();
                RAISE SQLSTATE 'ZZ001';
            EXCEPTION WHEN SQLSTATE 'ZZ001' THEN
            END;
        END IF;
        IF below(3) > 0 THEN
            PERFORM wm_flush('events');
        END IF;
        COMMIT;

        CASE below(12)
        WHEN 0 THEN
            PERFORM FROM weight_live WHERE k = ANY (ARRAY(SELECT generate_series(1, 60000, 200)));
        WHEN 1 THEN
            PERFORM wm_refresh(name, t(at - 40), t(at - 38)) FROM rollups, present WHERE below(3) = 0;
        ELSE
        END CASE;
        CALL read_live();
        COMMIT;
    END LOOP;
END $$;
