# Live views that release 0.1.0 made refuse a reader under row security, until they are converted.
use strict;
use warnings;

use Installation qw(need_release);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(new_node);

need_release();

my $REFUSAL = qr/\A[^\n]*ERROR: +the row security of "totals" cannot be applied/;

# All that a conversion must keep.
my $VIEW = <<~'SQL';
	SELECT oid, relowner::regrole, relacl, reloptions, obj_description(oid),
		ARRAY(SELECT (attname, attacl) FROM pg_attribute WHERE attrelid = c.oid ORDER BY attnum)
	FROM pg_class c WHERE oid = 'r_live'::regclass;
	SELECT query FROM wm_rollups;
	SET ROLE keeper; TABLE report;
	SQL

my $installation = Installation->new;
my $node = new_node('main', $installation->option, allows_streaming => 1);
my $standby = PostgreSQL::Test::Cluster->new('standby', $installation->option);

# What a tenant gets, with any warning or error.
sub tenant_reads
{
	my ($server, $database, $view) = @_;
	my (undef, $out, $err) = $server->psql($database, "SET ROLE ann; SELECT sum(events) FROM $view");

	return $out . $err;
}

$installation->install_release;
$node->start;
$node->safe_psql('postgres', <<~'SQL');
	CREATE EXTENSION watermark;
	CREATE ROLE keeper;
	CREATE ROLE ann;
	GRANT CREATE ON SCHEMA public TO keeper;
	SET ROLE keeper;
	CREATE TABLE e (ts bigint, tenant text);
	SELECT wm_create_stream('e', 'ts', delay => '0', flush_interval => '0');
	SELECT wm_create_rollup('r', 'SELECT tenant, count(*) AS n FROM e GROUP BY 1', size => '10 s');
	INSERT INTO e SELECT ts, tenant FROM unnest('{1,11}'::int[]) ts, unnest('{ann,bob}'::text[]) tenant;
	SELECT wm_flush('e');
	ALTER TABLE r RENAME TO totals;
	ALTER TABLE totals RENAME tenant TO who;
	ALTER TABLE totals ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON totals USING (who = current_user);
	ALTER VIEW r_live RENAME n TO events;
	ALTER VIEW r_live SET (security_barrier = false);
	COMMENT ON VIEW r_live IS 'as of now';
	GRANT SELECT (tenant, events) ON r_live TO ann;
	CREATE VIEW report AS SELECT tenant, sum(events) AS events FROM r_live GROUP BY 1 ORDER BY 1;
	GRANT SELECT ON report TO ann;
	CREATE FUNCTION peek(text) RETURNS boolean LANGUAGE plpgsql COST 0.00001 AS
		$$BEGIN RAISE WARNING 'saw %', $1; RETURN true; END$$;
	SQL
my $before = $node->safe_psql('postgres', $VIEW);
my ($dump) = run_command([ 'pg_dump', $node->connstr('postgres') ]);

$installation->install_present;
$node->restart;
is($node->safe_psql('postgres', $VIEW), $before, 'before the update, the owner reads as ever');
like(tenant_reads($node, 'postgres', 'r_live WHERE peek(tenant)'),
	$REFUSAL, 'a tenant is refused before its condition sees a row');

$node->safe_psql('postgres', 'ALTER EXTENSION watermark UPDATE');
is($node->safe_psql('postgres', $VIEW), $before, 'the update keeps all of the view');
is(tenant_reads($node, 'postgres', $_), 2, "a tenant then reads its own rows of $_") for qw(r_live report);

$node->backup('base');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
is(tenant_reads($standby, 'postgres', 'r_live'), 2, 'on a standby too');
$standby->stop;

$node->safe_psql('postgres', 'CREATE DATABASE restored');
$node->safe_psql('restored', $dump);
$before = $node->safe_psql('restored', $VIEW);
like(tenant_reads($node, 'restored', 'report'), $REFUSAL, 'a restored view refuses a tenant');

my $reader = $node->background_psql('restored');
$reader->query_safe('BEGIN; TABLE r_live');
$node->safe_psql('restored', q{SELECT wm_flush('e')});
like(tenant_reads($node, 'restored', 'report'), $REFUSAL, 'a conversion does not wait for a reader');
$reader->query_safe('COMMIT');
$reader->quit;

$node->safe_psql('restored', q{SELECT wm_flush('e')});
is(tenant_reads($node, 'restored', 'report'), 2, 'the next one succeeds');
is($node->safe_psql('restored', $VIEW), $before, 'and keeps all of the view');

done_testing();
