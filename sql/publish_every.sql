-- publish_every: changed open windows are also published by the clock.
\i sql/include/stream.sql
\pset format unaligned
\pset tuples_only on

-- What a flush at that reading of the clock does, after these events, and when the worker would come back.
CREATE PROCEDURE tick(clock numeric, times numeric[] = '{}', INOUT step text = '') LANGUAGE plpgsql AS $$
BEGIN
    CALL set_clock(clock);
    INSERT INTO events SELECT t(s), 'a', 1 FROM unnest(times) s;
    COMMIT;
    step := wm_flush('events') || ' rows, ';
    step := step || CASE WHEN pg_current_xact_id_if_assigned() IS NULL THEN 'no write' ELSE 'wrote' END;
    COMMIT;
    PERFORM wm_flush('events');
    SELECT format('%s, due at %s: %s', step, seconds(due_at), ARRAY(SELECT (start, "end", n, revision) FROM rows_of('r')))
    INTO step FROM wm_catalog.stream_state WHERE stream_id > 0;
END $$;

CALL fresh(windows => $$size => '100 s', publish_every => '10 s'$$);
CALL add_rollup('plain', $$size => '100 s'$$);
CALL tick(3, '{1}');
CALL tick(5, '{2}');
CALL tick(12);
CALL tick(13);
CALL tick(60);
CALL tick(95, '{3}');
SELECT count(*) FROM plain;
-- A window that closes does not wait for it.
CALL tick(101, '{4, 100}');
-- Nor does a clock that has been put back hold it up.
CALL tick(500, '{101}');
CALL tick(110, '{102}');
-- It can be changed, and '0' turns it off.
CALL tick(111, '{103}');
SELECT wm_alter_rollup('r', publish_every => '2 s');
CALL tick(112);
SELECT wm_alter_rollup('r', publish_every => '0');
CALL tick(150, '{104}');

-- A session that grows replaces its row.
CALL fresh(windows => $$gap => '100 s', publish_every => '10 s'$$);
CALL tick(3, '{1}');
CALL tick(13, '{12}');

-- A trigger on closed windows still fires once, when the window closes.
CALL fresh(windows => $$size => '100 s', publish_every => '1 s'$$);
CREATE TABLE fired (n bigint);
CREATE FUNCTION fire(result r) RETURNS void LANGUAGE sql AS 'INSERT INTO scratch.fired VALUES (result.n)';
SELECT wm_create_trigger('fire', 'r', 'window_end', 'fire', fire_on => 'closed', poll_interval => '0');
CALL tick(3, '{1, 2}');
SELECT wm_poll('fire');
CALL tick(103, '{100}');
SELECT wm_poll('fire');
TABLE fired;
SELECT wm_drop_trigger('fire');

SELECT refusal($$SELECT wm_alter_rollup('r', publish_every => '-1 s')$$);
SELECT refusal($$CALL add_rollup('bad', $w$size => '10 s', publish_every => NULL$w$)$$);

CALL clear();
SET client_min_messages = error;
DROP SCHEMA scratch CASCADE;
