# wm_create_stream and wm_create_rollup adopt what a schema-only dump leaves of them.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(start_node);

my $node = start_node('main');

$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE stored (ts bigint, key text) PARTITION BY LIST (key);
	CREATE TABLE part PARTITION OF stored DEFAULT;
	CREATE TABLE consumed (ts bigint);
	SELECT wm_create_stream('stored', 'ts', flush_interval => '0');
	SELECT wm_create_stream('consumed', 'ts', flush_interval => '0', on_insert => 'consume');
	SELECT wm_create_rollup('by_key', 'SELECT key, count(*) FROM stored GROUP BY key', size => '10 s');
	SELECT wm_create_rollup('bursts', 'SELECT count(*) FROM consumed', gap => '10 s');
	CREATE VIEW report AS SELECT sum(count) FROM by_key_live;
	GRANT SELECT ON by_key, by_key_live TO PUBLIC;
	CREATE DATABASE copy;
	SQL

sub schema_of
{
	my ($database) = @_;
	my ($schema) = run_command([ 'pg_dump', '--schema-only', $node->connstr($database) ]);

	return $schema =~ s/^\\(?:un)?restrict .*$//mgr;
}

sub error_of
{
	my ($sql) = @_;

	return ($node->psql('copy', $sql))[2];
}

my $schema = schema_of('postgres');
$node->safe_psql('copy', $schema);

is($node->safe_psql('copy', 'SELECT count(*) FROM wm_streams'), 0, 'the dump carries no stream');
like(error_of("INSERT INTO $_ VALUES (1)"), qr/HINT:.*wm_create_stream/, "an INSERT into $_ fails with a hint")
  for qw(stored part consumed);
like(error_of('TABLE by_key_live'), qr/HINT:/, 'and so does reading a live view');
like(error_of(<<~'SQL'), qr/ERROR:.*by_key/, 'a rollup with other columns is not adopted');
	BEGIN;
	SELECT wm_create_stream('stored', 'ts');
	SELECT wm_create_rollup('by_key', 'SELECT max(key) FROM stored', size => '10 s');
	SQL

my $definitions = $node->safe_psql('postgres', 'SELECT wm_definitions()');
$node->safe_psql('copy', $definitions);
is($node->safe_psql('copy', 'SELECT wm_definitions()'), $definitions, 'the definitions run');
is(schema_of('copy'), $schema, 'and add no second trigger or index, and lose no view or grant');

$node->safe_psql('copy', <<~'SQL');
	INSERT INTO part VALUES (1, 'a');
	INSERT INTO consumed VALUES (1);
	SELECT wm_flush(force => true);
	SQL
is($node->safe_psql('copy', 'SELECT b.count, k.count, sum FROM bursts b, by_key k, report'),
	'1|1|1', 'events then count once');

# A dump keeps the names that a rollup's parts have now, which its query knows nothing of.
my %changes = (
	table => 'ALTER TABLE r RENAME TO totals; ALTER TABLE totals RENAME n TO events',
	view => 'ALTER VIEW r_live RENAME n TO events; ALTER VIEW r_live RENAME TO current',
	moved => 'ALTER TABLE r SET SCHEMA other; ALTER VIEW r_live SET (security_invoker)',
	long => 'ALTER VIEW r_live SET SCHEMA other; ALTER TABLE r RENAME TO ' . 'r' x 63,
	swapped => 'ALTER TABLE r RENAME TO t; ALTER TABLE s RENAME TO r; ALTER TABLE t RENAME TO s');
my $setup = q{};

for my $case (sort keys %changes)
{
	$setup .= <<~"SQL" =~ s/SCHEMA other/SCHEMA ${case}_2/gr;
		CREATE SCHEMA ${case}_1; CREATE SCHEMA other; SET search_path = ${case}_1, public;
		CREATE TABLE e (ts bigint, key text);
		SELECT wm_create_stream('e', 'ts', flush_interval => '0');
		SELECT wm_create_rollup('r', 'SELECT key, count(*) AS n FROM e GROUP BY key', size => '10 s');
		SELECT wm_create_rollup('s', 'SELECT max(ts) FROM e', size => '10 s');
		CREATE VIEW report AS SELECT sum(n) FROM r_live;
		$changes{$case};
		SQL
}
$node->safe_psql('postgres', "$setup CREATE DATABASE renamed;");
$schema = schema_of('postgres');
$node->safe_psql('renamed', $schema);
$node->safe_psql('renamed', $node->safe_psql('postgres', 'SELECT wm_definitions()'));
is(schema_of('renamed'), $schema, 'renamed and moved tables, views and columns are adopted as they are');
is($node->safe_psql('renamed', "INSERT INTO ${_}_1.e VALUES (1), (2); TABLE ${_}_1.report"), 2, "and count: $_")
  for sort keys %changes;

done_testing();
