# A writer against a flush that is paused at each of its steps. The writer never waits, is judged
# by the last committed flush, and counts once even though that flush makes its window final.
#
# Times are seconds. The flush takes the watermark to 100, far past the window of the event at 2.

setup
{
	CREATE TABLE events (t bigint, v integer);
	DO $$BEGIN
		PERFORM wm_create_stream('events', 't', delay => '0', allowed_lateness => '0',
			idle_timeout => '0', flush_interval => '0');
		PERFORM wm_create_rollup('sums', 'SELECT count(*) AS n, sum(v) AS total FROM events',
			size => '10 seconds');
	END$$;
	INSERT INTO events VALUES (1, 1), (100, 100);
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE IF EXISTS events, sums CASCADE;
}

session gate
step locked		{ SELECT FROM pg_advisory_lock(hashtext('flush:locked')); }
step probed		{ SELECT FROM pg_advisory_lock(hashtext('flush:probed')); }
step taken_in	{ SELECT FROM pg_advisory_lock(hashtext('flush:taken in')); }
step published	{ SELECT FROM pg_advisory_lock(hashtext('flush:published')); }
step saved		{ SELECT FROM pg_advisory_lock(hashtext('flush:saved')); }
step midway		{ SELECT FROM pg_advisory_lock(1); }
step go			{ SELECT FROM pg_advisory_unlock_all(); }

session flusher
setup			{ SET watermark.wait_points = on; }
step f_begin	{ BEGIN; }
step flush		{ SELECT wm_flush('events'); }
step f_commit	{ COMMIT; }
step f_rollback	{ ROLLBACK; }
step flushes	{ DO $$BEGIN FOR i IN 1..4 LOOP PERFORM wm_flush('events'); COMMIT; END LOOP; END$$; }
step show
{
	SELECT extract(epoch FROM window_start)::int AS start, n, total,
		extract(epoch FROM final_before)::int AS final_before, events_total, too_late_total
	FROM sums, wm_rollups JOIN wm_streams USING (stream) WHERE rollup = 'sums'::regclass ORDER BY 1;
}

session writer
setup			{ SET client_min_messages = warning; }
step w_begin	{ BEGIN; }
step w_snapshot	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM events; }
step ingest		{ SELECT wm_ingest('events', 2, 10); }
step bulk
{
	SELECT wm_ingest_agg('events', 2::bigint, 1) FROM generate_series(1, 2000) i
	WHERE i <> 1001 OR pg_advisory_xact_lock(1) IS NOT NULL;
}
step w_commit	{ COMMIT; }
step w_prepare	{ PREPARE TRANSACTION 'flush_ingest'; }
step w_finish	{ COMMIT PREPARED 'flush_ingest'; }

# The event is on_time at every step, and ends up in the result: n = 2, total = 11.
permutation locked flush ingest go flushes show
permutation probed flush ingest go flushes show
permutation taken_in flush ingest go flushes show
permutation published flush ingest go flushes show
permutation saved flush ingest go flushes show

# The same until the flush commits. From then on it is too_late, also in an older snapshot.
permutation f_begin flush ingest f_commit ingest flushes show
permutation w_snapshot ingest flush ingest w_commit flushes show

# In the middle of a statement too: the first 1,000 events count, and the others are too_late.
permutation midway bulk flush go flushes show

# A flush that rolls back has moved nothing.
permutation f_begin flush ingest f_rollback ingest flushes show

# An open or prepared writer delays final_before, and no result.
permutation w_begin ingest flushes show w_commit flushes show
permutation w_begin ingest w_prepare flushes show w_finish flushes show

# A writer that ends in the middle of the flush that would forget its window.
permutation w_begin ingest flush locked flush w_commit go flushes show
permutation w_begin ingest flush probed flush w_commit go flushes show
permutation w_begin ingest flush taken_in flush w_commit go flushes show
