# A stack stays equal to its query over the rows beneath, whoever writes, flushes or reads meanwhile.
# Only max_lag closes windows here, and publish_every publishes the open ones.

setup
{
	CREATE TABLE piled_events (ts bigint, x int);
	DO $$
	BEGIN
		PERFORM wm_create_stream('piled_events', 'ts', delay => '1 day', allowed_lateness => '0', idle_timeout => '0',
								 flush_interval => '0', max_lag => '10 s');
		PERFORM wm_create_rollup('piled_10', 'SELECT sum(x) AS x FROM piled_events', size => '10 s',
								 retention => '1 s', publish_every => '1 s');
		PERFORM wm_create_rollup('piled_30', 'SELECT sum(x) AS x FROM piled_10', size => '30 s', publish_every => '1 s');
	END $$;
	CREATE PROCEDURE piled_flush(clock int) LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM set_config('watermark.fixed_clock', to_timestamp(clock)::text, true), wm_flush('piled_events');
	END $$;
	INSERT INTO piled_events VALUES (1, 1), (11, 2);
}

teardown
{
	DO $$ BEGIN PERFORM wm_drop_stream('piled_events', cascade => true); END $$;
	DROP TABLE IF EXISTS piled_60;
	DROP TABLE piled_30, piled_10, piled_events;
	DROP PROCEDURE piled_flush;
}

session a
step a_begin	{ BEGIN; }
step a_snapshot	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT x FROM piled_30_live; }
step a_read		{ SELECT x FROM piled_30_live; }
step a_ingest	{ INSERT INTO piled_events VALUES (12, 10); }
step a_edit		{ UPDATE piled_10 SET x = x + 100 WHERE window_start = 'epoch'; }
step a_stack
{
	DO $$ BEGIN PERFORM wm_create_rollup('piled_60', 'SELECT sum(x) AS x FROM piled_30', size => '60 s'); END $$;
}
step a_commit	{ COMMIT; }
step a_rollback	{ ROLLBACK; }

session b
step b_begin	{ BEGIN; }
step b_ingest	{ INSERT INTO piled_events VALUES (21, 4); }
step b_early	{ CALL piled_flush(15); }
step b_soon		{ CALL piled_flush(17); }
step b_late		{ CALL piled_flush(100); }
step b_commit	{ COMMIT; }
step b_top		{ SELECT x FROM piled_60; }
step b_look
{
	SELECT (SELECT sum(x) FROM piled_10) AS beneath, (SELECT x FROM piled_30) AS above, x AS live,
		(closed_before >= window_end) IS TRUE AS closed, (final_before >= window_end) IS TRUE AS final
	FROM piled_30_live, wm_rollups WHERE rollup = 'piled_30'::regclass;
}

# A slow writer keeps the window above from becoming final, and so the rows beneath from retention.
permutation b_early b_look a_begin a_ingest b_late b_late b_late b_look a_commit b_look b_late b_late b_late b_look

# An old snapshot still sees the rows beneath that retention has deleted, and counts none twice.
permutation b_early a_ingest a_snapshot b_ingest b_late b_late b_late b_look a_read a_commit a_read

# A row beneath is changed by hand while a flush is open, and the other way round.
permutation b_early b_ingest b_begin b_soon a_edit b_commit b_look b_late b_look
permutation b_early b_ingest a_begin a_edit b_soon a_commit b_look b_late b_look
permutation b_early b_ingest a_begin a_edit b_soon a_rollback b_look

# A level is added while a flush is open, and the other way round.
permutation b_ingest b_begin b_early a_stack b_commit b_late b_top
permutation b_ingest a_begin a_stack b_late a_commit b_top
