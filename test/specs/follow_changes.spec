# Followed changes beside other writers, flushes, redrives and old snapshots. No step may wait.

setup
{
	CREATE TABLE e (id int, ts timestamptz, x int);
	SELECT wm_create_stream('e', 'ts', flush_interval => '0', on_change => 'follow');
	CREATE INDEX ON e (ts);
	SELECT wm_create_rollup('sums', 'SELECT count(*) AS n, sum(x) FROM e', size => '1 day');
	SELECT wm_create_rollup('tops', 'SELECT max(x) FROM e', size => '1 day');
	INSERT INTO e SELECT i, '2024-01-01 12:00Z', i FROM generate_series(1, 3) i;
	SELECT wm_flush('e');
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE e, sums, tops CASCADE;
}

session a
setup		{ SET client_min_messages = warning; }
step a_begin	{ BEGIN; }
step a_delete	{ DELETE FROM e WHERE id = 3; }
step a_future	{
	SET watermark.fixed_clock = '2023-01-01';
	INSERT INTO e VALUES (9, '2024-01-01 12:00Z', 9);
	RESET watermark.fixed_clock;
}
step a_unletter	{ DELETE FROM e WHERE id = 9; }
step a_commit	{ COMMIT; }

session b
step b_begin	{ BEGIN; }
step b_update	{ UPDATE e SET x = 0 WHERE id = 2; }
step b_redrive	{ SELECT wm_redrive(); }
step b_commit	{ COMMIT; }

session f
step f_flush	{ SELECT FROM wm_flush('e', force => true); }
step f_look	{
	SELECT n, sum, max, (SELECT count(*) FROM wm_dead_letters) AS letters FROM sums_live, tops_live;
}

session old
step old_begin	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM e; }
step old_look	{ SELECT n, sum, max FROM sums_live, tops_live; COMMIT; }

# A group is computed again while another change to it is open.
permutation a_begin a_delete b_update f_flush f_look a_commit f_look f_flush f_look

# Two open changes to one group, and a snapshot that sees one of them after both were flushed.
permutation a_begin b_begin a_delete b_update a_commit old_begin b_commit f_flush old_look f_look

# A redrive counts a row that is being deleted, which then has something to subtract.
permutation a_future a_begin a_unletter b_redrive f_flush f_look a_commit f_look f_flush f_look
permutation a_future a_unletter b_redrive f_look f_flush f_look
