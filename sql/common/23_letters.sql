-- So that a refresh reads only the dead letters of its own range: see src/storage/letters.h.

CREATE INDEX dead_letter_time ON wm_catalog.dead_letter (stream_id, time_reading, event_time);
