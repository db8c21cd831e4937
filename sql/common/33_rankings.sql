-- wm_top, wm_heavy_hitters and wm_time_avg.

CREATE FUNCTION wm_catalog.pass_serial_form(bytea, internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'wm_pass_serial_form' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.pass_serial_form(bytea, internal) IS
	'deserial function of wm_top and wm_heavy_hitters';

CREATE FUNCTION wm_catalog.top_add(internal, anynonarray, "any", integer) RETURNS internal
	AS 'MODULE_PATHNAME', 'wm_top_add' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.top_add(internal, anynonarray, "any", integer) IS
	'transition function of wm_top';

CREATE FUNCTION wm_catalog.top_combine(internal, internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'wm_top_combine' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.top_combine(internal, internal) IS 'combine function of wm_top';

CREATE FUNCTION wm_catalog.top_serial(internal) RETURNS bytea
	AS 'MODULE_PATHNAME', 'wm_top_serial' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.top_serial(internal) IS 'serial function of wm_top';

CREATE FUNCTION wm_catalog.top_final(internal, anynonarray, "any", integer) RETURNS anyarray
	AS 'MODULE_PATHNAME', 'wm_top_final' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.top_final(internal, anynonarray, "any", integer) IS
	'final function of wm_top';

CREATE AGGREGATE @extschema@.wm_top(value anynonarray, by "any", n integer) (
	STYPE = internal, SSPACE = 1024, PARALLEL = SAFE,
	SFUNC = wm_catalog.top_add, COMBINEFUNC = wm_catalog.top_combine,
	SERIALFUNC = wm_catalog.top_serial, DESERIALFUNC = wm_catalog.pass_serial_form,
	FINALFUNC = wm_catalog.top_final, FINALFUNC_EXTRA);
COMMENT ON AGGREGATE @extschema@.wm_top(anynonarray, "any", integer) IS
	'the values of the n rows with the greatest "by", greatest first, in bounded space';

CREATE FUNCTION wm_catalog.heavy_hitters_add(internal, anyelement, integer) RETURNS internal
	AS 'MODULE_PATHNAME', 'wm_heavy_hitters_add' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.heavy_hitters_add(internal, anyelement, integer) IS
	'transition function of wm_heavy_hitters';

CREATE FUNCTION wm_catalog.heavy_hitters_combine(internal, internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'wm_heavy_hitters_combine' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.heavy_hitters_combine(internal, internal) IS
	'combine function of wm_heavy_hitters';

CREATE FUNCTION wm_catalog.heavy_hitters_serial(internal) RETURNS bytea
	AS 'MODULE_PATHNAME', 'wm_heavy_hitters_serial' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.heavy_hitters_serial(internal) IS
	'serial function of wm_heavy_hitters';

CREATE FUNCTION wm_catalog.heavy_hitters_final(internal) RETURNS jsonb
	AS 'MODULE_PATHNAME', 'wm_heavy_hitters_final' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.heavy_hitters_final(internal) IS
	'final function of wm_heavy_hitters';

CREATE AGGREGATE @extschema@.wm_heavy_hitters(value anyelement, n integer) (
	STYPE = internal, SSPACE = 65536, PARALLEL = SAFE,
	SFUNC = wm_catalog.heavy_hitters_add, COMBINEFUNC = wm_catalog.heavy_hitters_combine,
	SERIALFUNC = wm_catalog.heavy_hitters_serial, DESERIALFUNC = wm_catalog.pass_serial_form,
	FINALFUNC = wm_catalog.heavy_hitters_final);
COMMENT ON AGGREGATE @extschema@.wm_heavy_hitters(anyelement, integer) IS
	'the n most frequent values, each with its count and the error of that, in bounded space';

CREATE FUNCTION wm_catalog.time_avg_final(internal) RETURNS float8
	AS 'MODULE_PATHNAME', 'wm_time_avg_final' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.time_avg_final(internal) IS 'final function of wm_time_avg';

-- One for each type of time, with the state of wm_increase.
DO $$
DECLARE
	time_type text;
BEGIN
	FOREACH time_type IN ARRAY ARRAY['timestamptz', 'timestamp', 'date', 'int8', 'float8', 'numeric']
	LOOP
		EXECUTE pg_catalog.format($sql$
			CREATE FUNCTION wm_catalog.time_avg_add(internal, pg_catalog.float8, pg_catalog.%2$I)
				RETURNS internal AS 'MODULE_PATHNAME', 'wm_time_avg_add' LANGUAGE C IMMUTABLE PARALLEL SAFE;
			COMMENT ON FUNCTION wm_catalog.time_avg_add(internal, pg_catalog.float8, pg_catalog.%2$I)
				IS 'transition function of wm_time_avg';
			CREATE AGGREGATE %1$s.wm_time_avg(value pg_catalog.float8, event_time pg_catalog.%2$I) (
				STYPE = internal, SSPACE = 4096, PARALLEL = SAFE,
				SFUNC = wm_catalog.time_avg_add, COMBINEFUNC = wm_catalog.increase_combine,
				SERIALFUNC = wm_catalog.increase_serial, DESERIALFUNC = wm_catalog.increase_deserial,
				FINALFUNC = wm_catalog.time_avg_final);
			COMMENT ON AGGREGATE %1$s.wm_time_avg(pg_catalog.float8, pg_catalog.%2$I)
				IS 'the mean over time, where each value holds until the next sample'
			$sql$, '@extschema@', time_type);
	END LOOP;
END
$$;
