# The cases of streams that need the worker, a restart or a listener.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(start_node sql soon);
use WorkerTest qw(stream_sql close_window);

my $node = start_node('main');

subtest 'bulk, one time' => sub {
	sql(stream_sql('bulk', q{flush_interval => '50 ms', idle_timeout => '100 ms', allowed_lateness => '0'}));
	sql(q{SELECT wm_create_rollup('by_key', 'SELECT v, count(*) AS n FROM bulk GROUP BY v', size => '10 s')});

	# Each pause lasts until the worker has published the quiet window.
	for my $chunk (1 .. 5)
	{
		sql(q{SELECT wm_ingest_agg('bulk', timestamptz '2020-01-01', n % 10) FROM (SELECT generate_series(1, 1000000) AS n) s});
		soon("SELECT count(*) = 10 FROM by_key WHERE n = $chunk * 100000",
			"each key has $chunk hundred thousand");
	}
	is(sql('SELECT count(*) FROM wm_dead_letters'), 0, 'no dead letter');
	is(sql('SELECT on_time_total, watermark FROM wm_streams'),
		'5000000|2020-01-01 00:00:00+00', 'all were on time, and the watermark stood still');
};

subtest 'flush fails' => sub {
	my $failing = q{SELECT status = 'failing' AND status_detail LIKE '%not today%'
		FROM wm_streams WHERE stream = 'fails'::regclass};

	sql(stream_sql('fails', q{flush_interval => '50 ms', idle_timeout => '0'}));
	sql(<<~'SQL');
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not today'; END $$;
		CREATE TRIGGER refuse BEFORE INSERT ON fails_10s FOR EACH ROW EXECUTE FUNCTION refuse();
		SQL
	my $published = close_window($node, 'postgres', 'fails');

	soon($failing, 'the stream is failing, with the error');
	$node->stop('immediate');
	$node->start;
	soon($failing, 'and again after a crash');
	sql('DROP TRIGGER refuse ON fails_10s');
	soon($published, 'count 3, sum 6');
	is(sql('SELECT revision FROM fails_10s'), 1, 'once');
};

subtest 'poisoned store' => sub {
	my $state = q{SELECT clamped_total, watermark <= clock_timestamp() FROM wm_streams WHERE stream = 'poisoned'::regclass};

	sql(stream_sql('poisoned', q{flush_interval => '0'}));
	sql(<<~'SQL');
		SELECT set_config('watermark.fixed_clock', (now() + '7 years')::text, false);
		INSERT INTO poisoned VALUES (now() + '7 years', 1);
		SELECT wm_flush('poisoned');
		SQL
	is(sql($state), '0|f', 'the stored watermark is years ahead');

	$node->restart;
	my (undef, undef, $messages) = $node->psql('postgres', q{SELECT wm_flush('poisoned');} x 2);
	is(scalar(() = $messages =~ /WARNING/g), 1, 'one WARNING');

	$node->restart;
	is(sql($state), '1|t', 'the stored value is repaired');
	is(sql(q{SELECT wm_ingest('poisoned', clock_timestamp(), 2)}), 'on_time', 'an event is on time');
	is(sql('SELECT total FROM poisoned_10s_live ORDER BY window_start'), "2\n1", 'and counted');
};

subtest 'quiet is measured from the first flush after a restart' => sub {
	my $flush_at = sub {
		my ($time) = @_;
		return sql("SET watermark.fixed_clock = '2020-01-01 $time'; SELECT wm_flush('quiet')");
	};

	sql(stream_sql('quiet', q{flush_interval => '0', idle_timeout => '1 minute'}));
	sql(q{INSERT INTO quiet VALUES ('2020-01-01', 1)});
	is($flush_at->('01:00'), 0, 'the event is taken in');
	$node->restart;
	is($flush_at->('02:00'), 0, 'an hour of downtime is not quiet');
	is($flush_at->('02:01'), 1, 'a minute after it is');
};

subtest 'a flush that wrote results notifies' => sub {
	sql(stream_sql('heard', q{flush_interval => '0', idle_timeout => '0'}));
	my $output = sql(<<~'SQL');
		LISTEN watermark;
		INSERT INTO heard VALUES ('2020-01-01', 1);
		SELECT wm_flush('heard');
		BEGIN;
		SELECT wm_flush('heard', force => true);
		ROLLBACK;
		SELECT wm_flush('heard', force => true);
		SELECT wm_flush('heard', force => true);
		SQL
	my @payloads = $output =~ /payload "(.*heard.*)" received/g;

	is(scalar @payloads, 1, 'once, and only on commit');
	is(sql(<<~"SQL"), 't', 'naming the rollup and the flush');
		SELECT (p ->> 'rollup')::regclass = 'heard_10s'::regclass AND (p ->> 'flush_id')::bigint = flush_id
		FROM heard_10s, CAST('$payloads[0]' AS jsonb) p
		SQL
};

subtest 'a long backfill reports its progress' => sub {
	my (undef, $count, $messages) = $node->psql('postgres', <<~'SQL');
		CREATE UNLOGGED TABLE history AS SELECT generate_series(1, 1000001) AS ts;
		SELECT FROM wm_create_stream('history', 'ts', flush_interval => '0');
		SELECT FROM wm_create_rollup('years', 'SELECT count(*) FROM history', size => '1 year');
		SELECT count FROM years;
		SQL

	like($messages, qr/NOTICE: .*"years".* 1000000 /, 'after a million rows');
	like($count, qr/^1000001$/m, 'and counts them all');
};

done_testing();
