-- wm_verify, and the functions in the query that it runs. That query runs as the stream's owner,
-- who may be anyone, so all of them are granted to PUBLIC whatever the default privileges are.

CREATE FUNCTION @extschema@.wm_verify(rollup regclass,
		since timestamptz = '-infinity', until timestamptz = 'infinity')
	RETURNS TABLE (window_start timestamptz, window_end timestamptz, problem text,
		actual jsonb, expected jsonb)
	AS 'MODULE_PATHNAME', 'wm_sql_verify' LANGUAGE C VOLATILE PARALLEL UNSAFE ROWS 10;
COMMENT ON FUNCTION @extschema@.wm_verify(regclass, timestamptz, timestamptz) IS
	'the rows in which a rollup''s live view differs from a plain GROUP BY over the stored rows';

CREATE FUNCTION wm_catalog.verify_time(rollup regclass, value anyelement) RETURNS timestamptz
	AS 'MODULE_PATHNAME', 'wm_sql_verify_time' LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.verify_time(regclass, anyelement) IS
	'the instant that a value of the time column stands for, or NULL if it is invalid';

-- VOLATILE keeps the planner from looking into the subquery that calls it. It would expect as many
-- windows as there are times, and sort every row.
CREATE FUNCTION wm_catalog.verify_window_start(rollup regclass, event_time timestamptz)
	RETURNS timestamptz
	AS 'MODULE_PATHNAME', 'wm_sql_verify_window_start' LANGUAGE C VOLATILE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.verify_window_start(regclass, timestamptz) IS
	'the start of the tumbling window that holds an instant';

CREATE FUNCTION wm_catalog.verify_bounds(rollup regclass, event_time timestamptz, ends boolean)
	RETURNS SETOF timestamptz
	AS 'MODULE_PATHNAME', 'wm_sql_verify_bounds' LANGUAGE C STABLE STRICT PARALLEL SAFE ROWS 10;
COMMENT ON FUNCTION wm_catalog.verify_bounds(regclass, timestamptz, boolean) IS
	'the starts, or in the same order the ends, of the windows that hold an instant';

CREATE FUNCTION wm_catalog.verify_may_be_letter(times bytea, event_time timestamptz) RETURNS boolean
	AS 'MODULE_PATHNAME', 'wm_sql_verify_may_be_letter' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.verify_may_be_letter(bytea, timestamptz) IS
	'whether an instant''s bit is set in a bitmap of the times of dead letters';

CREATE FUNCTION wm_catalog.verify_add_magnitude(float8, float8) RETURNS float8
	AS 'MODULE_PATHNAME', 'wm_sql_verify_add_magnitude' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.verify_add_magnitude(float8, float8) IS
	'transition and combine function of verify_magnitude';

CREATE AGGREGATE wm_catalog.verify_magnitude(float8) (
	STYPE = float8, INITCOND = '0', PARALLEL = SAFE,
	SFUNC = wm_catalog.verify_add_magnitude, COMBINEFUNC = wm_catalog.verify_add_magnitude);
COMMENT ON AGGREGATE wm_catalog.verify_magnitude(float8) IS
	'the sum of absolute values, which stops at the greatest finite number';

CREATE FUNCTION wm_catalog.verify_stored_form(anyelement) RETURNS bytea
	AS 'MODULE_PATHNAME', 'wm_sql_verify_stored_form' LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.verify_stored_form(anyelement) IS
	'the bytes by which a rollup orders arguments of an aggregate that otherwise tie';

GRANT EXECUTE ON FUNCTION wm_catalog.verify_time(regclass, anyelement),
	wm_catalog.verify_stored_form(anyelement),
	wm_catalog.verify_window_start(regclass, timestamptz),
	wm_catalog.verify_bounds(regclass, timestamptz, boolean),
	wm_catalog.verify_may_be_letter(bytea, timestamptz),
	wm_catalog.verify_magnitude(float8) TO PUBLIC;


CREATE FUNCTION wm_catalog.first_unverifiable(rollup oid) RETURNS timestamptz LANGUAGE sql
	RETURN (SELECT pg_catalog.min(v.window_start) FROM @extschema@.wm_verify(rollup) v
		WHERE v.problem = 'unverifiable');
COMMENT ON FUNCTION wm_catalog.first_unverifiable IS
	'the start of the first window that the stored rows could not give back, for TRUNCATE to refuse';
