# A stream that has moved is served by the worker, and survives a crash and a restore. The move
# waits for a prepared writer, and can itself be prepared.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(start_node logs_no_error);
use WorkerTest qw(stream_sql eventually is_served);

my $node = start_node('main');
my $move = q{SELECT wm_move_stream('e', 'whole')};

$node->safe_psql('postgres', stream_sql('e'));
is_served($node, 'postgres', 'e', 'the worker serves the first table');

$node->safe_psql('postgres', <<'SQL');
CREATE TABLE whole (gone int, v integer, ts timestamptz) PARTITION BY RANGE (ts);
ALTER TABLE whole DROP gone;
BEGIN;
INSERT INTO e VALUES ('2020-01-01', 100);
PREPARE TRANSACTION 'writer';
SQL
my (undef, undef, $error) = $node->psql('postgres', "SET lock_timeout = '10ms'; $move");
like($error, qr/lock timeout/, 'the move waits for a prepared writer');

$node->safe_psql('postgres', <<"SQL");
COMMIT PREPARED 'writer';
BEGIN;
$move;
ALTER TABLE whole ATTACH PARTITION e DEFAULT;
INSERT INTO whole VALUES (1000, '2020-01-01');
PREPARE TRANSACTION 'move';
SQL
$node->stop('immediate');
$node->start;
$node->safe_psql('postgres', q{COMMIT PREPARED 'move'});
eventually(
	$node, 'postgres',
	q{SELECT total = 1100 FROM e_10s WHERE window_start = '2020-01-01'},
	'after a crash, the events from before and after the move are published');

# While the worker is running. A restore then changes the columns' numbers once more.
$node->safe_psql('postgres', <<'SQL');
CREATE TABLE next (gone int, moment timestamptz, amount integer);
ALTER TABLE next DROP gone;
ALTER TABLE whole RENAME ts TO moment;
ALTER TABLE whole RENAME v TO amount;
BEGIN;
INSERT INTO next SELECT moment, amount FROM whole;
SELECT wm_move_stream('whole', 'next');
DROP TABLE whole;
ALTER TABLE next RENAME TO e;
COMMIT;
ALTER TABLE e RENAME amount TO v;
SQL
is_served($node, 'postgres', 'e', 'the worker follows a swap');

my $file = $node->basedir . '/dump.sql';
system_or_bail('pg_dump', '-f', $file, '-d', $node->connstr('postgres'));
$node->safe_psql('postgres', 'CREATE DATABASE restored');
$node->safe_psql('restored', slurp_file($file));
is_served($node, 'restored', 'e', 'it serves the restored stream');
is( $node->safe_psql(
		'restored', q{SELECT sum(total), (SELECT count(*) FROM wm_verify('e_10s')) FROM e_10s_live}),
	'1118|0',
	'each row has counted once');

logs_no_error($node, 'nothing else failed', qr/lock timeout/);
done_testing();
