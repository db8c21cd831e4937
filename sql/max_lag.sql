-- max_lag: the clock moves the watermark whenever that closes a window, or makes one final.
\i sql/include/stream.sql
\pset format unaligned
\pset tuples_only on

-- What a flush at each of these readings of the clock does, and when the worker would come back.
CREATE PROCEDURE tick(clocks numeric[], INOUT steps text = '') LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1 .. cardinality(clocks) LOOP
        CALL set_clock(clocks[i]);
        steps := format('%s%s: %s rows, ', steps, clocks[i], wm_flush());
        steps := steps || CASE WHEN pg_current_xact_id_if_assigned() IS NULL THEN 'no write' ELSE 'wrote' END;
        COMMIT;
        PERFORM wm_flush();
        COMMIT;
        SELECT format(E'%s, watermark %s, due at %s\n', steps, seconds(watermark), seconds(due_at)) INTO steps
        FROM wm_catalog.stream_state WHERE stream_id > 0;
    END LOOP;
END $$;

-- A stream without events has no watermark.
CALL fresh($$max_lag => '30 s', allowed_lateness => '100 s'$$);
CALL set_clock(5);
SELECT wm_flush(), watermark FROM totals;
INSERT INTO events VALUES (t(1), 'a', 1);
CALL tick('{5, 39, 41, 139, 140, 1000}');
SELECT seconds(closed_before), seconds(final_before) FROM wm_rollups;
-- The backlog of an outage is late, or too late.
SELECT wm_ingest('events', t(s), 'a', 1) FROM unnest('{2, 50, 500}'::int[]) s;
CALL tick('{1000}');

-- A window that has been published while open still closes, and so does each that overlaps it.
CALL fresh($$max_lag => '30 s'$$, $$size => '20 s', slide => '10 s'$$);
CALL set_clock(5);
CALL play('{1}', force => true);
CALL tick('{40, 45, 50}');

-- A session closes at its present end.
CALL fresh($$max_lag => '30 s', allowed_lateness => '0'$$, $$gap => '10 s'$$);
CALL set_clock(9);
CALL play('{1}', force => true);
CALL play('{8}');
CALL tick('{42, 48}');

-- '0' turns it off.
CALL fresh($$max_lag => '30 s'$$);
CALL set_clock(5);
CALL play('{1}');
SELECT wm_alter_stream('events', max_lag => '0');
CALL tick('{100}');
SELECT refusal($$SELECT wm_alter_stream('events', max_lag => '-1 s')$$);

CALL clear();
DROP SCHEMA scratch CASCADE;
