-- Polling triggers: which rows are delivered, and what that does to the watermark.
CREATE SCHEMA trigger_delivery;
SET search_path = trigger_delivery, public;
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET intervalstyle = 'postgres';
SET watermark.fixed_clock = '2024-01-01 12:00';
\set SHOW_CONTEXT never

CREATE TABLE got (n bigserial, source text, r jsonb);
CREATE FUNCTION t(seconds float8) RETURNS timestamptz
	RETURN timestamptz '2024-01-01 00:00' + seconds * interval '1 second';
CREATE FUNCTION clock() RETURNS timestamptz
	RETURN current_setting('watermark.fixed_clock')::timestamptz;

-- Makes a table with the time column ts, and a trigger of the same name that copies it to "got".
CREATE PROCEDURE follow(name text, columns text, settings text = '') LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format($f$
		CREATE TABLE %1$I (%2$s);
		CREATE INDEX ON %1$I (ts);
		CREATE FUNCTION note(r %1$I) RETURNS void LANGUAGE plpgsql
			AS $h$ BEGIN INSERT INTO got (source, r) VALUES (%1$L, to_jsonb(r)); END $h$;
		SELECT wm_create_trigger(%1$L, %1$L, 'ts', 'note', poll_interval => '0' %3$s)
		$f$, name, columns, ', ' || nullif(settings, ''));
END $$;
CREATE PROCEDURE drain(name text, INOUT delivered bigint = 0) LANGUAGE plpgsql AS $$
DECLARE
	rows bigint;
BEGIN
	LOOP
		COMMIT;
		rows = wm_poll(name);
		delivered = delivered + rows;
		EXIT WHEN rows = 0;
	END LOOP;
END $$;
CREATE VIEW state AS
SELECT trigger_name AS name, calls, distinct_rows, delivered_total AS delivered,
	below_watermark_total AS below, event_time_rejected_total AS rejected, clamped_total AS clamped,
	watermark
FROM wm_triggers, LATERAL (SELECT count(*) AS calls, count(DISTINCT r) AS distinct_rows
	FROM got WHERE source = trigger_name) g;
CREATE VIEW ids AS SELECT source, array_agg(r->>'id' ORDER BY n) AS ids FROM got GROUP BY source;

-- In order.
CALL follow('in_order', 'id integer PRIMARY KEY, ts timestamptz');
SELECT * FROM state WHERE name = 'in_order';
INSERT INTO in_order SELECT i, t(i) FROM generate_series(1, 71) i;
CALL drain('in_order');
INSERT INTO in_order SELECT i, t(i) FROM generate_series(72, 91) i;
CALL drain('in_order');
SELECT * FROM state WHERE name = 'in_order';
SELECT watermark FROM wm_catalog.trigger_watermark WHERE trigger_name = 'in_order';
SELECT lag, last_event_at, last_poll_at, status FROM wm_triggers;

-- A poll with nothing to do takes no transaction id, although it could raise the floor.
INSERT INTO in_order VALUES (92, t(5000));
SELECT wm_poll('in_order');
BEGIN;
SELECT wm_poll('in_order'), wm_poll(), pg_current_xact_id_if_assigned();
COMMIT;

-- The handler's writes, the record and the watermark roll back together.
INSERT INTO in_order VALUES (93, t(5001));
BEGIN;
SAVEPOINT s;
SELECT wm_poll('in_order');
ROLLBACK TO s;
SELECT * FROM state WHERE name = 'in_order';
INSERT INTO in_order VALUES (94, t(9000));
SELECT wm_poll('in_order') AS with_its_own_row, wm_poll('in_order') AS again;
ROLLBACK;
SELECT * FROM state WHERE name = 'in_order';
CALL drain('in_order');

-- Oldest first, poll_limit at a time, from start_at on.
CALL follow('limited', 'id integer, ts timestamptz', 'poll_limit => 3, start_at => t(2)');
INSERT INTO limited SELECT i, t(i) FROM unnest('{5,1,8,3,2,7,4,6}'::integer[]) i;
SELECT wm_poll('limited') FROM generate_series(1, 4);
SELECT ids FROM ids WHERE source = 'limited';

-- One nanosecond row.
CALL follow('nano', 'id integer, ts bigint');
INSERT INTO nano VALUES (0, extract(epoch FROM clock()) * 1e9);
SELECT wm_poll('nano');
DO $$
BEGIN
	FOR i IN 1..25 LOOP
		INSERT INTO nano VALUES (i, extract(epoch FROM clock()) + i);
		COMMIT;
		ASSERT wm_poll('nano') = 1;
		COMMIT;
	END LOOP;
END $$;
CALL drain('nano');
SELECT * FROM state WHERE name = 'nano';

-- Poison row.
CALL follow('poison', 'id integer, ts bigint');
INSERT INTO poison VALUES (0, 2000000000000000000);
CALL drain('poison');
SELECT * FROM state WHERE name = 'poison';
INSERT INTO poison SELECT i, extract(epoch FROM clock()) FROM generate_series(1, 25) i;
CALL drain('poison');
SELECT * FROM state WHERE name = 'poison';

-- Delayed poison. The clock passes both rows.
CALL follow('delayed', 'id integer, ts timestamptz');
INSERT INTO delayed VALUES (-1, clock() + '59 minutes'), (-2, clock() + '2 hours');
CALL drain('delayed');
SELECT * FROM state WHERE name = 'delayed';
DO $$
BEGIN
	FOR i IN 1..180 LOOP
		PERFORM set_config('watermark.fixed_clock', (clock() + '1 minute')::text, false);
		INSERT INTO delayed VALUES (i, clock());
		ASSERT wm_poll('delayed') = 1;
		COMMIT;
		ASSERT wm_poll('delayed') = 0;
		COMMIT;
	END LOOP;
END $$;
SELECT * FROM state WHERE name = 'delayed';
SET watermark.fixed_clock = '2024-01-01 12:00';

-- A rejected row does not move the watermark when its time has come, either.
CALL follow('rejected', 'id integer, ts timestamptz', $$max_skew => '1 minute'$$);
INSERT INTO rejected VALUES (1, t(0)), (2, clock() + '60.000001 seconds');
CALL drain('rejected');
SET watermark.fixed_clock = '2024-01-01 13:00';
CALL drain('rejected');
SELECT * FROM state WHERE name = 'rejected';
INSERT INTO rejected VALUES (3, clock() + '60 seconds');
CALL drain('rejected');
SELECT * FROM state WHERE name = 'rejected';
SET watermark.fixed_clock = '2024-01-01 12:00';

-- Lookback edge. The row at 699 may or may not arrive.
CALL follow('edge', 'id integer, ts timestamptz');
INSERT INTO edge VALUES (1000, t(1000));
CALL drain('edge');
CALL drain('edge');
INSERT INTO edge SELECT i, t(i) FROM generate_series(699, 701) i;
CALL drain('edge') \gset
SELECT array_remove(ids, '699') AS ids, calls = distinct_rows AS once,
	below = calls - 1 AS counted
FROM state, ids WHERE name = 'edge' AND source = name;

-- Outage.
CALL follow('outage', 'id integer, ts timestamptz', $$lookback => '60 s', poll_limit => 1$$);
INSERT INTO outage VALUES (100, t(100));
CALL drain('outage');
INSERT INTO outage VALUES (900, t(900)), (110, t(110)), (500, t(500));
CALL drain('outage');
SELECT ids FROM ids WHERE source = 'outage';

-- A late row is not passed over while a backlog carries the watermark away from it.
CALL follow('backlog', 'id integer, ts timestamptz', $$lookback => '60 s', poll_limit => 1500$$);
INSERT INTO backlog SELECT i, t(i / 100.0) FROM generate_series(1, 2000) i;
INSERT INTO backlog SELECT i, t(i) FROM generate_series(2001, 5000) i;
SELECT wm_poll('backlog');
INSERT INTO backlog VALUES (0, t(0));
SELECT wm_poll('backlog');
SELECT wm_poll('backlog');
CALL drain('backlog');
SELECT * FROM state WHERE name = 'backlog';

-- The record is trimmed by time.
INSERT INTO backlog VALUES (-1, t(9000));
CALL drain('backlog');
INSERT INTO backlog VALUES (-2, t(9001));
CALL drain('backlog');
SELECT sum(entries) AS remembered FROM wm_catalog.trigger_delivered
	JOIN wm_catalog.trigger_watermark USING (trigger_id) WHERE trigger_name = 'backlog';

-- Polls resume among many ties by position. They stay exact and in order when rows are deleted, are
-- alike, or are in two units.
CALL follow('shifting', 'id integer, ts timestamptz', 'poll_limit => 1100');
CALL follow('alike', 'id integer, ts bigint', 'poll_limit => 1100');
INSERT INTO shifting SELECT i, t(i / 7001) FROM generate_series(1, 7100) i;
INSERT INTO alike SELECT i % 3, (1704067200 + i / 7001) * 1000::numeric ^ (i % 2) FROM generate_series(1, 7100) i;
SELECT wm_poll('shifting'), wm_poll('alike') FROM generate_series(1, 2);
DELETE FROM shifting WHERE id <= 2000;
CALL drain('shifting');
CALL drain('alike');
SELECT name, calls, distinct_rows, below FROM state WHERE name IN ('shifting', 'alike') ORDER BY name;
SELECT to_jsonb(a) AS missed FROM alike a EXCEPT ALL SELECT r FROM got WHERE source = 'alike';

-- Twins, also across polls that are cut short, and with no lookback.
CALL follow('twins', 'ts timestamptz, j json, p point', $$lookback => '0', poll_limit => 2$$);
INSERT INTO twins VALUES (t(1), '{}', NULL);
CALL drain('twins');
INSERT INTO twins VALUES (t(1), '{}', NULL);
CALL drain('twins');
CALL drain('twins');
INSERT INTO twins SELECT t(1), '{}', p FROM unnest('{NULL,"(1,2)"}'::point[]) p, generate_series(1, 3);
CALL drain('twins');
SELECT r->>'p' AS p, count(*) FROM got WHERE source = 'twins' GROUP BY 1 ORDER BY 1;

-- Without a key, a row is the columns that were there at creation.
ALTER TABLE twins ADD extra integer DEFAULT 7;
CALL drain('twins');
INSERT INTO twins VALUES (t(2), '[]');
CALL drain('twins');
SELECT r FROM got ORDER BY n DESC LIMIT 1;

-- With one, it is its key and its time.
CALL follow('keyed', 'id integer PRIMARY KEY, ts timestamptz, v text');
INSERT INTO keyed VALUES (1, t(1), 'a');
CALL drain('keyed');
UPDATE keyed SET v = 'b';
VACUUM FULL keyed;
CALL drain('keyed');
UPDATE keyed SET ts = t(2);
CALL drain('keyed');
CALL follow('given', 'id serial PRIMARY KEY, ts timestamptz, a text, b text', $$key_columns => '{a,b}'$$);
INSERT INTO given (ts, a, b) VALUES (t(1), 'x', 'y'), (t(1), 'x', 'y'), (t(1), 'xy', ''),
	(t(1), 'xy', NULL), (t(1), NULL, 'xy'), (t(2), 'x', 'y');
CALL drain('given');
INSERT INTO given (ts, a, b) VALUES (t(1), 'xy', NULL);
CALL drain('given');

-- The poller's settings are no part of an identity, nor is the way a value is stored.
CALL follow('forms', 'ts timestamptz, a timestamptz[], i interval, f float8[], b bytea[], r regclass,
	n numeric, u uuid, y boolean, big text');
INSERT INTO forms SELECT t(1), ARRAY[t(1)], '1 day 2 s', '{0.1234567890123456}', '{abc}', 'got', 1.5,
	md5('')::uuid, true, repeat(md5(''), 20000) || i FROM generate_series(1, 2) i;
CALL drain('forms');
ALTER TABLE forms ALTER big SET STORAGE EXTERNAL;
UPDATE forms SET big = big || '';
BEGIN;
SET LOCAL timezone = 'Asia/Tokyo';
SET LOCAL datestyle = 'German';
SET LOCAL intervalstyle = 'iso_8601';
SET LOCAL extra_float_digits = -5;
SET LOCAL bytea_output = 'escape';
SET LOCAL quote_all_identifiers = on;
SELECT wm_poll('forms');
COMMIT;
SELECT length(r->>'big') FROM got WHERE source = 'forms';

-- Four units in one column come in the order of their times, and so do late ones.
CALL follow('units', 'id integer, ts bigint', 'poll_limit => 3');
INSERT INTO units SELECT i, (1704067200 + i) * 1000::numeric ^ (i % 4) FROM generate_series(5, 12) i;
CALL drain('units');
INSERT INTO units SELECT i, (1704067200 + i) * 1000::numeric ^ (i % 4) FROM generate_series(1, 4) i;
CALL drain('units');
SELECT ids, below, watermark FROM ids, state WHERE source = 'units' AND name = source;

-- Times within one microsecond are different times.
CALL follow('fine', 'id integer, ts bigint', $$key_columns => '{id}', lookback => '0'$$);
INSERT INTO fine VALUES (1, 1704067200000000002);
CALL drain('fine');
INSERT INTO fine VALUES (1, 1704067200000000001), (1, 1704067200000000003);
CALL drain('fine');

-- Every type of time column. Rows with an id under 0 have no time and never come; 9 is from the future.
CREATE DOMAIN moment AS timestamptz;
CALL follow('z_tstz', 'id integer, ts moment', 'poll_limit => 1');
CALL follow('z_ts', 'id integer, ts timestamp', $$poll_limit => 1, time_zone => 'Asia/Tokyo'$$);
CALL follow('z_date', 'id integer, ts date', $$poll_limit => 1, time_zone => 'America/New_York'$$);
CALL follow('z_int2', 'id integer, ts smallint', 'poll_limit => 1');
CALL follow('z_int4', 'id integer, ts integer', $$poll_limit => 1, time_unit => 'ms'$$);
CALL follow('z_int8', 'id integer, ts bigint', $$poll_limit => 1, time_unit => 's'$$);
CALL follow('z_float4', 'id integer, ts real', 'poll_limit => 1');
CALL follow('z_float8', 'id integer, ts float8', 'poll_limit => 1');
CALL follow('z_numeric', 'id integer, ts numeric', 'poll_limit => 1');
INSERT INTO z_tstz VALUES (-1, NULL), (-2, 'infinity'), (-3, '-infinity'), (1, '4000-01-01 BC'),
	(2, '2024-01-01'), (9, '294276-01-01');
INSERT INTO z_ts SELECT * FROM z_tstz;
INSERT INTO z_date SELECT * FROM z_tstz;
INSERT INTO z_int2 VALUES (-1, NULL), (1, -32768), (2, 32767);
INSERT INTO z_int4 VALUES (-1, NULL), (1, -2147483648), (2, 2147483647);
INSERT INTO z_int8 VALUES (-1, NULL), (1, -9223372036854775808), (2, 1704067200), (9, 9223372036854775807);
INSERT INTO z_numeric VALUES (-1, NULL), (-2, 'infinity'), (-3, '-infinity'), (-4, 'NaN'), (1, -1e30),
	(2, -1e11), (3, 1e11), (4, 1.5e17), (5, 1704067200.5), (9, 1e30);
INSERT INTO z_float8 SELECT * FROM z_numeric;
INSERT INTO z_float4 SELECT * FROM z_numeric WHERE abs(ts) IS DISTINCT FROM 1e11;
SELECT format('CALL drain(%L)', name) FROM state WHERE name LIKE 'z%' ORDER BY name COLLATE "C" \gexec
SELECT name, ids, rejected, watermark FROM state JOIN ids ON source = name
WHERE name LIKE 'z%' ORDER BY name COLLATE "C";

-- Local times around both changes of a zone's offset, with a skipped and a repeated reading.
CALL follow('zoned', 'id serial, ts timestamp',
	$$time_zone => 'Europe/Berlin', lookback => '0', poll_limit => 1$$);
INSERT INTO zoned (ts) SELECT day + i * interval '20 minutes'
FROM unnest('{2023-03-26, 2023-10-29}'::timestamp[]) day, generate_series(0, 14) i;
CALL drain('zoned');
SELECT * FROM state WHERE name = 'zoned';

-- The clamp. Five seconds ahead is allowed.
CALL follow('clamp', 'id integer, ts timestamptz');
INSERT INTO clamp SELECT i, t(i) FROM generate_series(1, 10) i;
CALL drain('clamp');
UPDATE wm_catalog.trigger_watermark SET watermark = clock() + '5 s' WHERE trigger_name = 'clamp';
CALL drain('clamp');
UPDATE wm_catalog.trigger_watermark SET watermark = 'infinity' WHERE trigger_name = 'clamp';
CALL drain('clamp');
SELECT * FROM state WHERE name = 'clamp';
INSERT INTO clamp SELECT i, t(i * 60) FROM generate_series(11, 70) i;
UPDATE wm_catalog.trigger_watermark SET watermark = '2033-01-01' WHERE trigger_name = 'clamp';
CALL drain('clamp');
SELECT * FROM state WHERE name = 'clamp';

-- The clock itself was wrong: polling resumes at the clock less lookback.
SET watermark.fixed_clock = '2033-01-01';
INSERT INTO clamp VALUES (71, clock());
CALL drain('clamp');
INSERT INTO clamp VALUES (72, clock());
CALL drain('clamp');
SET watermark.fixed_clock = '2024-01-01 12:00';
INSERT INTO clamp VALUES (73, clock() - interval '5 minutes'), (74, clock());
CALL drain('clamp');
SELECT * FROM state WHERE name = 'clamp';

-- A damaged record stops the trigger rather than repeat a row, and the hint mends it.
CALL follow('damaged', 'id integer, ts timestamptz');
INSERT INTO damaged SELECT i, t(i) FROM generate_series(1, 3) i;
CALL drain('damaged');
CREATE VIEW block AS SELECT * FROM wm_catalog.trigger_delivered WHERE trigger_id =
	(SELECT trigger_id FROM wm_catalog.trigger_watermark WHERE trigger_name = 'damaged');
CREATE FUNCTION poll_with(bytes bytea, rows integer, OUT error text, OUT hint text)
LANGUAGE plpgsql AS $$
BEGIN
	UPDATE block SET data = bytes, entries = rows;
	PERFORM wm_poll('damaged');
EXCEPTION WHEN data_corrupted THEN
	GET STACKED DIAGNOSTICS error = MESSAGE_TEXT, hint = PG_EXCEPTION_HINT;
END $$;
CREATE TABLE damages AS
SELECT set_byte(data, i, get_byte(data, i) # 16) AS data, entries
	FROM block, generate_series(0, length(data) - 1) i
UNION ALL SELECT substr(data, 1, i), entries FROM block, generate_series(0, length(data) - 1) i
UNION ALL SELECT data, i FROM block, unnest('{-1, 2, 4, 100000}'::integer[]) i;
SELECT error, count(*) FROM damages, poll_with(data, entries) GROUP BY error;
SELECT status, split_part(status_detail, ' (', 1) AS detail FROM wm_triggers WHERE trigger_name = 'damaged';
UPDATE block SET data = '';
SELECT substring(hint FROM 'DELETE .*\d(?=\.)') AS remedy FROM poll_with('', 3) \gset
:remedy;
CALL drain('damaged');
DELETE FROM wm_catalog.trigger_watermark WHERE trigger_name = 'damaged';
SELECT wm_poll('damaged');

SET client_min_messages = warning;
SELECT count(wm_drop_trigger(trigger_name)) AS dropped FROM wm_triggers;
DROP SCHEMA trigger_delivery CASCADE;
