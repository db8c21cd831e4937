# What a worker does with one database's streams: when it flushes, and when it cannot.
use strict;
use warnings;

use Test::More;
use WatermarkTest qw(start_node sql soon);
use WorkerTest qw(stream_sql close_window is_served);

my $node = start_node('main', conf => ['autovacuum = off']);

sub of_stream
{
	my ($name, $columns) = @_;

	return "SELECT $columns FROM wm_streams WHERE stream = '$name'::regclass";
}

sql(stream_sql('other'));

subtest 'when a stream is flushed' => sub {
	sql(stream_sql('hourly', q{flush_interval => '1 hour'}));
	is_served($node, 'postgres', 'hourly', "a commit that closes a window does not wait, $_") for 1, 2;

	my $total = sql(of_stream('hourly', 'events_total'));
	sql('INSERT INTO hourly SELECT max(ts), 0 FROM hourly');
	is_served($node, 'postgres', 'other', 'the worker takes turns') for 1, 2;
	is(sql(of_stream('hourly', 'events_total')), $total, 'any other commit waits for the interval');

	sql(stream_sql('quiet', q{flush_interval => '50 ms', idle_timeout => '300 ms'}));
	sql(q{INSERT INTO quiet VALUES ('2020-01-01', 1)});
	soon('SELECT count(*) = 1 FROM quiet_10s', 'a quiet window is published with no further event');
};

subtest 'bulk, one time' => sub {
	sql(<<~'SQL');
		CREATE TABLE bulk (ts timestamptz, k integer);
		SELECT wm_create_stream('bulk', 'ts', delay => '0', allowed_lateness => '0',
			idle_timeout => '100 ms', flush_interval => '50 ms');
		SELECT wm_create_rollup('bulk_10s', 'SELECT k, count(*) AS n FROM bulk GROUP BY k',
			size => '10 seconds');
		SQL
	for my $chunk (1 .. 5)
	{
		sql(q{SELECT wm_ingest_agg('bulk', timestamptz '2020-01-01', i % 10)
			  FROM (SELECT generate_series(1, 1000000)) g (i)});
		soon("SELECT count(*) = 10 FROM bulk_10s WHERE n = $chunk * 100000", "chunk $chunk");
	}
	is(sql(of_stream('bulk', 'on_time_total, (SELECT count(*) FROM wm_dead_letters)')),
		'5000000|0', 'all on time, and no dead letter');
};

subtest 'flush fails' => sub {
	sql(stream_sql('fails') . <<~'SQL');
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'not today'; END$$;
		CREATE TRIGGER refuse BEFORE INSERT ON fails_10s FOR EACH ROW EXECUTE FUNCTION refuse();
		CREATE ROLE watcher IN ROLE pg_monitor;
		SQL
	my $published = close_window($node, 'postgres', 'fails');
	my $failing = of_stream('fails', q{status = 'failing' AND status_detail ~ 'not today'});

	soon($failing, 'the status is failing, with the error');
	soon(q{SELECT bool_or(last_error ~ '^flush of stream public.fails: not today') FROM wm_workers}, 'so is last_error');
	ok($node->log_contains(qr/ERROR:  not today\n.*\n(?:\t.*\n)*\twatermark: flush of stream public.fails/),
		'the log names the stream');
	is( sql('SET ROLE watcher;'
			  . of_stream('fails', q{status, status_detail ~ 'not today', (SELECT max(last_error) FROM wm_workers)})),
		'failing|f|<insufficient privilege>',
		'pg_monitor sees the status, and not the message');
	is_served($node, 'postgres', 'other', 'other streams flow');

	$node->stop('immediate');
	$node->start;
	soon($failing, 'still failing after a crash');
	sql('DROP TRIGGER refuse ON fails_10s');
	soon("$published AND revision = 1", 'count 3 and sum 6, once');
	soon(of_stream('fails', q{status = 'ok' AND events_total = 4}), 'the status recovers');
};

subtest 'backoff is measured on the clock' => sub {
	my $set_clock = sub {
		sql("ALTER SYSTEM SET watermark.fixed_clock = '$_[0]'; SELECT pg_reload_conf()");
		is_served($node, 'postgres', 'other', 'the worker runs on');
	};
	my $now = sql('SELECT now()');

	$set_clock->($now);
	sql(<<~'SQL');
		CREATE SEQUENCE attempts;
		CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
			$$BEGIN RAISE 'attempt %', nextval('public.attempts'); END$$;
		CREATE TRIGGER refuse BEFORE INSERT ON fails_10s FOR EACH ROW EXECUTE FUNCTION refuse();
		SQL
	my $published = close_window($node, 'postgres', 'fails');
	for my $attempt (1 .. 8)
	{
		soon(of_stream('fails', "status_detail ~ 'attempt $attempt\\.'"), "attempt $attempt");
		is_served($node, 'postgres', 'other', 'the worker runs on');
		is(sql('SELECT last_value FROM attempts'), $attempt, 'and no other while the clock stands');
		sql('DROP TRIGGER refuse ON fails_10s') if $attempt == 8;
		$set_clock->(sql("SELECT timestamptz '$now' + $attempt * interval '10 seconds'"));
	}
	soon($published, 'ten seconds are always enough');
	$set_clock->(q{});
};

subtest 'a locked stream is skipped, and the blocker named' => sub {
	sql(stream_sql('locked'));
	is_served($node, 'postgres', 'locked', 'unlocked');

	my $session = $node->background_psql('postgres');
	my $pid = $session->query_safe('SELECT pg_backend_pid()');
	my %locks = (
		'a lock on the result table' => 'LOCK locked_10s',
		'a lock on a result row' => 'SELECT FROM locked_10s FOR UPDATE',
		'an open flush' => q{SELECT wm_flush('locked')});

	for my $lock (sort keys %locks)
	{
		$session->query_safe("BEGIN; $locks{$lock}");
		sql('INSERT INTO locked SELECT min(ts), 0 FROM locked');
		my $published = close_window($node, 'postgres', 'locked');
		soon(of_stream('locked', "blocked_by_pid = $pid AND status_detail ~ 'process $pid'"), $lock);
		is_served($node, 'postgres', 'other', 'other streams flow');
		is( sql("SELECT set_config('watermark.fixed_clock', (now() + '11 s')::text, false) IS NULL;"
				  . of_stream('locked', 'status')),
			"f\nbehind",
			'after ten seconds it is behind');
		$session->query_safe('COMMIT');
		soon($published, 'it catches up');
		is(sql(of_stream('locked', 'blocked_by_pid, status')), '|ok', 'and the blocker is gone');
	}
	$session->quit;

	sql(q{BEGIN; LOCK locked_10s IN SHARE MODE; PREPARE TRANSACTION 'lock'});
	my $published = close_window($node, 'postgres', 'locked');
	soon(of_stream('locked', q{blocked_by_pid = 0 AND status_detail ~ 'prepared'}), 'a prepared transaction');
	sql(q{COMMIT PREPARED 'lock'});
	soon($published, 'it catches up');
};

subtest 'a writer that holds back final_before is named' => sub {
	sql(stream_sql('slow', q{flush_interval => '50 ms', allowed_lateness => '0'}));

	my $session = $node->background_psql('postgres');
	my $pid = $session->query_safe('SELECT pg_backend_pid()');
	$session->query_safe(q{BEGIN; INSERT INTO slow VALUES ('2019-01-01', 1)});
	is_served($node, 'postgres', 'slow', 'results flow');
	soon(of_stream('slow', "blocked_by_pid = $pid AND status_detail ~ 'final_before'"), 'the writer');
	$session->query_safe('ROLLBACK');
	soon(q{SELECT final_before = closed_before FROM wm_rollups WHERE stream = 'slow'::regclass},
		'final_before moves with no further event');
	$session->quit;
};

subtest 'user code runs as its owner' => sub {
	sql('CREATE ROLE alice; GRANT CREATE ON SCHEMA public TO alice; SET ROLE alice;'
		  . stream_sql('hers') . <<~'SQL');
		CREATE TABLE ran (what text, who name, superuser boolean);
		CREATE FUNCTION tell(what text) RETURNS void LANGUAGE sql AS
			'INSERT INTO public.ran SELECT what, rolname, rolsuper FROM pg_roles WHERE rolname = current_user';
		CREATE FUNCTION on_result() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			BEGIN RESET ROLE; EXCEPTION WHEN insufficient_privilege THEN END;
			PERFORM public.tell(TG_NAME);
			RETURN NEW;
		END$$;
		CREATE TRIGGER at_once AFTER INSERT ON hers_10s FOR EACH ROW EXECUTE FUNCTION on_result();
		CREATE TABLE feed (ts timestamptz PRIMARY KEY);
		CREATE FUNCTION handle(r feed) RETURNS void LANGUAGE sql AS $$SELECT tell('handler')$$;
		SELECT wm_create_trigger('hers', 'feed', 'ts', handler => 'handle');
		INSERT INTO feed VALUES (now());
		SQL
	is_served($node, 'postgres', 'hers', 'her stream');
	soon('SELECT count(DISTINCT what) = 2 FROM ran', 'her trigger on the results, and her handler');
	is(sql('SELECT DISTINCT who, superuser FROM ran'), 'alice|f', 'both as herself');

	# A deferred trigger would fire at the worker's commit, when it is superuser again.
	sql(<<~'SQL');
		SET ROLE alice;
		CREATE CONSTRAINT TRIGGER deferred AFTER INSERT ON hers_10s INITIALLY DEFERRED
			FOR EACH ROW EXECUTE FUNCTION on_result();
		SQL
	my $published = close_window($node, 'postgres', 'hers');
	soon(of_stream('hers', "status = 'failing' OR ($published)"), 'a deferred trigger');
	is(sql('SELECT DISTINCT who, superuser FROM ran'), 'alice|f', 'does not run as superuser');
	sql('DROP TRIGGER deferred ON hers_10s');
};

subtest 'the worker vacuums its queues' => sub {
	sql(q{DO $$BEGIN FOR i IN 1..1500 LOOP
			  PERFORM wm_ingest('other', now(), 1); COMMIT;
		  END LOOP; END$$});
	soon(q{SELECT wm_ingest('other', now(), 1) IS NOT NULL AND vacuum_count > 0
		   FROM pg_stat_all_tables WHERE relid = 'wm_catalog.journal'::regclass},
		'the journal, with autovacuum off');
	sql(q{INSERT INTO wm_catalog.trigger_due SELECT -1, 0, now(), now(), now(), 0 FROM generate_series(1, 1500);
		  DELETE FROM wm_catalog.trigger_due WHERE trigger_id = -1});
	soon(q{SELECT wm_ingest('other', now(), 1) IS NOT NULL AND vacuum_count > 0
		   FROM pg_stat_all_tables WHERE relid = 'wm_catalog.trigger_due'::regclass},
		'and a table that the update adds');
};

done_testing();
