# What fails in one group or one rollup holds up no other.
use strict;
use warnings;

use Test::More;
use WatermarkTest qw(start_node sql soon);
use WorkerTest    qw(stream_sql is_served);

my $node = start_node('main', conf => ['max_wal_size = 4GB']);

sql(stream_sql('events') . <<~'SQL');
	SELECT wm_alter_stream('events', allowed_lateness => '0');
	SELECT wm_create_rollup('checked', 'SELECT count(*) AS n FROM events', size => '10 seconds');
	CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'not now'; END$$;
	CREATE TRIGGER refuse BEFORE INSERT ON checked FOR EACH ROW EXECUTE FUNCTION refuse();
	SQL
is_served($node, 'postgres', 'events', "window $_ is published beside a rollup whose trigger fails") for 1 .. 2;
soon(
	q{SELECT status = 'failing' AND status_detail ~ '"checked" failed: not now' FROM wm_streams},
	'the status names that rollup');
sql('DROP TRIGGER refuse ON checked');
soon(
	q{SELECT status <> 'failing' AND (SELECT count(*) FROM checked WHERE n = 3) = 2 FROM wm_streams},
	'it catches up once mended, with no lateness allowed');

sql('DROP INDEX checked_window_start_window_end_idx');
is_served($node, 'postgres', 'events', 'a window is published beside a rollup that has lost its index');
sql(q{SELECT wm_alter_rollup('checked')});
soon(q{SELECT status <> 'failing' AND (SELECT count(*) FROM checked WHERE n = 3) = 3 FROM wm_streams},
	'which catches up once it has one again');

# The four values together are more than PostgreSQL can hold in one piece.
sql(<<~'SQL');
	CREATE TABLE texts (ts timestamptz, k text, body text);
	SELECT wm_create_stream('texts', 'ts', flush_interval => '0');
	SELECT wm_create_rollup('kinds', 'SELECT k, count(DISTINCT body) AS n FROM texts GROUP BY k', size => '1 day');
	SELECT wm_create_rollup('rows', 'SELECT count(*) AS n FROM texts', size => '1 day');
	SELECT wm_ingest('texts', '2024-01-01', 'small', 'x');
	SQL
sql("SELECT wm_ingest('texts', '2024-01-01', 'huge', repeat(repeat('$_', 1000), 270000))") for 'a' .. 'd';
sql(q{SELECT wm_flush('texts', force => true)});
is(sql('SELECT k, n FROM kinds UNION ALL SELECT NULL, n FROM rows'), "small|1\n|5", 'a huge group stops no other');
is( sql(q{SELECT reason, event ->> 'k', detail FROM wm_dead_letters WHERE stream = 'texts'::regclass}),
	'result_error|huge|the state of an aggregate has grown beyond 512 MB',
	'and is set aside');
sql(q{SELECT wm_ingest('texts', '2024-01-01', 'huge', 'x'); SELECT wm_flush('texts', force => true)});
is(sql('SELECT k FROM kinds_live'), 'small', 'a later event does not publish what is left of it');

done_testing();
