# The recipe of docs/sharding.md, with that page's own SQL, on a coordinator and three shards.
use strict;
use warnings;

use File::Basename qw(dirname);
use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(new_node);

my %blocks;
my $page = slurp_file(dirname(__FILE__) . '/../../docs/sharding.md');
push @{ $blocks{$1} }, $2 while $page =~ /^```pgsql\n-- On ([^\n]*)\n(.*?)^```/gms;
is_deeply(
	[ sort keys %blocks ],
	[ 'a quiet shard', 'each shard', 'the coordinator' ],
	'every block of the page has a server');

my @shards = map { new_node("shard$_") } 0 .. 2;
for my $shard (@shards)
{
	$shard->start;
	$shard->safe_psql('postgres', $_) for @{ $blocks{'each shard'} };
}

my $coordinator = new_node('coordinator');
$coordinator->append_conf('postgresql.conf', q{timezone = 'UTC'});
$coordinator->start;

sub address
{
	my ($node) = @_;

	return sprintf q{host '%s', port '%d', dbname 'postgres'}, $node->host, $node->port;
}

sub query
{
	my ($sql) = @_;

	return $coordinator->safe_psql('postgres', $sql);
}

for my $sql (@{ $blocks{'the coordinator'} })
{
	$sql =~ s/host 'shard(\d)', port '5432', dbname 'app'/address($shards[$1])/ge;
	BAIL_OUT('the page names a server that this test did not start') if $sql =~ /host '(?!\/|127\.)/;
	query($sql);
}

# "sent" keeps what the rollups should have counted.
query('CREATE TABLE sent (LIKE usage)');

sub send_events
{
	my ($rows) = @_;

	return query("WITH e AS (INSERT INTO sent $rows RETURNING *) INSERT INTO usage TABLE e");
}

# The second flush moves final_before.
sub flush_shards
{
	for my $shard (@shards)
	{
		$shard->safe_psql('postgres', 'SELECT wm_flush(force => true); SELECT wm_flush()');
	}
	return;
}

sub by_customer
{
	my ($view) = @_;

	return query("SELECT window_start, customer, calls, bytes FROM $view ORDER BY 1, 2");
}

sub expected_before
{
	my ($end) = @_;

	return query(
		"SELECT date_trunc('hour', ts), customer, count(*), sum(bytes) FROM sent
		 WHERE ts < '$end' GROUP BY 1, 2 ORDER BY 1, 2");
}

sub final_before_is
{
	my ($condition, $test) = @_;

	return ok(
		$coordinator->poll_query_until(
			'postgres', "SELECT final_before $condition FROM progress WHERE rollup = 'public.by_customer'"),
		$test);
}

my @customer = map {
	query(
		"SELECT min(c) FROM generate_series(1::bigint, 20) c
		 WHERE satisfies_hash_partition('usage'::regclass, 3, $_, c)")
} 0 .. 2;

send_events("VALUES ('2024-05-01 00:10', $customer[0], 'r0', 1), ('2024-05-01 02:30', $customer[0], 'r0', 1)");
flush_shards();
ok( $shards[0]->poll_query_until(
		'postgres', q{SELECT bool_and(final_before >= '2024-05-01 01:00') FROM progress}),
	'the first hour is final on one shard');
is(by_customer('final_by_customer'), '', 'a shard with no event yet holds finality back');

# Whole minutes, so that wm_last meets ties between the shards.
send_events(
	"SELECT timestamptz '2024-05-01 02:00' + i * 7919 % 181 * interval '1 minute', i % 20,
		'r' || i % 3, nullif(i * 31 % 1000, 0) FROM generate_series(1, 5000) i");
query("COPY usage FROM STDIN;\n2024-05-01 05:30\t$customer[1]\tr0\t5\n\\.\n");
query("INSERT INTO sent VALUES ('2024-05-01 05:30', $customer[1], 'r0', 5)");
flush_shards();

my @totals = map { $_->safe_psql('postgres', 'SELECT events_total FROM wm_streams') } @shards;
is(scalar(grep { $_ > 500 } @totals), 3, 'every shard takes events');
is($totals[0] + $totals[1] + $totals[2], 5003, 'each event reaches one shard, by INSERT or COPY');
is(by_customer('by_customer'), expected_before('infinity'), 'one view has every result');
is( query('SELECT window_start, region, mean, largest, customers, latest FROM by_region ORDER BY 1, 2'),
	query(
		q{SELECT date_trunc('hour', ts), region, avg(bytes), max(bytes), count(DISTINCT customer),
			(array_agg(bytes ORDER BY ts DESC, bytes DESC) FILTER (WHERE bytes IS NOT NULL))[1]
		  FROM sent GROUP BY 1, 2 ORDER BY 1, 2}),
	'parts of shared keys merge into the plain GROUP BY');
is( query('TABLE daily_p99'),
	query(q{SELECT date_trunc('day', ts), wm_percentile(bytes, 0.99) FROM sent GROUP BY 1}),
	'percentiles merge across the shards');

my $sketches = 'SELECT window_start, region, sizes FROM %s ORDER BY 1, 2';
my $whole = query(q{SELECT date_trunc('hour', ts), region, wm_sketch_agg(bytes) FROM sent GROUP BY 1, 2 ORDER BY 1, 2});
my $directory = PostgreSQL::Test::Utils::tempdir();
query(
	"CREATE TABLE archive (LIKE by_region);
	 \\copy (TABLE by_region) TO '$directory/rows' (FORMAT binary)
	 \\copy archive FROM '$directory/rows' (FORMAT binary)");
is(query(sprintf $sketches, 'archive'), $whole, 'a sketch survives a binary COPY');
command_ok([ 'pg_dump', '-t', 'archive', '-f', "$directory/dump", $coordinator->connstr('postgres') ], 'pg_dump');
$shards[2]->safe_psql('postgres', slurp_file("$directory/dump"));
is($shards[2]->safe_psql('postgres', sprintf $sketches, 'archive'), $whole, 'and a dump');

# The newest events are at 05:00 and 05:30, less a delay of 5 seconds and a lateness of an hour.
final_before_is(q{= '2024-05-01 03:59:55'}, 'the slowest shard decides what is final');
my $final = expected_before('2024-05-01 03:00');
is(by_customer('final_by_customer'), $final, 'the final view has just those windows');

query("INSERT INTO usage SELECT '2024-05-01 02:30', c, 'r0', 1 FROM generate_series(0, 19) c");
send_events("VALUES ('2024-05-01 04:30', $customer[1], 'r0', 1000)");
flush_shards();
is(by_customer('final_by_customer'), $final, 'no shard changes a final window');
is(by_customer('by_customer'), expected_before('infinity'), 'a late event corrects one that is not final');

$_->safe_psql('postgres', $blocks{'a quiet shard'}[0]) for @shards[ 0, 2 ];
final_before_is(q{= '2024-05-01 04:29:55'}, 'heartbeats leave the last shard to decide');
$shards[1]->safe_psql('postgres', $blocks{'a quiet shard'}[0]);
final_before_is(q{> '2024-05-02'}, 'heartbeats move finality without events');
is(by_customer('final_by_customer'), expected_before('infinity'), 'then every window is final');

$shards[1]->stop;
my ($status, $rows, $error) = $coordinator->psql('postgres', 'TABLE final_by_customer');
like($error, qr/could not connect to server "shard1"/, 'a shard that is down fails the query');

done_testing();
