-- Random events, flushes, polls, refreshes and rewinds: triggers on windows fire as plain SQL says.
\i sql/include/stream.sql
\i sql/include/firing.sql
\pset format unaligned
\pset tuples_only on

CREATE TEMP VIEW fired AS
SELECT id, fire_on, (result ->> 'window_start')::timestamptz AS window_start,
       (result ->> 'window_end')::timestamptz AS window_end, result ->> 'key' AS key, (result ->> 'n')::bigint AS n
FROM calls;

-- Says how the calls differ from the model, after a complete poll. Those after "seen" are new.
CREATE FUNCTION fault(seen integer, sessions boolean) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        WITH due AS (
            SELECT b.fire_on, l.* FROM wm_rollups, r_live l,
                LATERAL (VALUES ('closed', closed_before), ('final', final_before)) b (fire_on, bound)
            WHERE l.window_end <= bound),
        alike AS (
            SELECT a.id AS a, b.id AS b FROM fired a JOIN fired b USING (fire_on)
            WHERE a.id < b.id AND b.id > seen AND a.key IS NOT DISTINCT FROM b.key
              AND CASE WHEN sessions THEN (a.window_start, a.window_end) OVERLAPS (b.window_start, b.window_end)
                  ELSE (a.window_start, a.window_end) = (b.window_start, b.window_end) END)
        SELECT 'twice: ' || alike::text FROM alike
        UNION ALL
        SELECT 'not due: ' || f::text FROM fired f
        WHERE id > seen AND NOT EXISTS (
            SELECT FROM due d WHERE (d.fire_on, d.window_start, d.window_end, d.key, d.n)
                IS NOT DISTINCT FROM (f.fire_on, f.window_start, f.window_end, f.key, f.n))
        UNION ALL
        SELECT 'missed: ' || d::text FROM due d
        WHERE NOT EXISTS (
            SELECT FROM (SELECT * FROM fired OFFSET 0) f
            WHERE f.fire_on = d.fire_on AND coalesce(f.key, '') = coalesce(d.key, '')
              AND CASE WHEN sessions THEN (f.window_start, f.window_end) OVERLAPS (d.window_start, d.window_end)
                  ELSE (f.window_start, f.window_end) = (d.window_start, d.window_end) END)
        LIMIT 1);
END $$;

CREATE PROCEDURE live(windows text, INOUT outcome text = NULL) LANGUAGE plpgsql AS $$
DECLARE
    now integer := 0;
    seen integer;
    since integer;
BEGIN
    CALL watched($s$allowed_lateness => '25 s'$s$, windows);
    PERFORM wm_alter_trigger(trigger_name, poll_limit => 1 + below(5)) FROM wm_triggers;
    FOR step IN 1..60 LOOP
        now := now + below(8);
        since := now - below(70);
        INSERT INTO events SELECT t(now - below(CASE below(4) WHEN 0 THEN 50 ELSE 4 END)), nullif(below(4), 0), 1
        FROM generate_series(1, below(4));
        COMMIT;
        CASE below(10)
            WHEN 0 THEN PERFORM wm_refresh('r', t(since), t(since + 20), force => true);
            WHEN 1 THEN PERFORM wm_rewind('events', least(watermark, t(now - below(15)))) FROM wm_streams
                        WHERE watermark IS NOT NULL;
            WHEN 2 THEN
                DELETE FROM events WHERE ts BETWEEN t(since) AND t(since + 5);
                PERFORM wm_refresh('r', t(since), t(since + 6), force => true);
            ELSE PERFORM wm_flush('events', force => below(3) = 0);
        END CASE;
        COMMIT;
        CONTINUE WHEN below(3) > 0;
        SELECT coalesce(max(id), 0) INTO seen FROM calls;
        CALL fire(outcome);
        outcome := fault(seen, windows ~ 'gap');
        IF outcome IS NOT NULL THEN
            RAISE 'step %: %', step, outcome;
        END IF;
    END LOOP;
    SELECT format('agree; kinds that fired: %s', count(DISTINCT fire_on)) INTO outcome FROM calls;
END $$;

CALL live($$size => '10 s'$$);
CALL live($$size => '20 s', slide => '7 s'$$);
CALL live($$size => '30 s', step => '10 s'$$);
CALL live($$gap => '6 s'$$);
CALL live($$gap => '15 s'$$);

SELECT count(wm_drop_trigger(trigger_name)) FROM wm_triggers;
CALL clear();
DROP SCHEMA scratch CASCADE;
