-- What can happen to a stream. See Life.pm.
--
-- To add a step, write a function in the schema "step" that takes no argument, makes its choices
-- with below(), does its work with run(), and tells the model. Its comment is its weight, followed
-- by "may be refused" if so, and by "if following" or "if ignoring" if it suits only one kind of
-- life. A refusal rolls back the model's changes with the step's.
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
CREATE FUNCTION any_level() RETURNS rollup LANGUAGE sql AS $$
    SELECT * FROM rollups() ORDER BY id OFFSET below((SELECT count(*)::integer FROM rollups())) LIMIT 1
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

-- Once the rollup exists, the columns have the names that its table now gives them. Values are so
-- small that a sketch's percentile rounds to the exact one.
CREATE FUNCTION query_of(r rollup, low boolean, extra_key boolean = false) RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(' ', format('SELECT %I AS %I,', column_name(stream(), 3), names[1]),
        concat_ws(', ', CASE WHEN extra_key THEN value || ' > 5 AS large' END,
            format('count(*) AS %I, sum(%s) AS %I', names[2], CASE WHEN r.joins IS NULL THEN value ELSE 'price' END, names[3]),
            CASE WHEN NOT r.subtracts THEN format('max(%s) AS %I, ARRAY[count(DISTINCT %1$s)]%3$s AS %I', value, names[4],
                CASE WHEN r.keeps THEN format(' || (array_agg(%1$s ORDER BY %2$I) || mode() WITHIN GROUP (ORDER BY %1$s)'
                    ' || wm_top(coalesce(%1$s, 0), %2$I, 2) || wm_sketch_percentile(wm_sketch_agg(%1$s), 0.5)::integer)::bigint[]',
                    value, column_name(stream(), 2)) END, names[5]) END,
            CASE WHEN low THEN format('min(%s) AS low', value) END),
        'FROM', stream(), r.joins || format(' prices ON code = coalesce(%s, 0)', value),
        'WHERE ' || value || ' >= ' || r.least_value, 'GROUP BY 1' || CASE WHEN extra_key THEN ', 2' ELSE '' END,
        'HAVING count(*) % ' || r.shuns || ' <> 0')
    FROM quote_ident(column_name(stream(), 4)) value, (
        SELECT array_agg(coalesce(column_name(r.result, 2 + i::integer), name) ORDER BY i)
        FROM unnest('{key, n, total, high, digest}'::name[]) WITH ORDINALITY u (name, i)) n (names)
$$;

-- The first level keeps the key, and the second groups by a count.
CREATE FUNCTION stacked_query_of(r rollup) RETURNS text LANGUAGE sql AS $$
    SELECT format('SELECT %s AS key, sum(%2$I)::bigint AS n, sum(%3$I) AS total, max(%4$I) AS high,'
            ' wm_top(%2$I, %2$I, 2) || count(*) AS digest FROM %5$s GROUP BY 1 %6$s',
        CASE r.id WHEN 11 THEN quote_ident(column_name(result, 3)) ELSE format('%I %% 2', column_name(result, 4)) END,
        column_name(result, 4), column_name(result, 5), column_name(result, 6), result,
        'HAVING sum(' || quote_ident(column_name(result, 4)) || ') % ' || r.shuns || ' <> 0')
    FROM rollups() WHERE id = CASE r.id WHEN 11 THEN 1 ELSE 11 END
$$;

-- Makes the rollup with its trigger, and returns its table.
CREATE FUNCTION create_rollup(r rollup, is_concurrent boolean = false) RETURNS regclass LANGUAGE plpgsql AS $$
DECLARE
    name text := quote_ident(new_name());
BEGIN
    r.result := NULL;
    PERFORM run('SELECT wm_create_rollup(%L, %L, size => %L, slide => %L, step => %L, gap => %L, concurrently => %s,'
            ' count_partly_late => %s, allowed_lateness => %L, publish_every => %L)',
        'public.' || name, CASE WHEN r.id > 10 THEN stacked_query_of(r) ELSE query_of(r, false) END, r.size::text,
        r.slide::text, r.step::text, r.gap::text, is_concurrent::text, r.partly::text, r.lateness::text, r.publish_every::text);
    IF r.fire_on IS NOT NULL THEN
        PERFORM run('CREATE FUNCTION public.fire_%s(r %s) RETURNS void LANGUAGE sql AS %L', r.id::text, name, format(
            'INSERT INTO model.fired SELECT %s, (a, b, c, d, e, %s)::model.result FROM (SELECT r.*) s (a, b, c, d, e%s)', r.id,
            CASE WHEN r.subtracts THEN 'NULL, NULL' ELSE 'f, g' END, CASE WHEN NOT r.subtracts THEN ', f, g' END));
        PERFORM run($q$SELECT wm_create_trigger('fire_%s', %L, 'window_end', handler => 'public.fire_%1$s',$q$ ||
            $q$ fire_on => %3$L, poll_interval => '0', poll_limit => 20)$q$, r.id::text, name, r.fire_on);
    END IF;
    RETURN name::regclass;
END $$;

CREATE FUNCTION drop_rollup(r rollup) RETURNS void LANGUAGE sql AS $$
    SELECT run($q$SELECT wm_drop_trigger('fire_%s'); DROP FUNCTION fire_%1$s$q$, r.id::text) WHERE r.fire_on IS NOT NULL;
    SELECT run('SELECT wm_drop_rollup(%L, drop_table => true)', r.result::text);
    DELETE FROM fired WHERE rollup = r.id;
$$;

CREATE FUNCTION drop_stack() RETURNS void LANGUAGE sql AS $$
    SELECT repaired(1);
    SELECT drop_rollup(r) FROM unnest(ARRAY(SELECT s FROM stack() s ORDER BY id DESC)) r;
    UPDATE stacked SET result = NULL, expired = NULL;
$$;

-- Unless it is there, or must wait for a backfill.
CREATE FUNCTION create_stack() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r rollup;
    made regclass;
BEGIN
    FOR r IN SELECT s.* FROM stacked s, rollup b WHERE s.result IS NULL AND b.id = 1 AND NOT is_backfilling(b) ORDER BY s.id LOOP
        made := create_rollup(r);
        UPDATE stacked SET result = made WHERE id = r.id;
    END LOOP;
    PERFORM repaired(1) WHERE made IS NOT NULL;
END $$;

-- Every life has every feature, but deals them out to its rollups in its own way.
CREATE FUNCTION begin_life(partitioned boolean, follows boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r rollup;
    keeping integer := one_of('1', '4', '5');
    joining integer := 1 + below(5);
    shunning integer := 1 + below(5);
    partly integer := 3 + below(2);
    own_lateness integer := 1 + below(5);
    publishing integer := one_of('1', '1', '3', '4', '5');
    firing integer := below(3);
BEGIN
    PERFORM run('CREATE TABLE public.events (id bigint, ts timestamptz, key varchar(20), value integer) %s',
        CASE WHEN partitioned THEN 'PARTITION BY RANGE (ts); CREATE TABLE public.others PARTITION OF events DEFAULT' END);
    PERFORM run($q$SELECT wm_create_stream('events', 'ts', flush_interval => '0', allowed_lateness => '1 min',
        max_skew => '100 s', on_change => %L)$q$, CASE WHEN follows THEN 'follow' ELSE 'ignore' END);
    PERFORM run('CREATE UNIQUE INDEX ON events (ts, id)') WHERE follows;
    PERFORM run('INSERT INTO prices SELECT code, 10 + code FROM generate_series(0, 7) code');
    INSERT INTO life (stream, follows, front, had_parts) VALUES ('events', follows, '2024-01-01 00:00Z', partitioned);
    FOR r IN
        SELECT id, NULL, size, slide, step, gap, least_value, follows AND id IN (2, 3), id = keeping,
            CASE WHEN id = joining THEN one_of('JOIN', 'JOIN', 'JOIN', 'LEFT JOIN') END,
            CASE WHEN id = shunning OR id > 10 AND below(3) = 0 THEN 3 END, id = partly,
            CASE WHEN id = own_lateness THEN one_of('10 s', '3 min') END,
            CASE WHEN id = publishing OR id > 10 AND publishing = 1 THEN '2 s' ELSE '0' END,
            ('{closed, final}'::text[])[(id + firing) % 3], '-infinity', NULL
        FROM (VALUES
            (1, '20 s', NULL, NULL, NULL, NULL), (2, '1 min', NULL, NULL, NULL, 4), (3, '30 s', '20 s', NULL, NULL, NULL),
            (4, '1 min', NULL, '20 s', NULL, NULL), (5, NULL, NULL, NULL, '12 s', NULL), (11, '40 s', NULL, NULL, NULL, NULL),
            (12, '80 s', CASE WHEN partitioned THEN '40 s' END, CASE WHEN follows AND NOT partitioned THEN '40 s' END, NULL, NULL)
        ) v (id, size, slide, step, gap, least_value)
    LOOP
        IF r.id > 10 THEN
            INSERT INTO stacked SELECT r.*;
        ELSE
            r.result := create_rollup(r);
            INSERT INTO rollup SELECT r.*;
        END IF;
    END LOOP;
    PERFORM create_stack();
END $$;

-- Comes before each step. Now and then, time leaps.
CREATE FUNCTION begin_step(seed float8) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM setseed(seed);
    -- The model judges a backfill's rows at its beginning, so none may cease to be future during it.
    UPDATE life SET published = NULL, elapsed = seconds(below(CASE below(25) WHEN 0 THEN 300 ELSE 8 END)) * (
        NOT EXISTS (SELECT FROM wm_rollups WHERE backfill_progress < 1)
        OR NOT EXISTS (SELECT FROM stored_rows() WHERE ts > clock() + '100 s'))::integer;
    UPDATE life SET front = front + elapsed;
    PERFORM set_config('watermark.fixed_clock', clock()::text, false);
    PERFORM observe() FROM wm_streams WHERE max_lag > '0';
END $$;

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

-- A change that waits for a flush cannot be applied once its window has ceased to be complete.
CREATE FUNCTION apply_changes() RETURNS void LANGUAGE sql AS 'SELECT flush(false) WHERE follows()';

CREATE FUNCTION step.ingest() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    events event[] := new_events();
BEGIN
    PERFORM apply_changes();
    PERFORM run('SELECT %s(%L, id, ts, key, value) FROM unnest(%L::event[])', one_of('wm_ingest', 'wm_ingest_agg'),
        stream()::text, events::text);
    PERFORM ingested(events, false);
    INSERT INTO remembered SELECT DISTINCT e FROM counted, wm_streams WHERE e = ANY (events) AND id_columns <> '{}';
END $$;
COMMENT ON FUNCTION step.ingest IS '4';

CREATE FUNCTION set_id_columns(columns name[]) RETURNS void LANGUAGE sql AS $$
    SELECT run('SELECT wm_alter_stream(%L, id_columns => %L)', stream()::text, columns::text)
$$;

CREATE FUNCTION step.forget_ids() RETURNS void LANGUAGE sql AS $$
    SELECT set_id_columns('{}');
    DELETE FROM remembered;
$$;
COMMENT ON FUNCTION step.forget_ids IS '0.5';

-- No retry counts, however long ago its event did.
CREATE FUNCTION step.retry() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    retried event;
    verdict text;
BEGIN
    PERFORM set_id_columns(ARRAY[column_name(stream(), 1)]), step.ingest();
    FOR retried IN SELECT (e).* FROM remembered ORDER BY random() LIMIT 6 LOOP
        CONTINUE WHEN retried.id IN (SELECT event FROM letters());
        verdict := wm_ingest(stream(), retried.id, retried.ts, retried.key, retried.value);
        RAISE INFO '-- a retry of % is %', retried, verdict;
        CONTINUE WHEN verdict = 'duplicate';
        PERFORM require(bool_and(retried.ts <= cut), format('%s was forgotten too soon', retried)) FROM rollup;
        PERFORM wm_discard(ARRAY(SELECT id FROM letters() WHERE event = retried.id));
        UPDATE life SET ingested = ingested + 1;
    END LOOP;
END $$;
COMMENT ON FUNCTION step.retry IS '3';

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
        format('max_lag => %L', one_of('0', '1003 s', '1020 s')),
        format('max_jump => %L', one_of('0', '0', '1 min'))))
$$;
COMMENT ON FUNCTION step.alter_stream IS '6';

CREATE FUNCTION step.insert_in_another_way() RETURNS void LANGUAGE sql AS $$
    SELECT run('SELECT wm_alter_stream(%L, on_insert => %L)', stream()::text, one_of('consume', 'ignore'));
    SELECT store(new_events());
    SELECT run($q$SELECT wm_alter_stream(%L, on_insert => 'store')$q$, stream()::text);
$$;
COMMENT ON FUNCTION step.insert_in_another_way IS '2 may be refused if ignoring';

CREATE FUNCTION step.retention() RETURNS void LANGUAGE sql AS $$
    SELECT run('SELECT wm_alter_rollup(%L, retention => %L)', result::text, one_of('0', '1 min', '3 min'))
    FROM any_level()
$$;
COMMENT ON FUNCTION step.retention IS '6';

CREATE FUNCTION set_own_lateness(r rollup, own interval) RETURNS void LANGUAGE sql AS $$
    SELECT run('SELECT wm_alter_rollup(%L, allowed_lateness => %L)', r.result::text, own::text);
    UPDATE rollup SET lateness = own WHERE id = r.id;
$$;

CREATE FUNCTION step.own_lateness() RETURNS void LANGUAGE sql AS $$
    SELECT set_own_lateness(r, one_of('0', '30 s', '2 min', '10 min')::interval)
    FROM any_rollup() r WHERE lateness IS NOT NULL OR below(3) = 0
$$;
COMMENT ON FUNCTION step.own_lateness IS '3';

-- The clock is 1,000 seconds ahead of the events.
CREATE FUNCTION fall_silent(silence interval) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    before interval := (SELECT max_lag FROM wm_streams);
BEGIN
    PERFORM run($q$SELECT wm_alter_stream(%L, max_lag => '1003 s')$q$, stream()::text);
    UPDATE life SET front = front + silence;
    PERFORM set_config('watermark.fixed_clock', clock()::text, false), observe(), step.flush();
    PERFORM require(false, fault) FROM left_open() fault;
    PERFORM run('SELECT wm_alter_stream(%L, max_lag => %L)', stream()::text, before::text);
    UPDATE life SET published = NULL;
END $$;

CREATE FUNCTION step.fall_silent() RETURNS void LANGUAGE sql AS 'SELECT fall_silent(seconds(below(40)))';
COMMENT ON FUNCTION step.fall_silent IS '2';

-- For the step "hurry" of Life.pm: windows become final, and pass their retention, as soon as they close.
CREATE FUNCTION begin_hurry() RETURNS void LANGUAGE sql AS $$
    SELECT apply_changes();
    SELECT run($q$SELECT wm_alter_stream(%L, allowed_lateness => '0', delay => '0', max_jump => '0')$q$, stream()::text);
    SELECT set_own_lateness(r, '0') FROM rollup r WHERE lateness IS NOT NULL ORDER BY id;
    SELECT run($q$SELECT wm_alter_rollup(%L, retention => '1 s')$q$, result::text)
    FROM rollup WHERE id = 1 OR fire_on IS NOT NULL ORDER BY id;
    SELECT observe();
    UPDATE life SET published = NULL, front = greatest(front, newest, latest_cut()) + '80 s';
$$;

-- Their value passes every WHERE, and has a price.
CREATE FUNCTION store_at(base timestamptz, VARIADIC offsets integer[]) RETURNS void LANGUAGE sql AS $$
    SELECT store(ARRAY(SELECT (id, ts, key, 6)::event FROM unnest(offsets) n, event_at(base + seconds(n))))
$$;

-- Adds to the stacked window that is open, sends an event that is partly late, and takes the
-- watermark to the middle of a later stacked window.
CREATE FUNCTION step.stride() RETURNS void LANGUAGE sql AS $$
    SELECT store_at(watermark, 1, -17) FROM wm_streams;
    UPDATE life SET front = date_bin('40 s', front, 'epoch') + '62 s';
    SELECT set_config('watermark.fixed_clock', clock()::text, false);
    SELECT store_at(front, -20, -19, 0) FROM life;
    SELECT flush(false);
$$;
COMMENT ON FUNCTION step.stride IS '0';

-- The windows that are final stay so.
CREATE FUNCTION step.step_back() RETURNS void LANGUAGE sql AS $$
    SELECT run('SELECT wm_rewind(%L, %L)', stream::text, (watermark - interval '40 s')::text) FROM wm_streams;
    SELECT store_at(watermark, 25) FROM wm_streams;
$$;
COMMENT ON FUNCTION step.step_back IS '0';

-- The first silence closes every window, so that the second can only make them final.
CREATE FUNCTION step.end_hurry() RETURNS void LANGUAGE sql AS $$
    SELECT run($q$SELECT wm_alter_stream(%L, allowed_lateness => '2 min')$q$, stream()::text);
    SELECT step.stride(), fall_silent('70 s'), fall_silent('2 min');
$$;
COMMENT ON FUNCTION step.end_hurry IS '0';

-- Triggers.

CREATE FUNCTION step.poll() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE INFO 'SELECT wm_poll(); -- until it returns 0';
    WHILE wm_poll() > 0 LOOP
    END LOOP;

    -- After new keys, a trigger leaves a window that comes back from retention to the user.
    PERFORM require(event_time <= (SELECT max(expired) FROM rollup), format('a trigger set aside %s', event)), wm_discard(ARRAY[id]),
        (SELECT excuse(r, event_time) FROM rollups() r WHERE trigger_name = 'fire_' || r.id)
    FROM wm_dead_letters WHERE trigger_name IS NOT NULL;
    PERFORM require(status <> 'failing', trigger_name || ' is failing: ' || status_detail) FROM wm_triggers;
    PERFORM require(false, fault) FROM rollups() r, misfired(r) fault WHERE fire_on IS NOT NULL;
    UPDATE fired SET is_checked = true WHERE NOT is_checked;
END $$;
COMMENT ON FUNCTION step.poll IS '8';

-- The rollup's groups need not fire in the windows that end by then.
CREATE FUNCTION excuse(r rollup, through timestamptz) RETURNS void LANGUAGE sql AS $$
    INSERT INTO fired SELECT r.id, result, true, true FROM expected(r)
    WHERE r.fire_on IS NOT NULL AND (result).window_end <= through
$$;

-- Repairs.

CREATE FUNCTION step.redrive() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    before lacking[] := ARRAY(SELECT l FROM lacking l);
BEGIN
    UPDATE life SET newest = greatest(newest, (SELECT max(event_time) FROM wm_dead_letters WHERE event_time <= clock() + '100 s'));
    PERFORM run('SELECT wm_redrive()');
    PERFORM settle();
    UPDATE badly_timed SET is_owed = false WHERE e IN (SELECT e FROM (SELECT * FROM unnest(before) EXCEPT TABLE lacking) taken);

    -- A letter may have outlived its row, which passes for purged where the table has had parts.
    INSERT INTO purged SELECT (e).ts, (e).ts FROM (SELECT * FROM unnest(before) EXCEPT TABLE lacking) taken, life
    WHERE had_parts AND e NOT IN (SELECT stored_rows());
END $$;
COMMENT ON FUNCTION step.redrive IS '6';

CREATE FUNCTION step.discard() RETURNS void LANGUAGE sql AS $$
    SELECT run('SELECT wm_discard(%L)', ARRAY(SELECT id FROM letters() WHERE event % 3 = (SELECT below(3)))::text);
    DELETE FROM lacking WHERE (e).id NOT IN (SELECT event FROM letters());
$$;
COMMENT ON FUNCTION step.discard IS '1 if ignoring';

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

CREATE FUNCTION refresh_all(r rollup) RETURNS void LANGUAGE sql AS $$
    SELECT run($q$SELECT wm_refresh(%L, '-infinity', 'infinity', force => true)$q$, r.result::text);
    SELECT recounted(r, '-infinity', 'infinity');
$$;

CREATE FUNCTION recreate_rollup(is_concurrent boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r rollup := any_rollup();
BEGIN
    PERFORM drop_stack() WHERE r.id = 1;
    PERFORM drop_rollup(r);
    DELETE FROM imported WHERE rollup = r.id;
    DELETE FROM remembered;

    -- Only an event whose time was bad is owed to a rollup that did not exist then.
    DELETE FROM lacking WHERE rollup = r.id;
    INSERT INTO lacking SELECT r.id, e, stored FROM badly_timed WHERE is_owed AND (e).id IN (SELECT event FROM letters());
    r.result := create_rollup(r, is_concurrent);
    UPDATE rollup SET result = r.result WHERE id = r.id;
    PERFORM recounted(r, '-infinity', 'infinity'), create_stack();
END $$;

CREATE FUNCTION step.recreate_rollup() RETURNS void LANGUAGE sql AS 'SELECT recreate_rollup(false)';
COMMENT ON FUNCTION step.recreate_rollup IS '1';

CREATE FUNCTION step.recreate_stack() RETURNS void LANGUAGE sql AS 'SELECT drop_stack(), create_stack()';
COMMENT ON FUNCTION step.recreate_stack IS '0.5';

-- Neither changes a figure, unless retention has deleted rows beneath.
CREATE FUNCTION step.recompute_stacked() RETURNS void LANGUAGE sql AS $$
    SELECT run(one_of($q$SELECT wm_refresh(%L, '-infinity', 'infinity', force => true)$q$, 'TRUNCATE %s'), result::text)
    FROM stack() WHERE id = (SELECT 11 + below(2));
    SELECT repaired(11);
$$;
COMMENT ON FUNCTION step.recompute_stacked IS '1.5';

CREATE FUNCTION forget_events() RETURNS void LANGUAGE sql AS $$
    TRUNCATE counted, missed, lacking, imported, remembered;
    UPDATE life SET ingested = 0, newest = NULL, unsure_before = NULL;
    UPDATE rollup SET cut = '-infinity';
$$;

CREATE FUNCTION step.reset() RETURNS void LANGUAGE sql AS $$
    SELECT run('SELECT wm_reset(%L)', stream()::text), forget_events()
$$;
COMMENT ON FUNCTION step.reset IS '0.3 if ignoring';

-- A price comes, changes or goes. A life that follows changes keeps its results true to the prices.
CREATE FUNCTION step.reprice() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r rollup := (SELECT t FROM rollup t WHERE joins IS NOT NULL);
BEGIN
    PERFORM apply_changes();
    IF below(3) = 0 THEN
        PERFORM run('DELETE FROM prices WHERE code = %s', (7 + below(3))::text);
    ELSE
        PERFORM run('INSERT INTO prices VALUES (%s, %s) ON CONFLICT (code) DO UPDATE SET price = excluded.price',
            (7 + below(3))::text, (20 + below(20))::text);
    END IF;

    -- Where the table has had parts, a row that has lost its price passes for purged.
    INSERT INTO purged SELECT DISTINCT (e).ts, (e).ts FROM counted, life
    WHERE rollup = r.id AND NOT is_matched(r, e) AND had_parts AND NOT follows;
    PERFORM step.redrive() WHERE below(3) > 0;
    PERFORM refresh_all(r) WHERE follows() AND (
        EXISTS (SELECT FROM counted WHERE rollup = r.id AND price IS DISTINCT FROM price_of(e))
        OR EXISTS (SELECT FROM missed WHERE rollup = r.id)
        OR EXISTS (SELECT e FROM stored_rows() e WHERE passes(r, e) AND is_matched(r, e)
                   EXCEPT SELECT e FROM counted WHERE rollup = r.id EXCEPT SELECT e FROM lacking WHERE rollup = r.id));
END $$;
COMMENT ON FUNCTION step.reprice IS '4';

-- Changes to stored rows, which change no result.

CREATE FUNCTION some_rows() RETURNS text LANGUAGE sql AS $$
    SELECT format('%I %% 25 = %s', column_name(stream(), 1), below(25))
$$;

CREATE FUNCTION step.update() RETURNS void LANGUAGE sql AS $$
    SELECT run('UPDATE %s SET %I = %L WHERE %s', stream()::text, column_name(stream(), 3 + below(2)), below(10)::text,
        some_rows())
$$;
COMMENT ON FUNCTION step.update IS '2 if ignoring';

CREATE FUNCTION step.delete() RETURNS void LANGUAGE sql AS $$
    SELECT run('DELETE FROM %s WHERE %s', stream()::text, some_rows())
$$;
COMMENT ON FUNCTION step.delete IS '2 if ignoring';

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
COMMENT ON FUNCTION step.update_time IS '2 if ignoring';

-- TRUNCATE of a plain table is no purge.
CREATE FUNCTION run_purge(statement text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    before event[] := ARRAY(SELECT stored_rows());
    is_purge boolean := statement NOT LIKE 'TRUNCATE%' OR (SELECT had_parts FROM life);
BEGIN
    PERFORM run('%s', statement);
    INSERT INTO purged SELECT min(ts), max(ts) FROM unnest(before) WHERE id NOT IN (SELECT id FROM stored_rows()) AND is_purge;

    -- A redrive would count a row that is gone, which wm_verify rightly finds.
    PERFORM wm_discard(ARRAY(SELECT id FROM letters() WHERE event IN (
        SELECT id FROM unnest(before) EXCEPT SELECT id FROM stored_rows()))) WHERE follows();
    DELETE FROM lacking WHERE follows() AND (e).id NOT IN (SELECT event FROM letters());
END $$;

CREATE FUNCTION step.truncate_table() RETURNS void LANGUAGE sql AS $$SELECT run_purge('TRUNCATE ' || stream())$$;
COMMENT ON FUNCTION step.truncate_table IS '0.5 if ignoring';

-- Result tables.

-- The flush first makes the table hold every window, so that it is plain which are forgotten.
CREATE FUNCTION step.truncate_results() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r rollup := any_rollup();
BEGIN
    PERFORM flush(true);
    DELETE FROM imported WHERE rollup = r.id;
    PERFORM repaired(r.id);

    -- A window that HAVING leaves without a row has been published too.
    DELETE FROM counted c
    USING (SELECT * FROM rows_of(r, r.result) UNION ALL SELECT (result).* FROM expected(r) WHERE NOT is_shown) h
    WHERE rollup = r.id AND CASE WHEN r.gap IS NULL THEN (c.window_start, c.window_end) = (h.window_start, h.window_end)
        ELSE (e).key IS NOT DISTINCT FROM h.key AND (e).ts >= h.window_start AND (e).ts < h.window_end END;
    PERFORM run_purge('TRUNCATE ' || one_of(r.result::text, r.result::text, r.result || ', ' || stream()));
END $$;
COMMENT ON FUNCTION step.truncate_results IS '2 if ignoring';

-- Into a window that has had no event and is beneath no fixed one, and then an event with the same key.
CREATE FUNCTION step.import() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r rollup := (SELECT t FROM rollup t WHERE id = (SELECT 1 + below(2)));
    e event := event_at((SELECT front FROM life) + seconds(30 - below(600)), 'imported');
    w record;
BEGIN
    PERFORM flush(false);
    SELECT * INTO w FROM windows(r, e.ts);
    IF EXISTS (SELECT FROM expected(r) WHERE (result).window_start = w.window_start)
        OR r.id = 1 AND w.window_start < stack_expired() + '80 s' THEN
        RETURN;
    END IF;
    PERFORM run($q$INSERT INTO %s VALUES (%L, %L, 'imported', 1000, 1000, 1000, '{1000}', 1, 0)$q$, r.result::text,
        w.window_start::text, w.window_end::text);
    INSERT INTO imported SELECT r.id, w.window_start, w.window_end, e.key, coalesce(w.window_end <= watermark, false)
    FROM wm_streams;
    PERFORM store(ARRAY[e]), step.forced_flush();
END $$;
COMMENT ON FUNCTION step.import IS '3 if ignoring';

-- DDL.

CREATE FUNCTION any_relation() RETURNS regclass LANGUAGE sql AS $$
    SELECT one_of(stream()::text, r.result::text, w.live_view::text)::regclass
    FROM any_level() r JOIN wm_rollups w ON w.rollup = r.result
$$;

CREATE FUNCTION any_column(relation regclass) RETURNS name LANGUAGE sql AS $$
    SELECT one_of(VARIADIC array_agg(attname::text ORDER BY attnum)) FROM pg_attribute
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND attname <> 'low'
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
    FROM any_level()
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
COMMENT ON FUNCTION step.disable_triggers IS '1 may be refused if ignoring';

-- Partitions, which are refused on a plain table, or where they would overlap.

CREATE FUNCTION any_partition() RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(one_of(VARIADIC array_agg(oid::regclass::text ORDER BY relname)), 'none') FROM pg_class
    WHERE oid IN (SELECT inhrelid FROM pg_inherits WHERE inhparent = stream()) AND relname <> 'others'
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
        PERFORM insert_into(name::regclass, ARRAY[event_at(start + '3 s')]) WHERE NOT follows();
        PERFORM run('ALTER TABLE %s ATTACH PARTITION %s %s', stream()::text, name, bounds);
    END IF;
    PERFORM insert_into(name::regclass, ARRAY[e]), inserted(ARRAY[e]);
END $$;
COMMENT ON FUNCTION step.add_partition IS '5 may be refused';

CREATE FUNCTION step.detach_partition() RETURNS void LANGUAGE sql AS $$
    SELECT apply_changes();
    SELECT run_purge(format('ALTER TABLE %s DETACH PARTITION %s', stream(), p)), insert_into(p::regclass, new_events())
    FROM any_partition() p
$$;
COMMENT ON FUNCTION step.detach_partition IS '1 may be refused';

CREATE FUNCTION step.drop_partition() RETURNS void LANGUAGE sql AS $$
    SELECT apply_changes();
    SELECT run_purge(format('%s TABLE %s', one_of('DROP', 'TRUNCATE'), any_partition()))
$$;
COMMENT ON FUNCTION step.drop_partition IS '1 may be refused';

-- Once a table has parts, the rows that it lost earlier without a DELETE pass for purged.
CREATE FUNCTION gained_parts() RETURNS void LANGUAGE sql AS $$
    UPDATE life SET had_parts = true;
    INSERT INTO purged SELECT DISTINCT (e).ts, (e).ts FROM counted
    WHERE stored AND (e).id NOT IN (SELECT id FROM stored_rows())
$$;

-- An inheritance child that is given the stream's row triggers, as a hypertable's chunk is.
CREATE FUNCTION step.add_child() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    name text := quote_ident(new_name());
    events event[] := new_events();
BEGIN
    IF (SELECT relkind FROM pg_class WHERE oid = stream()) = 'p' THEN
        RETURN;
    END IF;
    PERFORM run('CREATE TABLE public.%s () INHERITS (%s)', name, stream()::text);
    PERFORM run('%s', replace(pg_get_triggerdef(oid, true), ' ON ' || stream() || ' ', ' ON ' || name || ' '))
    FROM pg_trigger WHERE tgrelid = stream() AND tgtype & 1 = 1;
    PERFORM gained_parts(), insert_into(name::regclass, events), inserted(events);
END $$;
COMMENT ON FUNCTION step.add_child IS '3';

-- The copy may be plain or partitioned, whichever the table was.
CREATE FUNCTION step.move() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    old text := stream();
    name text := quote_ident(new_name());
    is_partitioned boolean := below(2) = 0;
BEGIN
    PERFORM run('LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE', old);
    PERFORM run('CREATE TABLE public.%s (LIKE %s INCLUDING INDEXES) %s', name, old,
        CASE WHEN is_partitioned THEN format('PARTITION BY RANGE (%I)', column_name(stream(), 2)) END);
    PERFORM run('CREATE TABLE public.new_others PARTITION OF %s DEFAULT', name) WHERE is_partitioned;
    PERFORM run('INSERT INTO %s TABLE %s', name, old);
    PERFORM run('SELECT wm_move_stream(%L, %L)', old, name);
    PERFORM run('DROP TABLE %s CASCADE', old);
    PERFORM run('ALTER TABLE IF EXISTS new_others RENAME TO others');
    UPDATE life SET stream = name::regclass;
    PERFORM gained_parts() WHERE is_partitioned;
END $$;
COMMENT ON FUNCTION step.move IS '1.5';

-- A column that a stacked rollup reads cannot be widened.
CREATE FUNCTION step.widen_key() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    length integer := (SELECT atttypmod + 1 FROM pg_attribute WHERE attrelid = stream() AND attnum = 3);
BEGIN
    PERFORM drop_stack();
    PERFORM run('ALTER TABLE %s ALTER %I TYPE %s', stream()::text, column_name(stream(), 3),
        CASE WHEN length = 0 OR below(5) = 0 THEN 'text' ELSE format('varchar(%s)', length) END);
    PERFORM create_stack(), store(ARRAY[event_at(greatest(front, latest_cut() + '1 s'), repeat('w', length))]) FROM life;
END $$;
COMMENT ON FUNCTION step.widen_key IS '1.5';

CREATE FUNCTION step.widen_value() RETURNS void LANGUAGE sql AS $$
    SELECT drop_stack(), run('ALTER TABLE %s ALTER %I TYPE bigint', stream()::text, column_name(stream(), 4)), create_stack()
$$;
COMMENT ON FUNCTION step.widen_value IS '0.5 may be refused';

-- Removing rows on purpose.

CREATE FUNCTION step.purge() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    before timestamptz := (SELECT coalesce(rush_start, front) FROM life) - seconds(30 + below(400));
BEGIN
    PERFORM run_purge(format('SELECT wm_purge(%L, %L)', stream(), before));
    UPDATE purged SET last = before - interval '1 us' WHERE last < before;
    PERFORM require(NOT EXISTS (SELECT FROM stored_rows() WHERE ts < before), 'a purged row is left');
END $$;
COMMENT ON FUNCTION step.purge IS '2';

-- A window stays unverifiable where its stored rows did not tell what it lost. One that loses its
-- last unstored event may become complete, and then needs a refresh to fill in an added aggregate.
CREATE FUNCTION step.erase() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    gone text := one_of('c', NULL);
    to_fill rollup[] := ARRAY(SELECT r FROM rollup r WHERE has_low(result) AND EXISTS (
        SELECT FROM counted WHERE rollup = r.id AND NOT stored AND (e).key IS NOT DISTINCT FROM gone) ORDER BY id);
BEGIN
    INSERT INTO purged SELECT ts, ts FROM (
        (SELECT (e).* FROM counted EXCEPT SELECT * FROM stored_rows()) UNION ALL SELECT (e).* FROM missed
        UNION ALL (SELECT * FROM stored_rows() WHERE NOT follows() EXCEPT SELECT (e).* FROM counted)) untold
    WHERE key IS NOT DISTINCT FROM gone;
    PERFORM run('SELECT wm_erase(%L, %L)', stream()::text, jsonb_build_object(column_name(stream(), 3), gone)::text);
    INSERT INTO purged SELECT coalesce(window_start, (e).ts), coalesce(window_end - interval '1 us', (e).ts) FROM counted
    WHERE (e).key IS NOT DISTINCT FROM gone AND NOT (stored AND follows());
    DELETE FROM counted WHERE (e).key IS NOT DISTINCT FROM gone;
    PERFORM repaired(1);
    UPDATE missed SET may_count = false WHERE (e).key IS NOT DISTINCT FROM gone;
    DELETE FROM lacking WHERE (e).key IS NOT DISTINCT FROM gone;
    DELETE FROM remembered WHERE (e).key IS NOT DISTINCT FROM gone;
    PERFORM require(NOT EXISTS (SELECT FROM stored_rows() WHERE key IS NOT DISTINCT FROM gone), 'an erased row is left');
    PERFORM require(NOT EXISTS (
        SELECT FROM wm_dead_letters WHERE event ->> column_name(stream(), 3) IS NOT DISTINCT FROM gone), 'an erased letter is left');
    PERFORM refresh_all(r) FROM unnest(to_fill) r;
END $$;
COMMENT ON FUNCTION step.erase IS '1.5';

CREATE FUNCTION is_refused(statement text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM run('%s', statement);
    RETURN false;
EXCEPTION WHEN object_not_in_prerequisite_state OR feature_not_supported THEN
    RETURN true;
END $$;

CREATE FUNCTION step.forbid_changes() RETURNS void LANGUAGE sql AS $$
    SELECT run($q$SELECT wm_alter_stream(%L, on_change => 'error')$q$, stream()::text);
    SELECT store(ARRAY[event_at(front)]) FROM life;
    SELECT require(is_refused(s), s || ' was allowed') FROM unnest(ARRAY[
        format('UPDATE %s SET %I = 77', stream(), column_name(stream(), 4)), 'DELETE FROM ' || stream(), 'TRUNCATE ' || stream()]) s;
    SELECT step.purge();
    SELECT run('SELECT wm_alter_stream(%L, on_change => %L)', stream()::text, CASE WHEN follows() THEN 'follow' ELSE 'ignore' END);
$$;
COMMENT ON FUNCTION step.forbid_changes IS '0.7';

-- Changes to stored rows that the stream follows.

-- A change after this time must be applied: its windows are neither final nor incomplete.
CREATE FUNCTION doubtful_until() RETURNS timestamptz LANGUAGE sql AS $$
    WITH incomplete (ts) AS (
        SELECT max(last) FROM (SELECT last FROM purged UNION ALL SELECT (e).ts FROM counted WHERE NOT stored
                             UNION ALL SELECT (e).ts FROM lacking WHERE NOT stored AND NOT has_bad_time(e)) t)
    SELECT greatest(cut, ts + '1 min', (
        SELECT max((x.result).window_end) + '12 s' FROM rollup r, expected(r) x
        WHERE r.gap IS NOT NULL AND (x.result).window_start <= greatest(cut, ts) + '12 s'))
    FROM latest_cut() cut, incomplete
$$;

CREATE FUNCTION places() RETURNS TABLE (id bigint, place oid) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE format('SELECT a, tableoid FROM %s e (a)', stream());
END $$;

-- Runs a statement, and learns what it did by comparing the rows. A row that is new, or has changed
-- and moved to another partition, is an event. A doubtful change is flushed at once, and each
-- rollup that has not applied it is refreshed.
CREATE FUNCTION change(template text, VARIADIC arguments text[] = '{}') RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    before event[] := ARRAY(SELECT stored_rows());
    places_before text[] := ARRAY(SELECT places()::text);
    doubtful timestamptz := doubtful_until();
    old event[];
    new event[];
    refused regclass[];
BEGIN
    PERFORM run(template, VARIADIC ARRAY[stream()::text]
        || ARRAY(SELECT quote_ident(column_name(stream(), i)) FROM generate_series(1, 4) i) || arguments);
    old := ARRAY(SELECT unnest(before) EXCEPT SELECT stored_rows() ORDER BY 1);
    new := ARRAY(SELECT stored_rows() EXCEPT SELECT unnest(before) ORDER BY 1);
    UPDATE life SET (ingested, newest) = (
        SELECT ingested + count(*), greatest(newest, max(ts) FILTER (WHERE NOT has_bad_time(e)))
        FROM unnest(new) e JOIN places() p USING (id) WHERE p::text <> ALL (places_before));

    IF EXISTS (SELECT FROM unnest(old || new) e
               WHERE ts <= doubtful OR has_bad_time(e) OR id IN (SELECT (b.e).id FROM badly_timed b)
                   OR id IN (SELECT (l.e).id FROM lacking l))
        OR EXISTS (SELECT FROM unnest(old) e, rollup r WHERE NOT is_matched(r, e)) THEN
        PERFORM flush(false);
        refused := ARRAY(SELECT unnest(rollups) FROM wm_dead_letters WHERE reason = 'change_not_applied');
    END IF;
    PERFORM require(result <> ALL (refused), format('%s minds the removal of %s, which it never counted', result, old))
    FROM rollup r WHERE refused <> '{}' AND new = '{}' AND old <@ ARRAY(SELECT e FROM lacking WHERE rollup = r.id)
        -- A letter's row that would count by now is checked by a recount, which needs a complete window.
        AND NOT EXISTS (
            SELECT FROM wm_dead_letters WHERE reason = 'change_not_applied' AND r.result = ANY (rollups)
                AND detail ~ 'not stored|purged');
    DELETE FROM counted WHERE (e).id IN (SELECT id FROM unnest(old));
    DELETE FROM lacking WHERE (e).id IN (SELECT id FROM unnest(old));
    DELETE FROM badly_timed WHERE (e).id IN (SELECT id FROM unnest(old));
    INSERT INTO badly_timed SELECT e, true FROM unnest(new) e WHERE has_bad_time(e);
    INSERT INTO lacking SELECT t.id, e, true FROM rollup t, unnest(new) e;
    PERFORM refresh_all(r) FROM (SELECT t FROM rollup t WHERE result = ANY (refused) ORDER BY id) s (r);
    PERFORM settle(ARRAY(SELECT id FROM unnest(new)), refused IS NOT NULL);
END $$;

-- Mostly recent ones. Rows without a time may be equal but for their ids, and then either's dead
-- letter stands for both, so those are left alone.
CREATE FUNCTION rows_to_change() RETURNS event[] LANGUAGE sql AS $$
    WITH since (ts) AS (SELECT CASE WHEN below(4) > 0 THEN doubtful_until() END)
    SELECT ARRAY(
        SELECT e FROM (SELECT e, count(*) OVER (PARTITION BY ts, key, value) FROM stored_rows() e ORDER BY id) s, since
        WHERE count = 1 AND (since.ts IS NULL OR (e).ts > since.ts) ORDER BY random() LIMIT 1 + below(4))
$$;

CREATE FUNCTION ids_to_change() RETURNS text LANGUAGE sql AS $$
    SELECT ARRAY(SELECT id FROM unnest(rows_to_change()))::text
$$;

-- In these statements, 1 is the table and 2 to 5 are its id, time, key and value.
CREATE FUNCTION step.follow_update() RETURNS void LANGUAGE sql AS $$
    SELECT change('UPDATE %1$s SET ' || one_of('%5$s = %7$s', '%5$s = NULL', '%4$s = %8$L', '%4$s = %8$L, %5$s = %7$s',
            $q$%3$s = %3$s + interval '%7$s s'$q$, $q$%3$s = %3$s - interval '%7$s0 s'$q$, '%3$s = NULL') || ' WHERE %2$s = ANY (%6$L)',
        ids_to_change(), below(10)::text, one_of('a', 'b', 'c', NULL))
$$;
COMMENT ON FUNCTION step.follow_update IS '14 if following';

CREATE FUNCTION step.follow_delete() RETURNS void LANGUAGE sql AS $$
    SELECT change('DELETE FROM %1$s WHERE %2$s = ANY (%6$L)', ids_to_change())
$$;
COMMENT ON FUNCTION step.follow_delete IS '6 if following';

-- One row is from the future, and the other most likely too late.
CREATE FUNCTION step.delete_letters() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    events event[] := (SELECT ARRAY[event_at(clock() + '300 s'), event_at(front - interval '2 hours')] FROM life);
BEGIN
    PERFORM store(events);
    PERFORM change('DELETE FROM %1$s WHERE %2$s = %6$s', id::text) FROM unnest(events);
END $$;
COMMENT ON FUNCTION step.delete_letters IS '1.5 if following';

-- A unique index covers neither an inheritance child nor a NULL.
CREATE FUNCTION step.upsert() RETURNS void LANGUAGE sql AS $$
    SELECT change('INSERT INTO %1$s SELECT * FROM unnest(%6$L::event[]) ON CONFLICT (%3$s, %2$s) DO UPDATE SET %5$s = %7$s',
        (new_events() || ARRAY(
            SELECT e FROM unnest(rows_to_change()) e JOIN places() USING (id) JOIN pg_class c ON c.oid = place
            WHERE ts IS NOT NULL AND (place = stream() OR relispartition) ORDER BY id))::text, below(10)::text)
$$;
COMMENT ON FUNCTION step.upsert IS '5 if following';

CREATE FUNCTION step.merge() RETURNS void LANGUAGE sql AS $$
    SELECT change('MERGE INTO %1$s t USING unnest(%6$L::event[]) e ON t.%2$s = e.id'
        ' WHEN MATCHED AND e.id %% 3 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET %5$s = %7$s'
        ' WHEN NOT MATCHED THEN INSERT (%2$s, %3$s, %4$s, %5$s) VALUES (e.id, e.ts, e.key, e.value)',
        (new_events() || rows_to_change())::text, below(10)::text)
$$;
COMMENT ON FUNCTION step.merge IS '5 if following';

-- Nothing changes, in a final window either.
CREATE FUNCTION step.put_back() RETURNS void LANGUAGE sql AS $$
    SELECT run('WITH gone AS (DELETE FROM %s WHERE %I = ANY (%L) RETURNING *) INSERT INTO %1$s TABLE gone',
        stream()::text, column_name(stream(), 1), ids_to_change())
$$;
COMMENT ON FUNCTION step.put_back IS '3 if following';

CREATE FUNCTION step.put_all_back() RETURNS void LANGUAGE sql AS $$
    SELECT run('WITH gone AS (DELETE FROM %s RETURNING *) INSERT INTO %1$s TABLE gone', stream()::text), flush(false)
$$;
COMMENT ON FUNCTION step.put_all_back IS '1 if following';

CREATE FUNCTION step.follow_truncate() RETURNS void LANGUAGE sql AS $$
    SELECT run('TRUNCATE %s', stream()::text);
    SELECT forget_events();
    TRUNCATE purged;
$$;
COMMENT ON FUNCTION step.follow_truncate IS '0.5 may be refused if following';

-- Changing a rollup's query.

CREATE FUNCTION alter_query(r rollup, low boolean, extra_key boolean = false) RETURNS void LANGUAGE sql AS $$
    SELECT run('SELECT wm_alter_rollup(%L, query => %L)', r.result::text, query_of(r, low, extra_key))
$$;

-- A window that is computed again counts its stored dead letters. Without any, no count may change.
CREATE FUNCTION step.add_or_drop_aggregate() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r rollup := any_rollup();
BEGIN
    PERFORM change('DELETE FROM %1$s WHERE %2$s = ANY (%6$L)',
        ARRAY(SELECT (e).id FROM lacking WHERE rollup = r.id AND stored ORDER BY 1)::text);
    PERFORM alter_query(r, NOT has_low(r.result));
END $$;
COMMENT ON FUNCTION step.add_or_drop_aggregate IS '4 if following';

-- A new query computes every window again, but does not write those that are past retention.
CREATE FUNCTION recomputed(r rollup) RETURNS void LANGUAGE sql AS $$
    SELECT recounted(r, '-infinity', 'infinity'), excuse(r, r.expired);
    UPDATE counted SET may_be_gone = true WHERE rollup = r.id AND coalesce(window_end, (e).ts + r.gap) <= r.expired;
$$;

CREATE FUNCTION step.change_where() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r rollup := any_rollup();
BEGIN
    UPDATE rollup SET least_value = (coalesce(least_value, 0) + 1 + below(4)) % 5 WHERE id = r.id RETURNING * INTO r;
    PERFORM alter_query(r, has_low(r.result)), recomputed(r);
END $$;
COMMENT ON FUNCTION step.change_where IS '1.5 may be refused';

-- What is due fires first, under the old keys, and the groups that come of it do not. That holds too for
-- a level above whose keys come from figures.
CREATE FUNCTION step.add_and_drop_key() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r rollup := any_rollup();
    regrouped integer[] := CASE r.id WHEN 1 THEN '{1, 12}' ELSE ARRAY[r.id] END;
    before fired[] := ARRAY(SELECT (id, x.result, false, false)::fired FROM rollups() t, expected(t) x
                            WHERE id = ANY (regrouped) AND is_shown);
BEGIN
    PERFORM alter_query(r, has_low(r.result), true);
    PERFORM require(false, format('%s fired %s as its keys changed', t.result, f.result)) FROM fired f JOIN rollups() t ON id = rollup
    WHERE NOT is_checked AND f <> ALL (before) AND NOT is_open_to_doubt(t, f.result);
    PERFORM alter_query(r, has_low(r.result)), recomputed(r);
    UPDATE fired SET is_checked = true WHERE rollup = ANY (regrouped);
    PERFORM excuse(t, closed_before) FROM rollups() t JOIN wm_rollups ON rollup = t.result WHERE id = ANY (regrouped);
END $$;
COMMENT ON FUNCTION step.add_and_drop_key IS '1.5 may be refused';

-- For the steps of Life.pm that span several transactions.

CREATE FUNCTION begin_backfill() RETURNS void LANGUAGE sql AS $$
    SELECT run('ALTER DATABASE %I SET watermark.backfill_rows = %s', current_database(), n),
        run('SET watermark.backfill_rows = %s', n)
    FROM (SELECT (1 + count(*) / 3)::text FROM stored_rows()) c (n);
    SELECT recreate_rollup(true);
$$;

-- Time leaps, to where every window is complete and will stay open.
CREATE FUNCTION begin_rush() RETURNS void LANGUAGE sql AS $$
    SELECT run($q$SELECT wm_alter_stream(%L, allowed_lateness => '1 hour')$q$, stream()::text);
    SELECT set_own_lateness(r, '1 hour') FROM rollup r WHERE lateness IS NOT NULL ORDER BY id;
    SELECT flush(false);
    UPDATE life SET front = greatest(front, newest, doubtful_until()) + '2 min';
    UPDATE life SET newest = front + '40 s', rush = last_id + 500, rush_start = date_trunc('second', front);
$$;

-- One of two writers, which share windows and groups but no row. Each inserts 10 rows, and a seed
-- decides how they end up. A statement is tried again if the table was replaced under it.
CREATE PROCEDURE rush(writer integer, seed float8) LANGUAGE plpgsql AS $$
DECLARE
    first_id bigint := (SELECT rush FROM life) + 10 * writer;
    start timestamptz := (SELECT rush_start FROM life);
    e event;
    template text;
    tries integer := 0;
BEGIN
    PERFORM setseed(seed), set_config('watermark.fixed_clock', clock()::text, false);
    FOR i IN 0 .. 29 LOOP
        e.id := first_id + CASE WHEN i % 3 = 0 THEN i / 3 ELSE below(i / 3 + 1) END;
        e := (e.id, start + seconds(below(40) + e.id / 1e6), one_of('a', 'b'), 1 + below(6));
        template := CASE WHEN i % 3 = 0 THEN 'INSERT INTO %1$s SELECT ($1).*'
            ELSE one_of('UPDATE %1$s SET %4$I = $1.value', 'UPDATE %1$s SET %3$I = $1.key, %4$I = $1.value',
                'UPDATE %1$s SET %4$I = NULL', 'DELETE FROM %1$s') || ' WHERE %2$I = $1.id' END;
        LOOP
            BEGIN
                EXECUTE format(template, stream(), column_name(stream(), 1), column_name(stream(), 3), column_name(stream(), 4))
                    USING e;
                EXIT;
            EXCEPTION WHEN undefined_table OR syntax_error OR null_value_not_allowed THEN
                -- A table that has just been dropped prints as its OID, and its columns as NULL.
                tries := tries + 1;
                IF tries > 100 THEN
                    RAISE;
                END IF;
            END;
        END LOOP;
        PERFORM pg_sleep(0.005);
        COMMIT;
    END LOOP;
END $$;

CREATE FUNCTION end_rush() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    first_id bigint := (SELECT rush FROM life);
    events event[];
BEGIN
    UPDATE life SET rush = NULL, rush_start = NULL, published = NULL, last_id = first_id + 20;
    events := ARRAY(SELECT e FROM stored_rows() e WHERE id >= first_id);
    PERFORM ingested(events, true);
    UPDATE life SET ingested = ingested + 20 - cardinality(events);
END $$;

-- These suit a backfill. It would count a row that was too late, and no refresh may come between.
CREATE FUNCTION step.recent_insert() RETURNS void LANGUAGE sql AS $$
    SELECT store(ARRAY[event_at(ts + seconds(1 + below(20)))])
    FROM life, greatest(front - '15 s'::interval, latest_cut()) ts WHERE ts < clock()
$$;
COMMENT ON FUNCTION step.recent_insert IS '0';

CREATE FUNCTION step.recent_change() RETURNS void LANGUAGE sql AS $$
    SELECT change(one_of('DELETE FROM %1$s', 'UPDATE %1$s SET %5$s = %7$s') || ' WHERE %2$s = ANY (%6$L)',
        ARRAY(SELECT id FROM stored_rows() WHERE ts > (SELECT doubtful_until()) AND id NOT IN (SELECT (e).id FROM badly_timed)
              ORDER BY random() LIMIT 3)::text, below(10)::text)
$$;
COMMENT ON FUNCTION step.recent_change IS '0 if following';
