# What a rollup has stored about its query and types still fits after renames and two restores,
# which change every OID, close the gaps between columns, and parse the query again.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf('postgresql.conf', "shared_preload_libraries = 'watermark'");
$node->start;

$node->safe_psql('postgres', <<'SQL');
CREATE EXTENSION watermark;
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE tally AS (gone text, total bigint, mood mood);
ALTER TYPE tally DROP ATTRIBUTE gone;
CREATE FUNCTION step(tally, integer) RETURNS tally IMMUTABLE RETURN ROW($1.total + $2, $1.mood)::tally;
CREATE FUNCTION unite(tally, tally) RETURNS tally IMMUTABLE RETURN ROW($1.total + $2.total, $1.mood)::tally;
CREATE AGGREGATE mine(integer) (sfunc = step, stype = tally, combinefunc = unite, initcond = '(0,sad)');
CREATE TABLE e (spare integer, ts timestamptz, v integer, w integer, k varchar(9), mood mood);
SELECT wm_create_stream('e', 'ts', flush_interval => '0');
SELECT wm_create_rollup('r', $$
    SELECT mood, (mine(v)).total, sum(v::numeric(9, 2) * -1.50) AS s, max(k || 'x') AS m,
        count(*) FILTER (WHERE k IN ('a', 'b') AND mood = 'sad' AND (v, w) IS DISTINCT FROM (1, NULL)) AS c,
        max(CASE v WHEN - '1'::integer THEN interval '1' day END) AS i, min(extract(hour FROM ts AT TIME ZONE 'UTC')) AS h
    FROM e WHERE v BETWEEN -1 AND 1e3::float8 AND (w IS NULL OR k LIKE 'a%' OR NOT k = ANY ('{z}')) GROUP BY 1$$,
    size => '1 day');
INSERT INTO e VALUES (0, '2024-01-01', 5, 0, 'a', 'sad');

ALTER TABLE e DROP spare;
ALTER TABLE e RENAME v TO old_v;
ALTER TABLE e RENAME w TO v;
ALTER TYPE mood ADD VALUE 'calm' BEFORE 'sad';
ALTER TYPE mood RENAME TO feeling;
ALTER TYPE tally RENAME ATTRIBUTE mood TO feeling;
ALTER TYPE tally RENAME TO score;
ALTER FUNCTION step RENAME TO stride;
CREATE FUNCTION other(score, integer) RETURNS score IMMUTABLE RETURN $1;
ALTER AGGREGATE mine(integer) RENAME TO ours;
SQL

my $from = 'postgres';
my $total = 5;
foreach my $to ('once', 'twice')
{
	my $file = $node->basedir . "/$to.sql";

	$node->safe_psql('postgres', "CREATE DATABASE $to");
	system_or_bail('pg_dump', '-f', $file, '-d', $node->connstr($from));
	$node->safe_psql($to, slurp_file($file));
	$node->safe_psql($to, "INSERT INTO e VALUES ('2024-01-01', 5, 0, 'a', 'sad')");
	$total += 5;
	is($node->safe_psql($to, 'SELECT total FROM r_live'), $total, "restored $to, it counts on");
	$from = $to;
}

my (undef, undef, $error) = $node->psql($from,
	"CREATE OR REPLACE AGGREGATE ours(integer) (sfunc = other, stype = score, combinefunc = unite, initcond = '(0,sad)')"
);
like($error, qr/cannot replace aggregate ours/, 'its aggregate is still held');

done_testing();
