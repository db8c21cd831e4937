# An updated database and a fresh one have the same objects, definitions, comments and rights.
use strict;
use warnings;

use Installation qw(need_release);
use Test::More;
use WatermarkTest qw(new_node logs_no_error);

need_release();

# A line for each fact about a member of the extension, or about anything that belongs to one. Whole
# catalog rows are compared, less the columns that hold OIDs or statistics, so that a property which
# nobody thought of is compared too.
my $DESCRIBE = <<~'SQL';
	SET search_path = pg_catalog;
	CREATE FUNCTION pg_temp.sorted(anyarray) RETURNS text[] LANGUAGE sql
		AS 'SELECT ARRAY(SELECT e::text FROM unnest($1) e ORDER BY 1)';
	CREATE FUNCTION pg_temp.plain(catalog regclass, entry jsonb) RETURNS jsonb LANGUAGE sql AS $$
		SELECT entry - ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = catalog
				AND atttypid = ANY ('{oid,oid[],oidvector,xid,pg_node_tree,aclitem[],int2vector,int2[]}'::regtype[]))
			- '{relpages,reltuples,relallvisible,relallfrozen,relnatts,reloptions,indcheckxmin}'::text[]
			- '{attnum,attoptions,atthasmissing,attmissingval}'::text[]
	$$;

	WITH RECURSIVE owned (class, id) AS (
		SELECT tableoid, oid FROM pg_extension WHERE extname = 'watermark'
		UNION
		SELECT classid, objid FROM owned JOIN pg_depend ON (refclassid, refobjid) = (class, id)
		WHERE deptype IN ('e', 'a', 'i')
	), object AS (
		SELECT class, id, pg_describe_object(class, id, 0) AS name FROM owned
		WHERE pg_describe_object(class, id, 0) !~ 'pg_toast|RI_ConstraintTrigger'
	), fact AS (
		SELECT class, oid AS id, concat_ws(' ', extversion, extrelocatable, extnamespace::regnamespace,
			pg_temp.sorted(ARRAY(SELECT (t::regclass, c)::text FROM unnest(extconfig, extcondition) u (t, c)))) AS fact
		FROM pg_extension, CAST(tableoid AS oid) class
		UNION ALL
		SELECT tableoid, oid, concat_ws(' ', nspowner::regrole, pg_temp.sorted(nspacl)) FROM pg_namespace
		UNION ALL
		SELECT c.tableoid, c.oid, concat_ws(' ', pg_temp.plain(c.tableoid, to_jsonb(c)), c.relowner::regrole, amname,
			pg_temp.sorted(c.reloptions), 'toast', pg_temp.sorted(t.reloptions), pg_get_viewdef(c.oid),
			pg_temp.sorted(coalesce(c.relacl, acldefault(CASE c.relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", c.relowner))))
		FROM pg_class c LEFT JOIN pg_class t ON t.oid = c.reltoastrelid LEFT JOIN pg_am m ON m.oid = c.relam
		WHERE c.oid IN (SELECT id FROM object)
		UNION ALL
		SELECT 'pg_class'::regclass, attrelid, concat_ws(' ', 'column',
			row_number() OVER (PARTITION BY attrelid ORDER BY attnum), attname, format_type(atttypid, atttypmod),
			attcollation::regcollation, pg_temp.plain(tableoid, to_jsonb(a)), pg_temp.sorted(attacl),
			col_description(attrelid, attnum),
			-- 15.20 gives each column this option, whose value differs from one database to the next.
			ARRAY(SELECT o FROM unnest(attoptions) o WHERE o !~ '^pg_attver='))
		FROM pg_attribute a WHERE attnum > 0 AND NOT attisdropped AND attrelid IN (SELECT id FROM object)
		UNION ALL
		SELECT tableoid, oid, pg_get_expr(adbin, adrelid) FROM pg_attrdef
		UNION ALL
		SELECT 'pg_class'::regclass, indexrelid, concat_ws(' ', pg_get_indexdef(indexrelid), pg_temp.plain(tableoid, to_jsonb(i)))
		FROM pg_index i WHERE indexrelid IN (SELECT id FROM object)
		UNION ALL
		SELECT 'pg_class'::regclass, seqrelid, concat_ws(' ', seqtypid::regtype, pg_temp.plain(tableoid, to_jsonb(s)))
		FROM pg_sequence s
		UNION ALL
		SELECT tableoid, oid, pg_get_constraintdef(oid) FROM pg_constraint
		UNION ALL
		SELECT tableoid, oid, concat_ws(' ', pg_get_triggerdef(oid), tgenabled) FROM pg_trigger
		UNION ALL
		SELECT tableoid, oid, concat_ws(' ', pg_get_ruledef(oid), ev_enabled) FROM pg_rewrite
		WHERE rulename <> '_RETURN'
		UNION ALL
		SELECT tableoid, oid, concat_ws(' ', polcmd, polpermissive, polroles::regrole[], pg_get_expr(polqual, polrelid),
			'check', pg_get_expr(polwithcheck, polrelid))
		FROM pg_policy
		UNION ALL
		SELECT tableoid, oid, concat_ws(' ', pg_temp.plain(tableoid, to_jsonb(p)), proowner::regrole,
			pg_get_function_arguments(oid), pg_get_function_result(oid),
			CASE WHEN prokind <> 'a' THEN pg_get_functiondef(oid) END,
			pg_temp.sorted(coalesce(proacl, acldefault('f', proowner))))
		FROM pg_proc p WHERE oid IN (SELECT id FROM object)
		UNION ALL
		SELECT 'pg_proc'::regclass, aggfnoid, concat_ws(' ', pg_temp.plain(tableoid, to_jsonb(a)), aggtranstype::regtype)
		FROM pg_aggregate a WHERE aggfnoid IN (SELECT id FROM object)
		UNION ALL
		SELECT tableoid, oid, concat_ws(' ', pg_temp.plain(tableoid, to_jsonb(t)), typowner::regrole, typbasetype::regtype,
			pg_temp.sorted(coalesce(typacl, acldefault('T', typowner))),
			ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder))
		FROM pg_type t WHERE oid IN (SELECT id FROM object)
		UNION ALL
		SELECT tableoid, oid, concat_ws(' ', evtevent, evtfoid::regprocedure, evtenabled, pg_temp.sorted(evttags))
		FROM pg_event_trigger
		UNION ALL
		SELECT classoid, objoid, 'comment ' || description FROM pg_description WHERE objsubid = 0
		UNION ALL
		-- pg_dump takes any difference from these for the user's own grants.
		SELECT classoid, objoid, concat('initial rights ', pg_temp.sorted(initprivs)) FROM pg_init_privs
		UNION ALL
		SELECT classid, objid, concat_ws(' ', 'depends', deptype, pg_describe_object(refclassid, refobjid, refobjsubid))
		FROM pg_depend WHERE objid IN (SELECT id FROM object)
	)
	SELECT regexp_replace(concat(name, ': ', fact), '\s+', ' ', 'g') FROM object LEFT JOIN fact USING (class, id);
	SQL

# For each database: the schema of the extension, and what is in it at the update.
my %CASES = (
	empty => [ 'public', q{} ],
	elsewhere => [ '"Odd schema"', q{} ],
	used => [ 'public', <<~'SQL' ]);
	CREATE TABLE events (ts timestamptz);
	SELECT wm_create_stream('events', 'ts', flush_interval => '0');
	SELECT wm_create_rollup('counts', 'SELECT count(*) FROM events', size => '1 day');
	INSERT INTO events VALUES ('2024-01-01');
	SELECT wm_flush();
	SQL

my $installation = Installation->new;
my $node = new_node('main', $installation->option, conf => ['jit = off']);

sub create
{
	my ($database, $schema, $contents) = @_;

	$node->safe_psql('postgres', "CREATE DATABASE $database");
	$node->safe_psql($database, "SET client_min_messages = warning; CREATE SCHEMA IF NOT EXISTS $schema;
		CREATE EXTENSION watermark SCHEMA $schema; $contents");
	return;
}

sub facts_of
{
	my ($database) = @_;

	return map { ($_ => 1) } split /\n/, $node->safe_psql($database, $DESCRIBE);
}

sub differences
{
	my ($database, $model) = @_;
	my %actual = facts_of($database);
	my %expected = facts_of($model);

	return join "\n", (map { "has   $_" } grep { !$expected{$_} } sort keys %actual),
	  (map { "lacks $_" } grep { !$actual{$_} } sort keys %expected);
}

$installation->install_release;
$node->start;
create($_, @{ $CASES{$_} }) for sort keys %CASES;
$installation->install_present;
$node->restart;

for my $name (sort keys %CASES)
{
	create("fresh_$name", @{ $CASES{$name} });
	isnt(differences($name, "fresh_$name"), q{}, "$name: the release differs from the present version");
	$node->safe_psql($name, 'ALTER EXTENSION watermark UPDATE');
	is(differences($name, "fresh_$name"), q{}, "$name: nothing differs after the update");
}

subtest 'the comparison notices a change of each kind' => sub {
	$node->safe_psql('empty', <<~'SQL');
		ALTER TABLE wm_catalog.pane ALTER events SET DEFAULT 12345, SET (fillfactor = 33);
		ALTER TABLE wm_catalog.block ALTER data SET STORAGE MAIN, SET (toast.autovacuum_enabled = off);
		CREATE INDEX one_more ON wm_catalog.pane (events);
		CREATE TRIGGER idle BEFORE UPDATE ON wm_catalog.pane FOR EACH ROW
			EXECUTE FUNCTION suppress_redundant_updates_trigger();
		ALTER FUNCTION wm_flush COST 54321;
		COMMENT ON VIEW wm_streams IS 'reworded';
		GRANT SELECT ON wm_catalog.journal TO pg_monitor;
		SQL
	my $found = differences('empty', 'fresh_empty');

	like($found, qr/^has .*\Q$_\E/m, "it shows $_")
	  for '12345', 'fillfactor=33', '"attstorage": "m"', 'autovacuum_enabled=off', 'CREATE INDEX one_more',
	  'CREATE TRIGGER idle', 'COST 54321', 'reworded', 'pg_monitor=r';
};

logs_no_error($node, 'nothing else went wrong');

done_testing();
