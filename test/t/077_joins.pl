# Rollups with joins, HAVING, sketches, rankings and kept input carry on after a dump and restore, which
# renumbers the joined table's columns and an enum's labels, and loads rows in any order.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(start_node logs_no_error);

my $node = start_node('main');

$node->safe_psql('postgres', <<'SQL');
CREATE TABLE sale (ts timestamptz, item integer, amount integer);
CREATE TABLE stock (gone integer, item bigint PRIMARY KEY, cost integer, shop varchar(9));
CREATE TABLE shop (name text UNIQUE, city text);
INSERT INTO stock VALUES (0, 1, 10, 'a'), (0, 2, 1, 'b');
INSERT INTO shop VALUES ('a', 'Oslo');
SELECT wm_create_stream('sale', 'ts', flush_interval => '0');
SELECT wm_create_rollup('r', $$SELECT city, sum(amount * cost) AS total
	FROM sale JOIN stock USING (item) LEFT JOIN shop ON name = shop
	GROUP BY city HAVING max(cost) > 1 OR count(*) > 1$$, size => '1 hour');
INSERT INTO sale VALUES ('2020-01-01', 1, 1), ('2020-01-01', 2, 1), ('2020-01-01', 3, 1);
SELECT wm_flush('sale', force => true);
ALTER TABLE stock DROP gone;
ALTER TABLE stock RENAME cost TO price;
ALTER TABLE stock RENAME TO article;
UPDATE article SET price = 20 WHERE item = 1;

CREATE TYPE mood AS ENUM ('low', 'high');
CREATE TYPE pair AS (m mood, n integer);
CREATE TABLE sample (ts timestamptz, m mood, x integer);
SELECT wm_create_stream('sample', 'ts', flush_interval => '0');
SELECT wm_create_rollup('kept', $$SELECT wm_top(m, x, 3) AS a, wm_top(x, m, 3) AS b, wm_heavy_hitters(m, 2) AS c,
	wm_heavy_hitters(ARRAY[m], 1) AS d, wm_time_avg(x, ts) AS e, wm_sketch_agg(x) AS f,
	array_agg((m, x)::pair ORDER BY ts) AS g, array_agg(DISTINCT m) AS h, mode() WITHIN GROUP (ORDER BY m) AS i,
	percentile_cont(0.5) WITHIN GROUP (ORDER BY x) AS j FROM sample$$, size => '1 hour');
CREATE PROCEDURE send(first integer, last integer) LANGUAGE sql AS $$
	INSERT INTO sample SELECT timestamptz '2020-01-01' + i * interval '1 s', (enum_range(NULL::mood))[1 + i % 3 / 2], i * 7 % 11
	FROM generate_series(first, last) i$$;
CALL send(1, 5);
SELECT wm_flush('sample', force => true);
CALL send(6, 8);
SQL

my $file = $node->basedir . '/dump';
system_or_bail('pg_dump', '-Fc', '-f', $file, '-d', $node->connstr('postgres'));
$node->safe_psql('postgres', 'CREATE DATABASE restored');
system_or_bail('pg_restore', '-j', '2', '-d', $node->connstr('restored'), $file);

my $totals = 'SELECT city, total FROM r_live ORDER BY city';
is($node->safe_psql('restored', $totals), 'Oslo|10', 'a restore looks nothing up again');

$node->safe_psql('restored', <<'SQL');
INSERT INTO sale VALUES ('2020-01-01', 1, 1);
INSERT INTO article VALUES (3, 1, 'b');
SELECT wm_redrive();
SQL
is($node->safe_psql('restored', $totals),
	"Oslo|30\n|2", 'new events, a dead letter and a group that had no row all carry on');

my $more = q{CALL send(9, 12); SELECT wm_flush('sample', force => true); SELECT count(*) FROM wm_verify('kept'); TABLE kept_live};
my $carried_on = $node->safe_psql('restored', $more);
is($carried_on, $node->safe_psql('postgres', $more), 'flushed and unflushed states carry on as in the original');
like($carried_on, qr/\A1\n0\n/, 'and equal the plain GROUP BY');

my $definitions = $node->safe_psql('restored', 'SELECT wm_definitions()');
$node->safe_psql('restored', q{SELECT wm_drop_rollup('r', drop_table => true)});
$node->safe_psql('restored', $definitions);
is($node->safe_psql('restored', $totals), "Oslo|40\n|2", 'wm_definitions() declares it again');

logs_no_error($node, 'nothing failed');
done_testing();
