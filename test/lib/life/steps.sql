-- What can happen to a stream. See Life.pm.
--
-- To add a step, write a function in the schema "step" that takes no argument, makes its choices
-- with below(), does its work with run(), and tells the model. Its comment is its weight, followed
-- by "may be refused" if so. A refusal rolls back the model's changes with the step's.
CREATE SCHEMA step;
SET search_path = model, public;

CREATE FUNCTION below(n integer) RETURNS integer LANGUAGE sql AS 'SELECT floor(random() * n)';
CREATE FUNCTION seconds(n float8) RETURNS interval LANGUAGE sql AS $$SELECT n * interval '1 s'$$;
CREATE FUNCTION one_of(VARIADIC choices text[]) RETURNS text LANGUAGE sql AS $$
    SELECT choices[1 + below(cardinality(choices))]
$$;
CREATE FUNCTION any_rollup() RETURNS rollup LANGUAGE sql AS $$
    SELECT * FROM rollup ORDER BY id OFFSET below((SELECT count(*)::integer FROM rollup)) LIMIT 1
$$;
CREATE FUNCTION next_id() RETURNS bigint LANGUAGE sql AS 'UPDATE life SET last_id = last_id + 1 RETURNING last_id';
CREATE FUNCTION new_name() RETURNS text LANGUAGE sql AS $$SELECT one_of('n', 'N "', 'é ') || next_id()$$;

-- Runs a statement, and puts it in the test's log.
CREATE FUNCTION run(template text, VARIADIC arguments text[] = '{}') RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE INFO '%;', format(template, VARIADIC arguments);
    EXECUTE format(template, VARIADIC arguments);
END $$;

CREATE FUNCTION event_at(ts timestamptz, key text = one_of('a', 'a', 'b', 'c', NULL)) RETURNS event LANGUAGE sql AS $$
    SELECT id, date_trunc('second', ts) + seconds(id / 1e6), key, nullif(below(10), 0) FROM next_id() id
$$;

-- Most are recent, and some late, too late, invalid or from the future.
CREATE FUNCTION new_events() RETURNS event[] LANGUAGE sql AS $$
    SELECT array_agg(event_at(CASE
        WHEN chance < 65 THEN front - seconds(below(15))
        WHEN chance < 85 THEN front - seconds(below(100))
        WHEN chance < 97 THEN front - seconds(below(500))
        WHEN chance < 98 THEN clock() + '300 s' END))
    FROM life, (SELECT below(100) FROM generate_series(0, below(8))) c (chance)
$$;

CREATE FUNCTION insert_into(relation regclass, events event[]) RETURNS void LANGUAGE sql AS $$
    SELECT run('INSERT INTO %s SELECT * FROM unnest(%L::event[])', relation::text, events::text)
$$;

CREATE FUNCTION store(events event[]) RETURNS void LANGUAGE sql AS $$
    SELECT insert_into(stream(), events);
    SELECT inserted(events);
$$;

CREATE FUNCTION flush(force boolean) RETURNS void LANGUAGE sql AS $$
    SELECT run('SELECT wm_flush(%L, force => %s)', stream()::text, force::text);
    SELECT observe();
$$;

CREATE FUNCTION create_rollup(r rollup) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    name text := quote_ident(new_name());
BEGIN
    PERFORM run('SELECT wm_create_rollup(%L, %L, size => %L, slide => %L, step => %L, gap => %L)', 'public.' || name,
        format('SELECT %2$I AS key, count(*) AS n, sum(%3$I) AS total, max(%3$I) AS high, count(DISTINCT %3$I) AS kinds'
               ' FROM %1$s %4$s GROUP BY 1', stream(), column_name(stream(), 3), column_name(stream(), 4),
               'WHERE ' || quote_ident(column_name(stream(), 4)) || ' >= ' || r.least_value),
        r.size::text, r.slide::text, r.step::text, r.gap::text);
    r.result := name::regclass;
    INSERT INTO rollup SELECT r.*;
END $$;

CREATE FUNCTION begin_life(partitioned boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM run('CREATE TABLE public.events (id bigint, ts timestamptz, key varchar(20), value integer) %s',
        CASE WHEN partitioned THEN 'PARTITION BY RANGE (ts); CREATE TABLE public.others PARTITION OF events DEFAULT' END);
    PERFORM run($q$SELECT wm_create_stream('events', 'ts', flush_interval => '0', allowed_lateness => '1 min',
        max_skew => '100 s')$q$);
    INSERT INTO life VALUES ('events', '2024-01-01 00:00Z');
    PERFORM create_rollup((id, NULL, size, slide, step, gap, least_value, NULL)::rollup) FROM (VALUES
        (1, '20 s', NULL, NULL, NULL, NULL), (2, '1 min', NULL, NULL, NULL, 4), (3, '30 s', '20 s', NULL, NULL, NULL),
        (4, '1 min', NULL, '20 s', NULL, NULL), (5, NULL, NULL, NULL, '12 s', NULL)
    ) v (id, size, slide, step, gap, least_value);
END $$;

-- Comes before each step. Now and then, time leaps.
CREATE FUNCTION begin_step(seed float8) RETURNS void LANGUAGE sql AS $$
    SELECT setseed(seed);
    UPDATE life SET front = front + seconds(below(CASE below(25) WHEN 0 THEN 300 ELSE 8 END)), published = NULL;
    SELECT set_config('watermark.fixed_clock', clock()::text, false);
$$;

-- Events.

CREATE FUNCTION step.insert() RETURNS void LANGUAGE sql AS 'SELECT store(new_events())';
COMMENT ON FUNCTION step.insert IS '30';

CREATE FUNCTION step.copy() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    events event[] := new_events();
    file text := current_setting('data_directory') || '/events.txt';
BEGIN
    PERFORM run('COPY (SELECT * FROM unnest(%L::event[])) TO %L', events::text, file);
    PERFORM run('COPY %s (%s) FROM %L', stream()::text,
        (SELECT string_agg(quote_ident(column_name(stream(), i)), ', ' ORDER BY i) FROM generate_series(1, 4) i), file);
    PERFORM inserted(events);
END $$;
COMMENT ON FUNCTION step.copy IS '8';

CREATE FUNCTION step.ingest() RETURNS void LANGUAGE sql AS $$
    SELECT run('SELECT %s(%L, id, ts, key, value) FROM unnest(%L::event[])', one_of('wm_ingest', 'wm_ingest_agg'),
        stream()::text, events::text), ingested(events, false)
    FROM new_events() events
$$;
COMMENT ON FUNCTION step.ingest IS '4';

CREATE FUNCTION step.stray() RETURNS void LANGUAGE sql AS $$
    SELECT store(ARRAY[event_at(front + seconds(100 + below(400)))]) FROM life;
    SELECT flush(false), flush(false);
$$;
COMMENT ON FUNCTION step.stray IS '1';

-- The watermark.

CREATE FUNCTION step.flush() RETURNS void LANGUAGE sql AS $$
    SELECT flush(false);
    UPDATE life SET published = (SELECT watermark FROM wm_streams);
$$;
COMMENT ON FUNCTION step.flush IS '20';

CREATE FUNCTION step.forced_flush() RETURNS void LANGUAGE sql AS $$
    SELECT flush(true);
    UPDATE life SET published = 'infinity';
$$;
COMMENT ON FUNCTION step.forced_flush IS '6';

CREATE FUNCTION step.advance() RETURNS void LANGUAGE sql AS $$
    UPDATE life SET newest = greatest(newest, front);
    SELECT run('SELECT wm_advance(%L, %L)', stream::text, front::text) FROM life;
$$;
COMMENT ON FUNCTION step.advance IS '2';

CREATE FUNCTION step.rewind() RETURNS void LANGUAGE sql AS $$
    SELECT run('SELECT wm_rewind(%L, %L)', stream::text, (front - seconds(10 + below(400)))::text) FROM life;
    -- A shorter delay may move the watermark on from there, as it may from any newest event.
    UPDATE life SET newest = least(newest, (SELECT watermark + delay FROM wm_streams));
    UPDATE life SET newest = greatest(newest, (SELECT watermark FROM wm_streams));
$$;
COMMENT ON FUNCTION step.rewind IS '6 may be refused';

-- Settings.

CREATE FUNCTION step.alter_stream() RETURNS void LANGUAGE sql AS $$
    SELECT run('SELECT wm_alter_stream(%L, %s)', stream()::text, one_of(
        format('allowed_lateness => %L', one_of('0', '30 s', '2 min', '10 min')),
        format('allowed_lateness => %L', one_of('0', '30 s', '2 min', '10 min')),
        format('delay => %L', one_of('0', '5 s', '40 s')),
        format('idle_timeout => %L', one_of('0', '5 s')),
        format('max_jump => %L', one_of('0', '0', '1 min'))))
$$;
COMMENT ON FUNCTION step.alter_stream IS '6';

CREATE FUNCTION step.insert_in_another_way() RETURNS void LANGUAGE sql AS $$
    SELECT run('SELECT wm_alter_stream(%L, on_insert => %L)', stream()::text, one_of('consume', 'ignore'));
    SELECT store(new_events());
    SELECT run($q$SELECT wm_alter_stream(%L, on_insert => 'store')$q$, stream()::text);
$$;
COMMENT ON FUNCTION step.insert_in_another_way IS '2 may be refused';

CREATE FUNCTION step.retention() RETURNS void LANGUAGE sql AS $$
    SELECT run('SELECT wm_alter_rollup(%L, retention => %L)', result::text, one_of('0', '1 min', '3 min'))
    FROM any_rollup()
$$;
COMMENT ON FUNCTION step.retention IS '5';

-- Repairs.

CREATE FUNCTION step.redrive() RETURNS void LANGUAGE sql AS $$
    UPDATE life SET newest = greatest(newest, (SELECT max(event_time) FROM wm_dead_letters WHERE event_time <= clock() + '100 s'));
    SELECT run('SELECT wm_redrive()');
    SELECT settle();
$$;
COMMENT ON FUNCTION step.redrive IS '6';

CREATE FUNCTION step.discard() RETURNS void LANGUAGE sql AS $$
    SELECT run('SELECT wm_discard(%L)', ARRAY(SELECT id FROM letters() WHERE event % 3 = (SELECT below(3)))::text);
    DELETE FROM lacking WHERE (e).id NOT IN (SELECT event FROM letters());
$$;
COMMENT ON FUNCTION step.discard IS '1';

-- The manual leaves open what becomes of a window that is outside the range and shares events with
-- one inside it. So unless windows tumble, the range ends only where there are no events.
CREATE FUNCTION step.refresh() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r rollup := any_rollup();
    since timestamptz := (SELECT front FROM life) - seconds(below(400));
    until timestamptz := since + seconds(1 + below(400));
    times timestamptz[] := ARRAY(SELECT ts FROM stored_rows() UNION ALL SELECT (e).ts FROM counted WHERE rollup = r.id);
    reach interval := CASE WHEN num_nonnulls(r.slide, r.step, r.gap) > 0 THEN coalesce(r.size, r.gap) END;
BEGIN
    IF EXISTS (SELECT FROM unnest(times) t WHERE t BETWEEN since - reach AND since + reach) THEN
        since := '-infinity';
    END IF;
    IF EXISTS (SELECT FROM unnest(times) t WHERE t BETWEEN until - reach AND until + reach) THEN
        until := 'infinity';
    END IF;
    PERFORM run('SELECT wm_refresh(%L, %L, %L, force => %s)', r.result::text, since::text, until::text,
        one_of('false', 'true'));
    PERFORM recounted(r, since, until);
END $$;
COMMENT ON FUNCTION step.refresh IS '7 may be refused';

CREATE FUNCTION step.recreate_rollup() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r rollup := any_rollup();
BEGIN
    PERFORM run('SELECT wm_drop_rollup(%L, drop_table => true)', r.result::text);
    DELETE FROM rollup WHERE id = r.id;
    DELETE FROM imported WHERE rollup = r.id;

    -- Only an event whose time was bad is owed to a rollup that did not exist then.
    DELETE FROM lacking WHERE rollup = r.id;
    INSERT INTO lacking SELECT r.id, e, stored FROM badly_timed WHERE (e).id IN (SELECT event FROM letters());
    PERFORM create_rollup(r), recounted(r, '-infinity', 'infinity');
END $$;
COMMENT ON FUNCTION step.recreate_rollup IS '1';

CREATE FUNCTION step.reset() RETURNS void LANGUAGE sql AS $$
    SELECT run('SELECT wm_reset(%L)', stream()::text);
    TRUNCATE counted, lacking, imported;
    UPDATE life SET ingested = 0, newest = NULL, cut = '-infinity';
$$;
COMMENT ON FUNCTION step.reset IS '0.3';

-- Changes to stored rows, which change no result.

CREATE FUNCTION some_rows() RETURNS text LANGUAGE sql AS $$
    SELECT format('%I %% 25 = %s', column_name(stream(), 1), below(25))
$$;

CREATE FUNCTION step.update() RETURNS void LANGUAGE sql AS $$
    SELECT run('UPDATE %s SET %I = %L WHERE %s', stream()::text, column_name(stream(), 3 + below(2)), below(10)::text,
        some_rows())
$$;
COMMENT ON FUNCTION step.update IS '2';

CREATE FUNCTION step.delete() RETURNS void LANGUAGE sql AS $$
    SELECT run('DELETE FROM %s WHERE %s', stream()::text, some_rows())
$$;
COMMENT ON FUNCTION step.delete IS '2';

CREATE FUNCTION place_of(id bigint) RETURNS oid LANGUAGE plpgsql AS $$
DECLARE
    place oid;
BEGIN
    EXECUTE format('SELECT tableoid FROM %s e (a) WHERE a = $1', stream()) INTO place USING id;
    RETURN place;
END $$;

-- But a row that moves to another partition counts as an insert.
CREATE FUNCTION step.update_time() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    old_id bigint := (SELECT max(id) FROM stored_rows());
    old_place oid := place_of(old_id);
    e event := event_at((SELECT front FROM life) - seconds(below(200)));
BEGIN
    PERFORM run('UPDATE %s SET %2$I = %4$s, %3$I = %5$L WHERE %2$I = %6$L', stream()::text,
        column_name(stream(), 1), column_name(stream(), 2), e.id::text, e.ts::text, old_id::text);
    PERFORM inserted(ARRAY[s]) FROM stored_rows() s WHERE s.id = e.id AND place_of(e.id) <> old_place;
END $$;
COMMENT ON FUNCTION step.update_time IS '2';

CREATE FUNCTION run_purge(statement text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    before event[] := ARRAY(SELECT stored_rows());
BEGIN
    PERFORM run('%s', statement);
    INSERT INTO purged SELECT ts FROM unnest(before)
    WHERE id NOT IN (SELECT id FROM stored_rows()) AND (SELECT relkind FROM pg_class WHERE oid = stream()) = 'p';
END $$;

CREATE FUNCTION step.truncate_table() RETURNS void LANGUAGE sql AS $$SELECT run_purge('TRUNCATE ' || stream())$$;
COMMENT ON FUNCTION step.truncate_table IS '0.5';

-- Result tables.

-- The flush first makes the table hold every window, so that it is plain which are forgotten.
CREATE FUNCTION step.truncate_results() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r rollup := any_rollup();
BEGIN
    PERFORM flush(true);
    DELETE FROM imported WHERE rollup = r.id;
    DELETE FROM counted c USING rows_of(r.result) h
    WHERE rollup = r.id AND CASE WHEN r.gap IS NULL THEN (c.window_start, c.window_end) = (h.window_start, h.window_end)
        ELSE (e).key IS NOT DISTINCT FROM h.key AND (e).ts >= h.window_start AND (e).ts < h.window_end END;
    PERFORM run_purge('TRUNCATE ' || one_of(r.result::text, r.result::text, r.result || ', ' || stream()));
END $$;
COMMENT ON FUNCTION step.truncate_results IS '2';

-- Into a window that has had no event, and then an event with the same key.
CREATE FUNCTION step.import() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r rollup := (SELECT t FROM rollup t WHERE id = (SELECT 1 + below(2)));
    e event := event_at((SELECT front FROM life) + seconds(30 - below(600)), 'imported');
    w record;
BEGIN
    PERFORM flush(false);
    SELECT * INTO w FROM windows(r, e.ts);
    IF EXISTS (SELECT FROM expected(r) WHERE (result).window_start = w.window_start) THEN
        RETURN;
    END IF;
    PERFORM run($q$INSERT INTO %s VALUES (%L, %L, 'imported', 1000, 1000, 1000, 1000, 1, 0)$q$, r.result::text,
        w.window_start::text, w.window_end::text);
    INSERT INTO imported SELECT r.id, w.window_start, w.window_end, e.key, coalesce(w.window_end <= watermark, false)
    FROM wm_streams;
    PERFORM store(ARRAY[e]), step.forced_flush();
END $$;
COMMENT ON FUNCTION step.import IS '3';

-- DDL.

CREATE FUNCTION any_relation() RETURNS regclass LANGUAGE sql AS $$
    SELECT one_of(stream()::text, r.result::text, w.live_view::text)::regclass
    FROM any_rollup() r JOIN wm_rollups w ON w.rollup = r.result
$$;

CREATE FUNCTION any_column(relation regclass) RETURNS name LANGUAGE sql AS $$
    SELECT one_of(VARIADIC array_agg(attname::text ORDER BY attnum)) FROM pg_attribute
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
$$;

CREATE FUNCTION step.rename_table() RETURNS void LANGUAGE sql AS $$
    SELECT run('ALTER TABLE %s RENAME TO %I', any_relation()::text, new_name())
$$;
COMMENT ON FUNCTION step.rename_table IS '2';

CREATE FUNCTION step.rename_column() RETURNS void LANGUAGE sql AS $$
    SELECT run('ALTER TABLE %s RENAME %I TO %I', r::text, any_column(r), new_name())
    FROM (SELECT one_of(stream()::text, any_relation()::text)::regclass) c (r)
$$;
COMMENT ON FUNCTION step.rename_column IS '4';

CREATE FUNCTION step.add_column() RETURNS void LANGUAGE sql AS $$
    SELECT run('ALTER TABLE %s ADD %I %s', one_of(stream()::text, stream()::text, result::text), new_name(),
        one_of('integer', 'integer DEFAULT 7', 'float8 DEFAULT extract(epoch FROM clock_timestamp())'))
    FROM any_rollup()
$$;
COMMENT ON FUNCTION step.add_column IS '2';

-- The model needs the id, which no rollup does.
CREATE FUNCTION alter_column(action text) RETURNS void LANGUAGE sql AS $$
    SELECT run('ALTER TABLE %s ' || action, r::text, c)
    FROM any_relation() r, any_column(r) c WHERE (r, c) <> (stream(), column_name(stream(), 1))
$$;

CREATE FUNCTION step.drop_column() RETURNS void LANGUAGE sql AS $$SELECT alter_column('DROP %I')$$;
COMMENT ON FUNCTION step.drop_column IS '2 may be refused';

CREATE FUNCTION step.retype_column() RETURNS void LANGUAGE sql AS $$
    SELECT alter_column('ALTER %I TYPE ' || one_of('bigint', 'numeric', 'varchar(40)', 'real USING 1'))
$$;
COMMENT ON FUNCTION step.retype_column IS '2 may be refused';

CREATE FUNCTION step.disable_triggers() RETURNS void LANGUAGE sql AS $$
    SELECT run('ALTER TABLE %s DISABLE TRIGGER ALL', stream()::text);
    SELECT insert_into(stream(), new_events());
    SELECT require(status = 'failing', 'rows go uncounted, and the status is ' || status) FROM wm_streams;
    SELECT run('ALTER TABLE %s ENABLE TRIGGER ALL', stream()::text);
$$;
COMMENT ON FUNCTION step.disable_triggers IS '1 may be refused';

-- Partitions, which are refused on a plain table, or where they would overlap.

CREATE FUNCTION any_partition() RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(one_of(VARIADIC array_agg(oid::regclass::text ORDER BY relname)), 'none') FROM pg_class
    WHERE relispartition AND relkind = 'r' AND relname <> 'others'
$$;

CREATE FUNCTION step.add_partition() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    name text := 'public.' || quote_ident(new_name());
    start timestamptz := date_bin('50 s', (SELECT front FROM life), 'epoch') + seconds(50 * (1 + below(2)));
    bounds text := format('FOR VALUES FROM (%L) TO (%L)', start, start + '50 s');
    e event := event_at(start);
BEGIN
    IF below(2) = 0 THEN
        PERFORM run('CREATE TABLE %s PARTITION OF %s %s', name, stream()::text, bounds);
    ELSE
        PERFORM run('CREATE TABLE %s (LIKE %s)', name, stream()::text);
        PERFORM insert_into(name::regclass, ARRAY[event_at(start + '3 s')]);
        PERFORM run('ALTER TABLE %s ATTACH PARTITION %s %s', stream()::text, name, bounds);
    END IF;
    PERFORM insert_into(name::regclass, ARRAY[e]), inserted(ARRAY[e]);
END $$;
COMMENT ON FUNCTION step.add_partition IS '5 may be refused';

CREATE FUNCTION step.detach_partition() RETURNS void LANGUAGE sql AS $$
    SELECT run_purge(format('ALTER TABLE %s DETACH PARTITION %s', stream(), p)), insert_into(p::regclass, new_events())
    FROM any_partition() p
$$;
COMMENT ON FUNCTION step.detach_partition IS '1 may be refused';

CREATE FUNCTION step.drop_partition() RETURNS void LANGUAGE sql AS $$
    SELECT run_purge(format('%s TABLE %s', one_of('DROP', 'TRUNCATE'), any_partition()))
$$;
COMMENT ON FUNCTION step.drop_partition IS '1 may be refused';
