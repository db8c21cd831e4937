-- count_partly_late: an event counts in those of its windows that are not final.
\i sql/include/stream.sql
\pset format unaligned
\pset tuples_only on

CREATE FUNCTION totals_of(relation regclass) RETURNS text LANGUAGE sql
RETURN (SELECT string_agg(format('%s..%s=%s', start, "end", total), ' ') FROM rows_of(relation));
CREATE PROCEDURE hopping(settings text = '') LANGUAGE plpgsql AS $$
BEGIN
    CALL fresh($s$allowed_lateness => '0'$s$ || settings, $s$size => '30 s', slide => '10 s', count_partly_late => true$s$);
    INSERT INTO events VALUES (t(1), 'a', 1), (t(15), 'a', 10), (t(25), 'a', 100);
    COMMIT;
    PERFORM wm_flush('events');
END $$;

-- The windows that end at 10 and 20 are final. The others count the event, in the live view at once.
CALL hopping();
INSERT INTO events VALUES (t(2), 'a', 1000);
SELECT totals_of('r_live');
CALL play('{-5, 40, 12, 22}', '{1, 0, 1, 10000}');
SELECT totals_of('r'), max(revision) FROM r;
SELECT late, too_late FROM totals;

-- A cumulative window.
CALL fresh($$allowed_lateness => '0'$$, $$size => '30 s', step => '10 s', count_partly_late => true$$);
CALL play('{1, 25, 2, 30, 3}', '{1, 10, 100, 0, 1000}');
SELECT totals_of('r');

-- A final window that lacks a stored row says so in wm_verify, is not complete, and can be refreshed.
CALL hopping();
INSERT INTO events VALUES (t(2), 'a', 1000);
SELECT wm_flush('events');
SELECT seconds(window_end), problem FROM wm_verify('r');
SELECT wm_alter_rollup('r', query => 'SELECT key, count(*) AS n, sum(value) AS total, max(value) FROM events GROUP BY key');
SELECT seconds(window_end), total, max FROM r_live ORDER BY 1;
SELECT wm_refresh('r', '-infinity', 'infinity');
SELECT totals_of('r_live'), (SELECT count(*) FROM wm_verify('r'));

-- Its id is remembered until its last window is final, and a rewind does not reopen that.
CALL hopping($$, id_columns => '{value}'$$);
CALL play('{3, 26, 3, 30, 31, 3}', '{7, 0, 7, -1, -2, 7}');
SELECT wm_rewind('events', t(0));
CALL play('{3}', '{7}');
SELECT totals_of('r_live');

-- A redrive counts it in the windows that a longer allowed_lateness has opened.
CALL hopping();
CALL play('{500, 501, 22, 45}', '{0, 0, 1000, 5}');
SELECT wm_alter_stream('events', allowed_lateness => '1 hour');
SELECT wm_redrive();
SELECT totals_of('r_live');

-- A change reaches the windows that are not final, and is a dead letter for the others.
CALL hopping($$, on_change => 'follow'$$);
UPDATE events SET value = 2 WHERE ts = t(1);
SELECT totals_of('r_live');
SELECT wm_flush('events');
DELETE FROM events WHERE ts = t(1);
SELECT wm_flush('events', force => true);
SELECT totals_of('r');
SELECT reason, detail FROM wm_dead_letters WHERE stream = 'events'::regclass ORDER BY id;
SELECT wm_refresh('r', '-infinity', 'infinity');
SELECT totals_of('r'), (SELECT count(*) FROM letters), (SELECT count(*) FROM wm_verify('r'));

-- One that came in time reaches them all, although some are final by the next flush.
CALL hopping($$, on_change => 'follow'$$);
SELECT FROM wm_alter_stream('events', allowed_lateness => '20 s');
INSERT INTO events VALUES (t(45), 'a', 0);
SELECT FROM wm_flush('events');
UPDATE events SET value = 300 WHERE ts = t(25);
SELECT FROM wm_alter_stream('events', allowed_lateness => '0');
SELECT FROM wm_flush('events', force => true);
SELECT totals_of('r'), (SELECT count(*) FROM letters);

-- Deleting a row that is a dead letter changes no window, even if some would take it by now.
CALL hopping($$, on_change => 'follow'$$);
INSERT INTO events VALUES (t(-95), 'a', 1);
SELECT wm_rewind('events', t(-85));
DELETE FROM events WHERE ts = t(-95);
SELECT FROM wm_flush('events');
SELECT totals_of('r_live'), (SELECT count(*) FROM letters);

-- A window of imported history keeps the whole event out.
CALL fresh($$allowed_lateness => '0'$$, $$size => '30 s', slide => '10 s', count_partly_late => true$$);
SELECT wm_advance('events', t(20));
INSERT INTO r (window_start, window_end, key, n, total, revision, flush_id) VALUES (t(-20), t(10), 'a', 5, 5, 1, 0);
CALL play('{1, 11}');

SELECT refusals($$CALL add_rollup('bad', $w$%s, count_partly_late => true$w$)$$, $$size => '10 s'$$, $$gap => '10 s'$$);
SELECT wm_create_rollup('r', query, size => '30 s', slide => '10 s', if_not_exists => true)
FROM wm_rollups WHERE rollup = 'r'::regclass;

CALL clear();
SET client_min_messages = error;
DROP SCHEMA scratch CASCADE;
