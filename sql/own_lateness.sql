-- A rollup's own allowed_lateness.
\i sql/include/stream.sql
\pset format unaligned
\pset tuples_only on

CREATE VIEW cuts AS
SELECT string_agg(format('%s %s', rollup, seconds(final_before)), ', ' ORDER BY rollup::text)
FROM wm_rollups WHERE stream = to_regclass('events');
CREATE PROCEDURE settle() LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1 .. 2 LOOP
        PERFORM wm_flush('events');
        COMMIT;
    END LOOP;
END $$;

-- Each rollup judges an event, and forgets, by its own.
CALL fresh($$allowed_lateness => '30 s'$$);
CALL add_rollup('brief', $$size => '10 s', allowed_lateness => '0'$$);
CALL add_rollup('patient', $$size => '10 s', allowed_lateness => '80 s'$$);
CALL play('{5, 45, 75, 100, 76, 46, 6}');
SELECT t, rollups FROM letters;
TABLE cuts;
SELECT r.relid, array_agg(seconds(pane_start) ORDER BY pane_start)
FROM wm_catalog.pane JOIN wm_catalog.rollup r ON r.id = rollup_id
WHERE r.id > 0 GROUP BY 1 ORDER BY r.relid::text;
SELECT rollup, allowed_lateness FROM wm_rollups WHERE stream = 'events'::regclass ORDER BY rollup::text;

-- The stream's setting no longer reaches it.
SELECT wm_alter_stream('events', allowed_lateness => '10 s');
CALL settle();
TABLE cuts;

-- Raising it reopens no window whose state is gone. Those after the last such window open again.
SELECT wm_alter_rollup('brief', allowed_lateness => '1 hour');
SELECT wm_alter_rollup('r', allowed_lateness => '1 hour');
SELECT wm_alter_rollup('r', retention => '0');
CALL play('{77, 85}');
TABLE cuts;
SELECT start, n FROM rows_of('brief');
SELECT wm_alter_rollup('patient', allowed_lateness => '0');
CALL play('{86}');
TABLE cuts;

-- A new rollup backfills, and keeps state, by its own.
CALL add_rollup('recent', $$size => '10 s', allowed_lateness => '55 s'$$);
CALL add_rollup('gradual', $$size => '10 s', allowed_lateness => '55 s', concurrently => true$$);
CALL settle();
CALL play('{47, 7}');
SELECT t, rollups FROM letters WHERE t IN (47, 7);
SELECT start, n FROM rows_of('recent');
SELECT * FROM rows_of('recent') EXCEPT SELECT * FROM rows_of('gradual');
SELECT wm_reset('events');
TABLE cuts;
CALL play('{1, 100}');
CALL settle();
TABLE cuts;

-- An id is remembered for as long as the most patient rollup would count its event.
CALL fresh($$allowed_lateness => '0', id_columns => '{value}'$$);
CALL add_rollup('patient', $$size => '10 s', allowed_lateness => '50 s'$$);
CALL play('{1, 30, 31, 1, 60, 61, 1}', '{1, 2, 3, 1, 4, 5, 1}');
SELECT wm_alter_rollup('patient', allowed_lateness => '1 hour');
CALL play('{1}', '{1}');
SELECT start, n FROM rows_of('patient_live');

-- A stray makes nothing final if it is further ahead than the rollup's own, and than a day.
CALL set_clock(86400 * 100);
CALL fresh($$allowed_lateness => '7 days'$$);
CALL add_rollup('brief', $$size => '10 s', allowed_lateness => '20 s'$$);
INSERT INTO events SELECT t(i / 10.0), 'a', 1 FROM generate_series(0, 1000) i;
CALL play('{259200, 95, 5}');
SELECT t, rollups FROM letters;
TABLE cuts;
SELECT wm_advance('events', t(259200));
CALL play('{95}');
TABLE cuts;

-- max_lag, retention and a trigger on final windows all go by it.
CALL fresh($$max_lag => '10 s'$$, $$size => '10 s', allowed_lateness => '20 s', retention => '1 s'$$);
CREATE TABLE fired (n bigint);
CREATE FUNCTION fire(result r) RETURNS void LANGUAGE sql AS 'INSERT INTO scratch.fired VALUES (result.n)';
SELECT wm_create_trigger('fire', 'r', 'window_end', 'fire', fire_on => 'final', poll_interval => '0');
CALL set_clock(20);
CALL play('{1, 2}');
SELECT seconds(due_at), wm_poll('fire') FROM wm_catalog.stream_state WHERE stream_id > 0;
CALL set_clock(40);
CALL settle();
SELECT wm_poll('fire');
CALL settle();
SELECT n, (SELECT count(*) FROM r) FROM fired;
SELECT wm_drop_trigger('fire');

-- So does a followed change.
CALL set_clock(1000);
CALL fresh($$allowed_lateness => '0', on_change => 'follow'$$);
CALL add_rollup('patient', $$size => '10 s', allowed_lateness => '1 hour'$$);
INSERT INTO events VALUES (t(1), 'a', 1), (t(50), 'a', 1);
CALL settle();
UPDATE events SET value = 7 WHERE ts = t(1);
SELECT r.total, p.total FROM r_live r JOIN patient_live p USING (window_start) WHERE window_start = t(0);
CALL settle();
SELECT r.total, p.total FROM r JOIN patient p USING (window_start);
SELECT reason, rollups FROM letters;
SELECT count(*) FROM wm_verify('patient');

SELECT refusal($$SELECT wm_alter_rollup('r', allowed_lateness => '-1 s')$$);
SELECT refusal($$CALL add_rollup('bad', $w$size => '10 s', allowed_lateness => '-1 s'$w$)$$);

CALL clear();
SET client_min_messages = error;
DROP SCHEMA scratch CASCADE;
