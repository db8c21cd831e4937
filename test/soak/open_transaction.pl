# A writer stays open for an hour of watermark.fixed_clock, while each second of it brings 100
# commits and a flush, and each minute a poll. Nothing can be forgotten
# or vacuumed until the writer ends.
use strict;
use warnings;

use Soak qw(scaled soak_node figure measure);
use Test::More;
use WatermarkTest qw(sql);

my $node = soak_node('client_min_messages = warning');
my $tenth = scaled(360);

sql(<<~'SQL');
	CREATE TABLE events (t bigint, k integer);
	CREATE TABLE source (LIKE events, id bigserial PRIMARY KEY);
	CREATE INDEX ON source (t);
	SELECT wm_create_stream('events', 't', delay => '0', allowed_lateness => '0', flush_interval => '0');
	SELECT wm_create_rollup('sums', 'SELECT k, count(*) AS n FROM events GROUP BY k', size => '10 seconds');
	SET watermark.fixed_clock = 'epoch';
	SELECT wm_create_trigger('source', 'source', 't', stream => 'events', lookback => '10 s',
		poll_interval => '0');

	CREATE PROCEDURE pass(since integer, until integer) LANGUAGE plpgsql AS $$
	BEGIN
		FOR t IN since..until LOOP
			PERFORM set_config('watermark.fixed_clock', to_timestamp(t)::text, false);
			FOR k IN 1..100 LOOP
				PERFORM wm_ingest('events', t, k);
				COMMIT;
			END LOOP;
			IF t % 60 = 0 OR t = until THEN
				INSERT INTO source SELECT t, generate_series(1, 1000);
				COMMIT;
				PERFORM wm_poll();
			END IF;
			PERFORM wm_flush();
			COMMIT;
		END LOOP;
	END$$;
	SQL

my $writer = $node->background_psql('postgres');
is($writer->query_safe(q{BEGIN; INSERT INTO source VALUES (1, 0); SELECT wm_ingest('events', 1, 0)}),
	'on_time', 'the writer begins');

my @costs = map {
	measure($node, sprintf('seconds %d to %d with a writer open', $_ * $tenth + 1, ($_ + 1) * $tenth),
		"CALL pass($_ * $tenth + 1, ($_ + 1) * $tenth)")
} 0 .. 9;
my $last = 10 * $tenth;

cmp_ok($costs[-1]{seconds}, '<', 3 * $costs[0]{seconds} + 0.5, 'flushes have hardly slowed down');
cmp_ok($costs[-1]{megabytes}, '<', $costs[0]{megabytes} + 16, 'and need no more memory');
is(sql('SELECT extract(epoch FROM max(window_end))::int FROM sums'), $last, 'results have not waited');
is(sql('SELECT final_before IS NULL FROM wm_rollups'), 't', 'final_before has');
figure('wm_catalog holds %s', sql(q{SELECT pg_size_pretty(sum(pg_total_relation_size(oid))) FROM pg_class
	WHERE relnamespace = 'wm_catalog'::regnamespace AND relkind = 'r'}));

$writer->query_safe('COMMIT');
$writer->quit;
measure($node, 'as many seconds after its commit', "CALL pass($last + 1, $last + $tenth)");
is(sql('SELECT n FROM sums WHERE k = 0'), 1, 'its event counts');
is(sql('SELECT reason FROM wm_dead_letters'), 'too_late', 'its row is delivered, to a window now final');
sql('SELECT wm_flush()');
is(sql('SELECT count(*) FROM wm_panes'), 1, 'and all but the open pane is forgotten');

done_testing();
