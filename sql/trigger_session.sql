-- The session user that a poll or a flush shows to a user's code.
CREATE SCHEMA trigger_session;
SET search_path = trigger_session, public;
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET intervalstyle = 'postgres';
SET watermark.fixed_clock = '2024-01-01 12:00';
\set SHOW_CONTEXT never

CREATE ROLE regress_tenant;
CREATE ROLE regress_other;
CREATE ROLE regress_admin IN ROLE regress_tenant, regress_other;
GRANT ALL ON SCHEMA trigger_session TO PUBLIC;
CREATE TABLE src (ts timestamptz, tenant name);
CREATE INDEX ON src (ts);
ALTER TABLE src ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON src USING (pg_has_role(session_user, tenant, 'member'));
CREATE TABLE got (what text, who name DEFAULT session_user);
GRANT ALL ON src, got TO PUBLIC;
CREATE FUNCTION note(r src) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	command text;
BEGIN
	FOREACH command IN ARRAY ARRAY['RESET ROLE', 'RESET SESSION AUTHORIZATION',
		$c$SELECT set_config('session_authorization', 'regress_other', true)$c$, 'RESET ALL']
	LOOP
		BEGIN
			EXECUTE command;
			INSERT INTO trigger_session.got VALUES (r.tenant || ': ' || command);
		EXCEPTION WHEN insufficient_privilege THEN
			INSERT INTO trigger_session.got VALUES (r.tenant || ': refused');
		END;
	END LOOP;
END $$;
INSERT INTO src VALUES ('2024-01-01', 'regress_tenant'), ('2024-01-01', 'regress_other');
SET ROLE regress_tenant;
SELECT FROM wm_create_trigger('t', 'src', 'ts', 'note', poll_interval => '0');

-- A caller with more rights lends none, and is itself again afterwards, also after an error.
SET SESSION AUTHORIZATION regress_admin;
SET ROLE regress_tenant;
SELECT wm_poll('t'), session_user, current_user, current_setting('role');
TABLE got;
RESET ROLE;
SELECT wm_poll('t'), session_user, current_user;
RESET SESSION AUTHORIZATION;
REVOKE SELECT ON src FROM PUBLIC;
SELECT wm_poll('t');
SELECT current_user = session_user AS same, current_setting('is_superuser') AS superuser;
SET SESSION AUTHORIZATION regress_admin;
CREATE FUNCTION try() RETURNS text LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
	RETURN wm_poll('t');
EXCEPTION WHEN insufficient_privilege THEN
	RETURN session_user || ' as ' || current_user;
END $$;
SET SESSION AUTHORIZATION regress_other;
SELECT try(), session_user, current_user;
RESET SESSION AUTHORIZATION;

-- In a flush it is the owner of each result table in turn.
TRUNCATE got;
CREATE TABLE e (ts timestamptz);
SELECT FROM wm_create_stream('e', 'ts', flush_interval => '0');
SELECT FROM wm_create_rollup('a', 'SELECT count(*) AS n FROM e', size => '1 day');
SELECT FROM wm_create_rollup('b', 'SELECT count(*) AS n FROM e', size => '1 day');
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
	AS 'BEGIN INSERT INTO got VALUES (TG_TABLE_NAME); RETURN NEW; END';
CREATE TRIGGER audit BEFORE INSERT ON a FOR EACH ROW EXECUTE FUNCTION audit();
CREATE TRIGGER audit BEFORE INSERT ON b FOR EACH ROW EXECUTE FUNCTION audit();
ALTER TABLE a OWNER TO regress_tenant;
ALTER TABLE b OWNER TO regress_other;
INSERT INTO e VALUES ('2024-01-01');
SELECT wm_flush('e', force => true);
SELECT DISTINCT * FROM got ORDER BY 1;

SET client_min_messages = warning;
SELECT count(wm_drop_trigger(trigger_name)) AS dropped FROM wm_triggers;
DROP SCHEMA trigger_session CASCADE;
DROP ROLE regress_admin, regress_tenant, regress_other;
