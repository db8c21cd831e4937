# tzdata changes under a trigger on local times, while processes with old and new rules both poll.
use strict;
use warnings;

use Installation qw(need_zic);
use Test::More;
use WatermarkTest qw(new_node sql);

need_zic();

my $installation = Installation->new;
my $node = new_node('main', $installation->option);

my $state = q{SELECT delivered_total, to_char(watermark AT TIME ZONE 'UTC', 'HH24:MI') FROM wm_triggers};

$installation->install_zone('Moving', '6 - +06');
$node->start;
sql(<<~'SQL');
	CREATE EXTENSION watermark;
	CREATE TABLE src (ts timestamp PRIMARY KEY);
	CREATE FUNCTION note(r src) RETURNS integer RETURN 1;
	SELECT wm_create_trigger('t', 'src', 'ts', 'note', poll_interval => '0', time_zone => 'Moving');
	INSERT INTO src SELECT generate_series(timestamp '2024-03-05 11:01', '2024-03-05 12:00', '1 minute');
	SQL
my $old = $node->background_psql('postgres');
is($old->query_safe(q{SELECT wm_poll('t')}), 60, 'rows arrive under the old rules');
sql(q{INSERT INTO src VALUES ('2024-03-05 12:01'); SELECT wm_poll('t')});
is(sql($state), '61|06:01', 'at +06');

$installation->install_zone('Moving', "6 - +06 2024 Mar 1 0:00\n5 - +05");
sql(q{INSERT INTO src VALUES ('2024-03-05 11:58:30'), ('2024-03-05 12:02'); SELECT wm_poll('t')});
is(sql($state), '63|07:02', 'a new process takes up +05, and neither repeats nor misses a row');

sql(q{INSERT INTO src VALUES ('2024-03-05 12:03')});
$old->query_safe(q{SELECT wm_poll('t')});
is(sql($state), '64|07:03', 'an old process goes by the new rules too');

$old->quit;
$node->stop;
done_testing();
