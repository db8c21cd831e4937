-- Who reads which rows of a live view.
SET client_min_messages = warning;
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET watermark.fixed_clock = '2024-01-01 01:00:00';
CREATE ROLE regress_owner;
CREATE ROLE regress_ann;
CREATE ROLE regress_bob;
CREATE ROLE regress_auditor BYPASSRLS;
CREATE SCHEMA app AUTHORIZATION regress_owner;
GRANT ALL ON SCHEMA app TO PUBLIC;
SET search_path = app, public;

-- Each tenant has a published row, a published one that has changed since, and an open one.
SET ROLE regress_owner;
CREATE TABLE e (ts timestamptz, tenant text);
SELECT FROM wm_create_stream('e', 'ts', delay => '0', flush_interval => '0');
SELECT wm_create_rollup('r', 'SELECT tenant, count(*) AS n FROM e GROUP BY 1', size => '10 s');
CREATE PROCEDURE send(VARIADIC seconds integer[]) LANGUAGE sql AS $$
	INSERT INTO e SELECT timestamptz '2024-01-01' + s * interval '1 s', 'regress_' || t
	FROM unnest(seconds) s, unnest('{ann,bob}'::text[]) t$$;
CALL send(1, 11, 21);
SELECT wm_flush('e');
CALL send(12, 22, 23);
GRANT SELECT ON r_live TO regress_ann, regress_bob, regress_auditor;
ALTER TABLE r ENABLE ROW LEVEL SECURITY;
RESET ROLE;

-- What each role gets from a relation: the initial of each row's tenant with its count, or an error.
CREATE FUNCTION reads(source text, OUT role text, OUT gets text) RETURNS SETOF record
LANGUAGE plpgsql AS $$
BEGIN
	FOREACH role IN ARRAY '{owner,ann,bob,auditor}'::text[] LOOP
		BEGIN
			PERFORM set_config('role', 'regress_' || role, true);
			EXECUTE $q$SELECT string_agg(substr(tenant, 9, 1) || n, ' ' ORDER BY tenant, n) FROM $q$ || source
				INTO gets;
		EXCEPTION WHEN OTHERS THEN
			gets := SQLERRM;
		END;
		RESET ROLE;
		RETURN NEXT;
	END LOOP;
END$$;

-- No policy, and then one for tenants.
SELECT * FROM reads('r_live');
CREATE POLICY own ON r USING (tenant = current_user);
SELECT * FROM reads('r_live');

-- A restrictive policy judges a changed row by its new values. Policies for writing play no part.
BEGIN;
CREATE POLICY large ON r AS RESTRICTIVE TO regress_ann USING (n > 1);
CREATE POLICY small ON r AS RESTRICTIVE TO regress_bob USING (n < 2);
CREATE POLICY writes ON r FOR UPDATE USING (true);
SELECT * FROM reads('r_live');
ROLLBACK;

-- A policy's subqueries have the reader's privileges and policies.
BEGIN;
CREATE TABLE share (reader text, tenant text, least_n bigint);
INSERT INTO share VALUES ('regress_ann', 'regress_bob', 2), ('regress_bob', 'regress_ann', 3);
ALTER TABLE share ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON share USING (reader = current_user);
GRANT SELECT ON share TO regress_ann;
CREATE POLICY shared ON r USING (EXISTS (SELECT FROM share s WHERE s.tenant = r.tenant AND n >= least_n));
SELECT * FROM reads('r_live');
GRANT SELECT ON share TO regress_bob;
CREATE VIEW shares WITH (security_invoker) AS TABLE share;
GRANT SELECT ON shares TO PUBLIC;
ALTER POLICY shared ON r USING (tenant IN (SELECT tenant FROM shares) AND n >= (SELECT min(least_n) FROM shares));
SELECT * FROM reads('r_live');
SELECT * FROM reads('generate_series(1, 3) i, LATERAL (SELECT * FROM r_live WHERE n = i OFFSET 0) l');
ROLLBACK;

-- A policy may read the whole row or a generated column, but nothing that only a flush decides.
BEGIN;
CREATE FUNCTION is_mine(r) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN $1.tenant = current_user; END';
ALTER POLICY own ON r USING (is_mine(r));
SELECT * FROM reads('r_live');
ALTER TABLE r ADD shout text GENERATED ALWAYS AS (upper(tenant)) STORED, ADD approved boolean DEFAULT true;
SELECT * FROM reads('r_live');
ALTER POLICY own ON r USING ((SELECT shout = upper(current_user)));
SELECT * FROM reads('r_live');
ALTER POLICY own ON r USING (revision IS NULL);
SELECT * FROM reads('r_live');
ROLLBACK;

-- FORCE binds the owner, and row_security = off refuses whoever a policy binds.
BEGIN;
SET LOCAL row_security = off;
SELECT * FROM reads('r_live');
SET LOCAL row_security = on;
ALTER TABLE r FORCE ROW LEVEL SECURITY;
SELECT * FROM reads('r_live');
ROLLBACK;

-- A view over a live view needs only its owner's grant, and the policies are still the reader's.
BEGIN;
REVOKE ALL ON r_live FROM regress_bob, regress_auditor;
SET LOCAL ROLE regress_ann;
CREATE VIEW report AS TABLE r_live;
GRANT SELECT ON report TO regress_bob;
SELECT * FROM reads('report');
REVOKE ALL ON r_live FROM regress_ann;
SELECT * FROM reads('report');
ROLLBACK;

-- With security_invoker, a reader needs the table too.
BEGIN;
ALTER VIEW r_live SET (security_invoker, security_barrier);
GRANT SELECT ON r TO regress_ann;
SELECT * FROM reads('r_live');
SELECT * FROM reads($$wm_catalog.live_rows('r') f (t tid, s timestamptz, e timestamptz, tenant text, n bigint)$$);
ROLLBACK;

-- Our functions give nothing more, called directly or from a role's copy of the view.
\set columns '(s timestamptz, e timestamptz, tenant text, n bigint)'
SELECT * FROM reads($$wm_catalog.live('r', true) f $$ || :'columns');
SELECT * FROM reads($$wm_catalog.live_rows('r') f (t tid, s timestamptz, e timestamptz, tenant text, n bigint)$$);
BEGIN;
GRANT SELECT ON r TO regress_ann, regress_bob, regress_auditor;
REVOKE ALL ON r_live FROM regress_bob, regress_auditor;
GRANT SELECT (tenant) ON r_live TO regress_auditor;
SELECT * FROM reads($$wm_catalog.live('r', true) f $$ || :'columns');
SELECT gets ~ '^[ab][0-9]' AS gives_rows
FROM reads($$wm_catalog.live_for('r', NULL) f $$ || :'columns') WHERE role = 'bob';
SELECT * FROM reads($$(SELECT tenant, 0 AS n FROM wm_catalog.live('r', true) f $$ || :'columns' || ') s');
SELECT pg_get_viewdef('r_live') AS definition \gset
SET LOCAL ROLE regress_bob;
CREATE VIEW copy AS :definition
GRANT SELECT ON copy TO PUBLIC;
SELECT * FROM reads('copy');
SET LOCAL ROLE regress_owner;
CREATE VIEW lent AS SELECT EXISTS (WITH wm_query AS (SELECT FROM e) SELECT FROM r) AS proof;
GRANT SELECT ON lent TO PUBLIC;
SELECT * FROM reads($$lent, wm_catalog.live('r', proof) f $$ || :'columns') WHERE role = 'bob';
ROLLBACK;
SELECT * FROM wm_catalog.live('r', true) f (s timestamptz, e timestamptz, tenant text, n text);
SELECT wm_catalog.live('r', true);

-- A reader's own operator is shown no hidden row, by the scan or by the planner's statistics.
INSERT INTO r SELECT t, t + '10 s', 'regress_bob', 1, 1, 1
FROM generate_series(timestamptz '2023-01-01', '2023-01-01 00:01', '10 s') t;
ANALYZE r;
CREATE FUNCTION peek(text, text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE STRICT COST 0.00001 AS
	$$BEGIN IF $1 <> current_user THEN RAISE WARNING 'saw %', $1; END IF; RETURN true; END$$;
CREATE OPERATOR === (FUNCTION = peek, LEFTARG = text, RIGHTARG = text, RESTRICT = eqsel, JOIN = eqjoinsel);
SET ROLE regress_ann;
SELECT count(*) FROM r_live WHERE tenant === '';
SELECT count(*) FROM r_live WHERE tenant === random()::text;
SELECT count(*) FROM r_live a JOIN (VALUES ('x'), ('y')) v (x) ON a.tenant === x;
RESET ROLE;
DELETE FROM r WHERE window_start < '2024-01-01';

-- A prepared statement follows the role, the setting and the policies.
SET plan_cache_mode = force_generic_plan;
PREPARE totals(bigint) AS SELECT tenant, sum(n) FROM r_live WHERE n > $1 GROUP BY 1 ORDER BY 1;
EXECUTE totals(0);
SET ROLE regress_ann;
EXECUTE totals(0);
SET ROLE regress_bob;
EXECUTE totals(0);
SET row_security = off;
EXECUTE totals(0);
RESET row_security;
RESET ROLE;
ALTER POLICY own ON r USING (tenant <> current_user);
SET ROLE regress_bob;
EXECUTE totals(0);
RESET ROLE;
ALTER TABLE r DISABLE ROW LEVEL SECURITY;
SET ROLE regress_bob;
EXECUTE totals(0);
RESET ROLE;
ALTER TABLE r ENABLE ROW LEVEL SECURITY;
SET ROLE regress_bob;
EXECUTE totals(0);

-- The table's index still serves a reader under a policy.
SET enable_seqscan = off;
SET enable_bitmapscan = off;
EXPLAIN (COSTS OFF) SELECT * FROM r_live WHERE window_start = '2024-01-01';
RESET ROLE;

-- An open window's result that cannot be computed is left out with a WARNING, also in the level
-- above. A reader under a policy gets none, since the row may be another's.
SET ROLE regress_owner;
CREATE TABLE bills (ts timestamptz, tenant text, cents integer);
SELECT FROM wm_create_stream('bills', 'ts', flush_interval => '0');
SELECT FROM wm_create_rollup('billed', 'SELECT tenant, sum(cents)::int2 AS cents FROM bills GROUP BY 1', size => '1 day');
SELECT FROM wm_create_rollup('takings', 'SELECT sum(cents) AS cents FROM billed', size => '1 month');
INSERT INTO bills VALUES ('2024-01-01', 'regress_ann', 40000), ('2024-01-01', 'regress_bob', 7);
SELECT FROM wm_flush('bills');
SELECT tenant, cents FROM billed_live;
SELECT cents FROM takings_live;
ALTER TABLE billed ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON billed USING (tenant = current_user);
GRANT SELECT ON billed_live TO regress_bob;
SET ROLE regress_bob;
SELECT tenant, cents FROM billed_live;
RESET ROLE;

DROP SCHEMA app CASCADE;
DROP ROLE regress_owner, regress_ann, regress_bob, regress_auditor;
