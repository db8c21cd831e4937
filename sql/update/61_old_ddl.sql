-- One set of event triggers replaces those of streams and those of polling triggers.

DROP EVENT TRIGGER wm_streams_before_ddl;
DROP EVENT TRIGGER wm_streams_after_ddl;
DROP EVENT TRIGGER wm_streams_on_drop;
DROP EVENT TRIGGER wm_triggers_before_ddl;
DROP EVENT TRIGGER wm_triggers_after_ddl;
DROP FUNCTION wm_catalog.follow_stream_ddl(), wm_catalog.follow_trigger_ddl();

