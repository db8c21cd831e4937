-- GRANT and REVOKE accept the arguments that a function had in 0.1.0. 027_update restores a dump.
\set VERBOSITY terse
CREATE ROLE regress_wm_grantee;
CREATE SCHEMA own;
CREATE VIEW own.rights AS
SELECT oid::regprocedure, has_function_privilege('regress_wm_grantee', oid, 'EXECUTE WITH GRANT OPTION') AS granted
FROM pg_proc WHERE proname = 'wm_alter_rollup' ORDER BY pronargs;

GRANT EXECUTE ON FUNCTION wm_alter_rollup(rollup regclass, retention interval) TO regress_wm_grantee
    WITH GRANT OPTION;
TABLE own.rights;

-- A cached statement can run again.
DO $$
BEGIN
    FOR i IN 1..3 LOOP
        REVOKE ALL ON ROUTINE wm_reset, wm_alter_rollup(regclass, interval) FROM regress_wm_grantee;
    END LOOP;
END
$$;
TABLE own.rights;

-- Other arguments or another schema name nothing.
GRANT EXECUTE ON FUNCTION wm_alter_rollup(regclass) TO regress_wm_grantee;
GRANT EXECUTE ON FUNCTION wm_alter_rollup(regclass, text) TO regress_wm_grantee;
GRANT EXECUTE ON FUNCTION own.wm_alter_rollup(regclass, interval) TO regress_wm_grantee;

-- A user's own function of that name is the one meant.
CREATE FUNCTION own.wm_alter_rollup(regclass, interval) RETURNS integer RETURN 1;
SET search_path = public, own;
GRANT EXECUTE ON FUNCTION wm_alter_rollup(regclass, interval) TO regress_wm_grantee WITH GRANT OPTION;
RESET search_path;
TABLE own.rights;

SET client_min_messages = warning;
DROP SCHEMA own CASCADE;
DROP ROLE regress_wm_grantee;
