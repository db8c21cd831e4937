# A concurrent backfill against writers and readers. No step waits, and "wrong" is empty throughout:
# a window that shows has all of its rows, each once. At the end none is "missing".

setup
{
	CREATE TABLE events (t bigint, v integer);
	DO $$BEGIN
		PERFORM wm_create_stream('events', 't', delay => '0', idle_timeout => '0', flush_interval => '0');
	END$$;
	INSERT INTO events VALUES (1, 1), (11, 2), (13, 4), (15, 8), (21, 16);
	CREATE VIEW plain AS SELECT to_timestamp(t / 10 * 10) AS window_start, count(*), sum(v) FROM events GROUP BY 1;
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE IF EXISTS events, sums CASCADE;
}

session gate
step read		{ SELECT FROM pg_advisory_lock(hashtext('backfill:read')); }
step taken_in	{ SELECT FROM pg_advisory_lock(hashtext('flush:taken in')); }
step go			{ SELECT FROM pg_advisory_unlock_all(); }
step wrong		{ SELECT window_start, n, total FROM sums_live EXCEPT TABLE plain; }
step missing	{ TABLE plain EXCEPT SELECT window_start, n, total FROM sums; }
step waiting
{
	SELECT backfill_progress, status_detail LIKE '%backfill waits%' AS says_why
	FROM wm_rollups JOIN wm_streams USING (stream);
}

session owner
setup			{ SET watermark.wait_points = on; SET watermark.backfill_rows = 2; }
step o_begin	{ BEGIN; }
step create
{
	SELECT FROM wm_create_rollup('sums', 'SELECT count(*) AS n, sum(v) AS total FROM events',
		size => '10 seconds', concurrently => true);
}
step o_commit	{ COMMIT; }
step flush		{ SELECT FROM wm_flush('events'); }
step finish		{ SELECT sum(wm_flush('events', force => true)) > 0 AS wrote FROM generate_series(1, 12); }

session writer
step begin		{ BEGIN; }
step insert		{ INSERT INTO events VALUES (2, 100), (12, 200), (14, 400), (22, 800); }
step commit		{ COMMIT; }
step rewrite	{ CLUSTER events USING by_value; }
step index		{ CREATE INDEX by_value ON events (v DESC); }

session reader
step snapshot	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM events LIMIT 0; }
step old_view	{ SELECT n, total FROM sums_live; COMMIT; }

# A writer that began before the rollup was there holds the steps back, but not the creation.
permutation begin insert create flush flush waiting insert commit flush wrong finish wrong missing
permutation begin insert o_begin create flush o_commit flush waiting commit finish wrong missing
permutation o_begin create insert begin insert o_commit flush commit finish wrong missing

# One that began later holds nothing back, and may commit after the last step.
permutation create flush begin insert finish commit wrong finish wrong missing

# Rows that commit during a step, on both sides of where it ends.
permutation create taken_in flush insert wrong go wrong finish wrong missing
permutation create read flush insert wrong go wrong finish wrong missing

# Rows may change places.
permutation index create flush insert rewrite finish wrong missing

# A reader goes by the progress that its snapshot sees.
permutation create flush snapshot finish old_view
