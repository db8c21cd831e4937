CREATE FUNCTION wm_catalog.wake() RETURNS void
	AS 'MODULE_PATHNAME', 'wm_sql_wake' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.wake() IS
	'makes the launcher look for work in this database once the transaction has committed';
REVOKE ALL ON FUNCTION wm_catalog.wake() FROM PUBLIC;
SELECT wm_catalog.wake();

-- These wake the launcher when a restore loads definitions.
CREATE FUNCTION wm_catalog.wake_on_change() RETURNS trigger
	AS 'MODULE_PATHNAME', 'wm_sql_wake' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.wake_on_change() IS 'the same as wake(), as a trigger';
REVOKE ALL ON FUNCTION wm_catalog.wake_on_change() FROM PUBLIC;

CREATE TRIGGER wake AFTER INSERT OR UPDATE OR DELETE ON wm_catalog.stream
	FOR EACH ROW EXECUTE FUNCTION wm_catalog.wake_on_change();
CREATE TRIGGER wake AFTER INSERT OR UPDATE OR DELETE ON wm_catalog.trigger
	FOR EACH ROW EXECUTE FUNCTION wm_catalog.wake_on_change();
ALTER TABLE wm_catalog.stream ENABLE ALWAYS TRIGGER wake;
ALTER TABLE wm_catalog.trigger ENABLE ALWAYS TRIGGER wake;

