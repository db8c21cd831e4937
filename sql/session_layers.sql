-- A session whose state is large keeps most of it in layers, which a further event leaves alone.
\i sql/include/stream.sql
\pset format unaligned
\pset tuples_only on
CREATE VIEW layers AS SELECT id, bytes FROM wm_catalog.block WHERE rollup_id < 0;
CREATE VIEW health AS
SELECT (SELECT count(*) FROM layers) AS layers,
    ARRAY(SELECT id FROM layers ORDER BY 1) = ARRAY(SELECT unnest(layers) FROM wm_catalog.session ORDER BY 1) AS all_listed;

CREATE PROCEDURE add(key text, second numeric, first integer, last integer) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO events SELECT t(second), key, i FROM generate_series(first, last) i;
    PERFORM wm_flush('events');
END $$;

-- Two keys, each with a session at 0 and another at 15.
CREATE PROCEDURE start() LANGUAGE plpgsql AS $$
BEGIN
    CALL fresh($s$allowed_lateness => '1 minute'$s$, windows => NULL);
    PERFORM wm_create_rollup('r', 'SELECT key, count(*) AS n, count(DISTINCT value) AS total,
        percentile_disc(0.5) WITHIN GROUP (ORDER BY value) AS median FROM events GROUP BY key', gap => '10 s');
    CALL add('a', 0, 1, 600);
    CALL add('b', 0, 1, 600);
    CALL add('a', 15, 501, 1100);
    CALL add('b', 15, 501, 1100);
END $$;

CALL start();
TABLE health;
SELECT bool_and(bytes > 4000) FROM wm_panes;
CREATE TABLE earlier AS TABLE layers;
CALL add('a', 16, 1, 2);
TABLE layers EXCEPT TABLE earlier;

-- Many more events make few layers. An event between two sessions joins their layers too.
DO $$
BEGIN
    FOR i IN 1 .. 60 LOOP
        CALL add('a', 16, 1000 + i * 50, 1049 + i * 50);
    END LOOP;
END $$;
SELECT max(cardinality(layers)) BETWEEN 2 AND 4 FROM wm_catalog.session;
CALL add('a', 8, 0, 0);
SELECT * FROM rows_of('r_live');
SELECT count(*) FROM wm_verify('r');
SELECT wm_flush(force => true) > 0;
SELECT count(*), (SELECT all_listed FROM health) FROM wm_verify('r');

-- Whatever replaces or removes a session takes its layers along.
SELECT wm_refresh('r', t(0), t(1));
SELECT count(*), (SELECT all_listed FROM health) FROM wm_verify('r');
SELECT wm_ingest('events', t(16), 'b', -1);
SELECT wm_alter_rollup('r', query => 'SELECT key, count(*) AS n, count(DISTINCT value) AS total,
    max(value) AS most FROM events GROUP BY key');
CALL add('b', 17, 1, 1400);
SELECT key, n, total, most, (SELECT all_listed FROM health) FROM r_live ORDER BY key, window_start;
SELECT wm_erase('events', '{"key": "a"}');
TABLE health;
SELECT wm_advance('events', t(100)) > 0;
SELECT wm_flush();
TABLE health;
SELECT * FROM rows_of('r');

CALL start();
TRUNCATE r;
TABLE health;
SELECT wm_reset('events');
TABLE health;

-- A layer that is missing is noticed, and does not stand in the way of dropping its rollup.
CALL start();
UPDATE wm_catalog.session SET layers = layers || 1::bigint WHERE rollup_id > 0;
SELECT split_part(refusal('SELECT count(total) FROM r_live'), E'\n', 1);
CALL clear();
TABLE health;
DROP SCHEMA scratch CASCADE;
