\set ECHO none
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET intervalstyle = 'postgres';
SET watermark.fixed_clock = '2030-01-01';
\pset format unaligned
\pset tuples_only on
\pset null NULL
CREATE SCHEMA scratch;
SET search_path = scratch, public;

-- That many days, or seconds, into 2024.
CREATE FUNCTION day(n float8) RETURNS timestamptz IMMUTABLE RETURN to_timestamp(1704067200 + 86400 * n);
CREATE FUNCTION t(n float8) RETURNS timestamptz IMMUTABLE RETURN to_timestamp(1704067200 + n);
CREATE FUNCTION secs(at timestamptz) RETURNS int IMMUTABLE RETURN extract(epoch FROM at - t(0));

-- A new stream e, flushed by hand and without a delay, and unless "windows" is NULL a rollup r of it.
CREATE PROCEDURE fresh(windows text, settings text = '',
	query text = 'SELECT k, count(*) AS n FROM e GROUP BY k') LANGUAGE plpgsql
SET client_min_messages = error AS $$
BEGIN
	DROP TABLE IF EXISTS e, r, r2 CASCADE;
	CREATE TABLE e (ts timestamptz, k text DEFAULT 'a', x int DEFAULT 1);
	EXECUTE format($sql$SELECT wm_create_stream('e', 'ts', flush_interval => '0', delay => '0',
		idle_timeout => '0' %s)$sql$, coalesce(',' || nullif(settings, ''), ''));
	IF windows IS NOT NULL THEN
		EXECUTE format($sql$SELECT wm_create_rollup('r', %L, %s)$sql$, query, windows);
	END IF;
END $$;

-- A table's rows without revision and flush_id, and with the windows in seconds.
CREATE FUNCTION shown(rollup regclass) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
	RETURN QUERY EXECUTE format($sql$SELECT format('%%s..%%s %%s', secs(window_start), secs(window_end),
			to_jsonb(r) - '{window_start,window_end,revision,flush_id}'::text[])
		FROM %s r ORDER BY window_start, window_end, 1$sql$, rollup);
END $$;

CREATE PROCEDURE finish() LANGUAGE sql SET client_min_messages = error AS 'DROP SCHEMA scratch CASCADE';
\set ECHO all
