# A stack is kept by the worker, and carries on after a dump and restore.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(start_node logs_no_error);

my $node = start_node('main');

# The dropped column renumbers those of "minute" in a restore.
$node->safe_psql('postgres', <<'SQL');
CREATE TABLE e (ts timestamptz, k text, x integer);
SELECT wm_create_stream('e', 'ts', delay => '0', allowed_lateness => '0', idle_timeout => '0', flush_interval => '50 ms');
SELECT wm_create_rollup('minute', 'SELECT max(x) AS gone, k FROM e GROUP BY k', size => '1 minute', retention => '45 minutes');
SELECT wm_alter_rollup('minute', query => 'SELECT k, sum(x) AS x, wm_sketch_agg(x) AS s FROM e GROUP BY k');
SELECT wm_create_rollup('hour', 'SELECT k, sum(x) AS x, wm_sketch_merge(s) AS s FROM minute GROUP BY k', size => '1 hour');
SELECT wm_create_rollup('day', 'SELECT sum(x) AS x, wm_sketch_percentile(wm_sketch_merge(s), 1) AS top FROM hour', size => '1 day');
INSERT INTO e VALUES ('2020-01-01 00:00Z', 'a', 1), ('2020-01-01 00:50Z', 'a', 2), ('2020-01-01 01:10Z', 'b', 4),
	('2020-01-01 01:20Z', 'b', 8);
SQL
ok($node->poll_query_until('postgres', 'SELECT (SELECT sum(x) FROM hour) = 3 AND (SELECT sum(x) FROM minute) = 6'),
	'the worker publishes the hour, and then applies retention beneath it');
$node->safe_psql('postgres', <<'SQL');
SELECT wm_alter_stream('e', flush_interval => '0');
INSERT INTO e VALUES ('2020-01-01 01:30Z', 'a', 16);
SQL

my $file = $node->basedir . '/dump';
system_or_bail('pg_dump', '-Fc', '-f', $file, '-d', $node->connstr('postgres'));
$node->safe_psql('postgres', 'CREATE DATABASE restored');
system_or_bail('pg_restore', '-j', '2', '-d', $node->connstr('restored'), $file);

is($node->safe_psql('restored', 'SELECT x, top FROM day_live'), '31|16', 'the restored live view has every level');
$node->safe_psql('restored', <<'SQL');
UPDATE minute SET x = x + 32 WHERE k = 'b';
SELECT wm_advance('e', '2020-01-02 00:00Z');
SQL
is($node->safe_psql('restored', 'SELECT x, top FROM day'), '63|16', 'and the stack goes on following');
is($node->safe_psql('restored', q{SELECT problem FROM wm_verify('day') UNION SELECT problem FROM wm_verify('hour')}),
	'unverifiable', 'an hour that has lost its minutes is known as such');

logs_no_error($node, 'nothing failed');
done_testing();
