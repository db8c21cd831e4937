# A database with some of every kind of stored state, whose right contents plain SQL can tell.
#
#   events   has a rollup for each kind of window and key, each with every kind of aggregate state.
#            The table "sent" has a copy of its events, stored or not.
#   picky    has a dead letter of each kind that a stream makes
#   jobs     is followed by a trigger whose handler fails on the ids in "refused"
#   ticks    is flushed by the worker, which also polls "feed"; the others are served by hand
package Variety;

use strict;
use warnings;

use Test::More;
use TriggerTest qw(follow_sql exact_sql feed_sql fed_sql);
use WorkerTest qw(stream_sql eventually is_served);

my $AGGREGATES = <<~'SQL';
	count(*) AS n, count(v) FILTER (WHERE flag) AS flagged, sum(v) AS total, avg(v) AS mean,
	min(v) AS least, max(ts) AS newest, sum(v::float8) AS float_total, sum(price) AS revenue,
	round(var_pop(v::float8)::numeric, 3) AS spread, sum(v * interval '1 s') AS duration,
	bool_and(flag) AS all_flagged, bool_or(flag) AS any_flagged, bit_or(v) AS bits,
	min(word) AS first_word, max(price) AS top_price, max(colour) AS top_colour,
	round(stddev(price), 6) AS price_spread, count(DISTINCT v % 7) AS kinds,
	count(DISTINCT name) AS names, count(DISTINCT size) AS sizes,
	wm_first(word, ts) AS opening, wm_last(v, ts) AS closing, wm_increase(v, ts) AS growth,
	wm_percentile(v, 0.9) AS p90
	SQL

# The windows that begin each EVERY on the clock of ZONE, and last LENGTH. 1 January is a Monday.
sub _grid
{
	my ($every, $length, $zone, $shift) = @_;

	$zone //= 'UTC';
	$shift //= '0';
	return "SELECT s AT TIME ZONE '$zone', (s + '$length') AT TIME ZONE '$zone'
		FROM generate_series(timestamp '2024-01-01' + '$shift', '2024-05-01', '$every') s";
}

# For each rollup of "events": its keys, its settings, and its windows or its gap.
my %ROLLUPS = (
	daily => [ 'word', q{size => '1 day'}, _grid('1 day', '1 day') ],
	local_days => [
		'size', q{size => '1 day', time_zone => 'America/New_York'},
		_grid('1 day', '1 day', 'America/New_York')
	],
	weekly => [ 'colour, flag', q{size => '1 week', shift => '6 hours'}, _grid('1 week', '1 week', 'UTC', '6 h') ],
	monthly => [
		'name', q{size => '1 month', time_zone => 'Europe/Berlin'}, _grid('1 month', '1 month', 'Europe/Berlin')
	],
	hopping => [ 'size', q{size => '60 hours', slide => '1 day'}, _grid('1 day', '60 hours') ],
	local_hopping => [
		'name', q{size => '2 months', slide => '1 month', time_zone => 'Europe/Berlin'},
		_grid('1 month', '2 months', 'Europe/Berlin')
	],
	cumulative => [
		'colour', q{size => '1 week', step => '1 day'},
		join ' UNION ALL ', map { _grid('1 week', "$_ days") } 1 .. 7
	],
	map { ("${_}_sessions" => [ $_, q{gap => '1 day'} ]) } qw(word size name colour));

my $EVENTS = <<~'SQL';
	CREATE EXTENSION citext;
	CREATE TYPE colour AS ENUM ('red', 'green', 'blue');
	CREATE TABLE events (ts timestamptz, sender text, word text, size numeric, name citext, colour colour,
		v integer, price numeric, flag boolean);
	CREATE TABLE sent (LIKE events);
	SELECT wm_create_stream('events', 'ts', allowed_lateness => '1 year', idle_timeout => '0',
		flush_interval => '0', source_column => 'sender');

	CREATE SEQUENCE draws;
	CREATE FUNCTION draw(n integer) RETURNS integer RETURN abs(hashint8(nextval('draws')) % n);

	-- Events from 25 February on. Each call reaches a little further, past two changes of the clocks,
	-- and adds to the windows of the earlier ones. Equal keys are spelt in several ways.
	CREATE PROCEDURE send() LANGUAGE plpgsql AS $$
	DECLARE
		hours integer = 24 * 30 + (SELECT count(*) FROM sent);
		batch events[] = ARRAY(
			SELECT (timestamptz '2024-02-25' + draw(hours * 60) * interval '1 minute', 's' || draw(3),
				nullif('w' || draw(4), 'w0'), round(draw(3)::numeric, draw(3)),
				(ARRAY['ann', 'Ann', 'ANN', 'bob', 'Bob'])[1 + draw(5)], (enum_range(NULL::colour))[draw(4)],
				nullif(draw(100), 0), draw(10000) * 0.01, draw(4) > 0)::events
			FROM generate_series(1, 40));
	BEGIN
		INSERT INTO sent SELECT * FROM unnest(batch);
		INSERT INTO events SELECT * FROM unnest(batch[1:10]);
		PERFORM wm_ingest(batch[i]) FROM generate_series(11, 20) i;
		PERFORM wm_ingest_agg(batch[i]) FROM generate_series(21, 30) i;
		PERFORM wm_ingest_json('events', to_jsonb(batch[31:]));
	END$$;
	SQL

my $PICKY = <<~'SQL';
	SET client_min_messages = warning;
	CREATE TABLE picky (ts timestamptz, key text, v integer);
	SELECT wm_create_stream('picky', 'ts', delay => '0', allowed_lateness => '1 day', idle_timeout => '0',
		flush_interval => '0');
	SELECT wm_create_rollup('shares', 'SELECT key, count(*) AS n, 100 / sum(v) AS share FROM picky GROUP BY key',
		size => '1 day');
	INSERT INTO picky VALUES ('2024-01-01', 'final', 1), ('2024-01-09', 'zero', 5), ('2024-01-09', 'zero', -5),
		('2024-01-10', 'open', 2);
	SELECT wm_flush('picky') FROM generate_series(1, 3);
	INSERT INTO picky VALUES ('2024-01-01', 'final', 1), ('2200-01-01', 'ahead', 4), (NULL, 'timeless', 1);
	SELECT wm_flush('picky');
	SQL

# All jobs lie within the lookback, so only the delivered identities keep them from coming again.
my $JOBS = <<~'SQL';
	CREATE TABLE jobs (id serial PRIMARY KEY, ts timestamptz DEFAULT '2024-05-01');
	CREATE TABLE refused (id integer);
	CREATE TABLE done (id integer);
	CREATE FUNCTION do_job(job jobs) RETURNS void LANGUAGE plpgsql AS $$
	BEGIN
		IF job.id IN (TABLE refused) THEN
			RAISE 'job % is refused', job.id;
		END IF;
		INSERT INTO done VALUES (job.id);
	END$$;
	SELECT wm_create_trigger('jobs', 'jobs', 'ts', 'do_job', poll_interval => '0');
	SQL

# The variety in a database of a node, which may be a copy of another's.
sub new
{
	my ($class, $node, $database) = @_;

	return bless { node => $node, database => $database }, $class;
}

sub sql
{
	my ($self, $query) = @_;

	return $self->{node}->safe_psql($self->{database}, $query);
}

# The SQL for a rollup, and for the view NAME_plain of the rows that it should have.
sub _rollup_sql
{
	my ($name) = @_;
	my ($keys, $settings, $windows) = @{ $ROLLUPS{$name} };
	my $plain = $windows ? <<~"WINDOWS" : <<~"SESSIONS";
		SELECT window_start, window_end, $keys, $AGGREGATES
		FROM ($windows) w (window_start, window_end) JOIN sent ON ts >= window_start AND ts < window_end
		GROUP BY window_start, window_end, $keys
		WINDOWS
		SELECT min(ts) AS window_start, max(ts) + '1 day' AS window_end, $keys, $AGGREGATES
		FROM (SELECT *, count(*) FILTER (WHERE opens) OVER (PARTITION BY $keys ORDER BY ts) AS session
			FROM (SELECT *, ts >= lag(ts) OVER (PARTITION BY $keys ORDER BY ts) + '1 day' AS opens
				FROM sent) marked) numbered
		GROUP BY $keys, session
		SESSIONS

	return "SELECT wm_create_rollup('$name', \$\$SELECT $keys, $AGGREGATES FROM events GROUP BY $keys\$\$, $settings);
		CREATE VIEW ${name}_plain AS $plain;";
}

# Leaves published, revised and unpublished windows, and events that no flush has taken in. Job 2 is
# a dead letter, and jobs 10 and 11 are set aside.
sub create
{
	my ($self) = @_;

	$self->sql(
		join "\n", $EVENTS, (map { _rollup_sql($_) } sort keys %ROLLUPS), $PICKY, $JOBS, stream_sql('ticks'),
		'CREATE TABLE feed (id serial PRIMARY KEY, ts timestamptz DEFAULT now(), key integer);',
		follow_sql('feed', q{poll_interval => '50 ms'}), feed_sql('feed', 'key', q{poll_interval => '50 ms'}), <<~'SQL');
		CALL send();
		SELECT wm_flush('events', force => true);
		CALL send();
		SELECT wm_flush('events');
		CALL send();
		INSERT INTO refused VALUES (2), (10), (11);
		SQL
	$self->poll for 1 .. 4;
	return $self;
}

my $polls = 0;

# Adds three jobs and polls, at a time by which every backoff has passed.
sub poll
{
	my ($self) = @_;

	$polls++;
	$self->sql(<<~"SQL");
		SET client_min_messages = error;
		SELECT set_config('watermark.fixed_clock', (timestamptz '2024-06-01' + $polls * interval '2 min')::text, false);
		INSERT INTO jobs SELECT FROM generate_series(1, 3);
		SELECT wm_poll('jobs') FROM generate_series(1, 2);
		SQL
	return;
}

# A query for up to three rows that only one of two queries has, as often.
sub _compare
{
	my ($what, $actual, $expected) = @_;

	return <<~"SQL";
		WITH a AS ($actual), e AS ($expected)
		SELECT '$what has ' || d::text FROM (TABLE a EXCEPT ALL TABLE e) d UNION ALL
		SELECT '$what lacks ' || d::text FROM (TABLE e EXCEPT ALL TABLE a) d LIMIT 3;
		SQL
}

sub _compare_rollup
{
	my ($name, $suffix) = @_;
	my $columns = join ', ', 'window_start', 'window_end', $ROLLUPS{$name}[0], $AGGREGATES =~ /\bAS (\w+)/g;

	return _compare("$name$suffix", "SELECT $columns FROM $name$suffix", "TABLE ${name}_plain");
}

sub _agree
{
	my ($self, $test, @queries) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 2;
	return is($self->sql(join q{}, @queries), q{}, $test);
}

# A test, which writes nothing, that the live views equal plain SQL.
sub reads_right
{
	my ($self, $test) = @_;

	return $self->_agree($test, map { _compare_rollup($_, '_live') } sort keys %ROLLUPS);
}

# The same for the result tables, totals and sources, which takes a forced flush before it.
sub has_published
{
	my ($self, $test) = @_;

	return $self->_agree(
		$test,
		(map { _compare_rollup($_, q{}) } sort keys %ROLLUPS),
		_compare(
			'wm_streams',
			q{SELECT events_total, on_time_total + late_total FROM wm_streams WHERE stream = 'events'::regclass},
			'SELECT count(*), count(*) FROM sent'),
		_compare(
			'wm_sources',
			q{SELECT source, watermark FROM wm_sources WHERE stream = 'events'::regclass},
			q{SELECT sender, max(ts) - interval '5 s' FROM sent GROUP BY sender}));
}

# A test that each job was done once, but for those that the handler refuses.
sub has_delivered
{
	my ($self, $test) = @_;

	return $self->_agree(
		$test,
		_compare('done', 'TABLE done', 'SELECT id FROM jobs EXCEPT TABLE refused'),
		_compare(
			'wm_triggers', q{SELECT delivered_total FROM wm_triggers WHERE trigger_name = 'jobs'},
			'SELECT count(*) FROM done'));
}

# Tests that the worker flushes and polls.
sub is_worked_on
{
	my ($self) = @_;
	my @where = @{$self}{qw(node database)};

	$self->sql('INSERT INTO feed (key) SELECT i % 3 FROM generate_series(1, 10) i');
	is_served(@where, 'ticks', 'the worker flushes');
	eventually(@where, exact_sql('feed'), 'the worker hands each row to a handler once');
	eventually(@where, fed_sql('feed', 'key'), 'and to a stream');
	return;
}

# Tests of a round of ordinary work. It ends with events that no flush has taken in.
sub carries_on
{
	my ($self) = @_;

	$self->sql(q{CALL send(); SELECT wm_flush('events'); CALL send()});
	$self->reads_right('live views merge new events with the old state');
	$self->sql(q{SELECT wm_flush('events', force => true)});
	$self->has_published('results, totals and sources equal plain SQL');
	$self->poll;
	$self->has_delivered('a poll delivers the new rows, and no old one');
	$self->is_worked_on;
	$self->sql('CALL send()');
	return;
}

# Tests that each dead letter and row set aside can still be mended, if its kind can.
sub mends_letters
{
	my ($self) = @_;

	$self->sql('DELETE FROM refused; SELECT wm_redrive()');
	$self->poll;
	$self->has_delivered('the rows on which the handler failed are delivered, once');
	$self->sql(<<~'SQL');
		INSERT INTO picky VALUES ('2024-01-09', 'zero', 10);
		SELECT wm_flush('picky');
		SELECT wm_alter_stream('picky', max_skew => '200 years');
		SELECT wm_redrive();
		SELECT wm_flush('picky', force => true);
		SQL
	is( $self->sql('SELECT key, n, share FROM shares ORDER BY window_start'),
		"final|1|100\nzero|3|10\nopen|1|50\nahead|1|25",
		'the withheld result and the future event are counted, and the final window is as it was');
	is($self->sql('SELECT reason FROM wm_dead_letters ORDER BY 1'), "invalid\ntoo_late", 'the other letters stay');
	return;
}

1;
