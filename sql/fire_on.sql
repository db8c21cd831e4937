-- Triggers that fire once on a rollup's windows.
\i sql/include/stream.sql
\i sql/include/firing.sql
\pset format unaligned
\pset tuples_only on

-- A forced row of an open window waits. Once it closes it fires, although no flush writes it again.
CALL watched($$allowed_lateness => '30 s'$$);
CALL send('a', '{1, 2}', force => true);
CALL send('z', '{10}');
-- A revision does not fire, and a group that first appears late does.
CALL send('a', '{3}');
CALL send(NULL, '{4}');
-- 'final' gets the settled figures.
CALL send('z', '{40}');
-- Nothing fires again after a refresh, also of rows that were deleted.
DELETE FROM r;
SELECT wm_refresh('r', t(0), t(50));
CALL fire();
-- A group that a refresh adds to a final window fires.
CALL send('new', '{5}');
SELECT wm_refresh('r', t(0), t(10));
CALL fire();
SELECT trigger_name, fire_on, seconds(watermark), delivered_total, below_watermark_total, status
FROM wm_triggers ORDER BY 1;
SELECT count(*) FROM regexp_matches(wm_definitions(), 'fire_on => ''(closed|final)''', 'g');
-- With nothing to do, a poll takes no transaction id.
SELECT wm_poll(), pg_current_xact_id_if_assigned() IS NULL;
-- After a rewind, a new group waits until its window closes again.
SELECT wm_rewind('events', t(12));
CALL send('z', '{11}');
CALL send('b', '{12}', force => true);
CALL send('z', '{41}');
-- Rebuilding a stream fires only what is new.
SELECT wm_reset('events');
SELECT wm_refresh('r', t(0), t(60));
CALL send('z', '{50}');
-- Rows put in by hand fire like others.
INSERT INTO r VALUES (t(-20), t(-10), 'old', 7, 7, 1, 0);
CALL fire();

-- Hopping and cumulative windows.
CALL watched($$allowed_lateness => '10 s'$$, $$size => '20 s', slide => '10 s'$$);
CALL send('a', '{1, 11, 21}', force => true);
CALL watched($$allowed_lateness => '10 s'$$, $$size => '30 s', step => '10 s'$$);
CALL send('a', '{1, 11, 21}', force => true);

-- A session's forced row does not fire once the session has outgrown it.
CALL watched($$allowed_lateness => '100 s'$$, $$gap => '10 s'$$);
CALL send('a', '{0}', force => true);
CALL send('a', '{8, 16}');
CALL send('z', '{30}');
-- One that overlaps a session that has fired does not fire. One that only touches it does.
CALL send('a', '{-5}');
CALL send('b', '{0, 10}');
CALL send('b', '{5}');
CALL send('b', '{20}');
CALL send('z', '{200}');

-- Retention waits for each trigger, and goes on when it has fired, or is dropped.
CALL watched($$allowed_lateness => '0'$$, $$size => '10 s', retention => '1 s'$$);
CALL play('{1, 11, 100, 101}');
SELECT count(*), wm_poll('closed') FROM r;
SELECT wm_flush(), count(*) FROM r;
CALL fire();
SELECT wm_flush();
SELECT count(*) FROM r;
CALL play('{200, 201}');
SELECT wm_drop_trigger(trigger_name), (SELECT count(*) FROM r) FROM wm_triggers;
SELECT wm_flush();
SELECT count(*), (SELECT count(*) FROM wm_catalog.trigger_due) FROM r;

-- A trigger that is made later fires from start_at, poll_limit rows at a time.
CALL fresh();
INSERT INTO events SELECT t(s), k, 1 FROM generate_series(0, 30, 10) s, unnest('{a, b, c}'::text[]) k;
SELECT wm_flush();
CALL watch('closed', ', start_at => t(20), poll_limit => 2');
BEGIN;
SELECT wm_poll();
ROLLBACK;
SELECT wm_poll() FROM generate_series(1, 4);
CALL fire();

-- So too within one transaction, and within one large window.
CALL watched();
SELECT wm_drop_trigger(trigger_name) FROM wm_triggers;
BEGIN;
CALL watch('closed', ', poll_limit => 1100');
INSERT INTO events SELECT t(s / 2500 * 10), s, 1 FROM generate_series(0, 2500) s;
SELECT wm_flush();
SELECT wm_poll();
COMMIT;
SELECT wm_poll() FROM generate_series(1, 3);
SELECT count(*), count(DISTINCT result) FROM calls;

-- A group fires when it first passes HAVING, and not when it passes again.
CALL watched();
SELECT wm_drop_trigger('final'), wm_drop_rollup('r');
SELECT status, status_detail FROM wm_triggers;
SELECT wm_create_rollup('r', 'SELECT key, count(*) AS n, sum(value) AS total FROM events GROUP BY key
                              HAVING count(*) % 2 = 0', size => '10 s');
CALL send('a', '{1, 10}');
CALL send('a', '{2}');
CALL send('a', '{3}');
CALL send('a', '{4}');

-- Equal keys are one group, however they are spelled.
CALL watched(columns => 'ts timestamptz, key interval, value integer');
INSERT INTO events VALUES (t(1), '1 day', 1), (t(10), '0', 1);
CALL fire();
UPDATE events SET key = '24 hours' WHERE ts = t(1);
SELECT wm_refresh('r', t(0), t(10));
CALL fire();

-- An outdated row waits while its result is withheld.
CALL watched();
ALTER TABLE r ADD CONSTRAINT few CHECK (n < 2);
CALL send('a', '{1}', force => true);
CALL send('a', '{2, 10}');
ALTER TABLE r DROP CONSTRAINT few;
SELECT wm_redrive();
CALL fire();

-- So does a group of a stack, while a result that it is made of is withheld at any level beneath.
CREATE PROCEDURE stacked(keys text) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM wm_drop_trigger(trigger_name) FROM wm_triggers;
    CALL fresh($s$allowed_lateness => '0'$s$, NULL);
    CALL add_rollup('low', $s$size => '2 s'$s$);
    ALTER TABLE low ADD CONSTRAINT few CHECK (n < 2);
    PERFORM wm_create_rollup('middle', 'SELECT sum(n) AS n, key AS name FROM low GROUP BY key', size => '4 s');
    PERFORM wm_create_rollup('r', format('SELECT %s AS key, sum(n) AS n FROM middle GROUP BY 1', keys), size => '8 s');
    CALL watch('final');
    INSERT INTO events VALUES (t(1), 'a', 1), (t(3), 'a', 1), (t(3), 'a', 1), (t(1), 'b', 1);
END $$;
CALL stacked('name');
CALL send('a', '{9, 16}');
CALL fire();
SELECT status FROM wm_triggers;
SELECT wm_poll(), pg_current_xact_id_if_assigned() IS NULL;
SELECT refusal($$SELECT wm_alter_rollup('r', query => 'SELECT sum(n) AS n FROM middle')$$);
ALTER TABLE low DROP CONSTRAINT few;
SELECT wm_redrive();
CALL fire();

-- Where the keys do not tell, the whole window waits. Discarding the result ends that too.
CALL stacked('upper(name)');
CALL send('a', '{9, 16}');
SELECT wm_discard(array_agg(id)) FROM wm_dead_letters;
CALL fire();

-- TRUNCATE forgets a withheld result. The rows that lacked it wait for the flush that mends them.
CALL stacked('name');
CALL send('a', '{9, 16}');
TRUNCATE low;
SELECT wm_poll();
SELECT status_detail FROM wm_triggers;
CALL send('a', '{24}');
SELECT status FROM wm_triggers;
CALL stacked('name');
ALTER TABLE low DROP CONSTRAINT few;
ALTER TABLE middle ADD CONSTRAINT few CHECK (n < 2);
CALL send('a', '{5, 16}');
TRUNCATE middle;
SELECT wm_poll();
CALL fire();
ALTER TABLE middle DROP CONSTRAINT few;
SELECT wm_redrive();
CALL fire();

-- Retention gives up no result for which a trigger or a level above is waiting.
CALL stacked('name');
SELECT count(wm_alter_rollup(rollup, retention => '1 s')) FROM wm_rollups;
CALL send('a', '{40}');
ALTER TABLE low DROP CONSTRAINT few;
SELECT wm_redrive(), wm_poll();
CALL fire();
SELECT (SELECT count(*) FROM low) + (SELECT count(*) FROM middle) + (SELECT count(*) FROM r) AS kept;
CALL watched($$allowed_lateness => '0'$$, $$size => '10 s', retention => '1 s'$$);
ALTER TABLE r ADD CONSTRAINT few CHECK (n < 2);
CALL send('a', '{1, 2, 40}');
CALL fire();
ALTER TABLE r DROP CONSTRAINT few;
SELECT wm_redrive();
CALL fire();

-- The rows of a rollup whose flush fails wait too, while the others move the watermark.
CALL watched();
CALL add_rollup('other');
CALL send('a', '{1}', force => true);
CREATE RULE noisy AS ON UPDATE TO r DO ALSO NOTIFY r;
SET client_min_messages = error;
CALL send('a', '{2, 10}');
SET client_min_messages = warning;
SELECT status, status_detail FROM wm_triggers WHERE trigger_name = 'closed';
DROP RULE noisy ON r;
CALL fire();

-- A failure is set aside, becomes a dead letter, and is redriven or erased.
CALL watched();
SET test.bad = 'x,y';
INSERT INTO events VALUES (t(1), 'x', 1), (t(1), 'y', 1);
CALL send('a', '{1, 10}');
SELECT status FROM wm_triggers WHERE trigger_name = 'closed';
CALL set_clock(86500);
CALL send('x', '{2}');
CALL set_clock(86600);
CALL send('y', '{11, 20}');
CALL set_clock(86700);
CALL fire();
SELECT reason, event ->> 'key', event ->> 'n' FROM wm_dead_letters ORDER BY 2;
SELECT wm_erase('events', '{"key": "y"}');
SELECT count(*), (SELECT count(*) FROM wm_catalog.trigger_retry) FROM wm_dead_letters;
RESET test.bad;
SELECT wm_redrive();
CALL fire();

-- The groups of a stack do not fire again when a key beneath changes its meaning.
CALL stacked('name');
ALTER TABLE low DROP CONSTRAINT few;
CALL send('a', '{9}');
SELECT wm_alter_rollup('middle', query => 'SELECT sum(n) AS n, upper(key) AS name FROM low GROUP BY 2');
CALL fire();
SELECT wm_alter_rollup('low', query => $$SELECT key || '2' AS key, count(*) AS n FROM events GROUP BY 1$$);
CALL send('a', '{17}');

-- A new aggregate or new keys fire nothing again. What is due fires first, under the old keys.
CALL watched();
INSERT INTO events VALUES (t(1), 'a', 1), (t(1), 'a', 2), (t(10), 'a', 1), (t(10), 'a', 2);
CALL fire();
SELECT wm_alter_rollup('r', query => 'SELECT key, count(*) AS n, max(value) FROM events GROUP BY key');
CALL fire();
INSERT INTO events VALUES (t(2), 'b', 1), (t(2), 'b', 2);
SELECT wm_alter_rollup('r', query => 'SELECT key, value, count(*) AS n FROM events GROUP BY key, value');
CALL fire();
CALL send('a', '{3, 20}');
SELECT wm_alter_rollup('r', query => 'SELECT count(*) AS n FROM events');
ALTER TABLE r RENAME window_end TO until;
SELECT wm_alter_trigger('closed', lookback => '0', time_zone => 'Asia/Tokyo', key_columns => '{}');
CALL send('a', '{4}');
ALTER TABLE r RENAME until TO window_end;
CALL send('a', '{30}');

-- Nor does a group that had no row while a key came and went.
CALL watched($$on_change => 'follow'$$);
CALL send('a', '{1, 10}');
DELETE FROM events WHERE ts = t(1);
SELECT wm_alter_rollup('r', query => 'SELECT key, value, count(*) AS n FROM events GROUP BY key, value');
SELECT wm_alter_rollup('r', query => 'SELECT key, count(*) AS n FROM events GROUP BY key');
CALL send('a', '{2}');
-- But a late group of another key does, even if an old one had its value.
DELETE FROM events WHERE ts = t(2);
SELECT wm_alter_rollup('r', query => 'SELECT lower(key) AS lower, count(*) AS n FROM events GROUP BY 1');
CALL send('A', '{3}');

-- Nor does a window that retention had deleted by then, and that a refresh brings back.
CALL watched($$allowed_lateness => '0'$$);
SELECT wm_alter_rollup('r', retention => '1 s');
INSERT INTO events VALUES (t(1), 'a', 1), (t(25), 'a', 1);
CALL fire();
CALL fire();
SELECT wm_alter_rollup('r', query => 'SELECT key, value, count(*) AS n FROM events GROUP BY key, value');
SELECT wm_refresh('r', t(0), t(10));
CALL fire();
SELECT reason, seconds(event_time) FROM wm_dead_letters;
CALL send('a', '{30}');

-- The notes of a trigger that nobody polls stay few.
CALL watched();
DO $$
BEGIN
    FOR i IN 1..140 LOOP
        PERFORM wm_ingest('events', t(i * 20), 'a', 1), wm_flush();
        COMMIT;
    END LOOP;
END $$;
SELECT count(*) < 50 FROM wm_catalog.trigger_due;
SELECT wm_poll();

-- Past 100,000 rows, final windows are forgotten. A row there that may be new is left to the user.
CREATE PROCEDURE crowd() LANGUAGE sql
AS 'UPDATE wm_catalog.trigger_watermark SET remembered = remembered + 100000, unswept = 100000';
CALL watched($$allowed_lateness => '10 s'$$);
SELECT wm_drop_trigger('final');
CALL send('a', '{1, 10}');
CALL crowd();
CALL send('a', '{20}');
SELECT seconds(first_time), entries FROM wm_catalog.trigger_delivered;
CALL send('b', '{2}');
SELECT wm_refresh('r', t(0), t(20));
CALL fire();
SELECT reason, event ->> 'key', detail FROM wm_dead_letters WHERE trigger_name = 'closed';
SELECT wm_redrive();
CALL fire();
-- So is one that was written twice before any poll.
CALL send('c', '{3}');
SELECT wm_refresh('r', t(0), t(10));
SELECT wm_refresh('r', t(0), t(10));
CALL fire();
SELECT reason, event ->> 'key', event ->> 'revision' FROM wm_dead_letters WHERE trigger_name = 'closed';

-- A session that has fired and grows on is not forgotten.
CALL watched($$allowed_lateness => '20 s'$$, $$gap => '10 s'$$);
SELECT wm_drop_trigger('final');
CALL send('a', '{0}');
CALL send('b', '{12}');
CALL crowd();
CALL send('a', '{9, 18, 27, 35}');
SELECT seconds(floor) FROM wm_catalog.trigger_watermark;
CALL send('b', '{50}');

-- Refusals.
SELECT refusals($$SELECT wm_create_trigger('t', handler => 'on_closed', %s)$$,
    $$source => 'r', time_column => 'window_end', fire_on => 'open'$$,
    $$source => 'r', time_column => 'window_end', fire_on => NULL$$,
    $$source => 'r', time_column => 'window_start', fire_on => 'closed'$$,
    $$source => 'r_live', time_column => 'window_end', fire_on => 'closed'$$,
    $$source => 'r', time_column => 'window_end', fire_on => 'final', key_columns => '{key}'$$);
SELECT refusal($$SELECT wm_alter_trigger('closed', key_columns => '{key}')$$);

-- Whoever forgets fire_on is told.
BEGIN;
SET LOCAL client_min_messages = notice;
SELECT wm_create_trigger('forgot', 'r', 'window_start', handler => 'on_closed');
ROLLBACK;

-- A reader's trigger gets the rows that its policies allow, and needs no right on the stream.
CALL watched();
SELECT wm_drop_trigger(trigger_name) FROM wm_triggers;
CREATE ROLE regress_tenant;
GRANT ALL ON SCHEMA scratch TO regress_tenant;
GRANT ALL ON calls, calls_id_seq TO regress_tenant;
ALTER TABLE r ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON r USING (key = 'a');
DROP FUNCTION on_closed;
SET ROLE regress_tenant;
SELECT refusal($$CALL watch('closed')$$);
RESET ROLE;
GRANT SELECT ON r TO regress_tenant;
SET ROLE regress_tenant;
CALL watch('closed');
RESET ROLE;
INSERT INTO events VALUES (t(1), 'b', 1);
CALL send('a', '{1, 10}');
DROP OWNED BY regress_tenant;
DROP ROLE regress_tenant;

CALL clear();
DROP SCHEMA scratch CASCADE;
