
-- Anyone may call our functions, which check rights themselves, and use our types. PostgreSQL grants
-- that by default, but ALTER DEFAULT PRIVILEGES may have told it not to.
--
-- An object on which a script has run GRANT or REVOKE has a row in pg_init_privs, and stays as it
-- is. Of the others, PUBLIC is given:
-- - those that this script has created;
-- - those in wm_catalog, which triggers and views call on the user's behalf;
-- - those that default privileges closed when an earlier version was installed, unless they have
--   been granted to someone since. We take that to have happened when all of its kind are closed
--   and the defaults still say so. Otherwise an administrator has closed them, and they stay so.

CREATE PROCEDURE wm_catalog.open_to_public() LANGUAGE plpgsql AS $$
DECLARE
	command text;
BEGIN
	FOR command IN
		WITH object (class, id, kind, namespace, owner, acl) AS (
			SELECT tableoid, oid, 'f'::"char", pronamespace, proowner, proacl
			FROM pg_catalog.pg_proc
			UNION ALL
			SELECT tableoid, oid, 'T', typnamespace, typowner, typacl
			FROM pg_catalog.pg_type WHERE typrelid = 0 AND typarray <> 0
		), member AS (
			SELECT o.*, d.xmin = e.xmin AS is_new,
				o.acl IS NULL OR EXISTS (
					SELECT FROM pg_catalog.aclexplode(o.acl) WHERE grantee = 0) AS is_public
			FROM object o
			JOIN pg_catalog.pg_depend d ON d.classid = o.class AND d.objid = o.id
			JOIN pg_catalog.pg_extension e ON d.refclassid = e.tableoid AND d.refobjid = e.oid
			WHERE d.deptype = 'e' AND e.extname = 'watermark' AND NOT EXISTS (
				SELECT FROM pg_catalog.pg_init_privs WHERE classoid = o.class AND objoid = o.id)
		)
		SELECT pg_catalog.format('GRANT ALL ON %s %s TO PUBLIC',
			CASE kind WHEN 'f' THEN 'ROUTINE' ELSE 'TYPE' END,
			CASE kind WHEN 'f' THEN id::pg_catalog.regprocedure::text
				ELSE id::pg_catalog.regtype::text END)
		FROM member m
		WHERE NOT is_public AND (is_new OR namespace = 'wm_catalog'::pg_catalog.regnamespace OR (
			NOT EXISTS (SELECT FROM member WHERE kind = m.kind AND is_public AND NOT is_new)
			AND EXISTS (
				SELECT FROM pg_catalog.pg_default_acl
				WHERE defaclrole = m.owner AND defaclnamespace = 0 AND defaclobjtype = m.kind
					AND defaclacl @> m.acl)))
	LOOP
		EXECUTE command;
	END LOOP;
END
$$;
