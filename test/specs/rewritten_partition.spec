# A backfill or a refresh that waits for the rewrite of a partition still sees all of its rows.

setup
{
	CREATE TABLE events (t bigint) PARTITION BY RANGE (t);
	CREATE UNLOGGED TABLE early PARTITION OF events FOR VALUES FROM (0) TO (10);
	CREATE TABLE late PARTITION OF events FOR VALUES FROM (10) TO (20);
	INSERT INTO events VALUES (1), (2), (11);
	DO $$BEGIN
		PERFORM wm_create_stream('events', 't', flush_interval => '0');
		PERFORM wm_create_rollup('old', 'SELECT count(*) AS n FROM events', size => '1 hour', backfill => false);
	END$$;
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE IF EXISTS events, old, new CASCADE;
}

session rewriter
setup		{ BEGIN; }
step rewrite	{ ALTER TABLE early SET LOGGED; }
step commit	{ COMMIT; }

session reader
step backfill	{ SELECT wm_create_rollup('new', 'SELECT count(*) AS n FROM events', size => '1 hour'); }
step refresh	{ SELECT wm_refresh('old', '-infinity', 'infinity'); }
step new	{ SELECT n FROM new; }
step old	{ SELECT n FROM old; }

permutation rewrite backfill commit new
permutation rewrite refresh commit old
