# A rollup whose query has changed survives a crash and a dump, with its unknown figures still NULL.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(start_node);

my $node = start_node('main');
my $query = 'SELECT k, count(*) AS n, max(v) AS top, tag FROM e GROUP BY k, tag';
my %windows = (hop => q{size => '20 s', slide => '10 s'}, visits => q{gap => '10 s'});
my $stream = <<'SQL';
SELECT wm_create_stream('e', 'ts', flush_interval => '0', if_not_exists => true);
SQL

$node->safe_psql('postgres',
	"CREATE TABLE e (ts timestamptz, k text, tag int, v int); $stream");
for my $name (sort keys %windows)
{
	$node->safe_psql('postgres',
		"SELECT wm_create_rollup('$name', 'SELECT sum(v), k, count(*) AS n FROM e GROUP BY k', $windows{$name})"
	);
}
$node->safe_psql('postgres', <<"SQL");
SELECT wm_ingest('e', timestamptz '2020-01-01 00:00:01Z', 'a'::text, 1, 100);
INSERT INTO e VALUES ('2020-01-01 00:01:01Z', 'a', 1, 2);
SELECT wm_alter_rollup(rollup, query => '$query') FROM wm_rollups;
SQL
$node->stop('immediate');
$node->start;

sub restore
{
	my ($database, @options) = @_;
	my $file = $node->basedir . "/$database.sql";

	system_or_bail('pg_dump', @options, '-f', $file, '-d', $node->connstr('postgres'));
	$node->safe_psql('postgres', "CREATE DATABASE $database");
	$node->safe_psql($database, slurp_file($file));
	return;
}
restore('restored');
restore('empty', '--schema-only');
$node->safe_psql('empty',
	$stream . join '',
	map { "SELECT wm_create_rollup('$_', '$query', $windows{$_});" } sort keys %windows);

for my $database (qw(postgres restored empty))
{
	$node->safe_psql($database, <<'SQL');
INSERT INTO e VALUES ('2020-01-01 00:00:02Z', 'a', NULL, 3), ('2020-01-01 00:01:02Z', 'a', 1, 1);
SQL
	for my $suffix ('_live', '')
	{
		is( $node->safe_psql($database, "SELECT DISTINCT n, top, tag FROM $_$suffix ORDER BY tag"),
			$database eq 'empty' ? "1|1|1\n1|3|" : "2|2|1\n2||",
			"$_$suffix in $database") for sort keys %windows;
		$node->safe_psql($database, q{SELECT wm_flush('e', true)});
	}
}
done_testing();
