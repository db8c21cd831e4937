# What a lookup finds while another session changes the joined table.

setup
{
	CREATE TABLE events (t bigint, k integer);
	CREATE TABLE item (k integer PRIMARY KEY, price integer);
	INSERT INTO item VALUES (1, 1);
	DO $$BEGIN
		PERFORM wm_create_stream('events', 't', flush_interval => '0');
		PERFORM wm_create_rollup('r', 'SELECT sum(price) AS total FROM events LEFT JOIN item USING (k)', size => '1 hour');
	END$$;
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE events, item, r CASCADE;
}

session changer
step begin_change	{ BEGIN; }
step update		{ UPDATE item SET price = 10; }
step reload		{ TRUNCATE item; INSERT INTO item VALUES (1, 100); }
step commit_change	{ COMMIT; }

session writer
step begin		{ BEGIN; }
step begin_repeatable	{ BEGIN ISOLATION LEVEL REPEATABLE READ; }
step ingest		{ SELECT wm_ingest('events', 1, 1); }
step insert		{ INSERT INTO events VALUES (1, 1); }
step commit		{ COMMIT; }
step flush		{ SELECT wm_flush('events', force => true); }
step refresh		{ SELECT wm_refresh('r', '-infinity', 'infinity'); }
step follow		{ CREATE INDEX ON events (t); SELECT wm_alter_stream('events', on_change => 'follow'); }
step move		{ UPDATE events SET t = 4000 WHERE ctid = (SELECT min(ctid) FROM events); }
step total		{ SELECT total FROM r_live; }

# A writer waits for no changed row, and its next statement sees the commit: 1 + 10.
permutation begin begin_change update ingest commit_change ingest commit total

# Not under REPEATABLE READ: 1 + 1.
permutation begin_repeatable ingest update ingest commit total

# After waiting for a reload, both a writer and a refresh see the new rows. A flush does not wait.
permutation begin_change reload insert commit_change total
permutation insert begin_change reload flush refresh commit_change total

# A flush that counts rows again has an older snapshot, to which the table is empty.
permutation follow insert insert move begin_change reload flush commit_change flush total
