# Writers under SERIALIZABLE that overlap and read nothing all commit, as on a plain table. What we
# read and write for them in wm_catalog must not count as a dependency.
#
# The setup makes a new stream for each permutation, so each writer has to load its definition.

setup
{
	CREATE TABLE events (t bigint, sender text);
	DO $$BEGIN
		PERFORM wm_create_stream('events', 't', delay => '0', allowed_lateness => '0',
			idle_timeout => '0', flush_interval => '0', source_column => 'sender');
		PERFORM wm_create_rollup('counts', 'SELECT count(*) AS n FROM events', size => '10 seconds');
		PERFORM wm_create_rollup('visits', 'SELECT count(*) AS n FROM events', gap => '10 seconds');
	END$$;
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE IF EXISTS events, counts, visits CASCADE;
}

session a
setup			{ SET client_min_messages = warning; BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_read		{ SELECT count(*) FROM events; }
step a_insert	{ INSERT INTO events VALUES (101, 'a'); }
step a_ingest	{ SELECT wm_ingest('events', 101, 'a'); }
step a_bad		{ INSERT INTO events VALUES (NULL, 'a'), (9e10, 'a'), (1, 'a'); }
step a_commit	{ COMMIT; }

session b
setup			{ SET client_min_messages = warning; BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_read		{ SELECT count(*) FROM events; }
step b_insert	{ INSERT INTO events VALUES (102, 'b'); }
step b_ingest	{ SELECT wm_ingest_agg('events', 102, 'b') -> 'on_time' AS on_time; }
step b_bad		{ SELECT wm_ingest('events', t, 'b') FROM unnest(ARRAY[NULL, 9e10, 1]) t; }
step b_commit	{ COMMIT; }

session flusher
step advance	{ DO $$BEGIN PERFORM wm_ingest('events', 100, 'c'); PERFORM wm_flush('events'); END$$; }
step show
{
	SELECT (SELECT sum(n) FROM counts_live) AS counted, (SELECT sum(n) FROM visits_live) AS in_sessions,
		(SELECT count(*) FROM wm_dead_letters WHERE stream = 'events'::regclass) AS letters;
}

permutation a_insert b_insert a_commit b_commit show
permutation a_ingest b_ingest b_commit a_commit show

# An invalid, a future and a too_late event each.
permutation advance a_bad b_bad a_commit b_commit show

# A flush in between changes what the writers have read.
permutation a_insert b_insert advance a_ingest b_ingest a_commit b_commit show

# A real conflict is still one, and the loser's event does not count.
permutation a_read b_read a_insert b_insert a_commit b_commit show
