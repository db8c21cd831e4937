# A poll of a stack reads a withheld result by the keys that it was withheld under.

setup
{
	CREATE TABLE events (t bigint, k text, v text);
	CREATE TABLE fired (k text, n numeric);
	DO $$BEGIN
		PERFORM wm_create_stream('events', 't', delay => '0', flush_interval => '0');
		PERFORM wm_create_rollup('low', 'SELECT v, k, count(*) AS n FROM events GROUP BY v, k', size => '2 s');
		PERFORM wm_create_rollup('top', 'SELECT k, sum(n) AS n FROM low GROUP BY k', size => '8 s');
		CREATE FUNCTION note(r top) RETURNS void LANGUAGE sql AS 'INSERT INTO fired VALUES (r.k, r.n)';
		PERFORM wm_create_trigger('note', 'top', 'window_end', 'note', fire_on => 'closed', poll_interval => '0');
		ALTER TABLE low ADD CONSTRAINT few CHECK (n < 2);
	END$$;
	INSERT INTO events VALUES (1, 'a', 'x'), (3, 'a', 'x'), (3, 'a', 'x'), (9, 'a', 'x');
}
setup
{
	SET client_min_messages = error;
	SELECT FROM wm_flush('events');
}

teardown
{
	SELECT FROM wm_drop_trigger('note');
	DROP TABLE events, low, top, fired CASCADE;
}

session definer
setup			{ ALTER TABLE low DROP CONSTRAINT few; BEGIN; }
step redrive	{ SELECT wm_redrive(); }
step drop_key	{ SELECT FROM wm_alter_rollup('low', query => 'SELECT k, count(*) AS n FROM events GROUP BY k'); }
step commit		{ COMMIT; }

session poller
step poll		{ SELECT wm_poll('note'); }
step fired		{ TABLE fired; }

permutation redrive drop_key poll commit fired
