-- Changing a rollup's query: what is kept, what is computed again, and what is refused.
\i sql/include/stream.sql

CREATE FUNCTION shown(relation regclass) RETURNS SETOF jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE format($q$SELECT to_jsonb(r) - '{window_start,window_end,flush_id}'::text[]
        || jsonb_build_object('at', seconds(window_start)) FROM %s r ORDER BY window_start, r::text COLLATE "C"$q$, relation);
END $$;
CREATE FUNCTION columns_of(relation regclass) RETURNS text LANGUAGE sql RETURN
(SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped);
CREATE ROLE regress_alter_reader;
GRANT USAGE ON SCHEMA scratch TO regress_alter_reader;

-- Final and open windows, complete and not. The user's own objects stay.
CALL fresh($$allowed_lateness => '20 s'$$);
INSERT INTO events VALUES (t(1), 'a', 1), (t(11), 'a', 2), (t(41), 'a', 3), (t(51), 'a', 4);
SELECT wm_ingest('events', t(s), 'a'::text, 100) FROM unnest('{12, 42}'::int[]) s;
SELECT wm_flush('events');
SELECT wm_flush('events');
CREATE INDEX r_by_flush ON r (flush_id);
ALTER TABLE r ADD COLUMN note text DEFAULT 'mine';
GRANT SELECT ON r_live TO regress_alter_reader;
GRANT UPDATE (total) ON r_live TO regress_alter_reader;
COMMENT ON VIEW r_live IS 'kept';
ALTER VIEW r_live SET (security_barrier);
CREATE VIEW report AS SELECT key, n FROM r_live;
SELECT wm_alter_rollup('r', query => 'SELECT max(value) AS top, key, count(*) AS n, sum(value) AS total FROM events GROUP BY key');
SELECT columns_of('r'), columns_of('r_live');
INSERT INTO events VALUES (t(43), 'a', 5), (t(43), 'b', 6), (t(52), 'a', 7);
SELECT shown('r_live');
SELECT wm_flush('events');
SELECT shown('r');
SELECT seconds(window_start), problem FROM wm_verify('r');

-- The same query changes nothing.
SELECT wm_alter_rollup('r', query => query) FROM wm_rollups WHERE rollup = 'r'::regclass;
SELECT sum(revision) FROM r;

-- A policy on a new column applies to published and unpublished rows.
ALTER TABLE r ENABLE ROW LEVEL SECURITY;
CREATE POLICY known ON r USING (top > 0);
SET ROLE regress_alter_reader;
SELECT seconds(window_start), top FROM r_live ORDER BY 1;
RESET ROLE;
DROP POLICY known ON r;

-- Refusals.
SELECT wm_alter_rollup('r', query => 'SELECT count(*) AS n FROM events');
SELECT wm_alter_rollup('r', query => 'SELECT key, count(*) AS n FROM events WHERE value > 1 GROUP BY key');
SELECT wm_alter_rollup('r', query => 'SELECT key, avg(value) AS n FROM events GROUP BY key');
SELECT wm_alter_rollup('r', query => 'SELECT key, count(*) AS note FROM events GROUP BY key');
SELECT wm_alter_rollup('r', query => 'SELECT key, count(*) AS n FROM r GROUP BY key');
SELECT wm_alter_rollup('r', query => 'SELECT key, count(*) AS n FROM events GROUP BY key');
SELECT wm_alter_rollup('r', query => 'SELECT repeat(key, 3000) AS long, key, count(*) AS n, sum(value) AS total, max(value) AS top FROM events GROUP BY 1, 2');
DROP VIEW report;

-- A changed expression reaches the windows that are not final. The view that is made again keeps its properties.
SELECT wm_alter_rollup('r', query => 'SELECT key, sum(value) * 10 AS total, max(value) AS top FROM events GROUP BY key');
SELECT shown('r');
SELECT obj_description(oid), reloptions, has_table_privilege('regress_alter_reader', oid, 'SELECT'),
       has_column_privilege('regress_alter_reader', oid, 'total', 'UPDATE'), to_regclass('r_by_flush')
FROM pg_class WHERE oid = 'r_live'::regclass;

-- A column that gets another aggregate keeps none of its old values. A forced refresh fills it in.
SELECT wm_alter_rollup('r', query => 'SELECT key, sum(-value) AS total, max(value) AS top FROM events GROUP BY key');
SELECT shown('r');
SELECT wm_refresh('r', t(40), t(50), force => true);
SELECT shown('r_live');

-- Imported rows stay, and retention's deletions are not undone.
CALL fresh($$allowed_lateness => '0'$$, $$size => '10 s', retention => '100 s'$$);
INSERT INTO events VALUES (t(1), 'a', 1), (t(151), 'a', 2), (t(200), 'a', 3);
SELECT wm_flush('events');
SELECT wm_flush('events');
INSERT INTO r VALUES (t(160), t(170), 'a', 9, 9, 1, 0);
INSERT INTO events VALUES (t(161), 'a', 1);
SELECT wm_alter_rollup('r', query => 'SELECT key, value, count(*) AS n, sum(value) AS total FROM events GROUP BY key, value');
SELECT shown('r');
SELECT seconds(window_start), problem FROM wm_verify('r');
SELECT wm_alter_rollup('r', query => 'SELECT count(*) AS n FROM events');

-- A stored row that is a dead letter leaves its window complete, and is counted once.
CALL fresh($$allowed_lateness => '0'$$);
INSERT INTO events VALUES (t(1), 'a', 1), (t(20), 'a', 1);
SELECT wm_flush('events');
SELECT wm_flush('events');
INSERT INTO events VALUES (t(2), 'a', 1);
SELECT wm_alter_rollup('r', query => 'SELECT key, count(*) AS n, min(value) AS least FROM events GROUP BY key');
SELECT wm_redrive();
SELECT shown('r_live');
SELECT * FROM wm_verify('r');

-- wm_erase finds a key that was added.
SELECT wm_alter_rollup('r', query => 'SELECT key, value, count(*) AS n FROM events GROUP BY key, value');
SELECT wm_erase('events', '{"value": 1}');
SELECT shown('r_live');

-- The NULL of an added key holds earlier events of every value, which wm_erase cannot tell apart.
CALL fresh($$allowed_lateness => '0'$$);
CALL add_rollup('visits', $$gap => '5 s'$$);
SELECT wm_ingest('events', t(1), 'a'::text, v) FROM unnest('{1, 2}'::int[]) v;
INSERT INTO events VALUES (t(21), 'a', 1), (t(22), 'a', 4);
SELECT wm_flush('events');
SELECT wm_flush('events');
SELECT wm_alter_rollup(r, query => 'SELECT key, value, count(*) AS n, sum(value) AS total FROM events GROUP BY key, value')
FROM unnest('{r, visits}'::regclass[]) r;
SELECT wm_erase('events', '{"value": 1}');
SELECT wm_erase('events', '{"value": null}');
SELECT shown('r_live') UNION ALL SELECT shown('visits_live');

-- The stored query keeps a renamed column's old name. Sending it back must not drop that column.
CALL fresh($$allowed_lateness => '0'$$);
SELECT wm_ingest('events', t(s), 'a'::text, 100) FROM unnest('{1, 21}'::int[]) s;
SELECT wm_flush('events');
SELECT wm_flush('events');
ALTER TABLE r RENAME total TO amount;
SELECT wm_alter_rollup('r', query => query) FROM wm_rollups WHERE rollup = 'r'::regclass;
SELECT wm_alter_rollup('r', query => 'SELECT key, count(*) AS n, sum(value) AS amount, max(value) FROM events GROUP BY key');
SELECT shown('r');

-- Whoever drops a key, the result table's triggers run as its owner, and forced row security hides no row.
CALL fresh();
INSERT INTO events VALUES (t(1), 'a', 1), (t(21), 'a', 1);
SELECT wm_flush('events');
CREATE FUNCTION tell_role() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE WARNING '% as the owner: %', TG_OP, current_user = 'regress_alter_reader';
    RETURN NULL;
END $$;
CREATE TRIGGER tell_role AFTER INSERT OR DELETE ON r FOR EACH ROW EXECUTE FUNCTION tell_role();
ALTER TABLE r OWNER TO regress_alter_reader, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SELECT wm_alter_rollup('r', query => 'SELECT count(*) AS n FROM events');
SELECT shown('r');

-- Rows that the query leaves out get one WARNING, though they are read twice, and around a kept window.
CALL fresh($$on_error => 'keep'$$, NULL);
INSERT INTO events VALUES (t(1), 'a', 0), (t(1), 'a', 1), (t(21), 'a', 0), (t(21), 'a', 1);
SELECT wm_create_rollup('r', 'SELECT sum(10 / value) FROM events', size => '10 s');
SELECT wm_ingest('events', t(11), 'a', 1);
SELECT wm_alter_rollup('r', query => 'SELECT sum(10 / value), count(*) FROM events');

-- Dropping a key loses no event to a new key that is too long, or to an expression that fails.
CALL fresh($$on_error => 'keep'$$);
CALL add_rollup('visits', $$gap => '5 s'$$);
INSERT INTO events VALUES (t(1), repeat('x', 1000), 0), (t(2), 'a', 1);
SELECT wm_alter_rollup('r', query => 'SELECT repeat(key, 9) AS long, count(*) AS n FROM events GROUP BY 1');
SELECT wm_alter_rollup('visits', query => 'SELECT count(*) AS n, sum(10 / value) FROM events');

-- An expression that fails on stored rows is mended in two steps.
CALL fresh($$on_error => 'keep'$$, NULL);
SELECT FROM wm_create_rollup('r', 'SELECT count(*) AS n, sum(10 / value) AS s FROM events', size => '10 s');
INSERT INTO events VALUES (t(1), 'a', 0), (t(2), 'a', 1);
SELECT wm_alter_rollup('r', query => 'SELECT count(*) AS n, sum(10 / nullif(value, 0)) AS s FROM events');
SELECT wm_alter_rollup('r', query => 'SELECT count(*) AS n, sum(10 / (value - 1)) AS s FROM events');
SELECT FROM wm_alter_rollup('r', query => 'SELECT count(*) AS n FROM events');
SELECT wm_redrive();
SELECT FROM wm_alter_rollup('r', query => 'SELECT count(*) AS n, sum(10 / nullif(value, 0)) AS s FROM events');
SELECT n, s FROM r_live;

-- Nor can a key that is no longer too long make up for one that is now.
CALL fresh(windows => NULL);
SELECT FROM wm_create_rollup('r', 'SELECT repeat(key, value) AS a, count(*) AS n FROM events GROUP BY 1', size => '10 s');
INSERT INTO events VALUES (t(1), 'a', 1), (t(2), 'a', 3000);
SELECT wm_alter_rollup('r', query => 'SELECT repeat(key, 3001 - value) AS b, count(*) AS n FROM events GROUP BY 1');

-- Reading a dead letter may run a domain's check or a default. Those are the stream owner's code,
-- and get none of the rights of the rollup's owner.
CREATE FUNCTION needs_stream_owner() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF current_user <> 'regress_alter_reader' THEN
        RAISE WARNING 'run with the rights of the rollup''s owner';
    END IF;
    RETURN true;
END $$;
CREATE DOMAIN checked AS integer;
CALL fresh($$allowed_lateness => '0'$$, columns => 'ts timestamptz, key text, value integer, other checked');
SELECT wm_ingest('events', t(s), 'a'::text, 1) FROM unnest('{1, 21}'::int[]) s;
SELECT wm_flush('events');
SELECT wm_flush('events');
INSERT INTO events VALUES (t(2), 'a', 1, 1);
ALTER TABLE events ADD COLUMN flag boolean, OWNER TO regress_alter_reader;
ALTER TABLE events ALTER flag SET DEFAULT needs_stream_owner();
ALTER DOMAIN checked ADD CHECK (needs_stream_owner()) NOT VALID;
SELECT wm_alter_rollup('r', query => 'SELECT key, count(*) AS n, bool_or(flag) FROM events GROUP BY key');
SET ROLE regress_alter_reader;
SELECT wm_refresh('r', t(10), t(20));
SELECT wm_erase('events', '{"key": "a"}');
RESET ROLE;

-- A purge first has a trigger deliver the stream's own rows, which would otherwise never count.
CALL fresh($$on_insert => 'ignore'$$);
SELECT wm_create_trigger('own_rows', 'events', 'ts', stream => 'events', poll_interval => '0');
INSERT INTO events VALUES (t(1), 'a', 1), (t(31), 'a', 4);
SELECT wm_purge('events', t(20));
SELECT wm_poll('own_rows');
SELECT shown('r_live');
SELECT seconds(window_start), problem FROM wm_verify('r');

-- A window that only the new query finds, past retention, is not opened by a rewind.
CREATE PROCEDURE reopen(windows text, INOUT verdict wm_verdict = NULL) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM wm_drop_trigger(trigger_name) FROM wm_triggers;
    CALL fresh($s$allowed_lateness => '0'$s$, NULL);
    CALL add_rollup('r', windows || $s$, retention => '1 s'$s$, 'value > 1');
    INSERT INTO events VALUES (t(1), 'a', 1), (t(2), 'a', 1), (t(100), 'a', 1);
    FOR i IN 1..2 LOOP
        COMMIT;
        PERFORM wm_flush('events');
    END LOOP;
    PERFORM wm_alter_rollup('r', query => 'SELECT key, count(*) AS n, sum(value) AS total FROM events GROUP BY key');
    PERFORM wm_rewind('events', t(0));
    verdict := wm_ingest('events', t(3), 'a', 1);
END $$;
CALL reopen($$gap => '10 s'$$);
CALL reopen($$size => '10 s'$$);

CALL clear();
DROP SCHEMA scratch CASCADE;
DROP ROLE regress_alter_reader;
