# However a dump is restored, its rows count once, or the restore fails and says how.
use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(start_node);

my $node = start_node('main', conf => [ 'log_statement = none', 'jit = off', 'max_connections = 50' ]);
my $files = PostgreSQL::Test::Utils::tempdir();

# A dump has the rows of "app" before those of wm_catalog, and those of "work" after them.
my @STREAMS = qw(app.e work.e work.parted work.consumed);
my $migration = <<~'SQL';
	CREATE EXTENSION IF NOT EXISTS watermark;
	CREATE SCHEMA app;
	CREATE SCHEMA work;
	CREATE TABLE app.e (ts bigint);
	CREATE TABLE work.e (ts bigint);
	CREATE TABLE work.consumed (ts bigint);
	CREATE TABLE work.parted (ts bigint) PARTITION BY HASH (ts);
	SELECT format('CREATE TABLE work.part_%s PARTITION OF work.parted FOR VALUES WITH (MODULUS 4, REMAINDER %1$s)', i)
	FROM generate_series(0, 3) i \gexec
	SQL
$migration .= <<~"SQL" for @STREAMS;
	SELECT wm_create_stream('$_', 'ts', flush_interval => '0');
	SELECT wm_create_rollup('${_}_r', 'SELECT count(*) AS n FROM $_', size => '1 day');
	SQL

$node->safe_psql('postgres', join q{}, $migration,
	(map { "INSERT INTO $_ VALUES (1), (2), (3);" } @STREAMS),
	'SELECT wm_flush(force => true);',
	(map { "INSERT INTO $_ VALUES (4), (5);" } @STREAMS),
	q{SELECT wm_alter_stream('work.consumed', on_insert => 'consume');});

sub dump_to
{
	my ($name, @options) = @_;

	system_or_bail('pg_dump', '--no-sync', "--file=$files/$name", @options, $node->connstr('postgres'));
	return "$files/$name";
}

my $schema = dump_to('schema', '--schema-only');
my $archive = dump_to('archive', '--format=custom');

# Runs a client on the database "copy", and returns its errors, or "ok".
sub client
{
	my (@command) = @_;
	my ($output, $errors);

	return IPC::Run::run([ @command, '--dbname', $node->connstr('copy') ], '>', \$output, '2>', \$errors)
	  ? 'ok' : $errors;
}

sub psql_files { my (@names) = @_; return client(qw(psql -Xq --set=ON_ERROR_STOP=1), map { "--file=$_" } @names); }

sub start_over
{
	$node->safe_psql('postgres', 'DROP DATABASE IF EXISTS copy WITH (FORCE); CREATE DATABASE copy');
	return;
}

# For each stream, its events and its stored rows.
sub counts
{
	return $node->safe_psql('copy',
		'SELECT ' . join ', ', map { "(SELECT coalesce(sum(n), 0) FROM ${_}_r_live) || '/' || (SELECT count(*) FROM $_)" } @STREAMS);
}

my $ONCE = '5/5|5/5|5/5|5/5';

for my $options ([], ['--inserts'], ['--disable-triggers'])
{
	start_over();
	psql_files($schema);
	is(psql_files(dump_to('data', '--data-only', @$options)) . counts(), "ok$ONCE", "schema, then data @$options");
}
is($node->safe_psql('copy', q{SELECT string_agg(DISTINCT status, ' ') FROM wm_streams}),
	'manual', 'and the triggers are as they were');

for my $options (['--jobs=4'], ['--single-transaction'])
{
	start_over();
	psql_files($schema);
	is(client('pg_restore', '--data-only', @$options, $archive) . counts(), "ok$ONCE", "schema, then data @$options");
}

is(client(qw(pg_restore --clean --jobs=16), dump_to('root', qw(--format=custom --load-via-partition-root))) . counts(),
	"ok$ONCE", 'over the last copy, in parallel, through the root');

subtest 'a session that stays after restoring data' => sub {
	my $details = q{SELECT count(*) FROM wm_streams WHERE status_detail ~ 'still restoring'};

	start_over();
	psql_files($schema);
	my $session = $node->background_psql('copy');
	my $data = dump_to('data', '--data-only');
	my $logged = -s $node->logfile;

	$session->query("\\i $data");
	like(slurp_file($node->logfile, $logged), qr/WARNING: .* "e" are stored, and not counted/,
		'is told that its rows are skipped');
	is($node->safe_psql('copy', $details), scalar @STREAMS, 'and shows in the status');
	$session->query('RESET ALL; INSERT INTO work.e VALUES (6);');
	is($node->safe_psql('copy', $details) . ' ' . counts(), '0 5/5|6/6|5/5|5/5', 'until it resets its settings');
	$session->quit;
};

subtest 'into working streams' => sub {
	start_over();
	append_to_file("$files/seed", 'INSERT INTO work.e VALUES (6);');
	like(psql_files(dump_to('whole'), "$files/seed"), qr/HINT:.*restored_rows/, 'a row after the dump is not skipped');

	for my $options (['--table=part_0'], [qw(--schema=app --table=e)], [qw(--schema=app --table=e --disable-triggers)])
	{
		like(client('pg_restore', '--data-only', @$options, $archive), qr/HINT:.*restored_rows=count/, "@$options");
	}
	is(counts(), $ONCE, 'which changed nothing');

	my @one_table = (qw(pg_restore --data-only --schema=app --table=e), $archive);
	local $ENV{PGOPTIONS} = '-c watermark.restored_rows=skip';
	is(client(@one_table) . counts(), 'ok5/10|5/5|5/5|5/5', 'skip');
	is(psql_files("$files/seed") . counts(), 'ok5/10|6/6|5/5|5/5', 'which leaves ordinary sessions alone');
	local $ENV{PGOPTIONS} = '-c watermark.restored_rows=count';
	is(client(@one_table) . counts(), 'ok10/15|6/6|5/5|5/5', 'count');
};

subtest 'into a migrated database' => sub {
	start_over();
	$node->safe_psql('copy', $migration);
	like(client(qw(pg_restore --data-only --disable-triggers --schema=wm_catalog), $archive),
		qr/cannot restore "wm_catalog.journal".*HINT:.*leave out/s, 'the state is refused');
	is(counts(), '0/0|0/0|0/0|0/0', 'unflushed events too');

	local $ENV{PGOPTIONS} = '-c watermark.restored_rows=count';
	is(psql_files(dump_to('rows', qw(--data-only --exclude-schema=wm_catalog --exclude-table=*.*_r))) . counts(),
		"ok$ONCE", 'the hint works');
};

done_testing();
