# The aggregates and key types of other extensions. Each part is skipped where its own is absent.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(start_node sql);

my $node = start_node('main');

sub need_extension
{
	my ($name) = @_;

	plan skip_all => "$name is not installed"
	  if !sql("SELECT count(*) FROM pg_available_extensions WHERE name = '$name'");
	return sql("CREATE EXTENSION $name");
}

# Gives the rollup NAME_all one hopping window, whose 6,000 events came in three panes and flushes.
sub load
{
	my ($name, $aggregates) = @_;

	sql(<<~"SQL");
		CREATE TABLE $name (ts bigint, v integer);
		SELECT wm_create_stream('$name', 'ts', flush_interval => '0');
		SELECT wm_create_rollup('${name}_30s', 'SELECT $aggregates FROM $name', size => '30 s', slide => '10 s');
		CREATE VIEW ${name}_all AS SELECT * FROM ${name}_30s WHERE window_start = 'epoch';
		SQL
	for my $part (0 .. 2)
	{
		sql(<<~"SQL");
			INSERT INTO $name SELECT n % 30, n FROM generate_series(1, 2000) i, CAST($part * 1000 + i AS integer) n;
			SELECT wm_flush('$name', force => true);
			SQL
		$node->restart if $part == 1;
	}
	return;
}

subtest 'hll' => sub {
	need_extension('hll');
	load('visits', 'hll_add_agg(hll_hash_integer(v)) AS sketch');
	is( sql('SELECT hll_cardinality(sketch) FROM visits_all'),
		sql('SELECT hll_cardinality(hll_add_agg(hll_hash_integer(v))) FROM visits'),
		'the merged sketch is that of plain SQL');

	sql(<<~'SQL');
		CREATE TABLE sketches (ts bigint, key text, sketch hll);
		SELECT wm_create_stream('sketches', 'ts', flush_interval => '0');
		SELECT wm_create_rollup('unions', 'SELECT key, hll_union_agg(sketch) FROM sketches GROUP BY key', size => '10 s');
		CREATE FUNCTION sketch(size integer) RETURNS hll
			RETURN (SELECT hll_add_agg(hll_hash_integer(n), size) FROM generate_series(1, 5000) n);
		INSERT INTO sketches VALUES (1, 'same', sketch(10)), (1, 'mixed', sketch(10));
		INSERT INTO sketches VALUES (1, 'same', sketch(10)), (1, 'mixed', sketch(12));
		SELECT wm_flush('sketches', force => true);
		SQL
	is(sql('SELECT key, hll_union_agg = sketch(10) FROM unions'), 'same|t', 'sketches of one size merge');
	is(sql(q{SELECT reason, event ->> 'key' FROM wm_dead_letters}),
		'result_error|mixed', 'mixed sizes withhold their group alone');
};

subtest 'tdigest' => sub {
	need_extension('tdigest');
	load('delays', 'tdigest_percentile(v, 100, 0.9) AS p90, tdigest(v, 100) AS digest');
	is(sql(<<~'SQL'), 't|6000', 'the merged digest has every event, and is close');
		SELECT abs(p90 / (SELECT percentile_cont(0.9) WITHIN GROUP (ORDER BY v) FROM delays) - 1) < 0.01,
			tdigest_count(digest)
		FROM delays_all
		SQL
};

sub groups_ignore_case
{
	my ($name, $type) = @_;

	sql(<<~"SQL");
		CREATE TABLE $name (ts bigint, key $type);
		SELECT wm_create_stream('$name', 'ts', flush_interval => '0', source_column => 'key');
		SELECT wm_create_rollup('${name}_keys', 'SELECT key, count(*) FROM $name GROUP BY key', size => '10 s');
		SELECT wm_create_rollup('${name}_distinct', 'SELECT count(DISTINCT key) FROM $name', size => '10 s');
		INSERT INTO $name VALUES (1, 'ann'), (1, 'ANN'), (1, 'bob');
		SELECT wm_flush('$name', force => true);
		INSERT INTO $name VALUES (1, 'Ann');
		SQL
	is(sql("SELECT count FROM ${name}_keys_live ORDER BY key"), "3\n1", 'in the live view');
	sql("SELECT wm_flush('$name', force => true)");
	is(sql("SELECT count FROM ${name}_keys ORDER BY key"), "3\n1", 'in the result table');
	is(sql("SELECT count FROM ${name}_distinct"), 2, 'in count(DISTINCT)');
	is(sql("SELECT count(*) FROM wm_sources WHERE stream = '$name'::regclass"), 2, 'as sources');
	return;
}

subtest 'citext keys ignore case' => sub {
	need_extension('citext');
	groups_ignore_case('names', 'citext');
};

subtest 'so do those of a nondeterministic collation' => sub {
	plan skip_all => 'the server has no ICU'
	  if !sql(q{SELECT count(*) FROM pg_collation WHERE collprovider = 'i'});
	sql(q{CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)});
	groups_ignore_case('collated', 'text COLLATE caseless');
	sql(<<~'SQL');
		CREATE TABLE words (ts bigint, word text);
		INSERT INTO words VALUES (1, 'b'), (1, 'B'), (1, 'a');
		SELECT wm_create_stream('words', 'ts', flush_interval => '0');
		SELECT wm_create_rollup('sorted', $$SELECT
			array_agg(word COLLATE "und-x-icu" ORDER BY ts) AS ties, array_agg(DISTINCT word COLLATE caseless) AS kinds,
			wm_top(word COLLATE "und-x-icu", 1, 2) AS top, wm_heavy_hitters(word COLLATE caseless, 1) AS hitters
			FROM words$$, size => '1 minute');
		SQL
	is(sql(q{SELECT ties, kinds, top, hitters -> 0 -> 'count' FROM sorted_live}),
		'{a,b,B}|{a,B}|{a,b}|2', 'kept input and rankings go by the collation');
};

done_testing();
