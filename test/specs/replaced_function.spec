# No writer counts a row with a former function in windows that a refresh has made clean.

setup
{
	CREATE TABLE events (t bigint, v integer);
	CREATE FUNCTION price(integer) RETURNS integer IMMUTABLE RETURN $1;
	DO $$BEGIN
		PERFORM wm_create_stream('events', 't', flush_interval => '0', on_change => 'follow');
		PERFORM wm_create_rollup('bill', 'SELECT sum(price(v)) AS total FROM events',
			size => '10 seconds');
	END$$;
	INSERT INTO events VALUES (1, 1);
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE events, bill CASCADE;
	DROP FUNCTION price;
}

session writer
step w_begin	{ BEGIN; }
step insert		{ INSERT INTO events VALUES (2, 5); }
step w_commit	{ COMMIT; }
step delete		{ DELETE FROM events WHERE v = 5; }
step compare	{ SELECT total, (SELECT sum(price(v)) FROM events) AS expected FROM bill_live; }

session owner
setup			{ SET client_min_messages = error; }
step o_begin	{ BEGIN; }
step replace	{ CREATE OR REPLACE FUNCTION price(integer) RETURNS integer IMMUTABLE RETURN $1 * 100; }
step refresh	{ SELECT FROM wm_refresh('bill', '-infinity', 'infinity'); }
step o_commit	{ COMMIT; }

permutation o_begin replace refresh insert o_commit delete compare
permutation w_begin insert replace w_commit refresh delete compare
