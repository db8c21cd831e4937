# Polling triggers deliver each row once across restarts, crashes and competing polls.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use TriggerTest qw(follow_sql drain exact_sql is_exact);
use WatermarkTest qw(start_node sql soon);

my $node = start_node('main', conf => [ 'watermark.wait_points = on', 'restart_after_crash = on' ]);

# A table with ROWS rows, each at TIME, and a trigger that only wm_poll polls.
sub manual_source
{
	my ($name, $rows, $time, $settings) = @_;

	return sql(<<~"SQL" . follow_sql($name, join ', ', q{poll_interval => '0'}, $settings // ()));
		CREATE TABLE $name (id integer, ts timestamptz);
		INSERT INTO $name SELECT i, $time FROM generate_series(1, $rows) i;
		CREATE INDEX ON $name (ts);
		SQL
}

my $start = q{timestamptz '2024-01-01'};

manual_source('ties', 25_000, $start, q{key_columns => '{id}'});
manual_source('no_lookback', 25_000, $start, q{lookback => '0'});
manual_source('dense', 100_000, "$start + i * interval '1 ms'");
manual_source('poisoned', 100, "$start + i * interval '1 s'");
is(sql(q{SELECT wm_poll('ties'), wm_poll('no_lookback')}), '10000|10000', 'a poll stops among ties');
is(drain($node, 'dense'), 100_000, 'a dense lookback is drained');
drain($node, 'poisoned');
sql(<<~"SQL");
	INSERT INTO poisoned SELECT i, $start + i * interval '1 s' FROM generate_series(101, 3700) i;
	UPDATE wm_catalog.trigger_watermark SET watermark = '2033-01-01' WHERE trigger_name = 'poisoned';
	SQL
$node->restart;

for my $name (qw(ties no_lookback))
{
	is(drain($node, $name), 15_000, "$name: the other ties arrive after a restart");
	is_exact($node, $name, "$name: each once");
}
is(drain($node, 'dense'), 0, 'a dense lookback is remembered');

sql(q{ALTER DATABASE postgres SET watermark.fixed_clock = '2024-06-01'});
is(drain($node, 'poisoned'), 3600, 'the backlog behind a poisoned watermark arrives');
sql('ALTER DATABASE postgres RESET watermark.fixed_clock');
is_exact($node, 'poisoned', 'and nothing repeats');
is( sql(
		q{SELECT clamped_total, watermark FROM wm_catalog.trigger_watermark WHERE trigger_name = 'poisoned'}
	),
	'1|2024-06-01 00:00:00+00',
	'the clamp is saved and counted');
like(slurp_file($node->logfile), qr/WARNING:  watermark of trigger "poisoned"/, 'and logged');

# Two pollers. One rolls back every third poll.
manual_source('shared', 50_000, "$start + i * interval '1 s'", 'poll_limit => 1000');
sql(<<~'SQL');
	CREATE PROCEDURE drain(fickle boolean, INOUT kept bigint = 0, INOUT undone bigint = 0)
	LANGUAGE plpgsql AS $$
	DECLARE
		rows bigint;
	BEGIN
		PERFORM pg_advisory_xact_lock_shared(1);
		FOR turn IN 0..1000 LOOP
			rows = wm_poll('shared');
			EXIT WHEN rows = 0;
			IF fickle AND turn % 3 = 0 THEN
				undone = undone + rows;
				ROLLBACK;
			ELSE
				kept = kept + rows;
				COMMIT;
			END IF;
		END LOOP;
	END $$;
	SQL
my ($gate, @pollers) = map { $node->background_psql('postgres') } 1 .. 3;
$gate->query_safe('SELECT pg_advisory_lock(1)');
$pollers[$_]->query_until(qr/go/, "\\echo go\nCALL drain($_ = 1) \\gset\n") for 0, 1;
$node->poll_query_until('postgres', 'SELECT count(*) = 2 FROM pg_locks WHERE NOT granted');
$gate->quit;
my @kept = map { $_->query_safe('SELECT :kept') } @pollers;
is($kept[0] + $kept[1], 50_000, 'two pollers commit 50,000 deliveries between them');
cmp_ok($pollers[1]->query_safe('SELECT :undone'), '>', 0, 'although one rolled some back');
is_exact($node, 'shared', 'each once');
$_->quit for @pollers;

# Stops a poll after its handler has run, and before it commits. Returns the pid of the poller.
sub interrupt_poll
{
	my ($holder, $begin_poll) = @_;
	my $waiting = q{FROM pg_locks WHERE locktype = 'advisory' AND NOT granted};

	$holder->query_safe(q{SELECT pg_advisory_lock(hashtext('trigger_after_scan'))});
	sql(q{INSERT INTO crash SELECT i, now() FROM generate_series(1, 500) i});
	$begin_poll->();
	$node->poll_query_until('postgres',
		"SELECT count(*) = 1 $waiting AND pid IN (SELECT pid FROM pg_locks WHERE relation = 'crash_got'::regclass)"
	) or BAIL_OUT('no poll reached the wait point');
	return sql("SELECT pid $waiting");
}

manual_source('crash', 500, 'now()');
drain($node, 'crash');
for my $victim (qw(backend worker))
{
	for my $signal (qw(INT TERM KILL))
	{
		my ($holder, $poller) = map { $node->background_psql('postgres', on_error_stop => 0) } 1, 2;
		my $offset = -s $node->logfile;
		my $pid = interrupt_poll(
			$holder,
			$victim eq 'backend'
			? sub { $poller->query_until(qr/go/, "\\echo go\nSELECT wm_poll('crash');\n") }
			: sub { sql(q{SELECT wm_alter_trigger('crash', poll_interval => '20 ms')}) });

		kill $signal, $pid;
		$node->wait_for_log(
			$signal eq 'KILL' ? qr/ready to accept connections/ : qr/\[$pid\].*(?:ERROR|FATAL)/,
			$offset);
		$_->{run}->kill_kill for $holder, $poller;
		if ($victim eq 'backend')
		{
			is(drain($node, 'crash'), 500, "SIG$signal to a backend in a poll undoes it");
			is_exact($node, 'crash', 'each row once');
			next;
		}
		soon(exact_sql('crash'), "SIG$signal to the worker: each row once");
		sql(q{SELECT wm_alter_trigger('crash', poll_interval => '0')});
	}
}

# A prepared writer keeps its row's place across a crash, however far the watermark moves.
manual_source('prepared', 1, $start);
drain($node, 'prepared');
sql("BEGIN; INSERT INTO prepared VALUES (2, $start); PREPARE TRANSACTION 'late'");
for my $day (1 .. 4)
{
	sql("INSERT INTO prepared VALUES (3, $start + '$day days')");
	drain($node, 'prepared');
	next if $day != 2;
	$node->stop('immediate');
	$node->start;
}
sql(q{COMMIT PREPARED 'late'});
is(drain($node, 'prepared'), 1, 'the row of a prepared transaction arrives days behind the watermark');

$node->stop;
done_testing();
