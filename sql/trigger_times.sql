-- A polling trigger's stored times: ahead of the clock, and under new rules for its zone.
CREATE SCHEMA trigger_times;
SET search_path = trigger_times, public;
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET intervalstyle = 'postgres';
SET watermark.fixed_clock = '2024-01-01 12:00';
\set SHOW_CONTEXT never

CREATE TABLE got (id integer);
CREATE TABLE src (id serial PRIMARY KEY, ts timestamptz);
CREATE INDEX ON src (ts);
CREATE FUNCTION note(r src) RETURNS void LANGUAGE sql AS 'INSERT INTO got VALUES (r.id)';
CREATE PROCEDURE drain() LANGUAGE plpgsql AS $$
BEGIN
	FOR i IN 1..3 LOOP
		PERFORM wm_poll('t');
		COMMIT;
	END LOOP;
END $$;

SELECT FROM wm_create_trigger('t', 'src', 'ts', 'note', poll_interval => '0');
INSERT INTO src (ts) SELECT generate_series(timestamptz '2024-01-01 09:00', '2024-01-01 10:00', '1 minute');
CALL drain();
UPDATE wm_catalog.trigger_watermark SET watermark = '2024-01-13', floor = '2024-01-13';
SELECT wm_poll('t');
INSERT INTO src (ts) VALUES ('2024-01-01 10:01');
SELECT wm_poll('t');
UPDATE wm_catalog.trigger_watermark SET floor = 'infinity';
SELECT wm_poll('t');
SELECT count(*) AS calls, count(DISTINCT id) AS rows FROM got;

-- Each set of columns in turn. A late row, a backlog and a row of this moment all arrive, once.
CREATE TABLE outcome (poisoned text, calls bigint, rows bigint, repaired boolean);
SET client_min_messages = error;
DO $$
DECLARE
	columns text[] = '{watermark,reached,reached_before,floor,next_floor,resume_at,backlog_since,last_event_at}';
	poison text;
BEGIN
	SET synchronous_commit = off;
	FOR bits IN 1..255 LOOP
		PERFORM wm_drop_trigger('t');
		DELETE FROM src;
		DELETE FROM got;
		PERFORM wm_create_trigger('t', 'src', 'ts', 'note', poll_interval => '0');
		INSERT INTO src (ts) VALUES ('2024-01-01 09:00');
		CALL drain();
		INSERT INTO src (ts) VALUES ('2024-01-01 09:58'), ('2024-01-01 10:00');
		CALL drain();
		SELECT string_agg(columns[i + 1] || $p$ = '2024-01-13'$p$, ', ') INTO poison
		FROM generate_series(0, 7) i WHERE bits >> i & 1 = 1;
		EXECUTE 'UPDATE wm_catalog.trigger_watermark SET ' || poison;
		INSERT INTO src (ts) VALUES ('2024-01-01 09:56'), ('2024-01-01 11:00');
		COMMIT;
		CALL drain();
		INSERT INTO src (ts) VALUES ('2024-01-01 12:00');
		CALL drain();
		INSERT INTO outcome SELECT poison, count(*), count(DISTINCT id),
			(SELECT greatest(watermark, reached, reached_before, floor, next_floor, resume_at,
				backlog_since, last_event_at) <= '2024-01-01 12:00' FROM wm_catalog.trigger_watermark)
		FROM got;
	END LOOP;
END $$;
RESET client_min_messages;
SELECT calls, rows, repaired, count(*) FROM outcome GROUP BY 1, 2, 3;

-- A floor at a start_at in the future is right as it is.
SELECT FROM wm_drop_trigger('t');
SELECT FROM wm_create_trigger('t', 'src', 'ts', 'note', poll_interval => '0', start_at => '2024-02-01');
SELECT wm_poll('t');
SELECT clamped_total FROM wm_triggers;
SELECT FROM wm_drop_trigger('t');

-- Changing the zone's name under its stored rules stands in for an update of tzdata. Rows go on
-- arriving every 10 minutes of local time, skipped ones too, and one comes late.
CREATE TABLE local (id serial, ts timestamp);
CREATE INDEX ON local (ts);
CREATE FUNCTION note(r local) RETURNS void LANGUAGE sql AS 'INSERT INTO got VALUES (r.id)';
CREATE PROCEDURE new_rules(old text, new text, at timestamp, INOUT calls bigint = 0,
	INOUT rows bigint = 0, INOUT stored bigint = 0, INOUT by_new_rules boolean = NULL)
LANGUAGE plpgsql AS $$
BEGIN
	DELETE FROM local;
	DELETE FROM got;
	PERFORM wm_create_trigger('t', 'local', 'ts', 'note', poll_interval => '0', lookback => '3 hours',
		time_zone => old);
	FOR i IN -30..30 LOOP
		IF i = 0 THEN
			UPDATE wm_catalog.trigger SET time_zone = new;
			INSERT INTO local (ts) VALUES (at - interval '95 minutes');
		END IF;
		INSERT INTO local (ts) VALUES (at + i * interval '10 minutes');
		CALL drain();
	END LOOP;
	SELECT count(*), count(DISTINCT id), (SELECT count(*) FROM local) INTO calls, rows, stored FROM got;
	SELECT watermark = (at + interval '5 hours') AT TIME ZONE new INTO by_new_rules FROM wm_triggers;
	PERFORM wm_drop_trigger('t');
END $$;
SET watermark.fixed_clock = '2025-01-01';
CALL new_rules('Etc/GMT-6', 'Etc/GMT-5', '2024-03-05');
CALL new_rules('Etc/GMT-5', 'Etc/GMT-6', '2024-03-05');
CALL new_rules('Etc/GMT+12', 'Etc/GMT-12', '2024-03-05');
-- Summer time is abolished, or brought in: just after the change, and with the floor in the gap.
CALL new_rules('Europe/Paris', 'Etc/GMT-1', '2024-03-31 04:00');
CALL new_rules('Etc/GMT-1', 'Europe/Paris', '2024-03-31 04:00');
CALL new_rules('Europe/Paris', 'Etc/GMT-1', '2024-03-31 06:40');
CALL new_rules('Etc/GMT-1', 'Europe/Paris', '2024-03-31 05:40');
CALL new_rules('Europe/Paris', 'Etc/GMT-2', '2024-10-27 04:00');

-- A date, and a trigger that has no stored rules yet.
CREATE TABLE daily (id serial, ts date);
CREATE INDEX ON daily (ts);
CREATE FUNCTION note(r daily) RETURNS void LANGUAGE sql AS 'SELECT';
SELECT FROM wm_create_trigger('t', 'daily', 'ts', 'note', poll_interval => '0', lookback => '0',
	time_zone => 'Etc/GMT-6');
UPDATE wm_catalog.trigger SET zone_rules = NULL;
INSERT INTO daily (ts) VALUES ('2024-03-04'), ('2024-03-05');
CALL drain();
UPDATE wm_catalog.trigger SET time_zone = 'Etc/GMT-7';
INSERT INTO daily (ts) VALUES ('2024-03-05');
CALL drain();
SELECT delivered_total, watermark FROM wm_triggers;
UPDATE wm_catalog.trigger SET time_zone = 'Etc/GMT-5';
CALL drain();
SELECT delivered_total, watermark FROM wm_triggers;

SET client_min_messages = warning;
SELECT count(wm_drop_trigger(trigger_name)) AS dropped FROM wm_triggers;
DROP SCHEMA trigger_times CASCADE;
