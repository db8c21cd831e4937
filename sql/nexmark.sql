-- Each query of examples/nexmark equals plain SQL, with events unflushed, published and late.
\i sql/include/stream.sql
CALL set_clock(4e9);
\set ECHO none
\o /dev/null
\i examples/nexmark/schema.sql
\i examples/nexmark/generate.sql
\i examples/nexmark/check.sql
\o
\set ECHO all
SELECT count(wm_alter_stream(stream, flush_interval => '0')) FROM wm_streams;
CALL generate(1500, t(-50), 60);
SELECT wm_flush() > 0 AS published;
CALL generate(1500, t(10), 60);
SELECT query, rows > 1 AS has_rows, differences FROM check_queries();
SELECT wm_flush(force => true) > 0 AS published;
SELECT sum(differences) AS differences FROM check_queries();
SELECT late_total > 0 AS any_late FROM wm_streams WHERE stream = 'bid'::regclass;
DROP SCHEMA scratch CASCADE;
