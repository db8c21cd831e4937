# A slow writer holds back a rollup's own final_before, and its event counts in every window that it
# was promised, also beside a partly late one.

setup
{
	CREATE TABLE lagging_events (ts bigint, x int);
	DO $$
	BEGIN
		PERFORM wm_create_stream('lagging_events', 'ts', delay => '0', idle_timeout => '0', flush_interval => '0');
		PERFORM wm_create_rollup('lagging', 'SELECT sum(x) FROM lagging_events', size => '20 s', slide => '10 s',
								 allowed_lateness => '0', count_partly_late => true);
	END $$;
}

teardown
{
	DO $$ BEGIN PERFORM wm_drop_rollup('lagging', drop_table => true), wm_drop_stream('lagging_events'); END $$;
	DROP TABLE lagging_events;
}

session a
step a_ingest	{ BEGIN; SELECT wm_ingest('lagging_events', 1, 1); }
step a_commit	{ COMMIT; }

session b
step b_ingest	{ INSERT INTO lagging_events VALUES (2, 10), (15, 0); }
step b_late		{ SELECT wm_ingest('lagging_events', 3, 100); }
step b_flush	{ DO $$ BEGIN PERFORM wm_flush('lagging_events'); END $$; }
step b_look
{
	SELECT extract(epoch FROM window_end)::int AS "end", sum, (final_before >= window_end) IS TRUE AS final
	FROM lagging_live, wm_rollups WHERE rollup = 'lagging'::regclass ORDER BY 1;
}

# The first window is not final until the writer has ended, and its revision has the partly late event too.
permutation a_ingest b_ingest b_flush b_late b_flush b_flush b_look a_commit b_look b_flush b_look b_late b_flush b_look
