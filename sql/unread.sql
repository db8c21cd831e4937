-- A snapshot lists a transaction twice if it is taken while that one is being prepared. A flush
-- then notes the writer twice, and its events must still count once.
\i sql/include/stream.sql
\pset format unaligned
\pset tuples_only on

CALL fresh();
CALL play('{1}');
INSERT INTO events VALUES (t(2), 'a', 1);
UPDATE wm_catalog.stream_state s SET unread = ARRAY[unread[1], writer, writer, writer + 1]
FROM wm_catalog.journal j WHERE j.stream_id = s.stream_id AND s.stream_id > 0
RETURNING unread[1] IS NOT NULL;
SELECT sum(n) FROM r_live;
SELECT wm_flush(force => true);
SELECT sum(n) FROM r;

CALL clear();
DROP SCHEMA scratch CASCADE;
