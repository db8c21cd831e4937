# Default privileges that keep functions and types from PUBLIC close none of ours.
use strict;
use warnings;

use Installation qw(need_release);
use Test::More;
use WatermarkTest qw(new_node);

need_release();

my $installation = Installation->new;
my $node = new_node('main', $installation->option);

my $HARDEN = <<~'SQL';
	ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
	ALTER DEFAULT PRIVILEGES REVOKE USAGE ON TYPES FROM PUBLIC;
	ALTER DEFAULT PRIVILEGES REVOKE USAGE ON SCHEMAS FROM PUBLIC;
	SQL
my $INSTALL = 'CREATE EXTENSION watermark;';
my $UPDATE = 'ALTER EXTENSION watermark UPDATE;';

sub create
{
	my ($name, $sql) = @_;

	$node->safe_psql('postgres', "CREATE DATABASE $name");
	$node->safe_psql($name, "GRANT CREATE ON SCHEMA public TO app; $sql");
	return;
}

# The extension's functions and types that an ordinary role may not use.
sub closed
{
	my ($database) = @_;

	return $node->safe_psql($database, <<~'SQL');
		SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
		WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'watermark')
			AND NOT CASE classid
				WHEN 'pg_proc'::regclass THEN has_function_privilege('app', objid, 'EXECUTE')
				WHEN 'pg_type'::regclass THEN has_type_privilege('app', objid, 'USAGE') END
		ORDER BY 1
		SQL
}

$installation->install_release;
$node->start;
$node->safe_psql('postgres', 'CREATE ROLE app; CREATE ROLE writer');
create('before_release', $HARDEN . $INSTALL);
create('before_update', $INSTALL . $HARDEN);
create('revoked', "$INSTALL $HARDEN REVOKE EXECUTE ON FUNCTION wm_ingest_json, wm_catalog.capture FROM PUBLIC");
$installation->install_present;
$node->restart;
$node->safe_psql($_, $UPDATE) for qw(before_release before_update revoked);
create('plain', $INSTALL);
create('before_install', $HARDEN . $INSTALL);

my $usual = closed('plain');
like($usual, qr/wm_catalog\.guard\(\)/, 'what the script revokes stays revoked');

for my $database (qw(before_install before_release before_update))
{
	is(closed($database), $usual, "$database: nothing else is closed");
	is($node->safe_psql($database, <<~'SQL'), "on_time\n2|1|manual", "$database: ordinary roles can work");
		SET ROLE app;
		CREATE TABLE e (ts bigint, verdict wm_verdict);
		SELECT FROM wm_create_stream('e', 'ts', flush_interval => '0');
		SELECT FROM wm_create_rollup('r', 'SELECT count(*) AS n, wm_first(ts, ts) AS first FROM e', size => '1 day');
		GRANT INSERT, SELECT ON e, r_live TO writer;
		SET ROLE writer;
		INSERT INTO e VALUES (1);
		SELECT wm_ingest('e', 2);
		SELECT n, first, status FROM r_live, wm_streams WHERE wm_metrics() <> '';
		SQL
}

is(closed('revoked') =~ s/^function wm_ingest_json.*\n?//mr =~ s/\n\z//r, $usual, 'an update opens what inserts need');
like(closed('revoked'), qr/wm_ingest_json/, 'and not what an administrator has closed');

done_testing();
