# A workload whose right answer is known whatever happens to the server: each transaction writes
# its events both to the streams and to a plain table, the ledger.
#
#   events   takes events by every route, and never refuses one for its age
#   changed  stores the events, and follows updates, upserts and deletes of them
#   hops     and "visits" forget after a few seconds; the ledger records their verdicts
#   polled   is fed by a polling trigger on the ledger; another one's handler fills "handled"
#   retried  has id_columns, and is also sent earlier events again
#   timely   goes by the time of writing. Only max_lag closes its windows, and the top of its stack
#            is published only by publish_every.
#
# Triggers on the windows of some rollups fill "fired".
package Ledger;

use strict;
use warnings;

use Carp qw(croak);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $VALID = q{ts < '2100-01-01'};

# For each stream: its settings, and the verdict of a ledger row as far as the ledger knows it.
my $BY_TIME = "CASE WHEN $VALID THEN 'counted' WHEN ts IS NULL THEN 'invalid' ELSE 'future' END";
my %STREAMS = (
	events => { lateness => '10 years', verdict => $BY_TIME },
	polled => { lateness => '10 years', verdict => $BY_TIME },
	retried => { lateness => '10 years', verdict => $BY_TIME, settings => q{, id_columns => '{id}'} },
	changed => { lateness => '10 years', verdict => $BY_TIME, settings => q{, on_change => 'follow'} },
	hops => { lateness => '20 seconds', verdict => 'in_hops' },
	visits => { lateness => '5 seconds', verdict => 'in_visits' });

# In seconds. A rollup's name sorts after that of the one that it is stacked on.
my %ROLLUPS = (
	events_tumbling => { stream => 'events', size => 10, slide => 10 },
	events_hopping => { stream => 'events', size => 30, slide => 10 },
	events_sessions => { stream => 'events', gap => 1 },
	polled_tumbling => { stream => 'polled', size => 10, slide => 10 },
	retried_tumbling => { stream => 'retried', size => 10, slide => 10 },
	changed_hopping => { stream => 'changed', size => 20, slide => 10, subtracts => 1 },
	changed_sessions => { stream => 'changed', gap => 1 },
	hops_hopping => { stream => 'hops', size => 10, slide => 5 },
	visits_sessions => { stream => 'visits', gap => 1 },
	events_tumbling_stacked => { stream => 'events', on => 'events_tumbling', size => 40, slide => 20 },
	timely_1 => { stream => 'timely', size => 0.1, slide => 0.1 },
	timely_2 => { stream => 'timely', on => 'timely_1', size => 0.2, slide => 0.2 },
	timely_3 => { stream => 'timely', on => 'timely_2', size => 3600, slide => 3600, publish_every => 0.05 });

# For each trigger on windows: its rollup, and its fire_on.
my %FIRING = (
	closed_windows => [qw(events_tumbling closed)],
	closed_sessions => [qw(events_sessions closed)],
	closed_stacked => [qw(timely_2 closed)],
	final_windows => [qw(hops_hopping final)],
	final_sessions => [qw(visits_sessions final)]);

my $AGGREGATES = 'count(*) AS n, sum(v) AS total, max(v) AS most, sum(v * 0.01) AS amount, '
  . 'count(DISTINCT v % 5) AS kinds';
my $SUMS = 'count(*) AS n, sum(v) AS total, 0 AS most, sum(v * 0.01) AS amount, 0 AS kinds';
my $STACKED = 'sum(n) AS n, sum(total) AS total, 0 AS most, sum(amount) AS amount, 0 AS kinds';
my $COLUMNS = 'window_start, window_end, k, n, total, most, amount, kinds';

my $SCHEMA = <<~'SQL';
	CREATE SEQUENCE event_id;
	CREATE TABLE events (id bigint, ts timestamptz, k text, v integer);
	CREATE TABLE hops (LIKE events);
	CREATE TABLE visits (LIKE events);
	CREATE TABLE polled (LIKE events);
	CREATE TABLE retried (LIKE events);
	CREATE TABLE timely (LIKE events);
	CREATE TABLE changed (LIKE events, PRIMARY KEY (id));
	CREATE INDEX ON changed (ts);
	CREATE TABLE ledger (LIKE events, in_hops text, in_visits text, written_at timestamptz,
		PRIMARY KEY (id));
	CREATE INDEX ON ledger (written_at);
	CREATE TABLE handled (delivery bigserial PRIMARY KEY, id bigint);

	CREATE FUNCTION handle(entry ledger) RETURNS void LANGUAGE sql AS
		'INSERT INTO handled (id) VALUES (entry.id)';

	-- Twenty events to a second of event time: a few of them late, and a few bad.
	CREATE FUNCTION new_event() RETURNS events LANGUAGE sql AS $$
		SELECT id,
			CASE WHEN fate < 0.01 THEN NULL WHEN fate < 0.02 THEN timestamptz '2200-01-01'
				ELSE timestamptz '2020-01-01' + id * interval '50 ms'
					- random() * CASE WHEN fate < 0.1 THEN interval '60 s' ELSE '2 s' END END,
			nullif('k' || floor(random() * 12), 'k0'), floor(random() * 1000)
		FROM (SELECT nextval('event_id') AS id, random() AS fate) s
	$$;

	-- Another transaction's row is left alone if changing it could wait or fail.
	CREATE PROCEDURE change_event(event_id bigint, is_own boolean) LANGUAGE plpgsql AS $$
	DECLARE
		e changed;
	BEGIN
		SELECT * INTO e FROM changed WHERE id = event_id AND ts < '2100-01-01'
			AND (is_own OR current_setting('transaction_isolation') = 'read committed') FOR UPDATE SKIP LOCKED;
		CASE FOUND::integer * (1 + floor(random() * 4))
			WHEN 1 THEN UPDATE changed SET k = 'k1', v = v + 1 WHERE id = e.id;
			WHEN 2 THEN UPDATE changed SET ts = ts - interval '3 s' WHERE id = e.id;
			WHEN 3 THEN INSERT INTO changed SELECT e.* ON CONFLICT (id) DO UPDATE SET v = 7;
			WHEN 4 THEN DELETE FROM changed WHERE id = e.id;
			ELSE NULL;
		END CASE;
	END$$;

	CREATE PROCEDURE write_events(how_many integer) LANGUAGE plpgsql
	SET client_min_messages = warning AS $$
	DECLARE
		batch events[] = ARRAY(SELECT new_event() FROM generate_series(1, how_many));
	BEGIN
		PERFORM pg_current_xact_id();
		INSERT INTO ledger
		SELECT e.*, wm_ingest('hops', id, ts, k, v), wm_ingest('visits', id, ts, k, v),
			clock_timestamp()
		FROM unnest(batch) e;
		PERFORM wm_ingest('timely', id, written_at, k, v) FROM ledger WHERE id = ANY (ARRAY(SELECT id FROM unnest(batch)));
		PERFORM wm_ingest('retried', id, ts, k, v) FROM unnest(batch);
		PERFORM wm_ingest('retried', id, ts, k, v) FROM ledger
		WHERE id IN (batch[1].id, batch[1].id - 7, batch[1].id - 100) AND ts < '2100-01-01';
		INSERT INTO changed SELECT * FROM unnest(batch);
		CALL change_event(batch[1].id, true);
		CALL change_event(batch[1].id - 30, false);
		CASE floor(random() * 4)
			WHEN 0 THEN PERFORM wm_ingest('events', id, ts, k, v) FROM unnest(batch);
			WHEN 1 THEN PERFORM wm_ingest_agg('events', id, ts, k, v) FROM unnest(batch);
			WHEN 2 THEN PERFORM wm_ingest_json('events', to_jsonb(batch));
			ELSE INSERT INTO events SELECT * FROM unnest(batch);
		END CASE;
	END$$;
	SQL

my $WRITE = "\\set n random(1, 12)\nCALL write_events(:n);";
my $FINISH = "\\if random(1, 4) = 1\nROLLBACK;\n\\else\nCOMMIT;\n\\endif";
my %SCRIPTS = (
	single => $WRITE,
	unsynced => "BEGIN;\nSET LOCAL synchronous_commit = off;\n$WRITE\nCOMMIT;",
	slow => "BEGIN ISOLATION LEVEL REPEATABLE READ;\n$WRITE\n\\sleep 60 ms\n$WRITE\n$FINISH",
	spilling => "BEGIN;\nSET LOCAL work_mem = '64kB';\nCALL write_events(60);\n$FINISH",
	savepoints => <<~"SQL",
		BEGIN;
		$WRITE
		SAVEPOINT a;
		$WRITE
		SAVEPOINT b;
		$WRITE
		\\set fate random(1, 3)
		\\if :fate = 1
		ROLLBACK TO a;
		\\elif :fate = 2
		ROLLBACK TO b;
		\\else
		RELEASE a;
		\\endif
		$WRITE
		$FINISH
		SQL
	prepared => <<~"SQL",
		\\set gid random(1, 1000000000000)
		BEGIN;
		$WRITE
		PREPARE TRANSACTION 'ledger :gid';
		\\sleep 60 ms
		\\if random(1, 4) = 1
		ROLLBACK PREPARED 'ledger :gid';
		\\else
		COMMIT PREPARED 'ledger :gid';
		\\endif
		SQL
	flushing => <<~"SQL",
		BEGIN;
		$WRITE
		SAVEPOINT a;
		$WRITE
		SELECT wm_flush();
		\\if random(1, 2) = 1
		ROLLBACK TO a;
		\\endif
		$WRITE
		$FINISH
		SQL
	polling => "BEGIN;\nSELECT wm_poll();\n$FINISH");

# The ledger in a database of a node, which may be a copy of another's.
sub new
{
	my ($class, $node, $database) = @_;

	return bless { node => $node, database => $database // 'postgres' }, $class;
}

sub node
{
	my ($self) = @_;

	return $self->{node};
}

sub sql
{
	my ($self, $query) = @_;

	return $self->{node}->safe_psql($self->{database}, $query);
}

# Dies unless QUERY comes true.
sub await
{
	my ($self, $query) = @_;

	$self->{node}->poll_query_until($self->{database}, $query) or croak "timed out: $query";
	return;
}

sub _create_rollup
{
	my ($name) = @_;
	my $rollup = $ROLLUPS{$name};
	my $aggregates = $rollup->{on} ? $STACKED : $rollup->{subtracts} ? $SUMS : $AGGREGATES;
	my $source = $rollup->{on} // $rollup->{stream};
	my $window = join ', ', map { "$_ => '$rollup->{$_} s'" } grep { $rollup->{$_} } qw(size slide gap publish_every);

	return "SELECT wm_create_rollup('$name', 'SELECT k, $aggregates FROM $source GROUP BY k', $window);";
}

sub _create_firing
{
	my ($name) = @_;
	my ($rollup, $fire_on) = @{ $FIRING{$name} };

	return "CREATE FUNCTION $name(r $rollup) RETURNS void LANGUAGE sql AS
			\$\$INSERT INTO fired SELECT '$name', $COLUMNS FROM (SELECT r.*) s\$\$;
		SELECT wm_create_trigger('$name', '$rollup', 'window_end', handler => '$name',
			fire_on => '$fire_on', poll_interval => '50 ms', poll_limit => 20);";
}

sub create
{
	my ($self) = @_;
	my @streams = map {
		"SELECT wm_create_stream('$_', 'ts', delay => '1 s', idle_timeout => '200 ms',
			flush_interval => '50 ms', allowed_lateness => '$STREAMS{$_}{lateness}'"
		  . ($STREAMS{$_}{settings} // q{}) . ');'
	} sort keys %STREAMS;

	push @streams, q{SELECT wm_create_stream('timely', 'ts', delay => '1 day', idle_timeout => '0',
		flush_interval => '50 ms', max_lag => '50 ms');};
	$self->sql(join "\n", $SCHEMA, @streams, (map { _create_rollup($_) } sort keys %ROLLUPS), <<~'SQL');
		SELECT wm_create_trigger('to_handler', 'ledger', 'written_at', handler => 'handle',
			lookback => '1 s', poll_interval => '50 ms', poll_limit => 500);
		SELECT wm_create_trigger('to_stream', 'ledger', 'written_at', stream => 'polled',
			lookback => '1 s', poll_interval => '50 ms', poll_limit => 500);
		SQL
	$self->sql(
		join "\n",
		"CREATE TABLE fired AS SELECT text '' AS name, $COLUMNS FROM events_tumbling;",
		'ALTER TABLE fired REPLICA IDENTITY FULL;',
		map { _create_firing($_) } sort keys %FIRING);
	return $self;
}

# Commits that many events.
sub add
{
	my ($self, $count) = @_;

	$self->sql("CALL write_events($count)");
	return;
}

sub size
{
	my ($self) = @_;

	return $self->sql('SELECT count(*) FROM ledger');
}

# Starts three clients that write, flush and poll until they are stopped or lose the server.
sub start_writers
{
	my ($self) = @_;
	my $node = $self->{node};
	my @files;

	for my $name (sort keys %SCRIPTS)
	{
		my $file = $node->basedir . "/$name.pgbench";

		append_to_file($file, $SCRIPTS{$name}) unless -e $file;
		push @files, "--file=$file";
	}
	$self->{writers} = IPC::Run::start(
		[   $node->installed_command('pgbench'), '--no-vacuum', '--client=3', '--time=3600',
			'--random-seed=' . int rand 2**31, @files,
			$node->connstr($self->{database})
			  . q{ application_name=writer options='-c watermark.wait_points=off'}
		],
		'<', '/dev/null', '>>', $node->basedir . '/writers.log', '2>&1');
	return;
}

# Waits until the writers have committed that many more events.
sub let_write
{
	my ($self, $count) = @_;

	$self->await('SELECT count(*) >= ' . ($self->size + $count) . ' FROM ledger');
	return;
}

# Ends the writers, wherever they are. Their prepared transactions stay.
sub cut_off_writers
{
	my ($self) = @_;

	(delete $self->{writers})->kill_kill if $self->{writers};
	return;
}

# The same, and waits until the server has noticed.
sub stop_writers
{
	my ($self) = @_;

	$self->cut_off_writers;
	$self->await(q{SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'writer'});
	return;
}

# Commits or rolls back each prepared transaction, and returns how many there were.
sub resolve_prepared
{
	my ($self) = @_;
	my @gids = split /\n/, $self->sql('SELECT gid FROM pg_prepared_xacts');

	$self->sql((rand() < 0.7 ? 'COMMIT' : 'ROLLBACK') . " PREPARED '$_'") for @gids;
	return scalar @gids;
}

# The rows that a rollup should have, by plain SQL.
sub _expected
{
	my ($name) = @_;
	my ($stream, $size, $slide, $gap) = @{ $ROLLUPS{$name} }{qw(stream size slide gap)};
	my $aggregates = $ROLLUPS{$name}{subtracts} || $ROLLUPS{$name}{on} ? $SUMS : $AGGREGATES;
	my $counted = $stream eq 'timely' ? '(SELECT written_at AS ts, k, v FROM ledger) l'
	  : ($stream eq 'changed' ? $stream : 'ledger') . " WHERE $STREAMS{$stream}{verdict} IN ('counted', 'on_time', 'late')";

	return <<~"SQL" if $gap;
		SELECT min(ts), max(ts) + '$gap s', k, $aggregates
		FROM (SELECT *, count(*) FILTER (WHERE opens) OVER (PARTITION BY k ORDER BY ts) AS session
			FROM (SELECT *, ts >= lag(ts) OVER (PARTITION BY k ORDER BY ts) + '$gap s' AS opens
				FROM $counted) marked) numbered
		GROUP BY k, session
		SQL
	return <<~"SQL";
		SELECT start, start + '$size s', k, $aggregates
		FROM (SELECT *, date_bin('$slide s', ts, 'epoch') - hop * interval '$slide s' AS start
			FROM generate_series(0, $size / $slide - 1) hop, $counted) hopped
		GROUP BY start, k
		SQL
}

# A query for up to three rows that only one of two queries has, as often.
sub _compare
{
	my ($what, $actual, $expected) = @_;

	return <<~"SQL";
		(WITH a AS ($actual), e AS ($expected)
		SELECT '$what has ' || d::text FROM (TABLE a EXCEPT ALL TABLE e) d UNION ALL
		SELECT '$what lacks ' || d::text FROM (TABLE e EXCEPT ALL TABLE a) d LIMIT 3)
		SQL
}

sub _compare_rollups
{
	my ($suffix, @names) = @_;

	return map { _compare("$_$suffix", "SELECT $COLUMNS FROM $_$suffix", _expected($_)) } @names;
}

sub _compare_letters
{
	my ($stream) = @_;
	my $verdict = $STREAMS{$stream}{verdict};

	return _compare(
		"wm_dead_letters of $stream",
		"SELECT (event->>'id')::bigint, reason FROM wm_dead_letters WHERE stream = '$stream'::regclass",
		"SELECT id, $verdict FROM ledger WHERE $verdict IN ('invalid', 'future', 'too_late')");
}

sub _compare_totals
{
	my ($stream) = @_;
	my $verdict = $STREAMS{$stream}{verdict};
	my @verdicts = (qw(invalid future too_late), $verdict eq $BY_TIME ? () : qw(late on_time));

	return _compare(
		"wm_streams of $stream",
		'SELECT events_total, ' . join(', ', map { "${_}_total" } @verdicts)
		  . ", watermark FROM wm_streams WHERE stream = '$stream'::regclass",
		'SELECT count(*), ' . join(', ', map { "count(*) FILTER (WHERE $verdict = '$_')" } @verdicts)
		  . ", max(ts) FILTER (WHERE $VALID) - interval '1 s' FROM ledger");
}

# A final row has fired with its figures, and a closed one at all. A closed session may have grown since.
sub _compare_fired
{
	my ($name) = @_;
	my ($rollup, $fire_on) = @{ $FIRING{$name} };
	my $columns = $fire_on eq 'final' ? $COLUMNS : 'window_start, window_end, k';
	my $due = "$rollup r WHERE window_end <= (SELECT ${fire_on}_before FROM wm_rollups WHERE rollup = '$rollup'::regclass)";

	return _compare($name, "SELECT $columns FROM fired WHERE name = '$name'", "SELECT $columns FROM $due")
	  if $fire_on eq 'final' || !$ROLLUPS{$rollup}{gap};
	return <<~"SQL";
		(SELECT '$name lacks ' || r::text FROM $due AND NOT EXISTS (
			SELECT FROM fired f WHERE name = '$name' AND coalesce(f.k, '') = coalesce(r.k, '')
				AND f.window_start < r.window_end AND r.window_start < f.window_end) LIMIT 3)
		SQL
}

# No window that has fired here overlaps another, but for those of hops_hopping.
my $FIRED_TWICE = <<~'SQL';
	(SELECT 'fired twice: ' || f::text
	FROM (SELECT *, lag(window_end) OVER (PARTITION BY name, k ORDER BY window_start) AS previous_end FROM fired) f
	WHERE previous_end > CASE name WHEN 'final_windows' THEN window_end - interval '1 us' ELSE window_start END
	LIMIT 3)
	SQL

# A test of what must hold in any snapshot, also while writers run: live views and dead letters.
sub is_consistent
{
	my ($self, $test) = @_;
	my @queries = (
		_compare_rollups('_live', grep { $ROLLUPS{$_}{stream} ne 'polled' } sort keys %ROLLUPS),
		(map { _compare_letters($_) } qw(events retried changed hops visits)),
		$FIRED_TWICE,
		q{(SELECT 'handled twice, or never written: ' || id
		   FROM (SELECT id FROM handled EXCEPT ALL SELECT id FROM ledger) d LIMIT 3)});

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($self->sql(join ' UNION ALL ', @queries), q{}, $test);
}

# A test that the worker, by itself, brings every result, total and trigger up to the ledger.
sub catches_up
{
	my ($self, $test) = @_;
	my @queries = (
		_compare_rollups(q{}, sort keys %ROLLUPS),
		_compare_rollups('_live', 'polled_tumbling'),
		(map { (_compare_letters($_), _compare_totals($_)) } sort keys %STREAMS),
		(map { _compare_fired($_) } sort keys %FIRING),
		$FIRED_TWICE,
		(map { "(SELECT 'wm_verify finds ' || v::text FROM wm_verify('$_') v LIMIT 3)" } grep { /^changed/ } sort keys %ROLLUPS),
		_compare('handled', 'SELECT id FROM handled', 'SELECT id FROM ledger'),
		_compare(
			'wm_triggers',
			q{SELECT delivered_total FROM wm_triggers WHERE fire_on = 'row'},
			'SELECT (SELECT count(*) FROM ledger) FROM generate_series(1, 2)'));

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return ok($self->{node}->poll_query_until($self->{database}, join(' UNION ALL ', @queries), q{}),
		$test);
}

1;
