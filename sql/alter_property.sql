-- A rollup whose query changes equals plain SQL, for random events and every kind of window.
\i sql/include/stream.sql

-- "truth" has every event. One is "lost" if the stream's table lacked it at the last change.
CREATE PROCEDURE feed(first integer, last integer, count integer, lost_in integer = NULL, deletes boolean = false)
LANGUAGE plpgsql AS $$
DECLARE
    event record;
    lost boolean;
BEGIN
    FOR i IN 1 .. count LOOP
        SELECT t(first + below(last - first)) AS ts, chr(97 + below(3)) AS key, below(3) AS tag,
               nullif(below(50), 0) AS value, nextval('ids') AS id INTO event;
        lost = coalesce(below(lost_in) = 0, false);
        INSERT INTO truth VALUES (event.ts, event.key, event.tag, event.value, event.id, lost);
        IF lost AND NOT (deletes AND i % 2 = 0) THEN
            PERFORM wm_ingest('events', event.ts, event.key, event.tag, event.value, event.id);
        ELSE
            INSERT INTO events VALUES (event.ts, event.key, event.tag, event.value, event.id);
            DELETE FROM events WHERE id = event.id AND lost;
        END IF;
    END LOOP;
END $$;

-- The events with their windows. Sessions are those of "keys".
CREATE FUNCTION windowed(kind text, keys text, condition text = 'true') RETURNS text LANGUAGE sql RETURN
CASE kind WHEN 'gap' THEN format($$
    (SELECT *, min(ts) OVER s AS window_start, max(ts) OVER s + '5 s' AS window_end, bool_or(lost) OVER s AS spoiled
     FROM (SELECT *, count(*) FILTER (WHERE ts >= previous + '5 s') OVER (PARTITION BY %1$s ORDER BY ts) AS session
           FROM (SELECT *, lag(ts) OVER (PARTITION BY %1$s ORDER BY ts) AS previous FROM truth WHERE %2$s) a) b
     WINDOW s AS (PARTITION BY %1$s, session)) w$$, keys, condition)
ELSE format($$
    (SELECT truth.*, t(a) AS window_start, t(b) AS window_end, bool_or(lost) OVER (PARTITION BY a, b) AS spoiled
     FROM truth, generate_series(-30, 400, 10) a, generate_series(a + 10, a + 30, 10) b
     WHERE ts >= t(a) AND ts < t(b) AND %s AND %s) w$$, condition,
    CASE kind WHEN 'size' THEN 'b = a + 10' WHEN 'slide' THEN 'b = a + 30' ELSE 'a % 30 = 0' END) END;

CREATE PROCEDURE require_same(what text, actual text, expected text) LANGUAGE plpgsql AS $$
DECLARE
    wrong text;
BEGIN
    EXECUTE format('SELECT string_agg(d::text, E''\n'') FROM ((SELECT ''extra'', * FROM ((%1$s) EXCEPT ALL (%2$s)) a)
                    UNION ALL (SELECT ''missing'', * FROM ((%2$s) EXCEPT ALL (%1$s)) b) LIMIT 6) d', actual, expected) INTO wrong;
    IF wrong IS NOT NULL THEN
        RAISE EXCEPTION '%: %', what, wrong;
    END IF;
END $$;

-- In the live view, and now and then in the table. "actual" has %s for either.
CREATE PROCEDURE compare(what text, actual text, expected text) LANGUAGE plpgsql AS $$
BEGIN
    CALL require_same(what || ', live', format(actual, 'r_live'), expected);
    PERFORM wm_flush('events');
    CALL require_same(what || ', flushed', format(actual, 'r_live'), expected);
    IF below(2) = 0 THEN
        PERFORM wm_flush('events', true);
        CALL require_same(what || ', published', format(actual, 'r'), expected);
    END IF;
END $$;

-- About half of the windows end up final, and some events stay in the journal.
CREATE PROCEDURE start(kind text, lost_in integer) LANGUAGE plpgsql AS $$
BEGIN
    CALL fresh($s$allowed_lateness => '150 s'$s$,
               CASE kind WHEN 'gap' THEN $s$gap => '5 s'$s$ WHEN 'size' THEN $s$size => '10 s'$s$
                         ELSE format($s$size => '30 s', %s => '10 s'$s$, kind) END,
               'ts timestamptz, key text, tag integer, value integer, id bigint');
    CREATE TABLE truth (LIKE events, lost boolean);
    CALL feed(0, 300, 150, lost_in, kind <> 'gap');
    COMMIT;
    FOR i IN 1 .. 3 LOOP
        PERFORM wm_flush('events', below(4) = 0);
        COMMIT;
    END LOOP;
    ASSERT (SELECT final_before > t(100) FROM wm_rollups WHERE rollup = 'r'::regclass);
    CALL feed(200, 310, 20, lost_in);
END $$;

CREATE PROCEDURE try(kind text) LANGUAGE plpgsql AS $$
DECLARE
    w text = 'SELECT window_start, window_end, ';
    by_key text = ' GROUP BY window_start, window_end, key';
BEGIN
    CALL start(kind, 25);
    PERFORM wm_alter_rollup('r', query => 'SELECT coalesce(max(value), -1) AS top, key, count(*) AS n,
        count(DISTINCT tag) AS tags, sum(value) AS total, min(key) AS word FROM events GROUP BY key');
    FOR i IN 1 .. 3 LOOP
        CALL compare(kind || ', new aggregates', w || 'key, n, total, top, tags, word FROM %s',
                     w || 'key, count(*), sum(value), CASE WHEN NOT spoiled THEN coalesce(max(value), -1) END,
                     CASE WHEN NOT spoiled THEN count(DISTINCT tag) END, CASE WHEN NOT spoiled THEN min(key) END
                     FROM ' || windowed(kind, 'key') || by_key || ', spoiled');
        COMMIT;
        CALL feed(200, 320, 25);
    END LOOP;

    PERFORM wm_alter_rollup('r', query => 'SELECT key, sum(value) AS total, count(DISTINCT tag) AS tags FROM events GROUP BY key');
    CALL feed(200, 320, 25);
    CALL compare(kind || ', fewer aggregates', w || 'key, total, tags FROM %s',
                 w || 'key, sum(value), CASE WHEN NOT spoiled THEN count(DISTINCT tag) END FROM '
                 || windowed(kind, 'key') || by_key || ', spoiled');
    COMMIT;

    CALL start(kind, 25);
    PERFORM wm_alter_rollup('r', query => 'SELECT tag, key, count(*) AS n, sum(value) AS total FROM events GROUP BY tag, key');
    IF kind = 'gap' THEN
        EXECUTE 'UPDATE truth SET tag = NULL WHERE id IN (SELECT id FROM ' || windowed(kind, 'key') || ' WHERE spoiled)';
    END IF;
    FOR i IN 1 .. 2 LOOP
        IF kind = 'gap' THEN
            CALL compare(kind || ', new key', w || 'key, tag, n, total FROM %s',
                         w || 'key, tag, count(*), sum(value) FROM ' || windowed(kind, 'key, tag') || by_key || ', tag');
        ELSE
            CALL compare(kind || ', new key, totals', w || 'key, sum(n), sum(total) FROM %s' || by_key,
                         w || 'key, count(*), sum(value) FROM ' || windowed(kind, '') || by_key);
            CALL compare(kind || ', new key',
                         w || 'key, tag, n, total FROM %s WHERE NOT EXISTS (SELECT FROM truth WHERE lost AND ts >= window_start AND ts < window_end)',
                         w || 'key, tag, count(*), sum(value) FROM ' || windowed(kind, '') || ' WHERE NOT spoiled' || by_key || ', tag');
        END IF;
        COMMIT;
        CALL feed(200, 320, 25);
    END LOOP;

    CALL start(kind, NULL);
    PERFORM wm_alter_rollup('r', query => 'SELECT key, count(*) AS n, sum(value) AS total FROM events WHERE value > 44 GROUP BY key');
    CALL feed(200, 320, 25);
    CALL compare(kind || ', narrower', w || 'key, n, total FROM %s',
                 w || 'key, count(*), sum(value) FROM ' || windowed(kind, 'key', 'value > 44') || by_key);
    COMMIT;
    PERFORM wm_alter_rollup('r', query => 'SELECT key, tag, count(*) AS n, avg(value) AS mean FROM events GROUP BY key, tag');
    CALL compare(kind || ', wider', w || 'key, tag, n, mean FROM %s',
                 w || 'key, tag, count(*), avg(value) FROM ' || windowed(kind, 'key, tag') || by_key || ', tag');
    COMMIT;
    PERFORM wm_alter_rollup('r', query => 'SELECT tag, count(*) AS n FROM events GROUP BY tag');
    CALL feed(280, 320, 25);
    CALL compare(kind || ', fewer keys', w || 'tag, n FROM %s',
                 w || 'tag, count(*) FROM ' || windowed(kind, 'tag') || ' GROUP BY 1, 2, tag');
    ASSERT NOT EXISTS (SELECT FROM wm_verify('r'));
    ASSERT NOT EXISTS (SELECT FROM wm_dead_letters);
END $$;

CREATE SEQUENCE ids;
CALL try('size');
CALL try('slide');
CALL try('step');
CALL try('gap');

CALL clear();
DROP SCHEMA scratch CASCADE;
