# pg_dump and restore, with the worker running on both sides and unflushed events in the dump.
use strict;
use warnings;

use File::Basename qw(dirname);
use Ledger;
use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(start_node seed_random logs_no_error set_worker);

seed_random();
my @conf = ('log_statement = none', 'jit = off');
my $origin = start_node('origin', conf => \@conf);
my $target = start_node('target', conf => [ @conf, 'max_connections = 50' ]);
my $ledger = Ledger->new($origin)->create;
my $files = PostgreSQL::Test::Utils::tempdir();

sub dump_to
{
	my ($name, $database, @options) = @_;

	system_or_bail('pg_dump', '--no-sync', "--file=$files/$name", @options, $origin->connstr($database));
	return;
}

sub new_database
{
	my ($name, $options) = @_;

	$target->safe_psql('postgres', "CREATE DATABASE $name TEMPLATE template0 " . ($options // q{}));
	return Ledger->new($target, $name);
}

sub restore
{
	my ($name, $database, @options) = @_;

	return command_ok([ 'pg_restore', '--dbname', $target->connstr($database), @options, "$files/$name" ],
		"pg_restore @options");
}

sub carries_on
{
	my ($copy) = @_;

	$copy->is_consistent('live views equal the ledger');
	$copy->catches_up('the worker takes over by itself');
	$copy->add(300);
	$copy->catches_up('and further events count, once');
	return;
}

# Different OIDs on the two sides.
$target->safe_psql('postgres', 'SELECT lo_create(0) FROM generate_series(1, 1000)');

$ledger->start_writers;
$ledger->let_write(500);
dump_to('busy', 'postgres', '--format=directory', '--jobs=2');
$ledger->stop_writers;
$ledger->resolve_prepared;

set_worker($origin, 'off');
$ledger->add(300);
is($ledger->sql(q{SELECT events_total + 300 <= (SELECT count(*) FROM ledger) FROM wm_streams
	WHERE stream = 'events'::regclass}), 't', 'the next dumps hold unflushed events');
dump_to('plain', 'postgres');
dump_to('custom', 'postgres', '--format=custom');

subtest 'a plain dump' => sub {
	my $copy = new_database('plain');

	command_ok([ 'psql', '-Xq', '--set=ON_ERROR_STOP=1', "--file=$files/plain", $target->connstr('plain') ], 'psql');
	is($copy->sql('SELECT wm_definitions()'), $ledger->sql('SELECT wm_definitions()'), 'the same definitions');
	carries_on($copy);
	$copy->sql(q{SELECT wm_create_rollup('added', 'SELECT count(*) AS n FROM events', size => '1 year')});
	is($copy->sql('SELECT sum(n) FROM added_live'), $copy->sql('SELECT count(*) FROM events WHERE ts < now()'),
		'a new rollup meets no old state');
};

subtest 'a parallel dump under load, and a parallel restore' => sub {
	my $copy = new_database('busy');

	restore('busy', 'busy', '--jobs=4');
	carries_on($copy);
};

subtest 'one transaction' => sub {
	my $copy = new_database('single');

	restore('custom', 'single', '--single-transaction');
	carries_on($copy);
};

# A parallel restore may load the tables in any order, and pause anywhere.
subtest 'the worker leaves a half-restored database alone' => sub {
	my $copy = new_database('halting');
	my ($contents) = run_command([ 'pg_restore', '--list', '--section=data', "$files/custom" ]);
	my @entries = grep { !/^;/ } split /\n/, $contents;
	my $totals = 'SELECT sum(events_total), (SELECT sum(delivered_total) FROM wm_triggers) FROM wm_streams';

	restore('custom', 'halting', '--section=pre-data');
	for my $first (1, 0)
	{
		my $list = "$files/list$first";

		append_to_file($list, join "\n", grep { $first == (/wm_catalog/ ? 1 : 0) } @entries);
		restore('custom', 'halting', "--use-list=$list");
		$copy->await(q{SELECT bool_and(status = 'failing' AND status_detail ~ 'restore') FROM wm_streams});
		$copy->await(q{SELECT count(*) > 0 FROM wm_workers WHERE database = 'halting'});
		is($copy->sql($totals), $ledger->sql($totals), 'nothing is flushed or polled');
	}

	# Once the indexes are there, a flush makes the SQL triggers that a dump of 0.1.0 would lack.
	($contents) = run_command([ 'pg_restore', '--list', '--section=post-data', "$files/custom" ]);
	append_to_file("$files/indexes", join "\n", grep { /\b(?:INDEX|CONSTRAINT)\b/ } split /\n/, $contents);
	append_to_file("$files/rest", join "\n", grep { !/\b(?:INDEX|CONSTRAINT)\b/ } split /\n/, $contents);
	restore('custom', 'halting', "--use-list=$files/indexes");
	$copy->await(q{SELECT count(*) > 0 FROM pg_trigger WHERE tgname = 'wm_deleted'});
	restore('custom', 'halting', "--use-list=$files/rest");
	carries_on($copy);
};

subtest 'another encoding' => sub {
	my $copy = new_database('latin', q{ENCODING 'LATIN1'});

	restore('custom', 'latin');
	$copy->await(q{SELECT status = 'failing' AND status_detail ~ 'stored state'
		FROM wm_streams WHERE stream = 'events'::regclass});
	like(($target->psql('latin', 'TABLE events_tumbling_live'))[2], qr/another encoding/, 'the error says why');
	my $rows = 'SELECT * FROM events_tumbling ORDER BY window_start, k';
	is($copy->sql($rows), $ledger->sql($rows), 'the state is refused, and the results are untouched');
	$target->safe_psql('postgres', 'DROP DATABASE latin');
};

subtest 'a partitioned stream, with an enum as a key' => sub {
	my $sums = 'SELECT colour, sum(n) FROM paint_1m_live GROUP BY 1 ORDER BY 1';
	my $insert = q{INSERT INTO paint SELECT timestamptz '2020-01-01' + i * interval '1 s', i,
		(enum_range(NULL::colour))[1 + i % 2] FROM generate_series(1, 400) i;};

	$origin->safe_psql('postgres', 'CREATE DATABASE parted');
	$origin->safe_psql('parted', <<~"SQL");
		CREATE EXTENSION watermark;
		CREATE TYPE colour AS ENUM ('red', 'green');
		CREATE TABLE paint (ts timestamptz, id integer, colour colour) PARTITION BY HASH (id);
		SELECT format('CREATE TABLE paint_%s PARTITION OF paint FOR VALUES WITH (MODULUS 8, REMAINDER %1\$s)', i)
		FROM generate_series(0, 7) i \\gexec
		SELECT wm_create_stream('paint', 'ts');
		SELECT wm_create_rollup('paint_1m', 'SELECT colour, count(*) AS n FROM paint GROUP BY colour',
			size => '1 minute');
		$insert
		SELECT wm_flush();
		$insert
		SQL
	dump_to('parted', 'parted', '--format=custom');

	# With more jobs than tables, the parent's triggers overtake the rows of its partitions.
	my $copy = new_database('parted');
	restore('parted', 'parted', '--jobs=32');
	is($copy->sql($sums), "red|400\ngreen|400", 'restored rows are not counted again');
	$copy->sql($insert);
	is($copy->sql($sums), "red|600\ngreen|600", 'new ones are, in every partition');
	is($copy->sql(q{SELECT status <> 'failing' FROM wm_streams}), 't', 'and the stream is whole');
	local $ENV{PGOPTIONS} = '-c watermark.restored_rows=count';
	restore('parted', 'parted', '--data-only', '--jobs=4', map { "--table=paint_$_" } 0 .. 7);
	is($copy->sql($sums), "red|1000\ngreen|1000", 'rows restored into a working stream can be new events');
};

subtest 'followed changes that wait in the journal' => sub {
	my $flush = q{SELECT wm_flush(force => true) \gset} . "\n";
	my $totals = 'SELECT events_total, changes_total, ignored_changes_total FROM wm_streams';
	my $source = Ledger->new($origin, 'changing');

	$origin->safe_psql('postgres', 'CREATE DATABASE changing');
	$source->sql('CREATE EXTENSION watermark;' . slurp_file(dirname(__FILE__) . '/../lib/waiting_changes.sql') . 'CALL change(1)');
	is($source->sql('SELECT changes_total FROM wm_streams'), 0, 'no flush has taken them in');
	dump_to('changing', 'changing', '--format=custom');

	my $copy = new_database('changing');
	restore('changing', 'changing', '--jobs=4');
	is($copy->sql(q{SELECT wrong('_live')}), q{}, 'the live views have them');
	$_->sql('CALL change(2)') for $source, $copy;
	is($copy->sql("$flush SELECT wrong()"), q{}, 'a flush applies them, with later ones');
	is($copy->sql($totals), $source->sql($flush . $totals), 'and counts each once');
};

logs_no_error($origin, 'the origin logs no error');
logs_no_error($target, 'nor does the target', qr/stored state/);

done_testing();
