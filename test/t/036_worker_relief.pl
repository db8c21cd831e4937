# A flush or a handler that takes long delays nothing else: another worker serves the rest.
use strict;
use warnings;

use Test::More;
use WatermarkTest qw(start_node logs_no_error sql soon);
use WorkerTest    qw(stream_sql close_window is_served);

my $node = start_node('main', conf => ['watermark.max_workers = 3']);

# The streams are flushed only when they are woken. The flush of "slow" waits at gate 1, and the
# handler at gate 2, for as long as the session holds that lock.
my $hourly = q{flush_interval => '1 hour', idle_timeout => '0'};
sql(stream_sql('fast', $hourly) . stream_sql('slow', $hourly) . <<~'SQL');
	CREATE FUNCTION pass(gate integer) RETURNS void LANGUAGE sql SET lock_timeout = 0 AS
		'SELECT pg_advisory_xact_lock_shared(gate)';
	CREATE FUNCTION on_result() RETURNS trigger LANGUAGE plpgsql AS
		'BEGIN PERFORM public.pass(1); RETURN NEW; END';
	CREATE TRIGGER gate BEFORE INSERT ON slow_10s FOR EACH ROW EXECUTE FUNCTION on_result();
	CREATE TABLE feed (ts timestamptz PRIMARY KEY);
	CREATE TABLE seen (ts timestamptz);
	CREATE FUNCTION handle(r feed) RETURNS void LANGUAGE sql AS
		'SELECT pass(2); INSERT INTO seen VALUES (r.ts)';
	SQL
my $session = $node->background_psql('postgres');

sub waiting_at
{
	my ($gate) = @_;
	my $waiter = "FROM pg_locks WHERE locktype = 'advisory' AND objid = $gate AND NOT granted";

	soon("SELECT count(*) = 1 $waiter", "a worker waits at gate $gate");
	return sql("SELECT pid $waiter");
}

$session->query_safe('SELECT pg_advisory_lock(1), pg_advisory_lock(2)');
my $first = close_window($node, 'postgres', 'slow');
my $flusher = waiting_at(1);
is_served($node, 'postgres', 'fast', 'a stream is served beside a slow flush');
my $second = close_window($node, 'postgres', 'slow');

sql(<<~'SQL');
	SELECT wm_create_trigger('follow', 'feed', 'ts', handler => 'handle', poll_limit => 1,
		poll_interval => '50 ms', handler_timeout => '1 hour');
	INSERT INTO feed SELECT now() + i * interval '1 ms' FROM generate_series(1, 5) i;
	SQL
my $poller = waiting_at(2);
is_served($node, 'postgres', 'fast', 'and beside a slow handler too');
is(sql("SELECT state FROM wm_workers WHERE pid IN ($flusher, $poller) ORDER BY 1"),
	"flushing\npolling", 'wm_workers shows both');

# Every seat is taken. The third worker alone is free, and now has two databases to serve.
sql('CREATE DATABASE other');
$node->safe_psql('other', 'CREATE EXTENSION watermark;' . stream_sql('ev'));
is_served($node, 'other', 'ev', 'another database gets its turn');
is_served($node, 'postgres', 'fast', 'and so does this one');
sql('DROP DATABASE other');

$session->query_safe('SELECT pg_advisory_unlock_all()');
soon("$first AND revision = 1", 'the slow flush publishes');
soon($second, 'a window that closed meanwhile does not wait for the interval');
soon('SELECT count(*) = 5 AND count(DISTINCT ts) = 5 FROM seen', 'the backlog is delivered, each row once');
sql(q{SELECT wm_drop_trigger('follow')});
soon('SELECT count(*) = 1 FROM wm_workers', 'the extra workers leave');
is_served($node, 'postgres', $_, "the one that stays serves $_") for qw(fast slow);

logs_no_error($node, 'nothing was cancelled, and nothing failed');

$session->query_safe('SELECT pg_advisory_lock(1)');
my $third = close_window($node, 'postgres', 'slow');
$flusher = waiting_at(1);
is_served($node, 'postgres', 'fast', 'an extra worker comes again');
sql("SELECT pg_terminate_backend($flusher)");
$session->quit;
soon("$third AND revision = 1", 'and takes over the flush of one that is terminated');

done_testing();
