-- Widening a column in use, by plain ALTER TABLE.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql
\pset format unaligned
\pset tuples_only on

CREATE FUNCTION types_of(relation regclass) RETURNS text RETURN (
    SELECT string_agg(format_type(atttypid, atttypmod), ', ' ORDER BY attnum) FROM pg_attribute
    WHERE attrelid = relation AND attnum > 2 AND NOT attisdropped AND attname NOT IN ('revision', 'flush_id'));

-- Every kind of window, on partitions, with final, open and unflushed state and a dead letter.
CREATE TABLE events (ts integer, host varchar(2), key varchar(3) COLLATE "C", kind smallint, value integer,
                     price numeric(4, 2), id serial) PARTITION BY HASH (id);
CREATE TABLE events_0 PARTITION OF events FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE events_1 PARTITION OF events FOR VALUES WITH (MODULUS 2, REMAINDER 1);
SELECT wm_create_stream('events', 'ts', source_column => 'host', delay => '0', allowed_lateness => '20 s',
                        idle_timeout => '0', flush_interval => '0');
\set query 'SELECT key, kind, price, count(*) AS n, count(DISTINCT value) AS kinds, sum(value) AS total, min(value), max(key), avg(value), sum(price * value) AS paid, max(price) AS dearest, sum(DISTINCT value) AS once FROM events WHERE value % 7 <> 1 GROUP BY 1, 2, 3'
SELECT wm_create_rollup('tumbling', :'query', size => '10 s'),
       wm_create_rollup('hopping', :'query', size => '20 s', slide => '10 s'),
       wm_create_rollup('cumulative', :'query', size => '30 s', step => '10 s'),
       wm_create_rollup('sessions', :'query', gap => '3 s');
CREATE PROCEDURE load(since integer, until integer) BEGIN ATOMIC
    INSERT INTO events SELECT extract(epoch FROM t(s)), 'h' || s % 2, 'k' || below(3), below(2) - 1, below(50) - 20, below(2) + 0.5
    FROM generate_series(since, until) s, generate_series(1, 3);
END;
CALL load(0, 65);
SELECT wm_flush('events') > 0;
INSERT INTO events VALUES (extract(epoch FROM t(1)), 'h0', 'old', 0, 2, 1);
CALL load(60, 72);
DROP PROCEDURE load;
CREATE VIEW counts AS SELECT window_start, n FROM tumbling_live;
GRANT SELECT (total) ON tumbling_live TO PUBLIC;
CREATE TABLE earlier AS TABLE tumbling_live;
SELECT types_of('tumbling');

BEGIN;
INSERT INTO events VALUES (extract(epoch FROM t(72)), 'h0', 'k0', 0, 1, 0.5);
ALTER TABLE events ALTER ts TYPE bigint, ALTER host TYPE text, ALTER key TYPE varchar(9) COLLATE "C",
    ALTER kind TYPE integer, ALTER value TYPE bigint, ALTER price TYPE numeric(8, 3);
COMMIT;
SELECT types_of('tumbling'), types_of('tumbling') = types_of('tumbling_live');
(TABLE earlier EXCEPT TABLE tumbling_live) UNION ALL (TABLE tumbling_live EXCEPT TABLE earlier);
SELECT (SELECT count(*) FROM counts) = (SELECT count(*) FROM earlier),
       has_column_privilege('public', 'tumbling_live', 'total', 'SELECT');

-- Old groups take new events, and the new range is there.
INSERT INTO events SELECT extract(epoch FROM t(s)), 'h' || s % 2, 'k' || s % 3, 0, 5000000000, 0.5 FROM generate_series(55, 80) s;
INSERT INTO events VALUES (extract(epoch FROM t(71)), 'h0', 'very long', 100000, 9000000000000000000, 1000.001),
                          (extract(epoch FROM t(71)), 'h0', 'very long', 100000, 9000000000000000000, 1000.001);
SELECT count(*) FROM wm_rollups, wm_verify(rollup) WHERE stream = 'events'::regclass;
ALTER TABLE events ALTER key TYPE text COLLATE "C", ALTER price TYPE numeric;
SELECT wm_flush('events', force => true) > 0;
SELECT count(*) FROM wm_rollups, wm_verify(rollup) WHERE stream = 'events'::regclass;
SELECT key, kind, price, n, total, min FROM tumbling WHERE kind > 1;
SELECT reason, event ->> 'key' FROM wm_dead_letters WHERE stream = 'events'::regclass;
SELECT source FROM wm_sources WHERE stream = 'events'::regclass ORDER BY 1;

-- The columns are protected as before.
SELECT refusal('ALTER TABLE events DROP ' || c) ~ '^2BP01' FROM unnest('{ts,host,value}'::text[]) c;
SELECT refusal('ALTER TABLE tumbling DROP total') ~ '^2BP01';
DROP VIEW counts;

-- Ids, and the state from before a change of query, are kept. Dead letters are redriven.
CALL fresh($$id_columns => '{id, part}'$$, columns => 'ts timestamptz, key varchar(3), value integer, id integer, part numeric(3, 1)');
SELECT wm_ingest('events', t(1), 'a', 1, 1, 1.5), wm_ingest('events', t(100000), 'a', 2, 2, 1.5);
SELECT wm_alter_rollup('r', query => 'SELECT key, count(*) AS n, sum(value) AS total, max(value) FROM events GROUP BY key');
ALTER TABLE events ALTER key TYPE text, ALTER value TYPE bigint, ALTER id TYPE bigint, ALTER part TYPE numeric(9, 1);
SELECT wm_ingest('events', t(1), 'a', 1, 1, 1.5), wm_ingest('events', t(2), 'a', 4, 3, 1.5);
CALL set_clock(100001);
SELECT wm_redrive(array_agg(id)) FROM wm_dead_letters WHERE stream = 'events'::regclass;
SELECT seconds(window_start), key, n, total, max FROM r_live ORDER BY 1;
SELECT refusals('ALTER TABLE events ALTER %s', 'id TYPE bigint USING id + 1', 'part TYPE numeric(10, 2)');

-- Any other retyping is refused.
CALL fresh(columns => 'ts timestamptz, key varchar(3) COLLATE "C", value integer, price numeric(4, 2)');
SELECT refusals('ALTER TABLE events ALTER %s', 'ts TYPE timestamp', 'key TYPE varchar(2) COLLATE "C"', 'key TYPE text',
    'value TYPE smallint', 'value TYPE numeric', 'value TYPE bigint USING value * 100');

-- So is one that would change what a query means, or a column that something else depends on.
CREATE FUNCTION widen(output text, change text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    PERFORM wm_create_rollup('s', format('SELECT %s AS x, count(*) AS n FROM events e', output), size => '10 s');
    EXECUTE change;
    RAISE SQLSTATE 'ZZ001' USING DETAIL = types_of('s');
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN output || ': ' || coalesce(nullif(detail, ''), SQLERRM);
END $$;
SELECT widen(q, 'ALTER TABLE events ALTER value TYPE bigint') FROM unnest(ARRAY[
    'sum(value) / 100.0', 'sum(value / 2)', 'wm_percentile(value, 0.5)', 'sum(value) / count(*)', 'stddev(value)',
    'wm_last(value, ts)', 'max(value << 31)', 'max(chr(value))', 'sum(value) + sum(value::bigint)']) q;
SELECT widen(q, 'ALTER TABLE events ALTER price TYPE ' || type) FROM (VALUES
    ('max(price::text)', 'numeric(9, 2)'), ('max(price::text)', 'numeric(9, 3)'), ('avg(price)', 'numeric(4, 3)'),
    ('stddev(price::float8)', 'numeric')) v (q, type);
SELECT widen('sum(value)', format('CREATE VIEW v AS SELECT x FROM %s; ALTER TABLE events ALTER value TYPE bigint', relation))
FROM unnest('{s,s_live}'::text[]) relation;

-- Code that the command runs cannot reach a rollup between its old types and its new.
CREATE FUNCTION peek() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN RETURN (SELECT count(*) >= 0 FROM r_live); END $$;
INSERT INTO events VALUES (t(1), 'a', 1);
SELECT refusal('ALTER TABLE events ALTER value TYPE bigint, ADD CHECK (peek())');
SELECT * FROM rows_of('r_live');

-- Only the owner gets that far.
CREATE ROLE regress_wm_stranger;
GRANT USAGE ON SCHEMA scratch TO regress_wm_stranger;
SET ROLE regress_wm_stranger;
SELECT refusal('ALTER TABLE events ALTER value TYPE bigint');
RESET ROLE;

DROP SCHEMA scratch CASCADE;
DROP ROLE regress_wm_stranger;
