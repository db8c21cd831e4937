# pg_repack copies a table while others write to it, and learns of their changes by a row trigger.
use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use TriggerTest qw(follow_sql is_exact drain);
use WatermarkTest qw(start_node logs_no_error);
use WorkerTest qw(eventually);

my $node = start_node('main', conf => ['log_statement = none']);

sub query
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', "SET client_min_messages = warning; $sql");
}

plan skip_all => 'pg_repack is not installed'
  if !query(q{SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_repack'});
query('CREATE EXTENSION pg_repack');

sub start_repack
{
	my @options = @_;

	# The test framework sets it, and pg_repack knows its own connections by their name.
	delete local $ENV{PGAPPNAME};
	return IPC::Run::start(
		[ 'pg_repack', '--host', $node->host, '--port', $node->port, '--dbname=postgres', '--no-kill-backend', @options ],
		'<', '/dev/null');
}

# Calls WORK after pg_repack has copied the table, and before it swaps the copy in. An older
# transaction holds it up meanwhile.
sub during_repack
{
	my ($table, $work) = @_;
	my $file = "SELECT pg_relation_filenode('$table')";
	my $old_file = query($file);
	my $long_query = $node->background_psql('postgres');

	$long_query->query_safe('BEGIN; SELECT 1');
	my $repack = start_repack("--table=$table");
	$node->poll_query_until('postgres', "SELECT to_regclass('repack.table_' || '$table'::regclass::oid) IS NOT NULL")
	  or die "pg_repack made no copy of $table";
	$work->();
	$long_query->quit;
	ok($repack->finish && query($file) != $old_file, "$table is repacked");
	return;
}

query(<<~'SQL');
	CREATE TABLE events (ts timestamptz);
	SELECT wm_create_stream('events', 'ts', flush_interval => '0');
	SELECT wm_create_rollup('counts', 'SELECT count(*) AS n FROM events', size => '1 day');
	SQL

for my $table (qw(block stream_state))
{
	my $event = sub { query(q{SELECT wm_ingest('events', '2024-01-01'); SELECT wm_flush('events', force => true)}) };

	query(q{SELECT wm_reset('events')});
	$event->();
	during_repack("wm_catalog.$table", $event);
	$event->();
	is(query('SELECT n, events_total FROM counts, wm_streams'), '3|3', 'the events before, during and after it count');
}

subtest 'a live read whose snapshot is older than the swap' => sub {
	my $reader = $node->background_psql('postgres');

	during_repack('wm_catalog.caveat', sub { $reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1') });
	is($reader->query_safe(<<~'SQL'), 'refused', 'gets a serialization failure');
		CREATE FUNCTION pg_temp.try() RETURNS text LANGUAGE plpgsql AS $$
		BEGIN
			RETURN (SELECT n FROM counts_live);
		EXCEPTION WHEN serialization_failure THEN
			RETURN 'refused';
		END $$;
		SELECT pg_temp.try();
		SQL
	$reader->quit;
};

subtest 'dead letters' => sub {
	query(q{SELECT wm_ingest('events', NULL)});
	during_repack('wm_catalog.dead_letter',
		sub { query(q{SELECT wm_discard(array_agg(id)) FROM wm_dead_letters; SELECT wm_ingest('events', '2200-01-01')}) });
	is(query('SELECT reason FROM wm_dead_letters'), 'future', 'the discarded one is gone, and the new one kept');
};

subtest 'delivered identities' => sub {
	my $row = sub { query(q{INSERT INTO jobs (ts) VALUES ('2024-01-01')}); drain($node, 'jobs') };

	query('CREATE TABLE jobs (id serial PRIMARY KEY, ts timestamptz);' . follow_sql('jobs', q{poll_interval => '0'}));
	$row->();
	during_repack('wm_catalog.trigger_delivered', $row);
	$row->();
	is_exact($node, 'jobs', 'no row is delivered again');
};

subtest 'a whole database, with a busy stream and trigger' => sub {
	my $script = $node->basedir . '/writer.pgbench';

	query(<<~'SQL' . follow_sql('busy', q{poll_interval => '20 ms'}));
		CREATE TABLE busy (id serial PRIMARY KEY, ts timestamptz DEFAULT now(), key integer);
		SELECT wm_create_stream('busy', 'ts', delay => '0', idle_timeout => '20 ms', flush_interval => '20 ms');
		SELECT wm_create_rollup('by_second', 'SELECT key, count(*) AS n FROM busy GROUP BY key', size => '1 s');
		SELECT wm_create_rollup('by_year', 'SELECT key, count(*) AS n FROM busy GROUP BY key', size => '1 year');
		SQL
	append_to_file($script, 'INSERT INTO busy (key) SELECT random() * 50 FROM generate_series(1, 5);');
	my $writer = IPC::Run::start(
		[   'pgbench', '--no-vacuum', '--rate=200', '--time=3600', "--file=$script",
			$node->connstr('postgres') . ' application_name=writer'
		],
		'<', '/dev/null');

	eventually($node, 'postgres', 'SELECT count(*) > 0 FROM by_second', 'the stream is busy');
	ok(start_repack()->finish, 'pg_repack');
	eventually($node, 'postgres', 'SELECT count(*) > 100 + ' . query('SELECT count(*) FROM busy') . ' FROM busy',
		'the writer carries on');
	$writer->kill_kill;
	$node->poll_query_until('postgres', q{SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'writer'})
	  or die 'the writer did not end';

	query(q{SELECT wm_flush('busy', force => true)});
	for my $unit (qw(second year))
	{
		is(query(<<~"SQL"), 0, "by_$unit equals plain SQL");
			SELECT count(*) FROM by_$unit r
			FULL JOIN (SELECT date_trunc('$unit', ts) AS window_start, key, count(*) FROM busy GROUP BY 1, 2) p
				USING (window_start, key)
			WHERE r.n IS DISTINCT FROM p.count
			SQL
	}
	is(query(q{SELECT events_total FROM wm_streams WHERE stream = 'busy'::regclass}),
		query('SELECT count(*) FROM busy'), 'so does the total');
	drain($node, 'busy');
	is_exact($node, 'busy', 'each row is delivered once');
};

# pg_repack asks for each exclusive lock with a short timeout, and tries again.
logs_no_error($node, 'nothing else went wrong', qr/pg_repack ERROR: +canceling statement/);

done_testing();
