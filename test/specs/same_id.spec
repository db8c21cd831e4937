# Two transactions with one id behave as under a unique index, and no writer waits for a flush.

setup
{
	CREATE TABLE id_events (ts bigint, id integer);
	DO $$
	BEGIN
		PERFORM wm_create_stream('id_events', 'ts', delay => '0', allowed_lateness => '0',
								 idle_timeout => '0', flush_interval => '0', id_columns => ARRAY['id']);
		PERFORM wm_create_rollup('by_id', 'SELECT count(*) AS n FROM id_events', size => '10 s');
	END $$;
}

teardown
{
	DO $$ BEGIN PERFORM wm_drop_rollup('by_id', drop_table => true), wm_drop_stream('id_events'); END $$;
	DROP TABLE id_events;
}

session a
step a_begin	{ BEGIN; SAVEPOINT s; }
step a_one		{ SELECT wm_ingest('id_events', 1, 1); }
step a_advance	{ SELECT wm_advance('id_events', to_timestamp(100)); }
step a_flush	{ SELECT wm_flush('id_events'); }
step a_undo		{ ROLLBACK TO s; }
step a_commit	{ COMMIT; }

session b
setup			{ SET client_min_messages = warning; }
step b_snapshot	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM by_id_live; }
step b_one		{ SELECT wm_ingest('id_events', 1, 1); }
step b_two		{ SELECT wm_ingest('id_events', 1, 2); }
step b_off		{ SELECT wm_alter_stream('id_events', id_columns => ARRAY[]::name[]); }
step b_commit	{ COMMIT; }
step b_look		{ SELECT n FROM by_id_live; }

permutation a_begin a_one b_two b_one a_commit b_look
permutation a_begin a_one b_one a_undo a_commit b_look

# An old snapshot hides no id.
permutation b_snapshot a_one b_one b_commit b_look

# While a flush forgets the id, and afterwards.
permutation a_one a_advance a_begin a_flush b_one a_commit b_one b_look

# Changing id_columns waits for writers.
permutation a_begin a_one b_off a_commit b_one b_look
