# A flush that is cancelled, or runs out of memory or of disk, changes nothing and loses nothing.
#
# The shortages are real: prlimit lowers the limits of the one process that is flushing.
use strict;
use warnings;

use File::Basename qw(dirname);
use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(start_node sql @FLUSH_POINTS logs_no_error);

# Small WAL segments and a short log, so that only tables reach a limit on the size of files.
my $node = start_node('main', extra => ['--wal-segsize=1'],
	conf => [ 'log_statement = none', 'jit = off', 'watermark.max_workers = 1' ]);
my $has_prlimit = -r '/proc/self/status' && run_log([ 'prlimit', '--version' ]);
my $session = $node->background_psql('postgres', on_error_stop => 0);
my $pid = $session->query_safe('SELECT pg_backend_pid()');

$session->set_query_timer_restart;

# A new stream with a published window and an open one, and unflushed events for both.
sub prepare
{
	my ($groups) = @_;
	my $events = "INSERT INTO events SELECT timestamptz '2020-01-01' + t * interval '1 s', k, k + t
		FROM generate_series(1, $groups) k,";

	sql(<<~"SQL");
		SET client_min_messages = warning;
		DROP TABLE IF EXISTS events, sums CASCADE;
		CREATE TABLE events (ts timestamptz, k integer, v integer);
		SELECT wm_create_stream('events', 'ts', delay => '0', idle_timeout => '0', flush_interval => '0');
		SELECT wm_create_rollup('sums', 'SELECT k, count(*) AS n, finish(sum(v::numeric)) AS total
			FROM events GROUP BY k', size => '10 seconds');
		$events (VALUES (1), (11)) times (t);
		SELECT wm_flush();
		$events (VALUES (2), (12), (20)) times (t);
		SQL
	return;
}

sub published
{
	return sql(<<~'SQL');
		SELECT count(*), sum(n), sum(total), sum(revision), (SELECT count(*) FROM wm_dead_letters),
			(SELECT (watermark, events_total) FROM wm_streams)
		FROM sums
		SQL
}

# True when the results and the live view are what one flush should have made of prepare's events.
my $EXACT = <<~'SQL';
	WITH plain AS (
		SELECT date_bin('10 s', ts, 'epoch') AS start, k, count(*), sum(v) FROM events GROUP BY 1, 2)
	SELECT (SELECT array_agg((window_start, k, n, total::bigint) ORDER BY window_start, k) FROM sums_live)
			= (SELECT array_agg(plain ORDER BY start, k) FROM plain)
		AND (SELECT array_agg((window_start, k, n, total::bigint) ORDER BY window_start, k) FROM sums)
			= (SELECT array_agg(plain ORDER BY start, k) FROM plain WHERE start < '2020-01-01 00:00:20')
		AND (SELECT max(revision) = 2 FROM sums)
		AND (SELECT events_total FROM wm_streams) = (SELECT count(*) FROM events)
		AND NOT EXISTS (TABLE wm_dead_letters)
	SQL

# Returns the error, if any, of QUERY or of an earlier one that was not waited for.
sub attempt
{
	my ($query) = @_;

	$session->query($query);
	my $error = $session->{stderr};
	$session->{stderr} = q{};
	return $error;
}

sub recovers
{
	is(attempt('SELECT wm_flush()'), q{}, 'the same session then flushes');
	is(sql($EXACT), 't', 'and every event counts once');
	return;
}

sub limit
{
	my ($process, $resource, $bytes) = @_;

	system_or_bail('prlimit', "--pid=$process", "--$resource=$bytes:");
	return;
}

sql(<<~'SQL');
	CREATE FUNCTION finish(total numeric) RETURNS numeric IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
		IF current_setting('test.error', true) <> '' AND total = 45 THEN
			RAISE USING ERRCODE = current_setting('test.error');
		END IF;
		RETURN total;
	END$$
	SQL

subtest 'a cancel' => sub {
	my $holder = $node->background_psql('postgres');

	prepare(100);
	my $before = published();
	$session->query_safe('SET watermark.wait_points = on');
	for my $point (@FLUSH_POINTS)
	{
		$holder->query_safe("SELECT pg_advisory_unlock_all(), pg_advisory_lock(hashtext('$point'))");
		$session->query_until(qr/started/, "\\echo started\nSELECT wm_flush();\n");
		ok($node->poll_query_until('postgres', "SELECT pg_blocking_pids($pid) <> '{}'"), "at $point");
		sql("SELECT pg_cancel_backend($pid)");
		like(attempt('SELECT'), qr/canceling statement/, 'the flush fails');
		is(published(), $before, 'and changes nothing');
	}
	$holder->quit;
	recovers();
};

subtest 'a shortage while finishing a group is not blamed on that group' => sub {
	prepare(100);
	my $before = published();
	for my $error (qw(out_of_memory disk_full query_canceled io_error))
	{
		like(attempt("SET test.error = '$error'; SELECT wm_flush()"), qr/$error/, "$error is raised");
		is(published(), $before, 'and makes no dead letter');
	}
	$session->query_safe('RESET test.error');
	recovers();
};

# Each attempt gets a little more, and so fails at a later allocation.
subtest 'out of memory' => sub {
	plan skip_all => 'needs prlimit' unless $has_prlimit;
	prepare(5000);
	my $before = published();
	my $failures = 0;

	for (my $room = 0;; $room += 256 * 1024)
	{
		my ($kilobytes) = slurp_file("/proc/$pid/status") =~ /^VmData:\s*(\d+)/m;

		limit($pid, 'data', $kilobytes * 1024 + $room);
		my $error = attempt('SELECT wm_flush()');
		limit($pid, 'data', 'unlimited');
		last if $error eq q{};
		like($error, qr/ERROR:  out of memory/, "with $room bytes to spare") or last;
		is(published(), $before, 'nothing changes');
		$failures++;
	}
	cmp_ok($failures, '>', 1, 'several flushes failed');
	recovers();
};

subtest 'a full disk' => sub {
	plan skip_all => 'needs prlimit' unless $has_prlimit;
	my $FULL = qr/could not (?:extend|write)/;

	prepare(15_000);
	my $before = published();
	for my $table (qw(wm_catalog.block sums))
	{
		my $size = sql("CHECKPOINT; SELECT pg_relation_size('$table')");

		limit($pid, 'fsize', $size > 2**20 ? $size : 2**20);
		like(attempt('SELECT wm_flush()'), $FULL, "with no room for $table to grow");
		is(published(), $before, 'nothing changes');
	}
	limit($pid, 'fsize', 'unlimited');

	# A second stream keeps the worker alive, so that the limit is there before its first flush.
	sql(q{CREATE TABLE other (ts timestamptz); SELECT wm_create_stream('other', 'ts'); CHECKPOINT});
	$node->poll_query_until('postgres', 'SELECT count(pid) = 1 FROM wm_workers');
	my $worker = sql('SELECT pid FROM wm_workers');
	limit($worker, 'fsize', 2**20);
	sql(q{SELECT wm_alter_stream('events', flush_interval => '50 ms')});
	ok( $node->poll_query_until(
			'postgres', q{SELECT status = 'failing' AND status_detail ~ 'could not (extend|write)'
				FROM wm_streams WHERE stream = 'events'::regclass}),
		'the worker shows why it fails');
	limit($worker, 'fsize', 'unlimited');
	sql('DROP TABLE other');
	ok($node->poll_query_until('postgres', $EXACT), 'and carries on by itself once there is room');
};

subtest 'followed changes that wait in the journal' => sub {
	my $holder = $node->background_psql('postgres');
	my $flush = q{SELECT wm_flush('orders', force => true)};
	my $wrong = q{SELECT string_agg(w, ' ') FROM wrong() w};
	my $round = 0;

	sql(slurp_file(dirname(__FILE__) . '/../lib/waiting_changes.sql') . 'CALL change(' . ++$round . ')');
	for my $point (@FLUSH_POINTS)
	{
		$holder->query_safe("SELECT pg_advisory_unlock_all(), pg_advisory_lock(hashtext('$point'))");
		$session->query_until(qr/started/, "\\echo started\n$flush;\n");
		$holder->query_safe("DO \$\$BEGIN WHILE pg_blocking_pids($pid) = '{}' LOOP PERFORM pg_sleep(0.002); END LOOP; END\$\$;
			SELECT pg_cancel_backend($pid)");
		like(attempt('SELECT'), qr/canceling statement/, "a flush is cancelled at $point");
	}
	$holder->quit;
	is(sql(q{SELECT wrong('_live')}), q{}, 'the live views still have them');
	is(attempt($flush) . sql($wrong), q{}, 'and the next flush applies them');

	# A rollup fails if its table's owner cannot write it.
	sql('CREATE ROLE keeper; GRANT SELECT ON orders, rates, subtracted TO keeper');
	for my $rollup (qw(subtracted recounted visits joined stacked))
	{
		sql("ALTER TABLE $rollup OWNER TO keeper; REVOKE INSERT, UPDATE, DELETE ON $rollup FROM keeper");
		for (1, 2)
		{
			sql('CALL change(' . ++$round . ')');
			like(attempt($flush), qr/WARNING: .*$rollup/, "$rollup fails");
		}
		is(sql($wrong), $rollup eq 'subtracted' ? 'stacked subtracted' : $rollup, 'the others go on');
		sql("ALTER TABLE $rollup OWNER TO CURRENT_USER");
		if ($rollup eq 'visits')
		{
			is(sql('SELECT DISTINCT reason, rollups FROM wm_dead_letters'), 'change_not_applied|{visits}',
				'a change to a session needs its table, and becomes a letter');
			attempt(q{SELECT wm_refresh('visits', '-infinity', 'infinity')});
		}
		is(sql(q{SELECT wrong('_live')}), q{}, 'every live view is right');
		is(attempt($flush) . sql($wrong), q{}, 'and it catches up, with no change applied twice');
	}
};

$session->quit;
logs_no_error($node, 'nothing else went wrong', qr/canceling statement|out.of.memory|could not (?:extend|write)/,
	qr/disk_full|query_canceled|io_error|permission denied for table/);

done_testing();
