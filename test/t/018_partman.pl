# A year of daily partitions kept by pg_partman. Skipped where that extension is not installed.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(start_node);

my $node = start_node('main', conf => ['max_locks_per_transaction = 512']);

sub query
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', "SET client_min_messages = error; $sql");
}

plan skip_all => 'pg_partman is not installed'
  if !query(q{SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_partman'});
query('CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman');

# pg_partman goes by the real clock. Days are counted back from that on which the test began.
my $today = query('SELECT current_date');
query("CREATE FUNCTION day(ago integer) RETURNS timestamptz STABLE RETURN date '$today' - ago");
my $kind = query(q{SELECT extversion LIKE '4.%' FROM pg_extension WHERE extname = 'pg_partman'}) eq 't' ? 'native' : 'range';

# Partitions for DAYS days, and two events on each of those and of three days before them, which
# go to the default partition. All but the last days' windows are final.
sub load
{
	my ($name, $on_change, $days) = @_;

	return query(<<~"SQL");
		CREATE TABLE $name (ts timestamptz NOT NULL, value integer) PARTITION BY RANGE (ts);
		SELECT partman.create_parent(p_parent_table => 'public.$name', p_control => 'ts', p_type => '$kind',
		                             p_interval => '1 day', p_start_partition => day($days)::text);
		SELECT wm_create_stream('$name', 'ts', on_change => '$on_change', allowed_lateness => '1 day', flush_interval => '0');
		SELECT wm_create_rollup('${name}_daily', 'SELECT count(*) AS n, sum(value) AS total FROM $name', size => '1 day');
		INSERT INTO $name SELECT day(d), v FROM generate_series(1, $days + 3) d, generate_series(1, 2) v;
		SELECT wm_flush('$name', force => true);
		SELECT wm_flush('$name');
		SQL
}

# The days, their events and their sum; the dead letters; and the kinds of problem that wm_verify finds.
sub outcome
{
	my ($name) = @_;

	query("SELECT wm_flush('$name', force => true)");
	return query(<<~"SQL");
		SELECT count(*), sum(n), sum(total),
		       (SELECT count(*) FROM wm_dead_letters WHERE stream = '$name'::regclass),
		       (SELECT string_agg(DISTINCT problem, ' ') FROM wm_verify('${name}_daily'))
		FROM ${name}_daily
		SQL
}

sub move_sql
{
	my ($name) = @_;

	return "SELECT partman.partition_data_time('public.$name', p_batch_count => 5, p_analyze => false)";
}

sub keep_days
{
	my ($name, $days) = @_;

	return query(<<~"SQL");
		UPDATE partman.part_config SET retention = '$days days', retention_keep_table = false WHERE parent_table = 'public.$name';
		SELECT partman.run_maintenance('public.$name', p_analyze => false);
		SQL
}

subtest 'follow' => sub {
	load('f', 'follow', 365);
	is(outcome('f'), '368|736|1104|0|', 'a year is counted');
	is(query(move_sql('f')), 6, 'rows move out of the default partition');
	is(outcome('f'), '368|736|1104|0|', 'and count once');
	keep_days('f', 30);
	cmp_ok(query('SELECT count(*) FROM f'), '<', 70, 'old partitions are dropped');
	is(outcome('f'), '368|736|1104|0|unverifiable', 'and their results stay');
};

subtest 'error' => sub {
	load('e', 'error', 5);
	like(($node->psql('postgres', move_sql('e')))[2], qr/DELETE is refused/, 'moving rows is refused');
	keep_days('e', 2);
	is(outcome('e'), '8|16|24|0|unverifiable', 'dropping partitions is not');
};

subtest 'ignore' => sub {
	load('i', 'ignore', 5);
	query(move_sql('i'));
	is(outcome('i'), '8|16|24|6|extra', 'a moved row is a new event, and too late for a final window');
};

done_testing();
