-- Polls that resume among many rows of one time, while those rows move and polls roll back.
\i sql/include/stream.sql
\pset format unaligned
\pset tuples_only on

CALL fresh(windows => $$size => '1 day'$$);
CREATE TABLE source (key text, ts timestamptz, value integer, pad integer);
CREATE INDEX ON source (ts);

CREATE PROCEDURE drain(key_columns name[], INOUT delivered text = NULL) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM wm_reset('events');
    TRUNCATE source;
    INSERT INTO source SELECT i % 10000, t(1), 1 FROM generate_series(1, 12000) i;
    PERFORM wm_create_trigger('ties', 'source', 'ts', stream => 'events', poll_interval => '0',
                              poll_limit => 1100, key_columns => key_columns);
    FOR poll IN 1..100 LOOP
        COMMIT;
        EXIT WHEN wm_poll('ties') = 0;
        CASE poll
            WHEN 5 THEN
                ROLLBACK;
                DELETE FROM source WHERE key = '5000';
            WHEN 7 THEN
                UPDATE source SET pad = pad WHERE key::integer % 7 = 0;
                INSERT INTO source VALUES ('new', t(1), 1), ('later', t(2), 1);
            WHEN 8 THEN
                CLUSTER source USING source_ts_idx;
            ELSE
        END CASE;
    END LOOP;
    PERFORM wm_drop_trigger('ties');
    SELECT string_agg(format('%s keys %s times', keys, n), ', ' ORDER BY n) INTO delivered
    FROM (SELECT n, count(*) AS keys FROM r_live GROUP BY n) s;
END $$;

-- 2,000 keys have two rows. By key they are one, and without a key they count twice.
CALL drain('{key}');
CALL drain(NULL);

-- Other rows take the place of those whose polls were rolled back, in blocks with the same ids.
CREATE PROCEDURE undo_polls(to_savepoint boolean, INOUT most_times bigint = NULL) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM wm_reset('events');
    TRUNCATE source;
    INSERT INTO source SELECT i, t(1), 1 FROM generate_series(1, 15000) i;
    PERFORM wm_create_trigger('ties', 'source', 'ts', stream => 'events', poll_interval => '0', poll_limit => 1000);
    PERFORM wm_poll('ties') FROM generate_series(1, 10);
    COMMIT;
    BEGIN
        PERFORM wm_poll('ties') FROM generate_series(1, 3);
        IF to_savepoint THEN
            RAISE SQLSTATE 'ZZ001';
        END IF;
    EXCEPTION WHEN SQLSTATE 'ZZ001' THEN
    END;
    IF NOT to_savepoint THEN
        ROLLBACK;
    END IF;
    DELETE FROM source WHERE key::integer BETWEEN 10001 AND 12000;
    FOR poll IN 1..10 LOOP
        PERFORM wm_poll('ties');
        COMMIT;
    END LOOP;
    PERFORM wm_drop_trigger('ties');
    SELECT max(n) INTO most_times FROM r_live HAVING count(*) = 13000;
END $$;
CALL undo_polls(to_savepoint => true);
CALL undo_polls(to_savepoint => false);

CALL clear();
DROP SCHEMA scratch CASCADE;
