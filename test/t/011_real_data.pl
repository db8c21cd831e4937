# Real events, replayed in their order of arrival, give the results of plain SQL.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(start_node data_file sql);

my %columns = (
	phones => 'event_ms bigint, device text, bytes integer, arrival_ms bigint',
	taxi => 'vendor integer, pickup timestamp, dropoff timestamp, zone integer, amount numeric',
	temperature => 'ts timestamp, degrees float8');

plan skip_all => 'the files of real events are absent: set WM_DATA'
  if grep { !data_file("$_.csv") } keys %columns;

my $node = start_node('main', conf => [ 'log_statement = none', 'client_min_messages = warning', 'jit = off' ]);

# Replays the first ROWS of a file into a new stream "events", with a commit and a flush after each
# BATCH. ROLLUPS maps a name to the other arguments of wm_create_rollup.
sub replay
{
	my (%run) = @_;
	my $rollups = join q{}, map { "SELECT wm_create_rollup('$_', $run{rollups}{$_});" } sort keys %{ $run{rollups} };

	return sql(<<~"SQL");
		DROP SCHEMA IF EXISTS run CASCADE;
		CREATE SCHEMA run;
		CREATE TABLE events (LIKE $run{file});
		SELECT wm_create_stream('events', $run{stream}, idle_timeout => '0', flush_interval => '0');
		$rollups
		DO \$\$
		BEGIN
			FOR head IN 1 .. $run{rows} BY $run{batch} LOOP
				INSERT INTO events SELECT * FROM $run{file} WHERE line BETWEEN head AND least(head + $run{batch} - 1, $run{rows});
				PERFORM wm_flush('events');
				COMMIT;
			END LOOP;
		END \$\$;
		SELECT wm_flush('events', force => true);
		SQL
}

sub same_rows
{
	my ($ours, $plain, $test) = @_;

	return is(sql(<<~"SQL"), 't|0', $test);
		WITH ours AS ($ours), plain AS ($plain)
		SELECT EXISTS (TABLE plain), count(*)
		FROM ((TABLE ours EXCEPT ALL TABLE plain) UNION ALL (TABLE plain EXCEPT ALL TABLE ours)) differences
		SQL
}

for my $file (sort keys %columns)
{
	my $names = join ', ', $columns{$file} =~ /(\w+) \w+/g;
	my $path = data_file("$file.csv") =~ s/'/''/gr;

	sql("CREATE TABLE $file (line serial PRIMARY KEY, $columns{$file})");
	sql("\\copy $file ($names) FROM '$path' (FORMAT csv, HEADER)");
}
sql('ANALYZE; ALTER DATABASE postgres SET search_path = run, public');

my %late = ('0' => 148, '100 ms' => 26, '1 s' => 6, '6 s' => 0);
for my $delay (sort keys %late)
{
	replay(
		file => 'phones',
		rows => 9600,
		batch => 1,
		stream => "'event_ms', delay => '$delay'",
		rollups => { seconds => q{'SELECT device, count(*), sum(bytes) FROM events GROUP BY 1', size => '1 s'} });
	is(sql('SELECT events_total, late_total FROM wm_streams'), "9600|$late{$delay}", "phones: late at a delay of $delay");
	same_rows(
		'SELECT window_start, device, count, sum FROM seconds',
		'SELECT to_timestamp(event_ms / 1000), device, count(*), sum(bytes) FROM phones GROUP BY 1, 2',
		'phones: by second');
}

my $taxi = q{'pickup', time_zone => 'America/New_York', delay => '2 hours'};
my $fares = q{'SELECT vendor, count(*) AS trips, sum(amount), max(dropoff - pickup), count(DISTINCT zone) AS zones
	FROM events GROUP BY 1', time_zone => 'America/New_York'};

sub same_fares
{
	my ($unit, $counted, $test) = @_;

	return same_rows("SELECT window_start, vendor, trips, sum, max, zones FROM by_$unit", <<~"SQL", $test);
		SELECT date_trunc('$unit', pickup) AT TIME ZONE 'America/New_York', vendor, count(*), sum(amount),
			max(dropoff - pickup), count(DISTINCT zone)
		FROM events WHERE $counted GROUP BY 1, 2
		SQL
}

replay(
	file => 'taxi',
	rows => 68_211,
	batch => 500,
	stream => "$taxi, allowed_lateness => '20 years'",
	rollups => { map { ("by_$_" => "$fares, size => '1 $_'") } qw(day hour) });
same_fares($_, 'true', "taxi: by New York $_") for qw(day hour);

# Row 25,101 is 18 days ahead. Without max_jump, as many events are too late as with a week of it.
for my $jump ('0', '7 days')
{
	replay(
		file => 'taxi',
		rows => 68_211,
		batch => 682,
		stream => "'pickup', max_jump => '$jump'",
		rollups => { by_day => q{'SELECT count(*) FROM events', size => '1 day'} });
	is(sql('SELECT too_late_total FROM wm_streams'), 3371, "stray: by day, with a max_jump of $jump");
}

replay(
	file => 'taxi',
	rows => 63_887,
	batch => 100,
	stream => "$taxi, allowed_lateness => '1 day', max_jump => '6 hours'",
	rollups => { by_hour => "$fares, size => '1 hour'" });
is(sql('SELECT too_late_total FROM wm_streams'), 59, 'stray: too late by the hour');
same_fares('hour', q{line NOT IN (SELECT (event ->> 'line')::integer FROM wm_dead_letters)}, 'stray: the rest are counted');
sql(q{SELECT wm_refresh('by_hour', '-infinity', 'infinity')});
same_fares('hour', 'true', 'stray: a refresh counts them all');

replay(
	file => 'temperature',
	rows => 7267,
	batch => 25,
	stream => q{'ts'},
	rollups => { spells => q{'SELECT count(*), max(degrees), wm_last(degrees, ts) FROM events', gap => '2 hours'} });
is(sql('SELECT count(*) FROM spells'), 11, 'temperature: ten gaps make eleven sessions');
same_rows('SELECT window_start, window_end, count, max, wm_last FROM spells', <<~'SQL', 'temperature: by session');
	SELECT min(ts)::timestamptz, max(ts)::timestamptz + '2 hours', count(*), max(degrees),
		(array_agg(degrees ORDER BY ts DESC))[1]
	FROM (SELECT *, count(*) FILTER (WHERE pause >= '2 hours') OVER (ORDER BY ts) AS island
		FROM (SELECT *, ts - lag(ts) OVER (ORDER BY ts) AS pause FROM temperature) paused) numbered
	GROUP BY island
	SQL

done_testing();
