-- A function that gains arguments must be dropped and made again. PostgreSQL refuses that, by name,
-- if a user's object depends on it. Its rights are noted here, and 98_rights.sql gives them back.

-- This view depends on those functions, so it is a stub until 76_definitions.sql writes it again.
CREATE OR REPLACE VIEW wm_catalog.definition AS
SELECT false AS is_trigger, 0 AS id, ''::text AS statements;

-- Before noting the rights, undo what default privileges took from PUBLIC.
CALL wm_catalog.open_to_public();

CREATE TEMPORARY TABLE wm_old_rights AS
SELECT p.proname, p.oid::regprocedure::text AS signature, p.proowner, a.*
FROM pg_catalog.pg_proc p
	LEFT JOIN pg_catalog.aclexplode(coalesce(p.proacl, pg_catalog.acldefault('f', p.proowner))) a
		ON true
WHERE p.oid = ANY (ARRAY[
	'@extschema@.wm_create_rollup(text, text, interval, interval, interval, interval, text, interval,
		interval, boolean, boolean)',
	'@extschema@.wm_alter_rollup(regclass, interval)',
	'@extschema@.wm_create_trigger(text, regclass, name, text, regclass, interval, interval, interval,
		integer, name[], timestamptz, interval, text, text, boolean)',
	'@extschema@.wm_create_stream(regclass, name, interval, interval, interval, interval, interval,
		text, text, text, text, interval, name, interval, interval, integer, boolean)',
	'@extschema@.wm_alter_stream(regclass, interval, interval, interval, interval, interval, text,
		text, text, text, interval, interval, interval, integer)']::regprocedure[]);

DO $$
DECLARE
	old text;
BEGIN
	FOR old IN SELECT DISTINCT signature FROM pg_temp.wm_old_rights LOOP
		EXECUTE 'ALTER EXTENSION watermark DROP FUNCTION ' || old;
		EXECUTE 'DROP FUNCTION ' || old;
	END LOOP;
END
$$;

