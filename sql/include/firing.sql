\set ECHO none
-- What the tests of fire_on share. Include stream.sql first.

-- The handlers' calls. The table outlives clear(), which drops only those of the schema "scratch".
CREATE TEMP TABLE calls (id serial, fire_on text, result jsonb, shown boolean DEFAULT false);

-- A trigger on the rollup "r", named after its fire_on. It fails on the keys in the setting test.bad.
CREATE PROCEDURE watch(fire_on text, settings text = '') LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($f$
        CREATE OR REPLACE FUNCTION on_%1$s(w r) RETURNS void LANGUAGE plpgsql AS $b$
        BEGIN
            IF to_jsonb(w) ->> 'key' = ANY (string_to_array(current_setting('test.bad', true), ',')) THEN
                RAISE 'bad key';
            END IF;
            INSERT INTO pg_temp.calls (fire_on, result) VALUES (%1$L, to_jsonb(w));
        END $b$;
        SELECT wm_create_trigger(%1$L, 'r', 'window_end', handler => 'on_%1$s', fire_on => %1$L,
                                 poll_interval => '0' %2$s)$f$, fire_on, settings);
END $$;

-- fresh(), with a trigger of each kind.
CREATE PROCEDURE watched(settings text = NULL, windows text = $$size => '10 s'$$,
                         columns text = 'ts timestamptz, key text, value integer')
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM wm_drop_trigger(trigger_name) FROM wm_triggers;
    TRUNCATE calls;
    CALL fresh(settings, windows, columns);
    CALL watch('closed');
    CALL watch('final');
END $$;

-- Flushes until final_before has caught up, polls, and lists the calls since the last time.
CREATE PROCEDURE fire(INOUT fired text = NULL) LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..2 LOOP
        COMMIT;
        PERFORM wm_flush();
    END LOOP;
    COMMIT;
    WHILE wm_poll() > 0 LOOP
        COMMIT;
    END LOOP;
    WITH new AS (UPDATE calls SET shown = true WHERE NOT shown RETURNING *)
    SELECT string_agg(format('%s [%s,%s) %s n=%s', fire_on, seconds((result ->> 'window_start')::timestamptz),
                             seconds((result ->> 'window_end')::timestamptz), result ->> 'key', result ->> 'n'),
                      '; ' ORDER BY id) INTO fired FROM new;
    fired := coalesce(fired, 'nothing');
END $$;

-- Stores events of one key, and then fires.
CREATE PROCEDURE send(key text, times numeric[], force boolean = false, INOUT fired text = NULL)
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO events SELECT t(s), key, 1 FROM unnest(times) s;
    PERFORM wm_flush('events', force);
    CALL fire(fired);
END $$;
\set ECHO all
