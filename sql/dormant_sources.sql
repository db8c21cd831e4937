-- A flush leaves long-quiet sources unread, and the watermark is the same as if it read them all.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql

CREATE TABLE ev (ts timestamptz, device numeric);
CREATE PROCEDURE clock(s numeric) LANGUAGE sql AS
    $$SELECT set_config('watermark.fixed_clock', t(100000 + s)::text, false)$$;
CREATE VIEW state AS
SELECT seconds(watermark) AS watermark, (SELECT count(*) FROM wm_sources) AS sources,
       (SELECT count(*) FROM wm_catalog.source WHERE dormant > 0) AS dormant
FROM wm_streams;
CREATE PROCEDURE send(device numeric, s numeric) LANGUAGE sql AS
    $$INSERT INTO ev VALUES (t(s), device); SELECT wm_flush('ev')$$;

CALL clock(0);
SELECT FROM wm_create_stream('ev', 'ts', delay => '0', flush_interval => '0', source_column => 'device');
INSERT INTO ev SELECT t(i), i FROM generate_series(1, 100) i;
CALL send(0, 50);

-- Those ahead of the watermark stay, since they move it once the last source is quiet.
CALL clock(61);
CALL send(0, 50);
CALL send(0, 50);
TABLE state;
CALL clock(122);
SELECT FROM wm_flush('ev');
TABLE state;

-- One that sends again is found, under an equal key too, and holds the watermark back.
CALL send(7.00, 110);
CALL send(0, 200);
TABLE state;

-- A longer timeout makes the dormant ones count again, and so does a clock that is put back.
SELECT FROM wm_alter_stream('ev', source_timeout => '1 hour');
CALL send(7, 200);
TABLE state;
SELECT FROM wm_alter_stream('ev', source_timeout => '1 minute');
CALL send(7, 200);
CALL clock(30);
CALL send(7, 300);
CALL send(0, 300);
TABLE state;

-- Hashes from another server are made again, and no source gets a second row.
CALL clock(200);
UPDATE wm_catalog.source SET dormant = 1 WHERE dormant > 0;
UPDATE wm_catalog.stream_state SET dormant_sources[1] = 0 WHERE stream_id > 0;
CALL send(8, 300);
CALL send(9, 300);
TABLE state;

-- Random lives, against the rule as wm_sources shows it.
SELECT FROM setseed(0.3);
DO $$
DECLARE
    clock numeric := 200;
    before timestamptz;
    expected timestamptz;
    choice float8;
    wrong integer := 0;
    moves integer := 0;
    unread integer := 0;
BEGIN
    FOR step IN 1..300 LOOP
        choice := random();
        clock := clock + CASE WHEN choice < 0.03 THEN -100 WHEN choice < 0.4 THEN 70 ELSE 1 END;
        CALL clock(clock);
        choice := random();
        IF choice < 0.04 THEN
            PERFORM wm_alter_stream('ev', source_timeout => (1 + floor(random() * 2)) * interval '1 minute');
        ELSIF choice < 0.08 THEN
            PERFORM wm_alter_stream('ev', delay => floor(random() * 300) * interval '1 second');
        ELSIF choice < 0.1 THEN
            PERFORM wm_rewind('ev', watermark - interval '100 seconds') FROM wm_streams;
        END IF;
        before := (SELECT watermark FROM wm_streams);
        INSERT INTO ev
        SELECT t(300 + 10 * step + floor(random() * 50)::integer), floor(random() * 150)
        FROM generate_series(1, CASE WHEN step % 25 = 0 THEN 60 ELSE floor(random() * 2)::integer END);
        PERFORM wm_flush('ev');
        SELECT greatest(before, coalesce(min(watermark) FILTER (WHERE NOT idle), max(watermark)))
        INTO expected FROM wm_sources;
        wrong := wrong + (SELECT (watermark <> expected)::integer FROM wm_streams);
        moves := moves + (expected > before)::integer;
        unread := unread + (SELECT (dormant > 50)::integer FROM state);
        COMMIT;
    END LOOP;
    RAISE INFO 'wrong: %; often moved: %; often dormant: %', wrong, moves > 20, unread > 150;
END $$;
SELECT sources = (SELECT count(DISTINCT device) FROM ev) AS each_once FROM state;

DROP SCHEMA scratch CASCADE;
