# New time zone rules arrive while windows are open. Each event stays in exactly one tumbling window.
#
# Each case has a stream, a rollup and a zone of its own. The zone is at +06 until it is updated.
use strict;
use warnings;

use Installation qw(has_release need_release need_zic);
use Test::More;
use WatermarkTest qw(new_node logs_no_error);

need_zic();

# As Kazakhstan did: at midnight, the clocks go back to 23:00 on 29 February.
my $BACK = "6 - +06 2024 Mar 1 0:00\n5 - +05";
my $FORWARD = "6 - +06 2024 Feb 20 2:00\n7 - +07";
my $MONTHLY = q{size => '1 month'};
my $DAILY = q{size => '1 day'};

my $LONGER_FEBRUARY = "01-31 18:00|02-29 19:00|4146\n02-29 19:00|03-31 19:00|30";

my $installation = Installation->new;
my $node = new_node('main', $installation->option, conf => [ 'log_statement = none', 'jit = off' ]);
my $database;

sub query
{
	my ($sql) = @_;

	return $node->safe_psql($database, $sql);
}

sub use_new_database
{
	($database) = @_;
	$node->safe_psql('postgres', "CREATE DATABASE $database");
	query(<<~'SQL');
		CREATE EXTENSION watermark;

		-- An event every 10 minutes of [since, until), each at its time by the clock. Each "batch" of
		-- them is one transaction, which a flush follows unless "flushes" is false.
		CREATE PROCEDURE feed(stream regclass, since timestamptz, until timestamptz, batch interval = '1 day',
			flushes boolean = true)
		LANGUAGE plpgsql AS $$
		DECLARE
			newest timestamptz;
		BEGIN
			WHILE since < until LOOP
				newest = least(since + batch, until) - interval '10 min';
				PERFORM set_config('watermark.fixed_clock', newest::text, false);
				EXECUTE format('INSERT INTO %s SELECT generate_series($1, $2, ''10 min'')', stream) USING since, newest;
				COMMIT;
				IF flushes THEN
					PERFORM wm_flush(stream);
					COMMIT;
				END IF;
				since = newest + '10 min';
			END LOOP;
		END$$;
		SQL
	return;
}

# The stream NAME and its rollup NAME_r, with events from 1 February until UNTIL.
sub begin_case
{
	my ($name, $windows, $until, $lateness) = @_;

	$lateness //= '10 min';
	$installation->install_zone("Test/$name", '6 - +06');
	query(<<~"SQL");
		SET watermark.fixed_clock = '2024-02-01';
		CREATE TABLE $name (ts timestamptz);
		SELECT wm_create_stream('$name', 'ts', allowed_lateness => '$lateness', idle_timeout => '0',
			flush_interval => '0');
		SELECT wm_create_rollup('${name}_r', 'SELECT count(*) AS n, min(ts) AS first, max(ts) AS last FROM $name',
			$windows, time_zone => 'Test/$name');
		CALL feed('$name', '2024-02-01', '$until');
		SQL
	return;
}

# The rest of February, with a flush after each event around its old and new ends.
sub finish_february
{
	my ($name) = @_;

	query(<<~"SQL");
		SELECT max(ts) + '10 min' AS since FROM $name \\gset
		CALL feed('$name', :'since', '2024-02-29 16:00');
		CALL feed('$name', '2024-02-29 16:00', '2024-03-01', '10 min');
		SQL
	return;
}

# SQL that sets the clock to the stream's newest event, and prints nothing.
sub at_newest
{
	my ($name) = @_;

	return "SELECT set_config('watermark.fixed_clock', max(ts)::text, false) FROM $name \\gset\n";
}

sub publish
{
	my ($name) = @_;

	return query(at_newest($name) . "SELECT wm_flush('$name', force => true)");
}

sub windows_of
{
	my ($relation, $condition) = @_;

	return query("SELECT to_char(window_start, 'MM-DD HH24:MI'), to_char(window_end, 'MM-DD HH24:MI'), n
		FROM $relation WHERE " . ($condition // 'true') . ' ORDER BY window_start, window_end');
}

# A query for the rows that do not hold just the events within their bounds.
sub miscounted
{
	my ($name, $relation) = @_;

	return <<~"SQL";
		SELECT 'not the events within its bounds: ' || r::text FROM $relation r
		WHERE (n, first, last) IS DISTINCT FROM
			(SELECT (count(*), min(ts), max(ts)) FROM $name WHERE ts >= window_start AND ts < window_end);
		SQL
}

sub tiles
{
	my ($name, $relation, $test) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(query(at_newest($name) . miscounted($name, $relation) . <<~"SQL"), q{}, $test);
		SELECT format('%s overlaps %s', a, b) FROM $relation a, $relation b
		WHERE (a.window_start, a.window_end) < (b.window_start, b.window_end) AND a.window_end > b.window_start;
		SELECT format('%s of %s events are counted', counted, sent)
		FROM (SELECT sum(n) FROM $relation) r (counted), (SELECT count(*) FROM $name) e (sent)
		WHERE counted IS DISTINCT FROM sent;
		SELECT count(*) || ' dead letters' FROM wm_dead_letters WHERE stream = '$name'::regclass HAVING count(*) > 0;
		SQL
}

sub ends_tiled
{
	my ($name) = @_;

	tiles($name, "${name}_r_live", 'the live view has each event in exactly one window');
	publish($name);
	tiles($name, "${name}_r", 'and so has the result table');
	return;
}

$installation->install_release if has_release();
$node->start;

subtest 'state that release 0.1.0 made' => sub {
	need_release();
	use_new_database('released');
	begin_case($_, $MONTHLY, '2024-02-15') for qw(outdated together afterwards);
	query(q{CALL feed('together', '2024-02-15', '2024-02-16', flushes => false)});

	$installation->install_present;
	$installation->install_zone("Test/$_", $BACK) for qw(outdated together);
	$node->restart;
	note 'new rules with the new library, and the month ends before ALTER EXTENSION';
	finish_february('outdated');
	ends_tiled('outdated');

	query('SET client_min_messages = warning; ALTER EXTENSION watermark UPDATE');
	$installation->install_zone('Test/afterwards', $BACK);
	for my $name (qw(together afterwards))
	{
		finish_february($name);
		ends_tiled($name);
		is(windows_of("${name}_r"), $LONGER_FEBRUARY, "new rules and a new version, $name");
	}
};

$installation->install_present;
$node->restart;
use_new_database('present');

subtest 'an announced change lengthens the open month' => sub {
	begin_case('longer', $MONTHLY, '2024-02-15');
	$installation->install_zone('Test/longer', $BACK);
	tiles('longer', 'longer_r_live', 'the live view, before any flush');
	finish_february('longer');
	is(windows_of('longer_r'), '01-31 18:00|02-29 19:00|4146', 'February is published whole');
	ends_tiled('longer');
};

subtest 'one shortens it, and the server restarts' => sub {
	begin_case('shorter', $MONTHLY, '2024-02-15');
	$installation->install_zone('Test/shorter', $FORWARD);
	$node->restart;
	finish_february('shorter');
	ends_tiled('shorter');
	is(windows_of('shorter_r'), "01-31 18:00|02-29 17:00|4134\n02-29 17:00|03-31 17:00|42", 'the new bounds');
};

subtest 'bulk ingest after the change, before any flush' => sub {
	begin_case('bulk', $MONTHLY, '2024-02-10');
	query(q{CALL feed('bulk', '2024-02-10', '2024-02-15', flushes => false)});
	$installation->install_zone('Test/bulk', $BACK);
	query(q{CALL feed('bulk', '2024-02-15', '2024-03-01', '1 month', flushes => false)});
	ends_tiled('bulk');
	is(windows_of('bulk_r'), $LONGER_FEBRUARY, 'the new bounds');
};

for my $case ([ 'forced_back', $BACK ], [ 'forced_forward', $FORWARD ])
{
	my ($name, $rules) = @{$case};

	subtest "the open month was published by force: $name" => sub {
		begin_case($name, $MONTHLY, '2024-02-15');
		publish($name);
		$installation->install_zone("Test/$name", $rules);
		tiles($name, "${name}_r_live", 'the live view, before any flush');
		finish_february($name);
		ends_tiled($name);
	};
}

subtest 'a connection that has read the old rules goes on writing and flushing' => sub {
	my $veteran = $node->background_psql($database);

	begin_case('mixed', $MONTHLY, '2024-02-14');
	$veteran->query_safe(q{CALL feed('mixed', '2024-02-14', '2024-02-15')});
	$installation->install_zone('Test/mixed', $BACK);
	query(q{CALL feed('mixed', '2024-02-15', '2024-02-29 17:30')});
	$veteran->query_safe(q{CALL feed('mixed', '2024-02-29 17:30', '2024-02-29 18:30', '10 min')});
	query(q{CALL feed('mixed', '2024-02-29 18:30', '2024-02-29 19:30', '10 min')});
	$veteran->query_safe(q{CALL feed('mixed', '2024-02-29 19:30', '2024-03-01')});
	$veteran->quit;
	ends_tiled('mixed');
};

for my $case ([ 'late_back', $BACK, '19:00' ], [ 'late_forward', $FORWARD, '17:00' ])
{
	my ($name, $rules, $midnight) = @{$case};

	subtest "a change is installed days after it took effect: $name" => sub {
		my $bounds = 'SELECT window_start, window_end FROM %s ORDER BY 1 LIMIT 33';

		begin_case($name, $DAILY, '2024-03-05 06:00', '7 days');
		my $before = query(sprintf $bounds, "${name}_r_live");
		$installation->install_zone("Test/$name", $rules);
		tiles($name, "${name}_r_live", 'the live view, before any flush');

		# Late events, in the hours that the two sets of rules give to different days.
		query(at_newest($name) . <<~"SQL");
			INSERT INTO $name VALUES ('2024-03-02 17:35'), ('2024-03-02 18:35'), ('2024-03-04 17:35'), ('2024-03-04 18:35');
			CALL feed('$name', '2024-03-05 06:00', '2024-03-09', '1 hour');
			SQL
		ends_tiled($name);
		is(query(sprintf $bounds, "${name}_r"), $before, 'the 33 windows that had ended keep their bounds');
		is(windows_of("${name}_r", q{window_start::date = '2024-03-07'}),
			"03-07 $midnight|03-08 $midnight|144", 'later ones follow the new rules');
	};
}

subtest 'hopping windows' => sub {
	begin_case('months', q{size => '2 months', slide => '1 month'}, '2024-02-15');
	$installation->install_zone('Test/months', $BACK);
	finish_february('months');
	publish('months');
	is( windows_of('months_r'),
		"12-31 18:00|02-29 19:00|4146\n01-31 18:00|03-31 19:00|4176\n02-29 19:00|04-30 19:00|30",
		'an announced change moves the ends of the open ones');

	begin_case('days', q{size => '3 days', slide => '1 day'}, '2024-03-05 06:00');
	$installation->install_zone('Test/days', $BACK);
	query(q{CALL feed('days', '2024-03-05 06:00', '2024-03-12', '1 hour')});
	publish('days');
	is(query(miscounted('days', 'days_r')), q{}, 'after a late one, each has just the events within its bounds');
	is(query(<<~'SQL'), 't|t', 'no two have one start, and each event is in at least three');
		SELECT (SELECT count(*) = count(DISTINCT window_start) FROM days_r),
			bool_and((SELECT count(*) >= 3 FROM days_r WHERE ts >= window_start AND ts < window_end))
		FROM days
		SQL
	is(windows_of('days_r', q{window_start::date = '2024-03-08'}),
		'03-08 19:00|03-11 19:00|432', 'later ones follow the new rules');
};

# NAME_s, on NAME_r. Both publish their open windows.
sub stack
{
	my ($name, $windows) = @_;

	query(at_newest($name) . <<~"SQL");
		SELECT wm_alter_stream('$name', max_lag => '1 hour'), wm_alter_rollup('${name}_r', publish_every => '5 min');
		SELECT wm_create_rollup('${name}_s', 'SELECT sum(n)::bigint AS n, min(first) AS first, max(last) AS last FROM ${name}_r',
			$windows, time_zone => 'Test/$name', publish_every => '5 min');
		SQL
	return;
}

for my $case ([ 'stack_back', $BACK, $LONGER_FEBRUARY, '03-31 19:00' ],
	[ 'stack_forward', $FORWARD, "01-31 18:00|02-29 17:00|4134\n02-29 17:00|03-31 17:00|42", '03-31 17:00' ])
{
	my ($name, $rules, $months, $end) = @{$case};

	subtest "months that are stacked on days: $name" => sub {
		my $closed = "SELECT closed_before >= '2024-$end' FROM wm_rollups WHERE rollup = '${name}_s'::regclass";

		begin_case($name, $DAILY, '2024-02-15');
		stack($name, $MONTHLY);
		$installation->install_zone("Test/$name", $rules);
		tiles($name, "${name}_s_live", 'the live view, before any flush');
		finish_february($name);
		tiles($name, "${name}_s", 'publish_every keeps the table whole');
		is(windows_of("${name}_s"), $months, 'the new bounds');
		is(query("SET watermark.fixed_clock = '2024-$end'; SELECT wm_flush('$name') \\gset\n$closed"),
			'f', 'March is open at its end');
		is(query("SET watermark.fixed_clock = '2024-03-31 20:00'; SELECT wm_flush('$name') \\gset\n$closed"),
			't', 'and max_lag then closes it');
	};
}

subtest 'days that are stacked on hours, and a change that is installed late' => sub {
	begin_case('hours', q{size => '1 hour'}, '2024-03-05 06:00', '7 days');
	stack('hours', $DAILY);
	$installation->install_zone('Test/hours', $BACK);
	query(at_newest('hours') . q{INSERT INTO hours VALUES ('2024-03-02 18:35'), ('2024-03-04 18:35')});
	tiles('hours', 'hours_s_live', 'the live view, before any flush');
	query(q{CALL feed('hours', '2024-03-05 06:00', '2024-03-09', '6 hours')});
	tiles('hours', 'hours_s', 'the table');
	is(windows_of('hours_s', q{window_start::date = '2024-03-07'}), '03-07 19:00|03-08 19:00|144', 'later days follow the new rules');
};

logs_no_error($node, 'nothing went wrong');

done_testing();
