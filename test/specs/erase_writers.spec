# wm_erase against writers and flushes. It waits for those that are open, and later ones wait for it.

setup
{
	CREATE TABLE events (t bigint, customer text) PARTITION BY RANGE (t);
	CREATE TABLE part PARTITION OF events DEFAULT;
	DO $$BEGIN
		PERFORM wm_create_stream('events', 't', delay => '0', allowed_lateness => '1 hour',
			idle_timeout => '0', flush_interval => '0');
		PERFORM wm_create_rollup('counts',
			'SELECT customer, count(*) AS n FROM events GROUP BY customer', size => '10 seconds');
	END$$;
	INSERT INTO events VALUES (1, 'acme'), (2, 'other'), (11, 'other');
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE IF EXISTS events, counts CASCADE;
}

session eraser
step e_begin	{ BEGIN; }
step erase		{ SELECT wm_erase('events', jsonb_build_object('customer', 'acme')); }
step e_commit	{ COMMIT; }
step remains
{
	SELECT customer, counted, stored
	FROM (SELECT customer, sum(n) AS counted FROM counts_live GROUP BY 1) l
		FULL JOIN (SELECT customer, count(*) AS stored FROM events GROUP BY 1) s USING (customer)
	ORDER BY 1;
}

session writer
step ignore		{ SELECT FROM wm_alter_stream('events', on_insert => 'ignore'); }
step w_begin	{ BEGIN; }
step insert		{ INSERT INTO part VALUES (3, 'acme'), (4, 'other'); }
step ingest		{ SELECT wm_ingest('events', 5, 'acme'); }
step flush		{ SELECT FROM wm_flush('events'); }
step w_commit	{ COMMIT; }

permutation w_begin insert erase w_commit remains
permutation w_begin ingest erase w_commit remains
permutation w_begin flush erase w_commit remains
permutation ignore w_begin insert erase w_commit remains

# An event that comes after it is a new one.
permutation e_begin erase insert e_commit flush remains
