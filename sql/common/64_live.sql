-- What a live view reads: see src/live/plan.c. The planner puts a scan of ours in place of these
-- calls, so neither function ever runs.

CREATE FUNCTION wm_catalog.plan_live(internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'wm_sql_plan_live' LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.plan_live(internal) IS 'the planner''s support for live views';

CREATE FUNCTION wm_catalog.live(rollup regclass, definition boolean) RETURNS SETOF record
	AS 'MODULE_PATHNAME', 'wm_sql_live' LANGUAGE C STABLE PARALLEL UNSAFE
	SUPPORT wm_catalog.plan_live;
COMMENT ON FUNCTION wm_catalog.live(regclass, boolean) IS
	'the rows of a live view; the second argument holds the rollup''s query, and is never run';

CREATE FUNCTION wm_catalog.live_for(rollup regclass, caller internal) RETURNS SETOF record
	AS 'MODULE_PATHNAME', 'wm_sql_live' LANGUAGE C STABLE PARALLEL UNSAFE
	SUPPORT wm_catalog.plan_live;
COMMENT ON FUNCTION wm_catalog.live_for(regclass, internal) IS
	'a call of live(), once the planner has found whose privileges it uses';

CREATE FUNCTION wm_catalog.convert_live_views() RETURNS void
	AS 'MODULE_PATHNAME', 'wm_sql_convert_live_views' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION wm_catalog.convert_live_views() IS
	'gives the live views that version 0.1.0 made their present definition';
REVOKE ALL ON FUNCTION wm_catalog.convert_live_views() FROM PUBLIC;

