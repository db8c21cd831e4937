# wm_verify beside writers and the worker, and on a standby. sql/verify.sql has its rules.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(start_node logs_no_error);

my $primary = start_node('primary', allows_streaming => 1, conf => [ 'log_statement = none', 'client_min_messages = warning' ]);

$primary->safe_psql('postgres', <<~'SQL');
	CREATE TABLE events (ts timestamptz, key integer, value float8);
	SELECT wm_create_stream('events', 'ts', delay => '0', allowed_lateness => '1 s', flush_interval => '10 ms');
	SELECT wm_create_rollup('hopping', 'SELECT key, sum(value) FROM events GROUP BY key', size => '1 s', slide => '0.5 s');
	SELECT wm_create_rollup('sessions', 'SELECT key, avg(value) FROM events GROUP BY key', gap => '20 ms');
	SQL

# The division fails if wm_verify finds a problem.
$primary->pgbench(
	'--no-vacuum --client=3 --transactions=150', 0, [qr{processed: 450/450}], [qr/^$/],
	'it sees one snapshot, whatever commits meanwhile',
	{
		'071_write@9' => q{INSERT INTO events SELECT now() - random() * interval '2 s', i, random() FROM generate_series(1, 5) i},
		'071_verify@1' => 'SELECT 1 / (count(*) = 0)::integer FROM wm_rollups, wm_verify(rollup)'
	});

$primary->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->start;

sub problems_after
{
	my ($sql) = @_;

	$primary->safe_psql('postgres', $sql);
	$primary->wait_for_catchup($standby);
	return $standby->safe_psql('postgres', <<~'SQL');
		SET parallel_setup_cost = 0;
		SET min_parallel_table_scan_size = 0;
		SELECT rollup, problem, count(*) FROM wm_rollups, wm_verify(rollup) GROUP BY 1, 2 ORDER BY 1
		SQL
}

is(problems_after(q{SELECT wm_alter_stream('events', flush_interval => '0'); INSERT INTO events VALUES (now(), 0, 1)}),
	q{}, 'a standby agrees, with unflushed events and dead letters');
is( problems_after('UPDATE events SET value = 2 WHERE key = 0'),
	"hopping|differs|2\nsessions|differs|1",
	'and finds a difference');
logs_no_error($standby, 'the standby logs no error');

done_testing();
