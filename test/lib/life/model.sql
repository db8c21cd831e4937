-- What a stream's rollups should hold, by the manual and in plain SQL. See Life.pm.
--
-- The model takes from the extension only what it shows in its views: settings, the watermark,
-- final_before, and which events are dead letters, which it checks for being justified. Steps
-- rename everything, so it goes by regclass and by the positions of columns.
CREATE SCHEMA model;
SET search_path = model, public;

-- The first four columns of the stream's table. No two events have the same id or time.
CREATE TYPE event AS (id bigint, ts timestamptz, key text, value integer);

CREATE TABLE life (
    stream regclass,
    follows boolean,                     -- on_change is 'follow', and no step hides a row from the stream
    front timestamptz,                   -- about the time of new events; the clock is ahead of it
    elapsed interval,                    -- on the clock, since the step before
    had_parts boolean DEFAULT false,     -- partitions or children, in this table or an earlier one
    last_id bigint DEFAULT 0,
    rush bigint,                         -- the least id of concurrent writers, while they run
    rush_start timestamptz,              -- and their least time
    ingested bigint DEFAULT 0,
    newest timestamptz,                  -- the watermark cannot be ahead of this
    published timestamptz,               -- result tables are up to date for windows that end by then
    unsure_before timestamptz            -- a stacked window that starts earlier may have missed a repair beneath
);

CREATE TABLE rollup (
    id integer PRIMARY KEY, result regclass, size interval, slide interval, step interval, gap interval,
    least_value integer,                 -- its WHERE, if it has one
    subtracts boolean,                   -- it has neither max nor count(DISTINCT)
    keeps boolean,                       -- it has wm_top, a sketch, and aggregates that keep their input
    joins text,                          -- JOIN or LEFT JOIN, if its total is of prices
    shuns integer,                       -- its HAVING, if it has one, leaves out counts that this divides
    partly boolean,                      -- count_partly_late
    lateness interval,                   -- its own
    publish_every interval,
    fire_on text,                        -- of its trigger, if it has one
    cut timestamptz,                     -- no window that ends after this has ever been final
    expired timestamptz                  -- retention has deleted no window that ends after this
);

-- Rollup 11 is stacked on rollup 1, and 12 on 11. They have no result while they are dropped.
CREATE TABLE stacked (LIKE rollup);

-- What a rollup may join. An event's code is its value.
CREATE TABLE public.prices (code integer PRIMARY KEY, price integer NOT NULL);

-- An event in one of its windows. Those of sessions have no window yet.
CREATE TABLE counted (
    rollup integer, window_start timestamptz, window_end timestamptz, e event, stored boolean,
    price integer,                       -- when it was counted
    may_be_gone boolean DEFAULT false    -- past retention
);

-- A partly late event in a window that may have been final. It may count if that was ever in doubt.
CREATE TABLE missed (rollup integer, window_start timestamptz, window_end timestamptz, e event, may_count boolean);

-- An event that a rollup would count if its dead letter were redriven.
CREATE TABLE lacking (rollup integer, e event, stored boolean);

-- An event whose time was invalid or future when it came. A new rollup lacks it too, until a redrive has given it to any.
CREATE TABLE badly_timed (e event, stored boolean, is_owed boolean DEFAULT true);

-- The times of the first and the last row that one statement has purged, or of one that was erased.
CREATE TABLE purged (first timestamptz, last timestamptz);

-- An unstored event that was counted under the present id_columns.
CREATE TABLE remembered (e event);

-- A row that was put in a result table by hand.
CREATE TABLE imported (
    rollup integer, window_start timestamptz, window_end timestamptz, key text, is_final boolean,
    may_be_gone boolean DEFAULT false
);

CREATE TYPE result AS (
    window_start timestamptz, window_end timestamptz, key text, n bigint, total bigint, high integer, digest bigint[]);

-- A row that a trigger's handler was given, or that it need not be given.
CREATE TABLE fired (rollup integer, result result, is_checked boolean DEFAULT false, is_excused boolean DEFAULT false);

CREATE FUNCTION require(holds boolean, what text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    ASSERT holds, what;
END $$;

CREATE FUNCTION stream() RETURNS regclass LANGUAGE sql STABLE AS 'SELECT stream FROM life';
CREATE FUNCTION clock() RETURNS timestamptz LANGUAGE sql STABLE AS $$SELECT front + '1000 s' FROM life$$;

CREATE FUNCTION column_name(relation regclass, number integer) RETURNS name LANGUAGE sql STABLE AS $$
    SELECT attname FROM pg_attribute WHERE attrelid = relation AND attnum = number
$$;

CREATE FUNCTION follows() RETURNS boolean LANGUAGE sql STABLE AS 'SELECT follows FROM life';

CREATE FUNCTION stack() RETURNS SETOF rollup LANGUAGE sql STABLE AS 'SELECT * FROM stacked WHERE result IS NOT NULL';
CREATE FUNCTION rollups() RETURNS SETOF rollup LANGUAGE sql STABLE AS 'TABLE rollup UNION ALL SELECT * FROM stack()';

-- No window that ends after this has been final in any rollup.
CREATE FUNCTION latest_cut() RETURNS timestamptz LANGUAGE sql STABLE AS 'SELECT max(cut) FROM rollup';

-- The rows of concurrent writers are left out until those have ended.
CREATE FUNCTION stored_rows() RETURNS SETOF event LANGUAGE plpgsql STABLE ROWS 300 AS $$
BEGIN
    RETURN QUERY EXECUTE format('SELECT a, b, c::text, d::integer FROM %s e (a, b, c, d) WHERE (a >= $1) IS NOT TRUE', stream())
        USING (SELECT rush FROM life);
END $$;

CREATE FUNCTION rows_of(r rollup, relation regclass) RETURNS SETOF result LANGUAGE plpgsql STABLE ROWS 100 AS $$
BEGIN
    RETURN QUERY EXECUTE format(CASE WHEN r.subtracts
        THEN 'SELECT a, b, c::text, d, e::bigint, NULL::integer, NULL::bigint[] FROM %s r (a, b, c, d, e)'
        ELSE 'SELECT a, b, c::text, d, e::bigint, f::integer, g FROM %s r (a, b, c, d, e, f, g)' END, relation);
END $$;

-- "low" is a min() that steps add to a rollup's query, and drop again.
CREATE FUNCTION has_low(relation regclass) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND attname = 'low')
$$;

CREATE FUNCTION letters() RETURNS TABLE (id bigint, event bigint, rollups regclass[]) LANGUAGE sql STABLE AS $$
    SELECT id, (event ->> (SELECT column_name(stream(), 1)))::bigint, rollups FROM wm_dead_letters
    WHERE reason <> 'change_not_applied'
$$;

CREATE FUNCTION has_bad_time(e event) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT e.ts IS NULL OR e.ts > current_setting('watermark.fixed_clock')::timestamptz + '100 s'
$$;

CREATE FUNCTION passes(r rollup, e event) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT r.least_value IS NULL OR coalesce(e.value >= r.least_value, false)
$$;

CREATE FUNCTION price_of(e event) RETURNS integer LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT price FROM prices WHERE code = coalesce(e.value, 0));
END $$;

CREATE FUNCTION is_matched(r rollup, e event) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT r.joins IS DISTINCT FROM 'JOIN' OR price_of(e) IS NOT NULL
$$;

CREATE FUNCTION is_shown(r rollup, n numeric) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT r.shuns IS NULL OR n % r.shuns <> 0
$$;

CREATE FUNCTION windows(r rollup, ts timestamptz) RETURNS TABLE (window_start timestamptz, window_end timestamptz)
LANGUAGE sql STABLE AS $$
    SELECT s, e
    FROM generate_series(date_bin(coalesce(r.slide, r.size), ts, 'epoch'), ts - r.size, -coalesce(r.slide, r.size)) s,
        generate_series(s + coalesce(r.step, r.size), s + r.size, coalesce(r.step, r.size)) e
    WHERE e > ts
    UNION ALL
    SELECT NULL, NULL WHERE r.gap IS NOT NULL
$$;

-- The GROUP BY, over events in their windows, before HAVING. A window may be gone only as a whole.
CREATE FUNCTION grouped(r rollup, events counted[])
RETURNS TABLE (result result, is_stored boolean, may_be_gone boolean) LANGUAGE plpgsql STABLE ROWS 100 AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH gaps AS (
        SELECT c.*, (e).*, (e).ts < lag((e).ts) OVER (PARTITION BY (e).key ORDER BY (e).ts) + r.gap AS joins
        FROM unnest(events) c),
    sessions AS (
        SELECT *, count(*) FILTER (WHERE r.gap IS NOT NULL AND joins IS NOT TRUE)
            OVER (PARTITION BY key ORDER BY ts) AS session
        FROM gaps)
    SELECT (coalesce(window_start, min(ts)), coalesce(window_end, max(ts) + r.gap), key, count(*),
            sum(CASE WHEN r.joins IS NULL THEN value ELSE price END), max(value) FILTER (WHERE NOT r.subtracts),
            CASE WHEN NOT r.subtracts THEN ARRAY[count(DISTINCT value)] || CASE WHEN r.keeps THEN
                array_agg(value ORDER BY ts) || mode() WITHIN GROUP (ORDER BY value)
                || (array_agg(coalesce(value, 0) ORDER BY ts DESC))[:2] || percentile_disc(0.5) WITHIN GROUP (ORDER BY value)
            END::bigint[] END)::result,
        bool_and(bool_and(stored)) OVER w, bool_and(bool_and(may_be_gone)) OVER w
    FROM sessions GROUP BY window_start, window_end, key, session
    WINDOW w AS (PARTITION BY window_start, window_end, session, CASE WHEN r.gap IS NOT NULL THEN key END);
END $$;

-- A stacked rollup's query, over the rows that the one beneath has or once had.
CREATE FUNCTION stacked_rows(r rollup) RETURNS SETOF result LANGUAGE plpgsql STABLE ROWS 30 AS $$
BEGIN
    RETURN QUERY
    SELECT w.window_start, w.window_end, CASE r.id WHEN 11 THEN key ELSE (n % 2)::text END, sum(n)::bigint,
        sum(total)::bigint, max(high), (array_agg(n ORDER BY n DESC))[:2] || count(*)
    FROM rollups() b, expected(b) x, LATERAL (SELECT (x.result).*) u, windows(r, u.window_start) w
    WHERE b.id = CASE r.id WHEN 11 THEN 1 ELSE 11 END AND x.is_shown
    GROUP BY 1, 2, 3;
END $$;

CREATE FUNCTION expected(r rollup)
RETURNS TABLE (result result, is_stored boolean, may_be_gone boolean, is_shown boolean) LANGUAGE plpgsql STABLE ROWS 100 AS $$
#variable_conflict use_column
BEGIN
    IF r.id > 10 THEN
        RETURN QUERY SELECT s, true, coalesce(window_end <= r.expired, false), is_shown(r, n) FROM stacked_rows(r) s;
        RETURN;
    END IF;
    RETURN QUERY
    WITH g AS (SELECT *, is_shown(r, (result).n) FROM grouped(r, ARRAY(SELECT c FROM counted c WHERE rollup = r.id)))
    TABLE g
    UNION ALL
    SELECT (window_start, window_end, key, 1000, 1000, 1000, '{1000}')::result, NOT is_final, may_be_gone, true
    FROM imported i
    WHERE rollup = r.id
        AND NOT EXISTS (SELECT FROM g WHERE ((result).window_start, (result).key) = (i.window_start, i.key));
END $$;

-- Whether the manual leaves this row's figures open.
CREATE FUNCTION is_open_to_doubt(r rollup, x result) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF r.id > 10 THEN
        RETURN (SELECT coalesce(x.window_start < unsure_before, false) FROM life);
    END IF;
    RETURN r.partly AND EXISTS (
        SELECT FROM missed
        WHERE (rollup, window_start, window_end) = (r.id, x.window_start, x.window_end) AND may_count
            AND (e).key IS NOT DISTINCT FROM x.key);
END $$;

-- Retention has deleted no window of the stack, or of its base, that ends after this.
CREATE FUNCTION stack_expired() RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT max(expired) FROM rollups() WHERE id = 1 OR id > 10
$$;

-- Rows of the rollup have been changed other than by events, which a fixed window above it does not follow.
CREATE FUNCTION repaired(rollup_id integer) RETURNS void LANGUAGE sql AS $$
    UPDATE life SET unsure_before = greatest(unsure_before, stack_expired())
    WHERE rollup_id = 1 OR rollup_id > 10
$$;

-- Notes how far the watermark, finality and retention may have got, counting the flush that a
-- command may begin with.
CREATE FUNCTION observe() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    s record;
    top timestamptz;
    w record;
    through timestamptz;
BEGIN
    SELECT watermark, allowed_lateness, max_lag INTO s FROM wm_streams;
    UPDATE life SET newest = greatest(newest, clock() - s.max_lag) WHERE s.max_lag > '0';
    top := greatest(s.watermark, (SELECT newest FROM life));
    FOR w IN
        SELECT r.id, retention, final_before, top - coalesce(b.lateness, s.allowed_lateness) AS cut
        FROM rollups() r JOIN wm_rollups ON rollup = r.result JOIN rollup b ON b.id = CASE WHEN r.id > 10 THEN 1 ELSE r.id END
    LOOP
        UPDATE rollup SET cut = w.cut WHERE id = w.id AND cut < w.cut;
        UPDATE missed SET may_count = true WHERE rollup = w.id AND NOT may_count AND (window_end <= w.final_before) IS NOT TRUE;
        through := least(top - w.retention, greatest(w.final_before, w.cut));
        CONTINUE WHEN through IS NULL OR w.retention = '0';
        UPDATE rollup SET expired = through WHERE id = w.id AND (expired >= through) IS NOT TRUE;
        UPDATE stacked SET expired = through WHERE id = w.id AND (expired >= through) IS NOT TRUE;
        UPDATE imported SET may_be_gone = true WHERE rollup = w.id AND window_end <= through;
        UPDATE counted SET may_be_gone = true FROM rollup r
        WHERE r.id = w.id AND rollup = r.id AND NOT may_be_gone AND coalesce(window_end, (e).ts + r.gap) <= through;
    END LOOP;
END $$;

-- Whether the rollup may call an event of that time too late.
CREATE FUNCTION may_refuse(r rollup, ts timestamptz) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN r.partly
        THEN max(window_end) <= r.cut OR count(*) FILTER (WHERE window_end <= r.cut) > 1 AND min(window_end) > (
            SELECT watermark - coalesce(r.lateness, allowed_lateness) FROM wm_streams)
        ELSE coalesce(min(window_end), ts) <= r.cut
            OR bool_or(window_start IN (SELECT i.window_start FROM imported i WHERE rollup = r.id)) END IS TRUE
    FROM windows(r, ts)
$$;

-- Counts each lacking event, of these or of all, that is no dead letter of its rollup. If a flush
-- has come between, their windows may have become final since.
CREATE FUNCTION settle(ids bigint[] = NULL, is_flushed boolean = false) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    wrong text;
BEGIN
    WITH letter AS MATERIALIZED (SELECT * FROM letters()),
    finals AS MATERIALIZED (SELECT rollup, final_before FROM wm_rollups),
    gone AS (
        DELETE FROM lacking l USING rollup r
        WHERE r.id = l.rollup AND coalesce((e).id = ANY (ids), true) AND NOT EXISTS (
            SELECT FROM letter WHERE event = (e).id AND (r.result = ANY (rollups) OR has_bad_time(e)))
        RETURNING r, e, stored),
    taken AS (
        SELECT r, w.*, e, stored, (r).partly AND window_end <= (r).cut AS is_missed,
            coalesce(coalesce(window_end, (e).ts + '1 us') <= final_before, false) AND NOT is_flushed AS is_final
        FROM gone JOIN finals f ON f.rollup = (r).result, windows(r, (e).ts) w WHERE passes(r, e)),
    added AS (INSERT INTO counted SELECT (r).id, window_start, window_end, e, stored, price_of(e) FROM taken WHERE NOT is_missed),
    left_out AS (INSERT INTO missed SELECT (r).id, window_start, window_end, e, NOT is_final FROM taken WHERE is_missed)
    SELECT min(what) INTO wrong FROM (
        SELECT format('%s has a bad time, and no dead letter', e) FROM gone WHERE has_bad_time(e)
        UNION ALL
        SELECT format('%s has no price, and no dead letter of %s', e, (r).result) FROM taken WHERE NOT is_matched(r, e)
        UNION ALL
        SELECT format('%s was counted in a final window of %s', e, (r).result) FROM taken t
        GROUP BY r, e HAVING bool_and(is_final) OR bool_or(is_final AND NOT is_missed OR EXISTS (
            SELECT FROM imported i
            WHERE (i.rollup, i.window_start) = ((r).id, t.window_start) AND i.is_final AND NOT i.may_be_gone))
    ) wrongs (what);
    PERFORM require(wrong IS NULL, wrong);

    -- A redrive tries every letter.
    SELECT min(format('%s was set aside by %s, though no window of it is final', e, r.result)) INTO wrong
    FROM lacking l JOIN rollup r ON r.id = l.rollup
    WHERE coalesce((e).id = ANY (ids), true) AND NOT has_bad_time(e) AND is_matched(r, e) AND NOT may_refuse(r, (e).ts);
    PERFORM require(wrong IS NULL, wrong);
END $$;

-- The stream has just taken these events.
CREATE FUNCTION ingested(events event[], stored boolean) RETURNS void LANGUAGE sql AS $$
    INSERT INTO lacking SELECT r.id, e, stored FROM rollup r, unnest(events) e;
    INSERT INTO badly_timed SELECT e, stored FROM unnest(events) e WHERE has_bad_time(e);
    SELECT settle(ARRAY(SELECT id FROM unnest(events)));
    UPDATE life SET ingested = ingested + cardinality(events),
        newest = greatest(newest, (SELECT max(ts) FROM unnest(events) e WHERE NOT has_bad_time(e)));
$$;

-- These rows have just been inserted.
CREATE FUNCTION inserted(events event[]) RETURNS void LANGUAGE sql AS $$
    SELECT ingested(events, on_insert = 'store') FROM wm_streams WHERE on_insert <> 'ignore'
$$;

-- The windows that overlap the range have just been computed from the stored rows.
CREATE FUNCTION recounted(r rollup, since timestamptz, until timestamptz) RETURNS void LANGUAGE sql AS $$
    DELETE FROM counted
    WHERE rollup = r.id AND coalesce(window_start, (e).ts) < until AND coalesce(window_end, (e).ts) > since;
    DELETE FROM missed WHERE rollup = r.id AND window_start < until AND window_end > since;
    SELECT repaired(r.id);
    UPDATE imported SET may_be_gone = true WHERE rollup = r.id AND window_start < until AND window_end > since;
    WITH found AS (
        SELECT w.*, e FROM stored_rows() e, windows(r, e.ts) w
        WHERE NOT has_bad_time(e) AND is_matched(r, e)
            AND coalesce(window_start, e.ts) < until AND coalesce(window_end, e.ts) > since),
    no_longer AS (DELETE FROM lacking WHERE rollup = r.id AND (e).id IN (SELECT (e).id FROM found))
    INSERT INTO counted SELECT r.id, *, true, price_of(e) FROM found WHERE passes(r, e);
$$;

CREATE FUNCTION is_backfilling(r rollup) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT coalesce(backfill_progress < 1, false) FROM wm_rollups WHERE rollup = r.result
$$;

-- An added aggregate may be NULL, and never a partial figure. wm_verify sees to it in complete windows.
CREATE FUNCTION partial_lows(r rollup, live_view regclass) RETURNS SETOF text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY EXECUTE format($q$
        SELECT format('%%s has a partial figure in %%s', $2, v) FROM %s v (a, b, c)
        WHERE low IS NOT NULL AND low IS DISTINCT FROM (
            SELECT min((e).value) FROM counted
            WHERE rollup = $1 AND (e).key IS NOT DISTINCT FROM c::text
                AND coalesce((window_start, window_end) = (a, b), (e).ts >= a AND (e).ts < b))
            AND (a, b) NOT IN (SELECT window_start, window_end FROM missed WHERE rollup = $1)$q$, live_view)
        USING r.id, live_view;
END $$;

-- A session that has grown keeps its old row until it closes.
CREATE FUNCTION differences(r rollup, relation regclass, through timestamptz, is_whole boolean) RETURNS SETOF text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    WITH everything AS (SELECT * FROM expected(r)),
    x AS (SELECT * FROM everything WHERE (result).window_end <= through AND is_shown),
    a AS (
        SELECT a AS result FROM rows_of(r, relation) a
        WHERE window_end <= through AND NOT EXISTS (
            SELECT FROM everything
            WHERE r.gap IS NOT NULL AND (result).window_end > through AND (result).window_start <= a.window_start
                AND (result).key IS NOT DISTINCT FROM a.key))
    SELECT format('%s lacks %s', relation, result)
    FROM (SELECT result FROM x WHERE NOT may_be_gone EXCEPT ALL TABLE a) d
    WHERE is_whole AND NOT is_open_to_doubt(r, result)
    UNION ALL
    SELECT format('%s should not have %s', relation, result) FROM (TABLE a EXCEPT ALL SELECT result FROM x) d
    WHERE NOT is_open_to_doubt(r, result) OR r.partly AND NOT (
        SELECT (result).n BETWEEN count(*) FILTER (WHERE is_sure) AND count(*)
        FROM (SELECT rollup, window_start, window_end, e, true AS is_sure FROM counted
              UNION ALL SELECT rollup, window_start, window_end, e, false FROM missed WHERE may_count) c
        WHERE (rollup, window_start, window_end) = (r.id, (result).window_start, (result).window_end)
            AND (e).key IS NOT DISTINCT FROM (result).key);
END $$;

-- After the polls: each window and group that is due has fired, once, and as the table has it.
CREATE FUNCTION misfired(r rollup) RETURNS SETOF text LANGUAGE sql STABLE AS $$
    WITH f AS (SELECT (result).*, result, is_checked, is_excused FROM fired WHERE rollup = r.id),
    bound (ts) AS (
        SELECT CASE WHEN r.fire_on = 'closed' OR closed_before < final_before THEN closed_before ELSE final_before END
        FROM wm_rollups WHERE rollup = r.result),
    due AS (SELECT a.*, a AS result FROM rows_of(r, r.result) a WHERE window_end <= (TABLE bound)),
    -- Retention waits for the trigger. A session that has grown waits until it closes again.
    owed AS (
        SELECT (result).* FROM expected(r)
        WHERE is_shown AND (result).window_end <= (TABLE bound) AND NOT is_open_to_doubt(r, result)
            AND (may_be_gone AND (result).window_end <= (SELECT published FROM life) OR result IN (SELECT result FROM due)))
    SELECT format('%s fired %s, which is not due', r.result, result) FROM f
    WHERE NOT is_checked AND result NOT IN (SELECT result FROM due)
    UNION ALL
    SELECT format('%s fired %s and %s', r.result, a.result, b.result) FROM f a, f b
    WHERE NOT a.is_checked AND NOT b.is_excused AND a.key IS NOT DISTINCT FROM b.key AND CASE WHEN r.gap IS NULL
        THEN (a.window_start, a.window_end) = (b.window_start, b.window_end)
        ELSE a.window_start < b.window_end AND b.window_start < a.window_end END
    GROUP BY a.result, b.result HAVING a.result <> b.result OR count(*) > 1
    UNION ALL
    SELECT format('%s has not fired %s', r.result, o) FROM owed o WHERE NOT EXISTS (
        SELECT FROM f WHERE f.key IS NOT DISTINCT FROM o.key AND CASE WHEN r.gap IS NULL
            THEN (f.window_start, f.window_end) = (o.window_start, o.window_end)
            ELSE f.window_start < o.window_end AND o.window_start < f.window_end END)
$$;

-- wm_verify must name just the rows in which the live view differs from the stored rows.
CREATE FUNCTION misjudged(r rollup) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    WITH w AS (
        SELECT live_view, column_name(live_view, 3) AS key, CASE WHEN retention = '0' THEN '-infinity'
            ELSE least(coalesce(closed_before - retention, '-infinity'), coalesce(final_before, '-infinity')) END AS since
        FROM wm_rollups WHERE rollup = r.result),
    said AS (
        SELECT window_start, window_end, coalesce(actual, expected) ->> key AS key, problem
        FROM w, wm_verify(r.result) WHERE window_end > since),
    spared AS (SELECT * FROM said WHERE problem = 'unverifiable'),
    plain AS (
        SELECT (result).* FROM grouped(r, ARRAY(
            SELECT (r.id, window_start, window_end, e, true, price_of(e), false)::counted
            FROM (SELECT e FROM stored_rows() e EXCEPT ALL SELECT e FROM lacking WHERE rollup = r.id AND stored) s,
                windows(r, (e).ts)
            WHERE (e).ts IS NOT NULL AND passes(r, e) AND is_matched(r, e)))
        WHERE is_shown(r, (result).n)),
    live AS (SELECT a.* FROM w, rows_of(r, live_view) a),
    unequal AS (
        SELECT DISTINCT window_start, window_end, key FROM ((TABLE plain EXCEPT TABLE live) UNION ALL (TABLE live EXCEPT TABLE plain)) d),
    differing AS (
        SELECT * FROM unequal d
        WHERE window_end > (SELECT since FROM w) AND NOT EXISTS (
            SELECT FROM spared s
            WHERE CASE WHEN r.gap IS NULL THEN (s.window_start, s.window_end) = (d.window_start, d.window_end)
                ELSE s.key IS NOT DISTINCT FROM d.key AND d.window_start >= s.window_start AND d.window_end <= s.window_end END)),
    named AS (SELECT window_start, window_end, key FROM said WHERE problem <> 'unverifiable'),
    unstored AS (SELECT (result).window_start, (result).window_end, may_be_gone FROM expected(r) WHERE NOT is_stored),
    -- Under HAVING a session may have no row, and is then named with the bounds that its stored rows give it now.
    hidden AS (
        SELECT s.window_start AS said_start, s.window_end AS said_end, (result).window_start, (result).window_end
        FROM expected(r), spared s
        WHERE r.gap IS NOT NULL AND r.shuns IS NOT NULL AND NOT is_stored AND s.key IS NOT DISTINCT FROM (result).key
            AND s.window_start < (result).window_end AND (result).window_start < s.window_end)
    SELECT format('wm_verify(%s) misses %s', r.result, d) FROM (TABLE differing EXCEPT ALL TABLE named) d
    WHERE (window_end <= r.expired) IS NOT TRUE OR d::text IN (SELECT (window_start, window_end, key)::text FROM live)
    UNION ALL
    SELECT format('wm_verify(%s) finds %s', r.result, d) FROM named d
    WHERE follows() AND (window_start, window_end) NOT IN (SELECT window_start, window_end FROM missed WHERE rollup = r.id)
        -- A lost part can go unnoticed beside a session's unflushed events.
        AND NOT EXISTS (
            SELECT FROM purged, life
            WHERE had_parts AND r.gap IS NOT NULL AND published IS NULL AND EXISTS (
                SELECT FROM expected(r)
                WHERE last >= (result).window_start AND first < (result).window_end
                    AND (result).window_start < d.window_end AND d.window_start < (result).window_end))
    UNION ALL
    SELECT format('wm_verify(%s) wrongly names %s', r.result, d) FROM (TABLE named EXCEPT ALL TABLE differing) d
    -- A window that missed a partly late event is not complete, and so has NULL for an added aggregate.
    WHERE NOT (has_low(r.result) AND (window_start, window_end) IN (SELECT window_start, window_end FROM missed WHERE rollup = r.id))
        -- The stored rows of a session that HAVING hides may reach over another, which then differs.
        AND NOT (r.gap IS NOT NULL AND r.shuns IS NOT NULL AND d::text IN (SELECT u::text FROM unequal u))
    UNION ALL
    SELECT format('wm_verify(%s) cannot verify %s', r.result, d)
    FROM (SELECT window_start, window_end FROM spared EXCEPT SELECT window_start, window_end FROM unstored
          EXCEPT SELECT window_start, window_end FROM imported WHERE rollup = r.id
          EXCEPT SELECT said_start, said_end FROM hidden
          EXCEPT SELECT window_start, window_end FROM missed WHERE rollup = r.id) d
    WHERE NOT EXISTS (SELECT FROM purged WHERE last >= d.window_start AND first < d.window_end)
        -- An erasure marks every window of its rows, and so those that overlap them.
        AND NOT EXISTS (
            SELECT FROM purged
            WHERE first = last AND coalesce(r.slide, r.step) IS NOT NULL AND last > d.window_start - r.size AND first < d.window_end + r.size)
        -- Under HAVING, stored rows that overlap a purged session pass for what is left of it.
        AND NOT EXISTS (
            SELECT FROM purged, expected(r)
            WHERE r.gap IS NOT NULL AND r.shuns IS NOT NULL AND last >= (result).window_start AND first < (result).window_end
                AND (result).window_start < d.window_end AND d.window_start < (result).window_end)
    UNION ALL
    SELECT format('wm_verify(%s) claims to verify %s', r.result, d)
    FROM (SELECT window_start, window_end FROM unstored WHERE NOT may_be_gone
          EXCEPT SELECT window_start, window_end FROM spared EXCEPT SELECT window_start, window_end FROM hidden) d;
END $$;

-- After a flush: the windows with events that max_lag should have closed, or made final.
CREATE FUNCTION left_open() RETURNS SETOF text LANGUAGE sql STABLE AS $$
    SELECT format('max_lag has not taken the watermark to %s, for %s in %s', due, e, r.result)
    FROM wm_streams, rollup r JOIN counted c ON c.rollup = r.id,
        unnest(ARRAY[window_end, window_end + coalesce(r.lateness, allowed_lateness)]) due
    WHERE due > coalesce(watermark, '-infinity') AND due <= clock() - max_lag
        AND NOT is_backfilling(r) AND NOT may_be_gone
        AND EXISTS (SELECT FROM wm_panes p WHERE p.rollup = r.result AND (e).ts >= pane_start AND (e).ts < pane_end)
$$;

-- All that is wrong now. A step that puts the stream out of order checks that a view says so, and mends it.
CREATE FUNCTION faults(with_verify boolean) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM observe();
    RETURN QUERY
    WITH shown AS MATERIALIZED (
        SELECT r, live_view, final_before, backfill_progress = 1 AS is_whole FROM rollups() r JOIN wm_rollups w ON w.rollup = r.result)
    SELECT differences(r, live_view, 'infinity', is_whole) FROM shown
    UNION ALL
    SELECT differences(r, (r).result,
        CASE WHEN elapsed >= (r).publish_every AND (r).publish_every > '0' THEN 'infinity' ELSE published END, is_whole)
    FROM shown, life WHERE published IS NOT NULL
    UNION ALL
    SELECT format('wm_verify(%s) finds %s', r.result, v) FROM stack() r, wm_verify(r.result) v
    WHERE with_verify AND (v.window_start < stack_expired()) IS NOT TRUE
    UNION ALL
    SELECT format('%s is final too soon', (r).result) FROM shown WHERE (r).id < 10 AND final_before > (r).cut
    UNION ALL
    SELECT left_open() FROM life, wm_streams WHERE published IS NOT NULL AND max_lag > '0'
    UNION ALL
    SELECT partial_lows(r, live_view) FROM shown WHERE has_low(live_view)
    UNION ALL
    SELECT misjudged(r) FROM shown WHERE with_verify AND is_whole AND (r).id < 10
    UNION ALL
    SELECT format('a change was not applied to %s: %s', rollups, detail) FROM wm_dead_letters
    WHERE reason = 'change_not_applied'
    UNION ALL
    SELECT format('%s is no rollup', result) FROM rollups() WHERE result NOT IN (SELECT (r).result FROM shown)
    UNION ALL
    SELECT format('the stream is %s: %s', status, status_detail) FROM wm_streams WHERE status = 'failing'
    UNION ALL
    SELECT format('events_total is %s, not %s', events_total, ingested) FROM wm_streams, life
    WHERE published IS NOT NULL AND events_total <> ingested
    UNION ALL
    SELECT format('the watermark, %s, is ahead of the events', watermark) FROM wm_streams, life
    WHERE watermark > coalesce(newest, '-infinity')
    UNION ALL
    SELECT format('the dead letter of %s has vanished', e) FROM lacking
    WHERE (e).id NOT IN (SELECT event FROM letters());
END $$;
