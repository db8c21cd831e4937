# Logical replication: into a stream, and out of a database that has streams.
use strict;
use warnings;

use Ledger;
use Test::More;
use WatermarkTest qw(start_node seed_random logs_no_error);

seed_random();
my @conf = ('log_statement = none', 'jit = off', 'shared_buffers = 16MB', 'wal_retrieve_retry_interval = 100ms');
my $publisher = start_node('publisher', allows_streaming => 'logical',
	conf => [ @conf, 'logical_decoding_work_mem = 64kB' ]);
my $subscriber = start_node('subscriber', conf => \@conf);
my $source = $publisher->connstr . ' dbname=postgres';

sub publisher_sql
{
	my ($query) = @_;

	return $publisher->safe_psql('postgres', $query);
}

sub subscriber_sql
{
	my ($query) = @_;

	return $subscriber->safe_psql('postgres', $query);
}

my @TABLES = qw(stored parted consumed);

sub insert_sql
{
	my ($from, $to) = @_;

	return join q{}, map {
		"INSERT INTO $_ SELECT i, timestamptz '2020-01-01' + i * interval '100 ms', i % 7
		 FROM generate_series($from, $to) i;"
	} @TABLES;
}

# A test that each rollup of the subscriber comes to count the events 1 to LAST.
sub counts_through
{
	my ($last, $test) = @_;
	my $expected = subscriber_sql(<<~"SQL");
		SELECT date_bin('1 minute', timestamptz '2020-01-01' + i * interval '100 ms', 'epoch'), count(*), sum(i % 7)
		FROM generate_series(1, $last) i GROUP BY 1 ORDER BY 1
		SQL

	$publisher->wait_for_catchup('feed');
	ok($subscriber->poll_query_until('postgres', "SELECT window_start, n, total FROM ${_}_1m ORDER BY 1", $expected),
		"$test: $_")
	  for @TABLES;
	return;
}

subtest 'streams fed by a subscription' => sub {
	publisher_sql("CREATE TABLE $_ (id integer PRIMARY KEY, ts timestamptz, v integer)") for @TABLES;
	publisher_sql(insert_sql(1, 1000) . 'CREATE PUBLICATION feed FOR TABLE ' . join ', ', @TABLES);
	subscriber_sql(<<~'SQL');
		CREATE TABLE stored (id integer PRIMARY KEY, ts timestamptz, v integer);
		CREATE TABLE parted (id integer PRIMARY KEY, ts timestamptz, v integer) PARTITION BY HASH (id);
		CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE parted_1 (v integer, ts timestamptz, id integer NOT NULL);
		ALTER TABLE parted ATTACH PARTITION parted_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		CREATE TABLE consumed (id integer, ts timestamptz, v integer);
		SQL
	for my $table (@TABLES)
	{
		my $on_insert = $table eq 'consumed' ? 'consume' : 'store';

		subscriber_sql(<<~"SQL");
			SELECT wm_create_stream('$table', 'ts', on_insert => '$on_insert', idle_timeout => '100 ms',
				flush_interval => '50 ms');
			SELECT wm_create_rollup('${table}_1m', 'SELECT count(*) AS n, sum(v) AS total FROM $table',
				size => '1 minute');
			SQL
	}

	# As a test suite does when it loads fixtures.
	subscriber_sql("ALTER TABLE $_ DISABLE TRIGGER ALL; ALTER TABLE $_ ENABLE TRIGGER ALL") for @TABLES, 'parted_1';
	subscriber_sql("CREATE SUBSCRIPTION feed CONNECTION '$source' PUBLICATION feed
		WITH (streaming = on, two_phase = on)");
	$subscriber->wait_for_subscription_sync($publisher, 'feed');
	counts_through(1000, 'the first copy');

	$subscriber->poll_query_until('postgres', q{SELECT subtwophasestate = 'e' FROM pg_subscription});
	publisher_sql('BEGIN;' . insert_sql(1001, 2000) . 'SAVEPOINT a;' . insert_sql(2001, 4000) . 'ROLLBACK TO a; COMMIT');
	counts_through(2000, 'a streamed transaction, less its savepoint');

	publisher_sql('BEGIN;' . insert_sql(2001, 2100) . q{PREPARE TRANSACTION 'kept'});
	publisher_sql('BEGIN;' . insert_sql(9001, 9100) . q{PREPARE TRANSACTION 'undone'});
	$publisher->wait_for_catchup('feed');
	is(subscriber_sql('SELECT count(*) FROM pg_prepared_xacts'), 2, 'the subscriber prepares too');
	publisher_sql(insert_sql($_, $_)) for 2101 .. 2105;
	$subscriber->stop('immediate');
	publisher_sql(q{COMMIT PREPARED 'kept'; ROLLBACK PREPARED 'undone'});
	$subscriber->start;
	counts_through(2105, 'prepared transactions, and a crash of the subscriber');

	publisher_sql('UPDATE stored SET v = 0; DELETE FROM parted; TRUNCATE stored;' . insert_sql(2106, 2110));
	counts_through(2110, 'updates, deletes and truncation change nothing');
	is(subscriber_sql('SELECT count(*) FROM consumed'), 0, 'consumed rows are not stored');
	subscriber_sql('DROP SUBSCRIPTION feed');
};

subtest 'a subscriber that follows changes' => sub {
	my $plain = q{SELECT date_bin('1 minute', ts, 'epoch'), count(*), sum(v), max(v) FROM followed GROUP BY 1 ORDER BY 1};

	publisher_sql(<<~'SQL');
		CREATE TABLE followed (id integer PRIMARY KEY, ts timestamptz, v integer);
		CREATE PUBLICATION changes FOR TABLE followed;
		SQL
	subscriber_sql(<<~"SQL");
		CREATE TABLE followed (id integer PRIMARY KEY, ts timestamptz, v integer) PARTITION BY RANGE (id);
		CREATE TABLE followed_0 PARTITION OF followed FOR VALUES FROM (0) TO (1000);
		CREATE TABLE followed_1 PARTITION OF followed DEFAULT;
		SELECT wm_create_stream('followed', 'ts', on_change => 'follow');
		SELECT wm_create_rollup('sums', 'SELECT count(*) AS n, sum(v) FROM followed', size => '1 minute');
		SELECT wm_create_rollup('tops', 'SELECT max(v) FROM followed', size => '1 minute');
		CREATE SUBSCRIPTION changes CONNECTION '$source' PUBLICATION changes;
		SQL
	$subscriber->wait_for_subscription_sync($publisher, 'changes');
	for my $changes (
		q{INSERT INTO followed SELECT i, timestamptz '2020-01-01' + i * interval '1 s', i FROM generate_series(1, 300) i},
		'UPDATE followed SET v = -v WHERE id % 3 = 0; DELETE FROM followed WHERE id % 60 = 59',
		'UPDATE followed SET id = id + 1000, v = v + id % 2 WHERE id % 5 = 0',
		q{TRUNCATE followed; INSERT INTO followed VALUES (1, '2020-01-02', 7)})
	{
		publisher_sql($changes);
		$publisher->wait_for_catchup('changes');
		is(subscriber_sql('SELECT window_start, n, sum, max FROM sums_live FULL JOIN tops_live USING (window_start) ORDER BY 1'),
			publisher_sql($plain), $changes);
	}
	subscriber_sql('DROP SUBSCRIPTION changes');
};

my $ledger = Ledger->new($publisher);

subtest 'a database under FOR ALL TABLES' => sub {
	publisher_sql('CREATE PUBLICATION everything FOR ALL TABLES');
	$ledger->create->start_writers;
	$ledger->let_write(500);
	$ledger->stop_writers;
	$ledger->resolve_prepared;
	$ledger->catches_up('streams and triggers work');
	isnt(publisher_sql(q{SELECT count(*) FROM pg_publication_tables WHERE schemaname = 'wm_catalog'}),
		0, 'but it publishes wm_catalog too');
	publisher_sql('CREATE PUBLICATION own FOR TABLES IN SCHEMA public');
	is(publisher_sql(q{SELECT DISTINCT schemaname FROM pg_publication_tables WHERE pubname = 'own'}),
		'public', 'which a publication by schema does not');
};

subtest 'a subscription to result tables' => sub {
	my $columns = publisher_sql(q{SELECT string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = 'events_sessions'::regclass AND attnum > 0});
	my $rows = 'SELECT * FROM events_sessions ORDER BY window_start, k';

	publisher_sql('CREATE PUBLICATION results FOR TABLE events_sessions');
	subscriber_sql("CREATE TABLE events_sessions ($columns);
		CREATE SUBSCRIPTION results CONNECTION '$source' PUBLICATION results");
	$subscriber->wait_for_subscription_sync($publisher, 'results');
	$ledger->add(100) for 1 .. 3;
	$ledger->catches_up('the publisher publishes');
	$publisher->wait_for_catchup('results');
	is(subscriber_sql($rows), publisher_sql($rows), 'new, revised and replaced rows arrive');
	subscriber_sql('DROP SUBSCRIPTION results');
};

logs_no_error($publisher, 'the publisher logs no error', qr/is active for PID/);
logs_no_error($subscriber, 'nor does the subscriber', qr/is (?:already )?active for PID/);

done_testing();
