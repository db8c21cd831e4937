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

CALL clear();
DROP SCHEMA scratch CASCADE;
