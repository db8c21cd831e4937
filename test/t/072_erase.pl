# After wm_erase a dump holds nothing of the customer, and restores with the others' figures whole.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(start_node logs_no_error);

my $node = start_node('erase');
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump.sql';

# The tables in whose data the word occurs, as text or within bytes.
sub traces
{
	my ($word) = @_;
	my $hex = unpack 'H*', $word;
	my @tables;

	system_or_bail('pg_dump', '--no-sync', "--file=$dump", $node->connstr('postgres'));
	my $text = slurp_file($dump);
	while ($text =~ /^COPY (\S+) (.*?)^\\\.$/msg)
	{
		my ($table, $rows) = ($1, $2);

		push @tables, $table if $rows =~ /$word|$hex/;
	}
	return [ sort @tables ];
}

$node->safe_psql('postgres', <<~'SQL');
	SET client_min_messages = error;
	CREATE TABLE usage (t bigint, customer text, units smallint);
	SELECT wm_create_stream('usage', 't', delay => '0', allowed_lateness => '20 s', idle_timeout => '0',
		flush_interval => '0', source_column => 'customer');
	SELECT wm_create_rollup('sums', 'SELECT customer, sum(units) FROM usage GROUP BY 1', size => '10 s');
	SELECT wm_create_rollup('visits', 'SELECT customer, count(*) FROM usage GROUP BY 1', gap => '3 s');
	INSERT INTO usage SELECT t, c, 1 FROM generate_series(1, 60, 4) t, unnest('{zebedee,quillon}'::text[]) c;
	SELECT wm_flush('usage');
	SELECT wm_flush('usage');
	INSERT INTO usage SELECT t, c, 1 FROM unnest('{2,58}'::int[]) t, unnest('{zebedee,quillon}'::text[]) c;

	CREATE TABLE inbox (t bigint, customer text, units integer);
	SELECT wm_create_trigger('feed', 'inbox', 't', stream => 'usage', poll_interval => '0', start_at => '-infinity');
	INSERT INTO inbox VALUES (59, 'zebedee', 99999);
	SELECT wm_poll('feed');
	DELETE FROM inbox;
	SQL

is_deeply(
	traces('zebedee'),
	[
		(map { "public.$_" } qw(sums usage visits)),
		map { "wm_catalog.$_" } qw(block dead_letter journal session source trigger_retry)
	],
	'the dump has the customer in every kind of place');
$node->safe_psql('postgres', q{SELECT wm_erase('usage', '{"customer": "zebedee"}')});
is_deeply(traces('zebedee'), [], 'and after wm_erase in none');

$node->safe_psql('postgres', 'CREATE DATABASE copy');
$node->safe_psql('copy', slurp_file($dump));
is( $node->safe_psql(
		'copy', q{
		SELECT customer, sum(sum), (SELECT count(*) FROM wm_verify('sums')), (SELECT count(*) FROM wm_verify('visits'))
		FROM sums_live GROUP BY 1}),
	'quillon|16|0|0',
	'the restored copy has the other customer whole');

SKIP:
{
	skip 'citext is not installed', 2
	  if !$node->safe_psql('postgres', q{SELECT count(*) FROM pg_available_extensions WHERE name = 'citext'});

	# A key of another type will do only if it tells at least as many values apart as its column.
	$node->safe_psql('postgres', <<~'SQL');
		CREATE EXTENSION citext;
		CREATE TABLE logins (t bigint, email citext, name text);
		SELECT wm_create_stream('logins', 't', flush_interval => '0');
		SELECT wm_create_rollup('same', 'SELECT email, name FROM logins GROUP BY 1, 2', size => '10 s');
		SELECT wm_create_rollup('other', 'SELECT email::text, name::citext FROM logins GROUP BY 1, 2', size => '10 s');
		INSERT INTO logins VALUES (1, 'A@x', 'a'), (1, 'a@X', 'a'), (1, 'b@x', 'b'), (1, 'b@x', 'B');
		SQL
	my $left = 'SELECT (SELECT count(*) FROM logins), (SELECT count(*) FROM same_live), (SELECT count(*) FROM other_live)';

	$node->safe_psql('postgres', q{SELECT wm_erase('logins', '{"email": "a@x"}')});
	is($node->safe_psql('postgres', $left), '2|2|1', 'a citext column matches in any case, also under a text key');
	$node->safe_psql('postgres', q{SET client_min_messages = error; SELECT wm_erase('logins', '{"name": "b"}')});
	is($node->safe_psql('postgres', $left), '1|1|1', 'a citext key of a text column keeps its mixed group');
}

logs_no_error($node, 'only the rollup that keeps its figures is warned of', qr/rollup "other" keeps its figures/);
done_testing();
