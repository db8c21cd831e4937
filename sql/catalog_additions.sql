-- A superuser may add indexes, columns and triggers to the tables of wm_catalog. Our writes keep them up.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql
\i :top/sql/include/workload.sql

-- An index on an expression, and an event with no time.
CREATE INDEX added_who ON wm_catalog.dead_letter ((event ->> 'key'));
CALL fresh();
SELECT wm_ingest('events', NULL, 'ann', 1);
SET enable_seqscan = off;
SELECT reason FROM wm_catalog.dead_letter WHERE event ->> 'key' = 'ann';
RESET enable_seqscan;
DROP INDEX wm_catalog.added_who;

-- Expression, partial, hash and GIN indexes, on every table.
CREATE FUNCTION count_by(query text, use_index boolean) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    plan text;
    n bigint;
BEGIN
    PERFORM set_config('enable_seqscan', (NOT use_index)::text, true), set_config('enable_indexscan', 'off', true),
            set_config('enable_bitmapscan', use_index::text, true);
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    ASSERT (plan ~ '"added_') = use_index, plan;
    EXECUTE query INTO n;
    RETURN n;
END $$;
CALL for_each_table($$CREATE INDEX added_%2$s_expression ON %1$s (length(%3$s::text))$$);
CALL for_each_table($$CREATE INDEX added_%2$s_partial ON %1$s (%3$s) WHERE %3$s::text <> '0'$$);
CALL for_each_table($$CREATE INDEX added_%2$s_hash ON %1$s USING hash ((%3$s::text = '0'))$$);
CALL for_each_table($$CREATE INDEX added_%2$s_gin ON %1$s USING gin ((ARRAY[%3$s::text <> '0']))$$);
CREATE INDEX added_event ON wm_catalog.dead_letter USING gin (event);
CREATE INDEX added_bytes ON wm_catalog.journal (length(data));
CREATE INDEX added_total ON wm_catalog.trigger_watermark (trigger_name) WHERE delivered_total > 2;
CALL workload();
SELECT * FROM outcome();
SELECT statement AS index_differs_from_table
FROM unnest(ARRAY[$$length(%3$s::text) > 0$$, $$%3$s::text <> '0'$$, $$(%3$s::text = '0') IN (false, NULL)$$,
                  $$ARRAY[%3$s::text <> '0'] @> '{t}'$$]) condition,
     statements('SELECT count(t) FROM %1$s t WHERE ' || condition)
WHERE count_by(statement, true) <> count_by(statement, false);
SELECT count_by($$SELECT count(*) FROM wm_catalog.dead_letter WHERE event @> '{"key": "kept"}'$$, true) AS letters,
       count_by($$SELECT count(*) FROM wm_catalog.journal WHERE length(data) > 0$$, true) > 0 AS journal,
       count_by($$SELECT count(*) FROM wm_catalog.trigger_watermark WHERE delivered_total > 2$$, true) AS triggers;
CALL for_each_table('DROP INDEX wm_catalog.added_%2$s_expression, wm_catalog.added_%2$s_partial,
                                wm_catalog.added_%2$s_hash, wm_catalog.added_%2$s_gin');
DROP INDEX wm_catalog.added_event, wm_catalog.added_bytes, wm_catalog.added_total;

-- An added column takes its default, and keeps its value when we update the row.
CALL for_each_table($$ALTER TABLE %s ADD remark text NOT NULL DEFAULT 'none'$$);
CALL workload();
SELECT * FROM outcome();
SELECT name AS lacks_the_default FROM statements($$SELECT count(*) FROM %s WHERE remark IS DISTINCT FROM 'none'$$)
WHERE count_by(statement, false) > 0;
UPDATE wm_catalog.stream SET remark = 'mine' WHERE relid = 'events'::regclass;
SELECT wm_alter_stream('events', max_skew => '2 hours');
SELECT max_skew, remark FROM wm_catalog.stream WHERE relid = 'events'::regclass;

-- It is dropped again, under a working stream and before a new one.
CALL for_each_table('ALTER TABLE %s DROP remark');
SELECT wm_flush('events', force => true) > 0 AS flushed, wm_poll('jobs');
SELECT * FROM outcome();
CALL workload();
SELECT * FROM outcome();

-- A row trigger sees every change, so the rows that it was given add up to those of the tables.
-- They are kept in binary, since the text of a regclass changes when its table is dropped.
CREATE SCHEMA audit;
CREATE TABLE audit.changes (name regclass, image bytea, change integer);
CREATE FUNCTION audit.note() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO audit.changes SELECT TG_RELID, record_send(OLD), -1 WHERE TG_OP <> 'INSERT';
    INSERT INTO audit.changes SELECT TG_RELID, record_send(NEW), 1 WHERE TG_OP <> 'DELETE';
    RETURN NULL;
END $$;
CALL for_each_table($$INSERT INTO audit.changes SELECT tableoid, record_send(t), 1 FROM %s t$$);
CALL for_each_table('CREATE TRIGGER audit AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW EXECUTE FUNCTION audit.note()');
CALL workload();
SELECT * FROM outcome();
CALL for_each_table($$INSERT INTO audit.changes SELECT tableoid, record_send(t), -1 FROM %s t$$);
SELECT DISTINCT name::text AS changed_unseen FROM audit.changes GROUP BY name, image HAVING sum(change) <> 0 ORDER BY 1;
DROP SCHEMA audit CASCADE;

SELECT wm_drop_trigger('jobs');
DROP SCHEMA scratch CASCADE;
