# Ten minutes of steady load on the real clock: the extension's tables and the worker's memory
# stop growing. The first half is for settling; the second is compared with it.
use strict;
use warnings;

use List::Util qw(max);
use Soak qw(scaled soak_node figure cpu_seconds private_megabytes);
use Test::More;
use WatermarkTest qw(sql);

my $node = soak_node('watermark.max_workers = 1');
my $half = max(scaled(300), 30);

sql(<<~'SQL');
	CREATE TABLE events (ts timestamptz, host integer, k integer, v float8);
	CREATE TABLE source (LIKE events, id bigserial PRIMARY KEY);
	CREATE INDEX ON source (ts);
	SELECT wm_create_stream('events', 'ts', delay => '1 s', allowed_lateness => '5 s',
		dead_letter_retention => '5 s', source_column => 'host', flush_interval => '250 ms');
	SELECT wm_create_rollup('tumbling', 'SELECT k, count(*) AS n, avg(v), wm_percentile(v, 0.9) FROM events
		GROUP BY k', size => '2 s', retention => '10 s');
	SELECT wm_create_rollup('hopping', 'SELECT k, sum(v::numeric) FROM events GROUP BY k',
		size => '6 s', slide => '2 s', retention => '10 s');
	SELECT wm_create_rollup('sessions', 'SELECT k, count(*) FROM events GROUP BY k', gap => '200 ms',
		retention => '10 s');
	SELECT wm_create_trigger('source', 'source', 'ts', stream => 'events', lookback => '5 s');
	SQL

# One event in a hundred is up to ten seconds old, and so late or too late.
my $events = q{clock_timestamp() - (random() < 0.01)::int * random() * interval '10 s', i % 4,
	floor(random() * 500), random()};
my %scripts = (
	'ingest@4' => "SELECT wm_ingest_agg('events', $events) FROM generate_series(1, 20) i",
	'insert@1' => "INSERT INTO source SELECT $events FROM generate_series(1, 20) i");

sub run_load
{
	my ($seconds) = @_;
	my %sizes = split /[|\n]/, do {
		local $ENV{PGOPTIONS} = '-c client_min_messages=warning';
		unlink map { $node->basedir . "/$_" } qw(ingest insert);
		$node->pgbench("--no-vacuum --client=2 --rate=100 --time=$seconds", 0, [], [qr/\A\z/], 'load', \%scripts);
		sql(<<~'SQL');
			SELECT 'wm_catalog', sum(pg_total_relation_size(oid)) / 2^20 FROM pg_class
			WHERE relnamespace = 'wm_catalog'::regnamespace AND relkind = 'r'
			UNION ALL SELECT 'memory_bytes', memory_bytes / 2^20 FROM wm_workers
			UNION ALL SELECT 'pid', pid FROM wm_workers
			UNION ALL SELECT 'events', events_total FROM wm_streams
			SQL
	};

	$sizes{process} = private_megabytes($sizes{pid});
	figure('%8d events: wm_catalog %5.1f MB; worker %4.1f MB in contexts, %4.1f MB private, %5.1f s',
		@sizes{qw(events wm_catalog memory_bytes process)}, cpu_seconds($sizes{pid}));
	return \%sizes;
}

my @samples = map { run_load(int($half / 5)) } 1 .. 10;
my $end = $samples[-1];

is($end->{pid}, $samples[0]{pid}, 'one worker did it all');
for my $size (qw(wm_catalog memory_bytes process))
{
	cmp_ok($end->{$size}, '<=', 1.2 * max(map { $_->{$size} } @samples[ 0 .. 4 ]) + 0.5, "$size has stopped growing");
}
ok( $node->poll_query_until('postgres', q{SELECT lag < '1 minute' AND status = 'ok' FROM wm_streams}),
	'the worker has kept up');
note sql(q{SELECT relname, pg_relation_size(oid) FROM pg_class WHERE relnamespace = 'wm_catalog'::regnamespace});

done_testing();
