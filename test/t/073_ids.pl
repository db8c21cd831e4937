# Remembered ids last through prepared transactions, crashes, dumps and a promotion.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils qw(run_log);
use Test::More;
use WatermarkTest qw(start_node);

my $primary = start_node('primary', allows_streaming => 1);

sub send_ids
{
	my ($node, $database, @ids) = @_;

	return $node->safe_psql($database,
		    q{SELECT string_agg(wm_ingest('events', 1, id)::text, ' ')}
		  . " FROM unnest('{@{[ join ',', @ids ]}}'::text[]) id");
}

$primary->safe_psql(
	'postgres', q{
	CREATE TABLE events (ts bigint, id text);
	SELECT wm_create_stream('events', 'ts', id_columns => '{id}');
	SELECT wm_create_rollup('r', 'SELECT count(*) AS n FROM events', size => '10 s');
	SELECT wm_ingest('events', 1, 'committed');
	BEGIN; SELECT wm_ingest('events', 1, 'kept'); PREPARE TRANSACTION 'kept';
	BEGIN; SELECT wm_ingest('events', 1, 'undone'); PREPARE TRANSACTION 'undone'});
my $open = $primary->background_psql('postgres');
$open->query_safe(q{BEGIN; SELECT wm_ingest('events', 1, 'lost')});
$primary->safe_psql('postgres', 'CHECKPOINT');
$primary->stop('immediate');
$open->quit;
$primary->start;

my (undef, undef, $error) =
  $primary->psql('postgres', q{SET lock_timeout = '10ms'; SELECT wm_ingest('events', 1, 'kept')});
like($error, qr/lock timeout/, 'after a crash, a retry waits for a prepared transaction');
$primary->safe_psql('postgres', q{COMMIT PREPARED 'kept'; ROLLBACK PREPARED 'undone'});
is(send_ids($primary, 'postgres', qw(committed kept undone lost)),
	'duplicate duplicate on_time on_time', 'only committed ids are remembered');

my $dump = $primary->basedir . '/dump';
$primary->safe_psql('postgres', 'CREATE DATABASE restored');
ok( run_log([ 'pg_dump', '-Fc', '-f', $dump, $primary->connstr('postgres') ])
	  && run_log([ 'pg_restore', '--exit-on-error', '-j2', '-d', $primary->connstr('restored'), $dump ]),
	'a dump restores');
is(send_ids($primary, 'restored', qw(kept new)), 'duplicate on_time', 'with its ids');
is($primary->safe_psql('restored', 'SELECT n FROM r_live'), 5, 'and each event once');

$primary->safe_psql('restored', 'DELETE FROM wm_catalog.counted_id');
(undef, undef, $error) = $primary->psql('restored', q{SELECT wm_ingest('events', 1, 'kept')});
like($error, qr/not fully restored/, 'a stream whose ids have not been loaded takes no event');

$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;
send_ids($primary, 'postgres', qw(streamed streamed));
$primary->wait_for_catchup($standby);
is($standby->safe_psql('postgres', 'SELECT n FROM r_live'), 5, 'a standby counts each event once');
$standby->promote;
is(send_ids($standby, 'postgres', qw(streamed new)), 'duplicate on_time', 'and has the ids when promoted');

done_testing();
