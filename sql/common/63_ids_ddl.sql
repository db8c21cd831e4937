-- DDL on the id_columns of streams: see src/command/ids.c.

CREATE FUNCTION wm_catalog.follow_ids() RETURNS event_trigger
	AS 'MODULE_PATHNAME', 'wm_sql_follow_ids' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.follow_ids() IS
	'follows the rename of an id column, and refuses a change that would spoil remembered ids';
REVOKE ALL ON FUNCTION wm_catalog.follow_ids() FROM PUBLIC;

-- Event triggers fire in the order of their names. These come before wm_after_ddl, which needs the
-- new name of an id column, and before wm_on_drop, which deletes a dropped stream's row.
CREATE EVENT TRIGGER wm_adjust_ids ON ddl_command_end EXECUTE FUNCTION wm_catalog.follow_ids();
CREATE EVENT TRIGGER wm_drop_ids ON sql_drop EXECUTE FUNCTION wm_catalog.follow_ids();
ALTER EVENT TRIGGER wm_adjust_ids ENABLE ALWAYS;
ALTER EVENT TRIGGER wm_drop_ids ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER wm_adjust_ids IS 'follows or refuses a change to an id column';
COMMENT ON EVENT TRIGGER wm_drop_ids IS
	'refuses the drop of an id column, and deletes the ids of a dropped stream';
