-- Streams, rollups and polling triggers follow DDL, or refuse it: see src/command/follow.c.

CREATE FUNCTION wm_catalog.follow_ddl() RETURNS event_trigger
	AS 'MODULE_PATHNAME', 'wm_sql_ddl_event' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.follow_ddl() IS
	'follows or refuses changes to the objects that streams, rollups and polling triggers use';
REVOKE ALL ON FUNCTION wm_catalog.follow_ddl() FROM PUBLIC;

CREATE EVENT TRIGGER wm_before_ddl ON ddl_command_start EXECUTE FUNCTION wm_catalog.follow_ddl();
COMMENT ON EVENT TRIGGER wm_before_ddl IS 'saves buffered events, and notes what names stand for';
ALTER EVENT TRIGGER wm_before_ddl ENABLE ALWAYS;

CREATE EVENT TRIGGER wm_on_drop ON sql_drop EXECUTE FUNCTION wm_catalog.follow_ddl();
COMMENT ON EVENT TRIGGER wm_on_drop IS 'follows or refuses drops';
ALTER EVENT TRIGGER wm_on_drop ENABLE ALWAYS;

CREATE EVENT TRIGGER wm_after_ddl ON ddl_command_end EXECUTE FUNCTION wm_catalog.follow_ddl();
COMMENT ON EVENT TRIGGER wm_after_ddl IS 'follows or refuses renames and other changes';
ALTER EVENT TRIGGER wm_after_ddl ENABLE ALWAYS;

