# Every database with an automatic stream or trigger gets a worker, however it came by it.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(start_node sql soon);
use WorkerTest qw(stream_sql close_window eventually is_served);

my $node = start_node('main', allows_streaming => 1);
my $no_worker = q{SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'watermark worker'};
my $status = q{SELECT status || ': ' || status_detail FROM wm_streams};

sql(stream_sql('ev', q{flush_interval => '0'}));
my $published = close_window($node, 'postgres', 'ev');
soon($no_worker, 'a database with only manual streams has no worker');
is(sql($published), 'f', 'a manual stream is left alone');

sql(q{SELECT wm_alter_stream('ev', flush_interval => '50 ms')});
soon($published, 'a stream that becomes automatic is flushed');
is(sql('SELECT DISTINCT database, memory_bytes > 0, last_error IS NULL FROM wm_workers'),
	'postgres|t|t', 'wm_workers shows the worker');

$node->restart;
is_served($node, 'postgres', 'ev', 'after a restart');

for my $type ('watermark worker', 'watermark launcher')
{
	is( sql("SELECT bool_or(pg_terminate_backend(pid, 60000)) FROM pg_stat_activity
			 WHERE backend_type = '$type'"),
		't', "the $type is terminated");
	is_served($node, 'postgres', 'ev', "after the $type was terminated");
}

sql('ALTER SYSTEM SET watermark.enabled = off; SELECT pg_reload_conf()');
soon($no_worker, 'watermark.enabled = off stops the workers');
$published = close_window($node, 'postgres', 'ev');
like(sql($status), qr/^stopped: watermark.enabled is off/, 'and the status says so');
is(sql($published), 'f', 'and nothing is published');
sql('ALTER SYSTEM RESET watermark.enabled; SELECT pg_reload_conf()');
soon($published, 'turning it on resumes the work');

$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
$node->wait_for_catchup($standby);
is( $standby->safe_psql(
		'postgres', q{
		SELECT events_total > 0, status IN ('ok', 'idle'), (SELECT count(*) FROM wm_rollups),
			(SELECT count(*) FROM wm_workers), (SELECT count(*) FROM wm_dead_letters),
			wm_metrics() ~ 'events_total', wm_definitions() ~ 'wm_create_rollup'
		FROM wm_streams}),
	't|t|1|0|0|t|t',
	'the views work on a standby, which has no worker');
$standby->promote;
is_served($standby, 'postgres', 'ev', 'after promotion');
$standby->stop;

my $dump = $node->basedir . '/dump';
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'pg_dump');
sql('CREATE DATABASE restored');
$node->command_ok([ 'pg_restore', '--section=pre-data', '-d', 'restored', $dump ], 'restore the schema');
soon("$no_worker AND datname = 'restored'", 'a bare schema has no worker');
$node->command_ok([ 'pg_restore', '--section=data', '-d', 'restored', $dump ], 'restore the rows');
eventually($node, 'restored', q{SELECT count(*) = 1 FROM wm_workers WHERE database = 'restored'},
	'rows that arrive by COPY bring a worker');
like(sql($status, 'restored'), qr/^failing: .*restore/, 'which waits for the restore to finish');
$node->command_ok([ 'pg_restore', '--section=post-data', '-d', 'restored', $dump ], 'restore the rest');
is_served($node, 'restored', 'ev', 'after a restore');

sql('CREATE DATABASE copied TEMPLATE restored');
is_served($node, 'copied', 'ev', 'in a copy of a database that had a worker');
is_served($node, 'restored', 'ev', 'and in the original again');
sql('ALTER DATABASE copied RENAME TO renamed');
is_served($node, 'renamed', 'ev', 'in a renamed database');
sql('DROP DATABASE restored');
is(sql(q{SELECT count(*) FROM pg_database WHERE datname = 'restored'}), '0', 'DROP DATABASE gets through');

sql('DROP EXTENSION watermark CASCADE', 'renamed');
soon("$no_worker AND datname = 'renamed'", 'DROP EXTENSION ends the worker');
sql('CREATE EXTENSION watermark; BEGIN;' . stream_sql('two') . q{PREPARE TRANSACTION 'create'}, 'renamed');
$node->restart;
is_served($node, 'postgres', 'ev', 'beside a prepared definition');
sql(q{COMMIT PREPARED 'create'}, 'renamed');
is_served($node, 'renamed', 'two', 'after COMMIT PREPARED, with a restart in between');

sql(<<'SQL');
CREATE ROLE powerless;
CREATE DATABASE hostile;
\c hostile
CREATE EXTENSION watermark;
ALTER DATABASE hostile SET default_transaction_isolation = serializable;
ALTER DATABASE hostile SET default_transaction_read_only = on;
ALTER DATABASE hostile SET role = powerless;
ALTER DATABASE hostile SET search_path = '';
ALTER DATABASE hostile SET idle_in_transaction_session_timeout = 1;
SQL
soon("$no_worker AND datname = 'hostile'", 'a new database needs no worker');
{
	local $ENV{PGOPTIONS} = '-c default_transaction_isolation=read\ committed -c role=none '
	  . '-c default_transaction_read_only=off -c search_path=public '
	  . '-c idle_in_transaction_session_timeout=0';
	sql(stream_sql('ev'), 'hostile');
	is_served($node, 'hostile', 'ev', "whatever the database's defaults");
}

sql('DROP TABLE ev CASCADE');
soon("$no_worker AND datname = 'postgres'", 'the last stream takes the worker with it');
sql(<<'SQL');
CREATE TABLE source (ts timestamptz PRIMARY KEY);
CREATE TABLE seen (ts timestamptz);
CREATE FUNCTION note(r source) RETURNS void LANGUAGE sql AS 'INSERT INTO seen VALUES (r.ts)';
SELECT wm_create_trigger('follow', 'source', 'ts', handler => 'note');
INSERT INTO source VALUES (now());
SQL
soon('SELECT count(*) = 1 FROM seen', 'a trigger alone brings a worker');

unlike(slurp_file($node->logfile), qr/ERROR|WARNING/, 'none of this logged an error');

$node->append_conf('postgresql.conf', 'max_worker_processes = 2');
$node->restart;
soon(
	q{SELECT status = 'stopped' AND status_detail ~ 'max_worker_processes' FROM wm_triggers},
	'the status names max_worker_processes when the server has no worker to spare');

$node->append_conf('postgresql.conf', 'watermark.max_workers = 0');
$node->restart;
like(sql($status, 'renamed'), qr/^stopped: watermark.max_workers is 0/, 'and watermark.max_workers when it is 0');

done_testing();
