# The worker's concurrent backfill carries on after a crash, a dump and restore, and a promotion.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils qw(run_log);
use Test::More;
use WatermarkTest qw(start_node logs_no_error);

my $primary = start_node('primary', allows_streaming => 1, conf => ['watermark.backfill_rows = 500']);

# The worker takes one step after another, and does not wait for this interval.
my $automatic = q{SELECT wm_alter_stream('events', flush_interval => '1 hour')};
my $insert = q{INSERT INTO events SELECT i, i % 3 FROM generate_series(0, 4999, 97) i};
my $problems = q{SELECT count(*) FROM wm_rollups, wm_verify(rollup)};

sub ends_right
{
	my ($node, $database, $test) = @_;

	$node->safe_psql($database, "$insert; $automatic");
	$node->poll_query_until($database, 'SELECT min(backfill_progress) = 1 FROM wm_rollups')
	  or BAIL_OUT("no end to the backfill $test");
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(
		$node->safe_psql(
			$database, qq{$problems;
			SELECT (SELECT sum(n) FROM r_live) - count(*), (SELECT sum(n) FROM s_live) - count(*) FROM events}),
		"0\n0|0",
		"each row counts once $test");
}

$primary->safe_psql(
	'postgres', qq{
	CREATE TABLE events (ts bigint, k integer);
	CREATE INDEX ON events (ts);
	INSERT INTO events SELECT i, i % 3 FROM generate_series(0, 4999) i WHERE i % 500 < 400;
	SELECT wm_create_stream('events', 'ts', flush_interval => '0');
	SELECT wm_create_rollup('r', 'SELECT k, count(*) AS n FROM events GROUP BY k', size => '15 min',
		concurrently => true);
	SELECT wm_create_rollup('s', 'SELECT k, count(*) AS n FROM events GROUP BY k', gap => '30 s',
		concurrently => true);
	SELECT wm_flush(); $insert; SELECT wm_flush(); SELECT wm_flush(); $insert;
	BEGIN; $insert; PREPARE TRANSACTION 'late'});
my $progress = 'SELECT min(backfill_progress) FROM wm_rollups';
my $before = $primary->safe_psql('postgres', $progress);
ok($before > 0 && $before < 1, 'the backfills are under way');

my $open = $primary->background_psql('postgres');
$open->query_safe('BEGIN; SELECT wm_flush()');
$primary->safe_psql('postgres', 'CHECKPOINT');
$primary->stop('immediate');
$open->quit;
$primary->start;
is($primary->safe_psql('postgres', $progress), $before, 'a crash loses only the step that was open');

my $dump = $primary->basedir . '/dump';
$primary->safe_psql('postgres', 'CREATE DATABASE restored');
run_log([ 'pg_dump', '-Fc', '-f', $dump, $primary->connstr('postgres') ]);
run_log([ 'pg_restore', '--exit-on-error', '-d', $primary->connstr('restored'), $dump ]);
is($primary->safe_psql('restored', $progress), $before, 'a dump has the progress');

$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;
is($standby->safe_psql('postgres', "$problems; SELECT count(*) FROM r_live"),
	"0\n3", 'a standby shows only the windows that are whole');
$standby->promote;
$standby->safe_psql('postgres', q{SELECT wm_flush(); COMMIT PREPARED 'late'});
ends_right($standby, 'postgres', 'after a promotion');

ends_right($primary, 'restored', 'after a restore');
ends_right($primary, 'postgres', 'after a crash');
$primary->safe_psql('postgres', q{COMMIT PREPARED 'late'});
ends_right($primary, 'postgres', 'when it commits after the last step');
logs_no_error($primary, 'nothing has failed');

done_testing();
