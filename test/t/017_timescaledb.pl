# A stream on a TimescaleDB hypertable. Skipped where that extension is not installed.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(start_node);

my $node = start_node('main');

sub query
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', "SET client_min_messages = error; SET TimeZone = 'UTC'; $sql");
}

plan skip_all => 'timescaledb is not installed'
  if !query(q{SELECT count(*) FROM pg_available_extensions WHERE name = 'timescaledb'});

# A build without telemetry takes its setting for a placeholder.
$node->append_conf('postgresql.conf', <<~'CONF');
	shared_preload_libraries = 'timescaledb, watermark'
	timescaledb.telemetry_level = off
	timescaledb.max_background_workers = 0
	CONF
$node->restart;
query('CREATE EXTENSION timescaledb');

# Chunks made after the column is dropped have their columns in other places.
sub make_hypertable
{
	my ($name, $settings) = @_;

	return query(<<~"SQL");
		CREATE TABLE $name (gone integer, ts timestamptz NOT NULL, key varchar(5), value integer, UNIQUE (key, ts));
		SELECT create_hypertable('$name', 'ts', chunk_time_interval => interval '1 day');
		INSERT INTO $name SELECT 0, '2024-01-01'::timestamptz + h * interval '1 hour', 'a', 1 FROM generate_series(0, 23) h;
		ALTER TABLE $name DROP gone;
		SELECT wm_create_stream('$name', 'ts', flush_interval => '0', allowed_lateness => '30 days', $settings);
		SELECT wm_create_rollup('${name}_sum', 'SELECT key, count(*) AS n, sum(value) AS total FROM $name GROUP BY key', size => '1 day');
		INSERT INTO $name SELECT '2024-01-02'::timestamptz + h * interval '1 hour', 'a', 1 FROM generate_series(0, 47) h;
		COPY $name FROM stdin (FORMAT csv);
		2024-01-01 00:30Z,a,1
		2024-01-04 00:30Z,a,1
		\\.
		SQL
}

# Each day's count and sum, after a flush.
sub days
{
	my ($name) = @_;

	query("SELECT wm_flush('$name', force => true)");
	return query("SELECT string_agg(n || '/' || total, ' ' ORDER BY window_start, key) FROM ${name}_sum");
}

sub problems
{
	my ($rollup) = @_;

	return query("SELECT string_agg(problem, ' ' ORDER BY window_start) FROM wm_verify('$rollup')");
}

sub compress
{
	my ($name) = @_;

	return query(<<~"SQL");
		ALTER TABLE $name SET (timescaledb.compress, timescaledb.compress_segmentby = 'key');
		SELECT count(compress_chunk(c)) FROM show_chunks('$name', older_than => '2024-01-04'::timestamptz) c;
		SQL
}

my $can_compress = query('SHOW timescaledb.license') ne 'apache';
my $loaded = '25/25 24/24 24/24 1/1';

subtest 'ingest' => sub {
	make_hypertable('e', q{on_insert => 'store'});
	is(days('e'), $loaded, 'backfill, INSERT and COPY count each row once');
	is(query('SELECT status FROM wm_streams'), 'manual', 'new chunks leave the stream in good health');
	query(q{INSERT INTO e VALUES ('2024-01-04 00:30Z', 'a', 1) ON CONFLICT (key, ts) DO UPDATE SET value = 1});
	is(days('e'), $loaded, 'an upsert that updates is no event');
};

subtest 'compression and drop_chunks' => sub {
	plan skip_all => 'this edition cannot compress' if !$can_compress;
	is(compress('e'), 3, 'three chunks are compressed');
	query(q{INSERT INTO e VALUES ('2024-01-02 00:30Z', 'a', 1)});
	is(days('e'), '25/25 25/25 24/24 1/1', 'a row for a compressed chunk counts');
	query(q{SELECT wm_create_rollup('later', 'SELECT count(*) AS n FROM e', size => '1 day')});
	is(query('SELECT sum(n) FROM later_live'), 75, 'a backfill reads compressed chunks');
	is(problems('e_sum'), q{}, 'so does wm_verify');

	query(q{SELECT drop_chunks('e', older_than => '2024-01-02'::timestamptz)});
	is(days('e'), '25/25 25/25 24/24 1/1', 'drop_chunks changes no result');
	is(problems('e_sum'), 'unverifiable', 'and is a purge');
	is(query(q{SELECT wm_purge('e', '2024-01-03Z')}), 25, 'wm_purge deletes compressed rows');
	is(query(q{SELECT wm_erase('e', '{"key": "a"}'); SELECT count(*) FROM e}), "4\n0", 'so does wm_erase');
};

subtest 'following changes' => sub {
	plan skip_all => 'this edition cannot compress' if !$can_compress;
	make_hypertable('f', q{on_change => 'follow'});
	compress('f');
	is(days('f'), $loaded, 'compressing subtracts nothing');
	query(<<~'SQL');
		UPDATE f SET value = 3 WHERE ts = '2024-01-01 05:00Z';
		DELETE FROM f WHERE ts >= '2024-01-02Z' AND ts < '2024-01-03Z';
		INSERT INTO f VALUES ('2024-01-03 05:00Z', 'a', 0), ('2024-01-04 00:30Z', 'a', 0) ON CONFLICT (key, ts) DO UPDATE SET value = 5;
		SQL
	is(days('f'), '25/27 24/28 1/5', 'UPDATE, DELETE and upserts reach the results');
	query(q{SELECT decompress_chunk(c, true) FROM show_chunks('f') c});
	is(days('f'), '25/27 24/28 1/5', 'decompressing counts nothing again');
	query(q{SELECT drop_chunks('f', older_than => '2024-01-02'::timestamptz)});
	is(days('f'), '25/27 24/28 1/5', 'drop_chunks subtracts nothing');
	is(problems('f_sum'), 'unverifiable', 'all else agrees with the rows');
};

subtest 'becoming a hypertable' => sub {
	query(<<~'SQL');
		CREATE TABLE g (ts timestamptz NOT NULL, key text, value integer);
		SELECT wm_create_stream('g', 'ts', flush_interval => '0');
		SELECT wm_create_rollup('g_sum', 'SELECT key, count(*) AS n, sum(value) AS total FROM g GROUP BY key', size => '1 day');
		INSERT INTO g VALUES ('2024-01-01Z', 'a', 1);
		SQL
	my (undef, undef, $error) = $node->psql('postgres', q{SELECT create_hypertable('g', 'ts', migrate_data => true)});
	like($error, qr/cannot move the rows of stream "g"/, 'migrate_data would count rows again');
	query(<<~'SQL');
		CREATE TABLE h (LIKE g);
		SELECT create_hypertable('h', 'ts');
		INSERT INTO h TABLE g;
		SELECT wm_move_stream('g', 'h');
		DROP TABLE g;
		ALTER TABLE h RENAME TO g;
		INSERT INTO g VALUES ('2024-01-01Z', 'a', 2);
		SELECT wm_alter_stream('g', on_insert => 'consume');
		INSERT INTO g VALUES ('2024-01-01Z', 'a', 4);
		SQL
	is(days('g'), '3/7', 'the stream moves to a hypertable, which may consume its rows');
};

# As docs/migrating.md has it. The oldest week has lost some of its chunks.
subtest 'history from a continuous aggregate' => sub {
	plan skip_all => 'this edition has no continuous aggregates' if !$can_compress;
	query(<<~'SQL');
		CREATE TABLE c (ts timestamptz NOT NULL, value integer);
		SELECT create_hypertable('c', 'ts', chunk_time_interval => interval '1 day');
		INSERT INTO c SELECT '2024-01-01'::timestamptz + d * interval '1 day', 1 FROM generate_series(0, 17) d;
		CREATE MATERIALIZED VIEW c_old WITH (timescaledb.continuous) AS
			SELECT time_bucket('1 week', ts) AS bucket, count(*) AS n FROM c GROUP BY 1;
		SELECT drop_chunks('c', older_than => '2024-01-04'::timestamptz);
		BEGIN;
		SELECT wm_create_stream('c', 'ts', on_change => 'follow', flush_interval => '0');
		SELECT wm_create_rollup('c_new', 'SELECT count(*) AS n FROM c', size => '1 week', backfill => false);
		SELECT wm_advance('c', '2024-01-08');
		INSERT INTO c_new (window_start, window_end, n, revision, flush_id)
			SELECT bucket, bucket + '1 week', n, 1, 0 FROM c_old WHERE bucket < '2024-01-08';
		COMMIT;
		SELECT wm_refresh('c_new', '2024-01-08', 'infinity');
		INSERT INTO c VALUES ('2024-01-19', 1), ('2024-01-20', 1);
		DELETE FROM c WHERE ts = '2024-01-15';
		CALL refresh_continuous_aggregate('c_old', '2024-01-08', '2024-01-22');
		SQL
	is(query("SELECT string_agg(n::text, ' ' ORDER BY $_->[1]) FROM $_->[0]"), '7 7 5', "$_->[0] has every week")
	  for [qw(c_old bucket)], [qw(c_new_live window_start)];
	is(problems('c_new'), 'unverifiable', 'only the imported week cannot be verified');
};

done_testing();
