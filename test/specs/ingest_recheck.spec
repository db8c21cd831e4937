# After a concurrent update, PostgreSQL evaluates a row's subqueries again. wm_ingest_agg must not
# count their rows twice.

setup
{
	CREATE TABLE recheck_events (ts bigint);
	CREATE TABLE recheck_batches AS SELECT ARRAY[1, 2] AS times, NULL::jsonb AS verdicts;
	DO $$
	BEGIN
		PERFORM wm_create_stream('recheck_events', 'ts', flush_interval => '0');
		PERFORM wm_create_rollup('recheck', 'SELECT count(*) AS n FROM recheck_events', size => '10 s');
	END $$;
}

teardown
{
	DO $$ BEGIN PERFORM wm_drop_rollup('recheck', drop_table => true), wm_drop_stream('recheck_events'); END $$;
	DROP TABLE recheck_events, recheck_batches;
}

session a
step a_update	{ BEGIN; UPDATE recheck_batches SET verdicts = NULL; }
step a_commit	{ COMMIT; }

session b
step b_ingest
{
	UPDATE recheck_batches SET verdicts = (SELECT wm_ingest_agg('recheck_events', ts) FROM unnest(times) ts);
}
step b_look		{ SELECT n FROM recheck_live; }

permutation a_update b_ingest a_commit b_ingest b_look
