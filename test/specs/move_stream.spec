# wm_move_stream against writers, flushes, readers, polls and other commands.

setup
{
	CREATE TABLE events (t bigint, v integer);
	CREATE TABLE target (v integer, t bigint) PARTITION BY RANGE (t);
	CREATE TABLE later PARTITION OF target FOR VALUES FROM (100) TO (MAXVALUE);
	CREATE TABLE rest PARTITION OF target DEFAULT;
	CREATE TABLE third (LIKE events);
	CREATE TABLE source (LIKE events);
	CREATE INDEX ON source (t);
	DO $$BEGIN
		PERFORM wm_create_stream('events', 't', delay => '0', allowed_lateness => '1 hour',
			idle_timeout => '0', flush_interval => '0');
		PERFORM wm_create_rollup('sums', 'SELECT count(*) AS n, sum(v) AS total FROM events',
			size => '1 hour');
		PERFORM wm_create_trigger('feed', 'source', 't', stream => 'events', poll_interval => '0');
	END$$;
	INSERT INTO events VALUES (1, 1);
	INSERT INTO source VALUES (5, 10000);
}

teardown
{
	SET client_min_messages = error;
	SELECT FROM wm_drop_trigger('feed');
	DROP TABLE IF EXISTS events, target, old, third, source, sums CASCADE;
}

session gate
setup			{ SET client_min_messages = warning; }
step taken_in	{ SELECT FROM pg_advisory_lock(hashtext('flush:taken in')); }
step go			{ SELECT FROM pg_advisory_unlock_all(); }
step g_read		{ SELECT n, total FROM sums_live; }
step attach		{ ALTER TABLE target ATTACH PARTITION events FOR VALUES FROM (0) TO (100); }
step sums		{ SELECT stream, n, total FROM sums_live, wm_rollups WHERE rollup = 'sums'::regclass; }

session user
setup			{ SET watermark.wait_points = on; SET client_min_messages = warning; }
step u_begin	{ BEGIN; }
step snapshot	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM third; }
step insert		{ INSERT INTO events (t, v) VALUES (2, 10); }
step insert_new	{ INSERT INTO target (t, v) VALUES (3, 100), (103, 100); }
step insert_part { INSERT INTO later (t, v) VALUES (104, 100); }
step ingest		{ SELECT wm_ingest('events', 4, 1000); }
step flush		{ SELECT wm_flush('events', force => true); }
step flush_all	{ SELECT wm_flush(force => true); }
step look		{ SELECT count(*) FROM events; }
step read		{ SELECT n, total FROM sums_live; }
step import		{ INSERT INTO sums VALUES ('1960-01-01', '1960-01-01 01:00', 1, 1, 1, 0); }
step truncate	{ TRUNCATE sums; }
step verify		{ SELECT count(*) FROM wm_verify('sums'); }
step poll		{ SELECT wm_poll('feed'); }
step move_too	{ SELECT FROM wm_move_stream('events', 'third'); }
step declare	{ SELECT FROM wm_create_stream('target', 't', flush_interval => '0'); }
step u_commit	{ COMMIT; }

session owner
setup			{ SET client_min_messages = warning; }
step o_begin	{ BEGIN; }
step move		{ SELECT FROM wm_move_stream('events', 'target'); }
step swap		{ ALTER TABLE events RENAME TO old; ALTER TABLE target RENAME TO events; }
step o_flush	{ SELECT FROM wm_flush('target'); }
step o_commit	{ COMMIT; }
step o_rollback	{ ROLLBACK; }

# The move waits for whoever is at work on the stream, and they can finish.
permutation u_begin insert move read flush u_commit insert_new sums
permutation u_begin ingest move u_commit sums
permutation u_begin poll move u_commit poll sums
permutation u_begin read move insert u_commit sums
permutation u_begin look move insert read u_commit sums
permutation taken_in flush move go sums
permutation attach u_begin insert_new move insert_new u_commit insert_new insert sums

# A reader has the live view and waits for the table. The move gets the table, and must give way.
permutation u_begin insert move g_read(move) u_commit sums

# Those who waited for it go by the outcome, though they had compiled the stream before.
permutation insert o_begin move swap insert o_commit sums
permutation insert o_begin move swap insert o_rollback sums
permutation o_begin move insert_new o_commit sums
permutation o_begin move insert_part o_commit sums
permutation o_begin move insert_new o_rollback sums
permutation ingest o_begin move ingest o_commit sums
permutation read o_begin move read o_commit
permutation flush o_begin move flush o_commit
permutation o_begin move flush_all o_commit sums
permutation o_begin move poll o_commit sums
permutation o_begin move move_too o_commit sums

# Whoever came for the stream by way of a rollup finds it at its new table, and locks it there.
permutation o_begin move verify o_commit
permutation flush o_begin move truncate o_commit sums
permutation flush o_begin move u_begin import o_commit o_flush u_commit

# The target became a stream meanwhile.
permutation u_begin declare move u_commit sums

# A snapshot from before the move.
permutation snapshot move insert_new read u_commit sums
