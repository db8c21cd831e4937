-- Sketches as values: the type wm_sketch, and what makes, merges and reads them.

CREATE TYPE @extschema@.wm_sketch;

CREATE FUNCTION wm_catalog.sketch_in(cstring) RETURNS @extschema@.wm_sketch
	AS 'MODULE_PATHNAME', 'wm_sketch_in' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION wm_catalog.sketch_out(@extschema@.wm_sketch) RETURNS cstring
	AS 'MODULE_PATHNAME', 'wm_sketch_out' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION wm_catalog.sketch_receive(internal) RETURNS @extschema@.wm_sketch
	AS 'MODULE_PATHNAME', 'wm_sketch_receive' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION wm_catalog.sketch_send(@extschema@.wm_sketch) RETURNS bytea
	AS 'byteasend' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;

CREATE TYPE @extschema@.wm_sketch (
	INPUT = wm_catalog.sketch_in, OUTPUT = wm_catalog.sketch_out,
	RECEIVE = wm_catalog.sketch_receive, SEND = wm_catalog.sketch_send,
	INTERNALLENGTH = VARIABLE, STORAGE = extended);
COMMENT ON TYPE @extschema@.wm_sketch IS
	'a summary of numbers that can be merged with others, and gives their percentiles within 1%';
COMMENT ON FUNCTION wm_catalog.sketch_in(cstring) IS 'input function of wm_sketch';
COMMENT ON FUNCTION wm_catalog.sketch_out(@extschema@.wm_sketch) IS 'output function of wm_sketch';
COMMENT ON FUNCTION wm_catalog.sketch_receive(internal) IS 'receive function of wm_sketch';
COMMENT ON FUNCTION wm_catalog.sketch_send(@extschema@.wm_sketch) IS 'send function of wm_sketch';

-- Equal sketches have equal bytes. Their order means nothing, but UNION, EXCEPT and REPLICA
-- IDENTITY FULL need an operator class.
DO $$
DECLARE
	operator record;
BEGIN
	FOR operator IN
		VALUES ('eq', '=', '=', '<>', 'eq'), ('ne', '<>', '<>', '=', 'neq'),
			('lt', '<', '>', '>=', 'scalarlt'), ('le', '<=', '>=', '>', 'scalarle'),
			('gt', '>', '<', '<=', 'scalargt'), ('ge', '>=', '<=', '<', 'scalarge')
	LOOP
		EXECUTE pg_catalog.format($sql$
			CREATE FUNCTION wm_catalog.sketch_%2$s(%1$s.wm_sketch, %1$s.wm_sketch) RETURNS boolean
				AS 'bytea%2$s' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
			COMMENT ON FUNCTION wm_catalog.sketch_%2$s(%1$s.wm_sketch, %1$s.wm_sketch)
				IS 'implementation of %3$s for wm_sketch';
			CREATE OPERATOR %1$s.%3$s (
				LEFTARG = %1$s.wm_sketch, RIGHTARG = %1$s.wm_sketch,
				FUNCTION = wm_catalog.sketch_%2$s,
				COMMUTATOR = OPERATOR(%1$s.%4$s), NEGATOR = OPERATOR(%1$s.%5$s),
				RESTRICT = pg_catalog.%6$ssel, JOIN = pg_catalog.%6$sjoinsel);
			COMMENT ON OPERATOR %1$s.%3$s (%1$s.wm_sketch, %1$s.wm_sketch)
				IS 'compares the bytes of two sketches'
			$sql$, '@extschema@', operator.column1, operator.column2, operator.column3,
			operator.column4, operator.column5);
	END LOOP;
END
$$;

CREATE FUNCTION wm_catalog.sketch_compare(@extschema@.wm_sketch, @extschema@.wm_sketch)
	RETURNS integer AS 'byteacmp' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.sketch_compare(@extschema@.wm_sketch, @extschema@.wm_sketch) IS
	'comparison function of wm_sketch';

CREATE OPERATOR CLASS @extschema@.wm_sketch_ops DEFAULT FOR TYPE @extschema@.wm_sketch USING btree AS
	OPERATOR 1 @extschema@.<, OPERATOR 2 @extschema@.<=, OPERATOR 3 @extschema@.=,
	OPERATOR 4 @extschema@.>=, OPERATOR 5 @extschema@.>,
	FUNCTION 1 wm_catalog.sketch_compare(@extschema@.wm_sketch, @extschema@.wm_sketch),
	FUNCTION 4 pg_catalog.btequalimage(oid);
COMMENT ON OPERATOR CLASS @extschema@.wm_sketch_ops USING btree IS 'sketches in order of their bytes';
COMMENT ON OPERATOR FAMILY @extschema@.wm_sketch_ops USING btree IS 'sketches in order of their bytes';

CREATE FUNCTION wm_catalog.sketch_agg_add(internal, float8) RETURNS internal
	AS 'MODULE_PATHNAME', 'wm_sketch_agg_add' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.sketch_agg_add(internal, float8) IS
	'transition function of wm_sketch_agg';

CREATE FUNCTION wm_catalog.sketch_merge_add(internal, @extschema@.wm_sketch) RETURNS internal
	AS 'MODULE_PATHNAME', 'wm_sketch_merge_add' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.sketch_merge_add(internal, @extschema@.wm_sketch) IS
	'transition function of wm_sketch_merge';

CREATE FUNCTION wm_catalog.sketch_combine(internal, internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'wm_sketch_combine' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.sketch_combine(internal, internal) IS
	'combine function of wm_sketch_agg and wm_sketch_merge';

CREATE FUNCTION wm_catalog.sketch_serial(internal) RETURNS bytea
	AS 'MODULE_PATHNAME', 'wm_sketch_serial' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.sketch_serial(internal) IS
	'serial function of wm_sketch_agg and wm_sketch_merge';

CREATE FUNCTION wm_catalog.sketch_deserial(bytea, internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'wm_sketch_deserial' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.sketch_deserial(bytea, internal) IS
	'deserial function of wm_sketch_agg and wm_sketch_merge';

CREATE FUNCTION wm_catalog.sketch_final(internal) RETURNS @extschema@.wm_sketch
	AS 'MODULE_PATHNAME', 'wm_sketch_serial' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION wm_catalog.sketch_final(internal) IS
	'final function of wm_sketch_agg and wm_sketch_merge';

CREATE AGGREGATE @extschema@.wm_sketch_agg(value float8) (
	STYPE = internal, SSPACE = 4096, PARALLEL = SAFE,
	SFUNC = wm_catalog.sketch_agg_add, COMBINEFUNC = wm_catalog.sketch_combine,
	SERIALFUNC = wm_catalog.sketch_serial, DESERIALFUNC = wm_catalog.sketch_deserial,
	FINALFUNC = wm_catalog.sketch_final);
COMMENT ON AGGREGATE @extschema@.wm_sketch_agg(float8) IS 'the sketch behind wm_percentile, as a value';

CREATE AGGREGATE @extschema@.wm_sketch_merge(sketch @extschema@.wm_sketch) (
	STYPE = internal, SSPACE = 4096, PARALLEL = SAFE,
	SFUNC = wm_catalog.sketch_merge_add, COMBINEFUNC = wm_catalog.sketch_combine,
	SERIALFUNC = wm_catalog.sketch_serial, DESERIALFUNC = wm_catalog.sketch_deserial,
	FINALFUNC = wm_catalog.sketch_final);
COMMENT ON AGGREGATE @extschema@.wm_sketch_merge(@extschema@.wm_sketch) IS
	'the sketch of all the values of these sketches';

CREATE FUNCTION @extschema@.wm_sketch_percentile(sketch @extschema@.wm_sketch, fraction float8)
	RETURNS float8
	AS 'MODULE_PATHNAME', 'wm_sql_sketch_percentile' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 100;
COMMENT ON FUNCTION @extschema@.wm_sketch_percentile(@extschema@.wm_sketch, float8) IS
	'what wm_percentile gives for the values of a sketch';
