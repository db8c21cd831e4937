-- The functions that were made again get the owner and the rights that they had.
DO $$
DECLARE
	made record;
	one record;
BEGIN
	FOR made IN
		SELECT DISTINCT p.oid, p.oid::regprocedure AS function, p.proname, o.proowner::regrole AS owner
		FROM pg_temp.wm_old_rights o
			JOIN pg_catalog.pg_proc p USING (proname)
			JOIN pg_catalog.pg_depend d ON d.objid = p.oid AND d.deptype = 'e'
				AND d.classid = 'pg_catalog.pg_proc'::regclass
			JOIN pg_catalog.pg_extension e ON e.oid = d.refobjid AND e.extname = 'watermark'
	LOOP
		EXECUTE pg_catalog.format('ALTER FUNCTION %s OWNER TO %s', made.function, made.owner);
		FOR one IN
			WITH had AS (
				SELECT grantee, pg_catalog.bool_or(is_grantable) AS is_grantable
				FROM pg_temp.wm_old_rights
				WHERE proname = made.proname AND grantee IS NOT NULL GROUP BY grantee)
			SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role,
				had.is_grantable
			FROM had FULL JOIN (
				SELECT a.* FROM pg_catalog.pg_proc p,
					pg_catalog.aclexplode(coalesce(p.proacl, pg_catalog.acldefault('f', p.proowner))) a
				WHERE p.oid = made.oid) has USING (grantee)
			WHERE had.is_grantable IS DISTINCT FROM has.is_grantable
		LOOP
			EXECUTE pg_catalog.format(
				CASE WHEN one.is_grantable IS NULL THEN 'REVOKE ALL ON FUNCTION %s FROM %s'
					WHEN one.is_grantable THEN 'GRANT EXECUTE ON FUNCTION %s TO %s WITH GRANT OPTION'
					ELSE 'GRANT EXECUTE ON FUNCTION %s TO %s' END,
				made.function, one.role);
		END LOOP;

		-- pg_dump would take those rights for the extension's own, and leave them out.
		DELETE FROM pg_catalog.pg_init_privs
		WHERE classoid = 'pg_catalog.pg_proc'::regclass AND objoid = made.oid;
	END LOOP;
END
$$;

DROP TABLE pg_temp.wm_old_rights;
