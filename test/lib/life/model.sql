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
    last_id bigint DEFAULT 0,
    rush bigint,                         -- the least id of concurrent writers, while they run
    rush_start timestamptz,              -- and their least time
    ingested bigint DEFAULT 0,
    newest timestamptz,                  -- the watermark cannot be ahead of this
    cut timestamptz DEFAULT '-infinity', -- no window that ends after this has ever been final
    published timestamptz                -- result tables are up to date for windows that end by then
);

CREATE TABLE rollup (
    id integer PRIMARY KEY, result regclass, size interval, slide interval, step interval, gap interval,
    least_value integer,                 -- its WHERE, if it has one
    subtracts boolean,                   -- it has neither max nor count(DISTINCT)
    expired timestamptz                  -- retention has deleted no window that ends after this
);

-- An event in one of its windows. Those of sessions have no window yet.
CREATE TABLE counted (
    rollup integer, window_start timestamptz, window_end timestamptz, e event, stored boolean,
    may_be_gone boolean DEFAULT false    -- past retention
);

-- An event that a rollup would count if its dead letter were redriven.
CREATE TABLE lacking (rollup integer, e event, stored boolean);

-- An event whose time was invalid or future when it came.
CREATE TABLE badly_timed (e event, stored boolean);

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
    window_start timestamptz, window_end timestamptz, key text, n bigint, total bigint, high integer, kinds bigint);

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

-- The rows of concurrent writers are left out until those have ended.
CREATE FUNCTION stored_rows() RETURNS SETOF event LANGUAGE plpgsql STABLE ROWS 300 AS $$
BEGIN
    RETURN QUERY EXECUTE format('SELECT a, b, c::text, d::integer FROM %s e (a, b, c, d) WHERE (a >= $1) IS NOT TRUE', stream())
        USING (SELECT rush FROM life);
END $$;

CREATE FUNCTION rows_of(r rollup, relation regclass) RETURNS SETOF result LANGUAGE plpgsql STABLE ROWS 100 AS $$
BEGIN
    RETURN QUERY EXECUTE format(CASE WHEN r.subtracts
        THEN 'SELECT a, b, c::text, d, e::bigint, NULL::integer, NULL::bigint FROM %s r (a, b, c, d, e)'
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

CREATE FUNCTION windows(r rollup, ts timestamptz) RETURNS TABLE (window_start timestamptz, window_end timestamptz)
LANGUAGE sql STABLE AS $$
    SELECT s, e
    FROM generate_series(date_bin(coalesce(r.slide, r.size), ts, 'epoch'), ts - r.size, -coalesce(r.slide, r.size)) s,
        generate_series(s + coalesce(r.step, r.size), s + r.size, coalesce(r.step, r.size)) e
    WHERE e > ts
    UNION ALL
    SELECT NULL, NULL WHERE r.gap IS NOT NULL
$$;

-- The GROUP BY, over events in their windows. A window may be gone only as a whole.
CREATE FUNCTION grouped(r rollup, events counted[])
RETURNS TABLE (result result, is_stored boolean, may_be_gone boolean) LANGUAGE sql STABLE AS $$
    WITH gaps AS (
        SELECT c.*, (e).*, (e).ts < lag((e).ts) OVER (PARTITION BY (e).key ORDER BY (e).ts) + r.gap AS joins
        FROM unnest(events) c),
    sessions AS (
        SELECT *, count(*) FILTER (WHERE r.gap IS NOT NULL AND joins IS NOT TRUE)
            OVER (PARTITION BY key ORDER BY ts) AS session
        FROM gaps)
    SELECT (coalesce(window_start, min(ts)), coalesce(window_end, max(ts) + r.gap), key, count(*), sum(value),
            max(value) FILTER (WHERE NOT r.subtracts), CASE WHEN NOT r.subtracts THEN count(DISTINCT value) END)::result,
        bool_and(bool_and(stored)) OVER w, bool_and(bool_and(may_be_gone)) OVER w
    FROM sessions GROUP BY window_start, window_end, key, session
    WINDOW w AS (PARTITION BY window_start, window_end, session, CASE WHEN r.gap IS NOT NULL THEN key END)
$$;

CREATE FUNCTION expected(r rollup)
RETURNS TABLE (result result, is_stored boolean, may_be_gone boolean) LANGUAGE sql STABLE AS $$
    WITH g AS (SELECT * FROM grouped(r, ARRAY(SELECT c FROM counted c WHERE rollup = r.id)))
    TABLE g
    UNION ALL
    SELECT (window_start, window_end, key, 1000, 1000, 1000, 1000)::result, NOT is_final, may_be_gone
    FROM imported i
    WHERE rollup = r.id
        AND NOT EXISTS (SELECT FROM g WHERE ((result).window_start, (result).key) = (i.window_start, i.key))
$$;

-- Notes how far finality and retention may have got, counting the flush that a command may begin with.
CREATE FUNCTION observe() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    s wm_streams := (SELECT w FROM wm_streams w);
    top timestamptz := greatest(s.watermark, (SELECT newest FROM life));
    r rollup;
    through timestamptz;
BEGIN
    UPDATE life SET cut = greatest(cut, top - s.allowed_lateness);
    FOR r IN TABLE rollup LOOP
        SELECT least(top - retention, greatest(final_before, top - s.allowed_lateness)) INTO through
        FROM wm_rollups WHERE rollup = r.result AND retention > '0';
        CONTINUE WHEN through IS NULL;
        UPDATE rollup SET expired = through WHERE id = r.id AND (expired >= through) IS NOT TRUE;
        UPDATE imported SET may_be_gone = true WHERE rollup = r.id AND window_end <= through;
        UPDATE counted SET may_be_gone = true
        WHERE rollup = r.id AND NOT may_be_gone AND coalesce(window_end, (e).ts + r.gap) <= through;
    END LOOP;
END $$;

-- Counts each lacking event, of these or of all, that is no dead letter of its rollup. If a flush
-- has come between, their windows may have become final since.
CREATE FUNCTION settle(ids bigint[] = NULL, is_flushed boolean = false) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    wrong text;
BEGIN
    WITH letter AS MATERIALIZED (SELECT * FROM letters()),
    gone AS (
        DELETE FROM lacking l USING rollup r
        WHERE r.id = l.rollup AND coalesce((e).id = ANY (ids), true) AND NOT EXISTS (
            SELECT FROM letter WHERE event = (e).id AND (r.result = ANY (rollups) OR has_bad_time(e)))
        RETURNING r, e, stored),
    added AS (
        INSERT INTO counted SELECT (r).id, w.*, e, stored FROM gone, windows(r, (e).ts) w WHERE passes(r, e)
        RETURNING *)
    SELECT min(what) INTO wrong FROM (
        SELECT format('%s has a bad time, and no dead letter', e) FROM gone WHERE has_bad_time(e)
        UNION ALL
        SELECT format('%s was counted in a final window of %s', e, r.result)
        FROM added a JOIN rollup r ON r.id = a.rollup JOIN wm_rollups w ON w.rollup = r.result
        WHERE coalesce(a.window_end, (e).ts + '1 us') <= w.final_before AND NOT is_flushed OR EXISTS (
            SELECT FROM imported i
            WHERE (i.rollup, i.window_start) = (a.rollup, a.window_start) AND is_final AND NOT i.may_be_gone)
    ) wrongs (what);
    PERFORM require(wrong IS NULL, wrong);

    SELECT min(format('%s was set aside by %s, though no window of it is final', e, r.result)) INTO wrong
    FROM lacking l JOIN rollup r ON r.id = l.rollup
    WHERE (e).id = ANY (ids) AND NOT has_bad_time(e) AND NOT EXISTS (
        SELECT FROM windows(r, (e).ts) w
        WHERE coalesce(w.window_end, (e).ts) <= (SELECT cut FROM life)
            OR w.window_start IN (SELECT window_start FROM imported WHERE rollup = r.id));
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
    UPDATE imported SET may_be_gone = true WHERE rollup = r.id AND window_start < until AND window_end > since;
    WITH found AS (
        SELECT w.*, e FROM stored_rows() e, windows(r, e.ts) w
        WHERE NOT has_bad_time(e) AND coalesce(window_start, e.ts) < until AND coalesce(window_end, e.ts) > since),
    no_longer AS (DELETE FROM lacking WHERE rollup = r.id AND (e).id IN (SELECT (e).id FROM found))
    INSERT INTO counted SELECT r.id, *, true FROM found WHERE passes(r, e);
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
                AND coalesce((window_start, window_end) = (a, b), (e).ts >= a AND (e).ts < b))$q$, live_view)
        USING r.id, live_view;
END $$;

-- A session that has grown keeps its old row until it closes.
CREATE FUNCTION differences(r rollup, relation regclass, through timestamptz) RETURNS SETOF text
LANGUAGE sql STABLE AS $$
    WITH everything AS (SELECT * FROM expected(r)),
    x AS (SELECT * FROM everything WHERE (result).window_end <= through),
    a AS (
        SELECT a AS result FROM rows_of(r, relation) a
        WHERE window_end <= through AND NOT EXISTS (
            SELECT FROM everything
            WHERE r.gap IS NOT NULL AND (result).window_end > through AND (result).window_start <= a.window_start
                AND (result).key IS NOT DISTINCT FROM a.key))
    SELECT format('%s lacks %s', relation, result)
    FROM (SELECT result FROM x WHERE NOT may_be_gone EXCEPT ALL TABLE a) d
    WHERE NOT is_backfilling(r)
    UNION ALL
    SELECT format('%s should not have %s', relation, result) FROM (TABLE a EXCEPT ALL SELECT result FROM x) d
$$;

-- wm_verify must name just the rows in which the live view differs from the stored rows.
CREATE FUNCTION misjudged(r rollup) RETURNS SETOF text LANGUAGE sql AS $$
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
            SELECT (r.id, window_start, window_end, e, true, false)::counted
            FROM (SELECT e FROM stored_rows() e EXCEPT ALL SELECT e FROM lacking WHERE rollup = r.id AND stored) s,
                windows(r, (e).ts)
            WHERE (e).ts IS NOT NULL AND passes(r, e)))),
    live AS (SELECT a.* FROM w, rows_of(r, live_view) a),
    differing AS (
        SELECT DISTINCT window_start, window_end, key
        FROM ((TABLE plain EXCEPT TABLE live) UNION ALL (TABLE live EXCEPT TABLE plain)) d
        WHERE window_end > (SELECT since FROM w) AND NOT EXISTS (
            SELECT FROM spared s
            WHERE CASE WHEN r.gap IS NULL THEN (s.window_start, s.window_end) = (d.window_start, d.window_end)
                ELSE s.key IS NOT DISTINCT FROM d.key AND d.window_start >= s.window_start AND d.window_end <= s.window_end END)),
    named AS (SELECT window_start, window_end, key FROM said WHERE problem <> 'unverifiable'),
    unstored AS (SELECT (result).window_start, (result).window_end, may_be_gone FROM expected(r) WHERE NOT is_stored)
    SELECT format('wm_verify(%s) misses %s', r.result, d) FROM (TABLE differing EXCEPT ALL TABLE named) d
    WHERE (window_end <= r.expired) IS NOT TRUE OR d::text IN (SELECT (window_start, window_end, key)::text FROM live)
    UNION ALL
    SELECT format('wm_verify(%s) finds %s', r.result, d) FROM named d WHERE follows()
    UNION ALL
    SELECT format('wm_verify(%s) wrongly names %s', r.result, d) FROM (TABLE named EXCEPT ALL TABLE differing) d
    UNION ALL
    SELECT format('wm_verify(%s) cannot verify %s', r.result, d)
    FROM (SELECT window_start, window_end FROM spared EXCEPT SELECT window_start, window_end FROM unstored
          EXCEPT SELECT window_start, window_end FROM imported WHERE rollup = r.id) d
    WHERE NOT EXISTS (SELECT FROM purged WHERE last >= d.window_start AND first < d.window_end)
    UNION ALL
    SELECT format('wm_verify(%s) claims to verify %s', r.result, d)
    FROM (SELECT window_start, window_end FROM unstored WHERE NOT may_be_gone
          EXCEPT SELECT window_start, window_end FROM spared) d
$$;

-- All that is wrong now. A step that puts the stream out of order checks that a view says so, and mends it.
CREATE FUNCTION faults(with_verify boolean) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT observe();
    SELECT differences(r, live_view, 'infinity') FROM rollup r JOIN wm_rollups w ON w.rollup = r.result
    UNION ALL
    SELECT differences(r, r.result, published) FROM rollup r, life WHERE published IS NOT NULL
    UNION ALL
    SELECT partial_lows(r, live_view) FROM rollup r JOIN wm_rollups w ON w.rollup = r.result WHERE has_low(live_view)
    UNION ALL
    SELECT misjudged(r) FROM rollup r WHERE with_verify AND NOT is_backfilling(r)
    UNION ALL
    SELECT format('a change was not applied to %s: %s', rollups, detail) FROM wm_dead_letters
    WHERE reason = 'change_not_applied'
    UNION ALL
    SELECT format('%s is no rollup', result) FROM rollup WHERE result NOT IN (SELECT w.rollup FROM wm_rollups w)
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
    WHERE (e).id NOT IN (SELECT event FROM letters())
$$;
