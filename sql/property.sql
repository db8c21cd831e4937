-- Seeded random events, flushes, savepoints and rollbacks, beside a model of the rules in plain SQL.
-- The model lives in tables, so it rolls back with the stream. Any difference is an error.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql

CREATE TYPE event AS (ts timestamptz, key text, i integer, x float8, d numeric, s text);
CREATE TABLE model (watermark timestamptz, clock timestamptz, delay interval,
                    lateness interval, idle interval, tick interval, keys integer, batch integer,
                    stored_only boolean, by_source boolean, jump interval);
CREATE TABLE seen (source text, ts timestamptz, taken_at timestamptz);
CREATE TABLE rollups (name text, size interval, slide interval, step interval, gap interval,
                      zone text DEFAULT 'UTC', shift interval DEFAULT '0', least_i integer);
CREATE TABLE judged (verdict wm_verdict, events bigint);

-- One row for each event that a rollup counted, and each window of it. Sessions have no bounds here.
CREATE TABLE counted (id serial PRIMARY KEY, rollup text, window_start timestamptz, window_end timestamptz,
                      e event, taken_at timestamptz, revision bigint DEFAULT 0)
    -- Statistics taken while it is empty would make the model's joins quadratic.
    WITH (autovacuum_enabled = off);

CREATE FUNCTION windows_of(r rollups, t timestamptz)
RETURNS TABLE (window_start timestamptz, window_end timestamptz) LANGUAGE sql STABLE AS $$
    SELECT s AT TIME ZONE r.zone, e AT TIME ZONE r.zone
    FROM timezone(r.zone, t) reading,
         generate_series(CASE WHEN extract(month FROM r.size) > 0 THEN date_trunc('month', reading)
                              WHEN r.size = '7 days' THEN date_trunc('week', reading)
                              ELSE date_bin(coalesce(r.slide, r.size), reading, timestamp 'epoch' + r.shift) END,
                         reading - r.size, -coalesce(r.slide, r.size)) s,
         generate_series(s + coalesce(r.step, r.size), s + r.size, coalesce(r.step, r.size)) e
    WHERE e > reading AND r.gap IS NULL
    UNION ALL
    SELECT NULL, NULL WHERE r.gap IS NOT NULL
$$;

-- The same rows, or only those that a result has shown, with sessions found as gaps and islands.
CREATE FUNCTION placed(published boolean) RETURNS SETOF counted LANGUAGE sql STABLE AS $$
    SELECT * FROM counted WHERE window_start IS NOT NULL AND (revision > 0 OR NOT published)
    UNION ALL
    SELECT id, rollup, min((e).ts) OVER session, max((e).ts) OVER session + gap, e, taken_at, revision
    FROM (SELECT *, count(*) FILTER (WHERE begins) OVER (PARTITION BY rollup, (e).key ORDER BY (e).ts) AS island
          FROM (SELECT c.*, gap, (e).ts >= lag((e).ts) OVER (PARTITION BY rollup, (e).key ORDER BY (e).ts) + gap AS begins
                FROM counted c JOIN rollups ON name = rollup
                WHERE gap IS NOT NULL AND (revision > 0 OR NOT published)) marked) numbered
    WINDOW session AS (PARTITION BY rollup, (e).key, island)
$$;

CREATE FUNCTION increase(samples integer[]) RETURNS numeric LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    total numeric := 0;
BEGIN
    FOR n IN 2 .. cardinality(samples) LOOP
        total := total + samples[n] - CASE WHEN samples[n] < samples[n - 1] THEN 0 ELSE samples[n - 1] END;
    END LOOP;
    RETURN total;
END $$;

-- Each aggregate, and what it means in plain SQL where that reads differently.
CREATE TABLE aggregates (name text, call text, plain text);
INSERT INTO aggregates VALUES
    ('n', 'count(*)', NULL), ('n_i', 'count(i)', NULL), ('n_distinct', 'count(DISTINCT s)', NULL),
    ('sum_i', 'sum(i)', NULL), ('sum_big', 'sum(i * 90000000000000000)', NULL), ('sum_x', 'sum(x)', NULL),
    ('sum_d', 'sum(d)', NULL), ('sum_span', $$sum(i * interval '1 s')$$, NULL),
    ('avg_i', 'avg(i)', NULL), ('avg_x', 'avg(x)', NULL), ('avg_d', 'avg(d)', NULL),
    ('min_x', 'min(x)', NULL), ('max_x', 'max(x)', NULL), ('max_ts', 'max(ts)', NULL), ('min_s', 'min(s)', NULL),
    ('spread', 'stddev(d)', NULL), ('bits', 'bit_xor(i)', NULL), ('every', 'bool_and(i > -40)', NULL),
    ('filtered', 'sum(i) FILTER (WHERE x > 0)', NULL), ('mixed', 'max(i) - min(i) + length(key)', NULL),
    ('first', 'wm_first(s, ts)', '(array_agg(s ORDER BY ts, s) FILTER (WHERE s IS NOT NULL))[1]'),
    ('last', 'wm_last(i, ts)', '(array_agg(i ORDER BY ts DESC, i DESC) FILTER (WHERE i IS NOT NULL))[1]'),
    ('growth', 'wm_increase(abs(i), ts)', 'increase(array_agg(abs(i) ORDER BY ts, abs(i)) FILTER (WHERE i IS NOT NULL))'),
    ('p50', 'wm_percentile(x, 0.5)', 'percentile_disc(0.5) WITHIN GROUP (ORDER BY x)'),
    ('p90', 'wm_percentile(x, 0.9)', 'percentile_disc(0.9) WITHIN GROUP (ORDER BY x)');

-- Compares the result tables, or the live views, with the model: all windows, or those in a range.
CREATE PROCEDURE compare(live boolean, revisions boolean = true, range tstzrange = '(,)') LANGUAGE plpgsql AS $$
DECLARE
    difference text;
BEGIN
    EXECUTE format($q$
        WITH expected AS (SELECT rollup, window_start, window_end, key, max(revision) AS revision, %s
                          FROM (SELECT *, (e).* FROM placed(NOT $1)) c GROUP BY 1, 2, 3, 4),
             actual AS (%s)
        SELECT format(E'expected %%s\nactual   %%s', to_json(e), to_json(a))
        FROM expected e FULL JOIN actual a
          ON (e.rollup, e.window_start, e.window_end, quote_nullable(e.key)) =
             (a.rollup, a.window_start, a.window_end, quote_nullable(a.key))
        WHERE (e.n IS NULL OR a.n IS NULL OR %s OR %s)
          AND tstzrange(coalesce(e.window_start, a.window_start), coalesce(e.window_end, a.window_end)) && $2
        UNION ALL
        SELECT 'twice: ' || (rollup, window_start, window_end, key)
        FROM actual GROUP BY rollup, window_start, window_end, key HAVING count(*) > 1$q$,
        (SELECT string_agg(format('%s AS %I', coalesce(plain, call), name), ', ') FROM aggregates),
        (SELECT string_agg(format('SELECT %L AS rollup, * FROM %I', name, name || CASE WHEN live THEN '_live' ELSE '' END),
                           ' UNION ALL ') FROM rollups),
        (SELECT string_agg(format('e.%1$I IS DISTINCT FROM a.%1$I' ||
                                  CASE WHEN call LIKE 'wm\_percentile%' THEN ' AND (abs(a.%1$I / nullif(e.%1$I, 0) - 1) <= 0.01) IS NOT TRUE'
                                       ELSE '' END, name), ' OR ') FROM aggregates),
        CASE WHEN revisions AND NOT live THEN 'e.revision <> a.revision' ELSE 'false' END)
    INTO difference USING live, range;
    ASSERT difference IS NULL, format(E'live: %s, %s\n%s', live, (SELECT to_json(model) FROM model), difference);
END $$;

CREATE FUNCTION mostly(anyelement) RETURNS anyelement LANGUAGE sql AS 'SELECT CASE WHEN random() < 0.9 THEN $1 END';

-- Times are whole ticks, so that ties and edges are common. The floats add up without rounding.
CREATE FUNCTION random_events(m model) RETURNS event[] LANGUAGE sql AS $$
    SELECT array_agg((CASE below(40) WHEN 0 THEN NULL WHEN 1 THEN m.clock + '2 hours'
                           ELSE m.clock - m.tick * (floor(random() ^ 3 * 90) - 1) END,
                      mostly('k' || below(m.keys)), mostly(below(100) - 50),
                      CASE below(150) WHEN 0 THEN 'NaN' WHEN 1 THEN '-Infinity' ELSE mostly((below(4000) - 1000) / 4.0::float8) END,
                      mostly(below(10000) * 0.01), mostly(repeat(chr(97 + below(6)), 1 + below(3))))::event)
    FROM generate_series(0, below(m.batch))
$$;

CREATE PROCEDURE ingest() LANGUAGE plpgsql AS $$
DECLARE
    m model := (SELECT model FROM model);
    batch event[] := random_events(m);
    expected jsonb;
    actual jsonb;
BEGIN
    WITH timed AS (
        SELECT n, batch[n] AS e,
               CASE WHEN (batch[n]).ts IS NULL THEN 'invalid' WHEN (batch[n]).ts > m.clock + '1 hour' THEN 'future' END AS bad
        FROM generate_subscripts(batch, 1) n),
    windows AS (
        SELECT n, e, name, w.*, coalesce(min(window_end) OVER (PARTITION BY n, name), (e).ts + '1 us') AS first_end
        FROM timed, rollups r, windows_of(r, (e).ts) w WHERE bad IS NULL AND (least_i IS NULL OR (e).i >= least_i)),
    kept AS (
        INSERT INTO counted (rollup, window_start, window_end, e)
        SELECT name, window_start, window_end, e FROM windows WHERE (first_end + m.lateness <= m.watermark) IS NOT TRUE),
    moved AS (
        INSERT INTO seen SELECT CASE WHEN m.by_source THEN (e).key END, least((e).ts, m.clock) FROM timed WHERE bad IS NULL),
    verdicts AS (
        SELECT coalesce(bad, CASE WHEN min(first_end) + m.lateness <= m.watermark THEN 'too_late'
                                  WHEN min(first_end) <= m.watermark THEN 'late' ELSE 'on_time' END) AS verdict
        FROM timed LEFT JOIN windows USING (n) GROUP BY n, bad),
    tallied AS (
        INSERT INTO judged SELECT verdict::wm_verdict, count(*) FROM verdicts GROUP BY 1 RETURNING *)
    SELECT jsonb_object_agg(verdict, events) INTO expected FROM tallied;

    CASE below(5) * (NOT m.stored_only)::integer
        WHEN 0 THEN INSERT INTO events SELECT * FROM unnest(batch);
        WHEN 1 THEN SELECT wm_ingest_agg('events', ts, key, i, x, d, s) INTO actual FROM unnest(batch);
        WHEN 2 THEN EXECUTE 'SELECT wm_ingest_agg((ts, key, i, x, d, s)::events) FROM unnest($1)' INTO actual USING batch;
        WHEN 3 THEN actual := wm_ingest_json('events', to_jsonb(batch));
        WHEN 4 THEN SELECT jsonb_object_agg(verdict, n) INTO actual
                    FROM (SELECT wm_ingest('events', ts, key, i, x, d, s), count(*) FROM unnest(batch) GROUP BY 1) v(verdict, n);
    END CASE;
    ASSERT actual IS NULL OR actual @> expected, format('verdicts %s, expected %s', actual, expected);
END $$;

-- A source is quiet after 8 ticks, and the quorum of a jump is 4.
CREATE PROCEDURE move_watermark(advance_to timestamptz = NULL) LANGUAGE sql AS $$
    UPDATE seen SET taken_at = clock FROM model WHERE taken_at IS NULL;
    WITH quorum AS (
        SELECT min(ts) AS oldest FROM (SELECT ts FROM seen ORDER BY ts DESC LIMIT 4) newest),
    sources AS (
        SELECT max(ts) FILTER (WHERE jump = '0' OR ts <= oldest + jump) AS newest, max(clock) >= max(taken_at + 8 * tick) AS quiet
        FROM seen, model, quorum GROUP BY source)
    UPDATE model SET watermark = greatest(watermark, advance_to,
        (SELECT coalesce(min(newest) FILTER (WHERE NOT quiet), max(newest)) FROM sources) - delay);
$$;

CREATE PROCEDURE flush(force boolean = false, advance_to timestamptz = NULL) LANGUAGE plpgsql AS $$
DECLARE
    written bigint := CASE WHEN advance_to IS NULL THEN wm_flush('events', force) ELSE wm_advance('events', advance_to) END;
    expected bigint;
    m model;
BEGIN
    CALL move_watermark(advance_to);
    m := (SELECT model FROM model);
    UPDATE counted SET taken_at = m.clock WHERE taken_at IS NULL;
    WITH groups AS (
        SELECT array_agg(id) AS ids, min(shown_end) AS shown_end, window_end, min(revision) = 0 AS changed, max(revision) + 1 AS revision,
               max(max(taken_at)) OVER (PARTITION BY rollup, window_start, window_end,
                                        CASE WHEN gap IS NOT NULL THEN (e).key END) AS quiet_since
        FROM placed(false) JOIN rollups ON name = rollup
            LEFT JOIN (SELECT id, window_end FROM placed(true)) shown (id, shown_end) USING (id)
        GROUP BY rollup, gap, window_start, window_end, (e).key),
    due AS (
        SELECT * FROM groups
        WHERE changed AND (force OR window_end <= m.watermark OR
                           shown_end <= (SELECT max(final_before) FROM wm_rollups WHERE stream = 'events'::regclass) OR
                           m.idle > '0' AND m.clock >= window_end + m.delay AND m.clock >= quiet_since + m.idle)),
    published AS (
        UPDATE counted c SET revision = due.revision FROM due, unnest(ids) member WHERE c.id = member)
    SELECT count(*) INTO expected FROM due;
    IF written <> expected OR force THEN
        CALL compare(live => false);
    END IF;
    ASSERT written = expected, format('%s rows written, expected %s', written, expected);
    ASSERT (SELECT watermark FROM wm_streams WHERE stream = 'events'::regclass) IS NOT DISTINCT FROM m.watermark,
        format('the watermark is not %s', m.watermark);
END $$;

CREATE PROCEDURE take_steps(depth integer) LANGUAGE plpgsql AS $$
DECLARE
    dice integer;
    m model;
BEGIN
    FOR step IN 0 .. below(4) LOOP
        UPDATE model SET clock = clock + tick * below(5) RETURNING * INTO m;
        PERFORM set_config('watermark.fixed_clock', m.clock::text, false);
        dice := below(100);
        CASE
            WHEN dice < 45 THEN CALL ingest();
            WHEN dice < 65 THEN CALL flush();
            WHEN dice < 68 THEN CALL flush(force => true);
            WHEN dice < 72 THEN CALL flush(advance_to => m.clock - m.tick * below(10));
            WHEN dice < 77 OR depth = 3 THEN CALL compare(live => dice % 3 > 0);
            ELSE
                BEGIN
                    CALL take_steps(depth + 1);
                    IF below(5) < 2 THEN
                        RAISE SQLSTATE 'ZZ001';
                    END IF;
                EXCEPTION WHEN SQLSTATE 'ZZ001' THEN
                END;
        END CASE;
    END LOOP;
END $$;

CREATE PROCEDURE create_rollups() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM wm_create_rollup(name,
        format('SELECT key, %s FROM events %s GROUP BY key',
               (SELECT string_agg(format('%s AS %I', call, a.name), ', ') FROM aggregates a), 'WHERE i >= ' || least_i),
        size, slide, step, gap, zone, shift) FROM rollups;
END $$;

CREATE PROCEDURE drop_rollups() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM wm_drop_rollup(name::regclass, drop_table => true) FROM rollups;
END $$;

-- Plays a new stream, and returns the verdicts that it met. The other lengths are in ticks.
CREATE PROCEDURE try(transactions integer, tick interval = '1 s', delay integer = 3,
                     lateness integer = 30, idle integer = 0, keys integer = 3, batch integer = 8,
                     stored_only boolean = false, by_source boolean = false, jump integer = 0,
                     INOUT verdicts text = NULL) LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE model, seen, judged, counted;
    INSERT INTO model VALUES (NULL, '2023-10-20 00:00Z', delay * tick, lateness * tick, idle * tick, tick,
                              keys, batch, stored_only, by_source, jump * tick);
    PERFORM set_config('watermark.fixed_clock', clock::text, false) FROM model;
    CREATE TABLE events (LIKE event);
    PERFORM wm_create_stream('events', 'ts', delay => delay * tick, allowed_lateness => lateness * tick,
                             idle_timeout => idle * tick, flush_interval => '0', max_jump => jump * tick, jump_quorum => 4,
                             source_column => CASE WHEN by_source THEN 'key' END, source_timeout => 8 * tick);
    CALL create_rollups();
    CALL flush();
    COMMIT;
    FOR n IN 1 .. transactions LOOP
        CALL take_steps(0);
        IF below(5) = 0 THEN ROLLBACK; ELSE COMMIT; END IF;
    END LOOP;
    CALL compare(live => true);
    CALL compare(live => false);
    CALL flush(force => true);
    CALL compare(live => true);
    ASSERT (SELECT to_jsonb(totals) FROM totals) @>
           (SELECT jsonb_object_agg(verdict, n) FROM (SELECT verdict, sum(events) AS n FROM judged GROUP BY 1) v), 'totals';
    ASSERT (SELECT count(*) FROM letters) = (SELECT too_late + future + invalid FROM totals), 'dead letters';
    SELECT string_agg(DISTINCT verdict::text, ' ') INTO verdicts FROM judged;
END $$;

-- The model of a refresh or a backfill of everything.
CREATE PROCEDURE recount() LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM counted;
    INSERT INTO counted (rollup, window_start, window_end, e)
    SELECT name, w.*, (ts, key, i, x, d, s)::event
    FROM model, events, rollups r, windows_of(r, ts) w
    WHERE ts <= clock + '1 hour' AND (least_i IS NULL OR i >= least_i);
END $$;

-- Changes stored rows behind the stream's back, refreshes, and sees that later events add to the result.
CREATE PROCEDURE repair(backfill boolean) LANGUAGE plpgsql AS $$
DECLARE
    m model := (SELECT model FROM model);
    since timestamptz;
    until timestamptz;
BEGIN
    FOR n IN 1 .. CASE WHEN backfill THEN 1 ELSE 4 END LOOP
        DELETE FROM events WHERE below(8) = 0;
        UPDATE events SET i = below(100) - 50, ts = ts - m.tick * below(3) WHERE below(8) = 0;
        CALL recount();
        since := CASE WHEN n = 4 OR backfill THEN '-infinity' ELSE m.clock - m.tick * below(120) END;
        until := CASE WHEN n = 4 OR backfill THEN 'infinity' ELSE since + m.tick * (1 + below(40)) END;
        IF backfill THEN
            CALL drop_rollups();
            CALL create_rollups();
        ELSE
            PERFORM wm_refresh(name::regclass, since, until, force => true) FROM rollups;
        END IF;
        COMMIT;
        CALL compare(live => true, range => tstzrange(since, until));
    END LOOP;
    FOR n IN 1 .. 3 LOOP
        CALL ingest();
    END LOOP;
    CALL compare(live => true);
    PERFORM wm_flush('events', force => true);
    CALL move_watermark();
    UPDATE counted SET revision = 1;
    CALL compare(live => false, revisions => false);
END $$;

CREATE PROCEDURE finish() LANGUAGE plpgsql AS $$
BEGIN
    CALL drop_rollups();
    PERFORM wm_drop_stream('events');
    DROP TABLE events;
END $$;

INSERT INTO rollups (name, size, slide, step, gap, shift, least_i) VALUES
    ('tumbling', '10 s', NULL, NULL, NULL, '3 s', NULL),
    ('hopping', '25 s', '10 s', NULL, NULL, '0', -30),
    ('cumulative', '30 s', NULL, '10 s', NULL, '0', NULL),
    ('sessions', NULL, NULL, NULL, '6 s', '0', NULL);
CALL try(30);
CALL finish();
CALL try(30, delay => 0, lateness => 0, idle => 4);
CALL finish();
CALL try(25, delay => 10, idle => 6, stored_only => true);
CALL repair(backfill => false);
CALL repair(backfill => true);
CALL finish();
CALL try(30, by_source => true, jump => 4, keys => 2, batch => 4);
CALL finish();

-- Long sessions, which go on growing after a forced flush has published them.
TRUNCATE rollups;
INSERT INTO rollups (name, gap) VALUES ('sessions', '12 s');
CALL try(80, delay => 0, lateness => 4, keys => 2, batch => 16);
CALL finish();

-- Many panes to a window, which share partial merges.
TRUNCATE rollups;
INSERT INTO rollups (name, size, slide, step) VALUES ('hopping', '19 s', '1 s', NULL), ('cumulative', '24 s', NULL, '1 s');
CALL try(15, idle => 3, keys => 2, stored_only => true);
CALL repair(backfill => false);
CALL finish();

-- The calendar, through the clock changes of autumn.
TRUNCATE rollups;
INSERT INTO rollups (name, size, slide, step, zone) VALUES
    ('days', '1 day', NULL, NULL, 'America/New_York'),
    ('weeks', '7 days', NULL, '1 day', 'Europe/Paris'),
    ('three_days', '3 days', '2 days', NULL, 'Australia/Lord_Howe'),
    ('months', '2 months', '1 month', NULL, 'America/New_York');
CALL try(20, tick => '330 min', idle => 5, stored_only => true);
CALL repair(backfill => false);
CALL repair(backfill => true);
CALL finish();

-- More groups than fit in memory.
SET work_mem = '64kB';
SET maintenance_work_mem = '1MB';
TRUNCATE rollups;
INSERT INTO rollups (name, size, slide, gap) VALUES ('hopping', '60 s', '30 s', NULL), ('sessions', NULL, NULL, '6 s');
CALL try(6, lateness => 60, keys => 1500, batch => 1000, stored_only => true);
CALL repair(backfill => true);
CALL finish();

DROP SCHEMA scratch CASCADE;
