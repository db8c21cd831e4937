-- One stray makes nothing final, and nothing that retention has deleted comes back in part.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/plain.sql

-- After 1,000 events a stray moves the watermark, but not finality or retention.
CALL fresh($$size => '1 day', retention => '10 days'$$);
INSERT INTO e SELECT day(0) + i * interval '2 minutes' FROM generate_series(0, 999) i;
SELECT wm_flush('e');
INSERT INTO e VALUES (day(300));
SELECT wm_flush('e'), wm_flush('e');
SELECT closed_before, final_before FROM wm_rollups;
SELECT wm_ingest('e', day(0.5));
SELECT wm_flush('e');
SELECT shown('r');

-- The tenth event out there confirms the jump.
INSERT INTO e SELECT day(300) FROM generate_series(1, 8);
SELECT wm_flush('e'), wm_ingest('e', day(0.5));
INSERT INTO e VALUES (day(300));
SELECT wm_flush('e'), wm_ingest('e', day(0.5));

-- wm_advance is not held back, and other settings do not let go of the hold.
CALL fresh($$size => '1 day'$$);
INSERT INTO e SELECT day(0) FROM generate_series(1, 1000);
INSERT INTO e VALUES (day(300));
SELECT wm_flush('e');
SELECT FROM wm_alter_stream('e', allowed_lateness => '1 hour');
SELECT wm_flush('e'), wm_ingest('e', day(0.5));
SELECT wm_advance('e', day(300)), wm_ingest('e', day(0.5));

-- The hold goes by the sources too.
CALL fresh($$size => '1 day'$$, $$source_column => 'k'$$);
INSERT INTO e SELECT day(0) FROM generate_series(1, 1000);
INSERT INTO e VALUES (day(300));
SELECT wm_flush('e'), wm_ingest('e', day(0.5));

-- A young stream is not held.
CALL fresh($$size => '1 day'$$);
INSERT INTO e VALUES (day(0)), (day(300));
SELECT wm_flush('e'), wm_ingest('e', day(0.5));

-- Retention, then a rewind: the deleted window stays final, and the days after it open again.
CREATE PROCEDURE expire_and_rewind(windows text) LANGUAGE plpgsql AS $$
BEGIN
	CALL fresh(windows || $w$, retention => '10 days'$w$);
	PERFORM wm_ingest('e', day(0.5)) FROM generate_series(1, 100);
	PERFORM wm_ingest('e', day(19));
	COMMIT;
	PERFORM wm_flush('e');
	COMMIT;
	PERFORM wm_flush('e');
END $$;
CALL expire_and_rewind($$size => '1 day'$$);
SELECT wm_ingest('e', day(0.5));
SELECT FROM wm_rewind('e', day(0));
SELECT wm_redrive(), wm_ingest('e', day(3)), wm_flush('e', true);
SELECT shown('r');
SELECT reason, event_time FROM wm_dead_letters;

-- So too for sessions, after retention is turned off, and under a longer lateness.
CALL expire_and_rewind($$gap => '1 hour'$$);
SELECT FROM wm_alter_rollup('r', retention => '0');
SELECT FROM wm_rewind('e', day(0));
SELECT wm_ingest('e', day(0.5)), wm_ingest('e', day(3));
CALL expire_and_rewind($$size => '2 days', slide => '1 day'$$);
SELECT FROM wm_alter_rollup('r', retention => '0');
SELECT FROM wm_alter_stream('e', allowed_lateness => '1 year');
SELECT wm_ingest('e', day(0.5)), wm_ingest('e', day(1.5)), wm_ingest('e', day(5));

-- Nor does a refresh bring back the stored part of a window whose other events were not stored.
INSERT INTO e VALUES (day(0.5));
SELECT wm_refresh('r', day(0), day(1));

-- Or of one whose rows have been deleted since.
CALL fresh($$size => '1 day', retention => '10 days'$$);
INSERT INTO e VALUES (day(0), 'a'), (day(0), 'b'), (day(1), 'b'), (day(19), 'a');
SELECT wm_flush('e');
SELECT wm_flush('e');
DELETE FROM e WHERE k = 'a';
SELECT FROM wm_alter_rollup('r', retention => '0');
SELECT wm_refresh('r', day(0), day(1));
SELECT wm_refresh('r', day(1), day(2));

-- A stray's own window may have expired too. The time before it stays open.
CALL fresh($$size => '1 day', retention => '1 day'$$);
INSERT INTO e VALUES (day(0)), (day(300)), (day(600));
SELECT wm_flush('e');
SELECT wm_flush('e'), count(*) FROM r;
SELECT FROM wm_rewind('e', day(1));
SELECT wm_ingest('e', day(0)), wm_ingest('e', day(2)), wm_ingest('e', day(300));
CALL finish();
