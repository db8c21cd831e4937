# wm_purge of a stream that a trigger feeds with its own rows. It deletes no row that is yet to be counted.

setup
{
	CREATE TABLE events (t bigint);
	CREATE INDEX ON events (t);
	DO $$BEGIN
		PERFORM wm_create_stream('events', 't', on_insert => 'ignore', flush_interval => '0');
		PERFORM wm_create_rollup('counts', 'SELECT count(*) AS n FROM events', size => '10 seconds');
		PERFORM wm_create_trigger('feed', 'events', 't', stream => 'events', poll_interval => '0');
	END$$;
	INSERT INTO events VALUES (1);
}

teardown
{
	SET client_min_messages = warning;
	SELECT wm_drop_trigger('feed');
	DROP TABLE events, counts CASCADE;
}

session purger
setup			{ SET watermark.wait_points = on; }
step purge		{ SELECT wm_purge('events', to_timestamp(10)); }
step poll		{ SELECT wm_poll(); }
step counted	{ SELECT n FROM counts_live; }

session writer
step hold		{ DO $$BEGIN PERFORM pg_advisory_lock(hashtext('purge:polled')); END$$; }
step insert		{ INSERT INTO events VALUES (2); }
step release	{ DO $$BEGIN PERFORM pg_advisory_unlock_all(); END$$; }

permutation hold purge insert release poll counted
