# Physical copies: reading on a standby, promotion, and point-in-time recovery.
use strict;
use warnings;

use Ledger;
use PostgreSQL::Test::Cluster;
use Test::More;
use WatermarkTest qw(start_node seed_random logs_no_error set_worker);

seed_random();
my $primary = start_node('primary', allows_streaming => 1, has_archiving => 1,
	conf => [ 'hot_standby_feedback = on', 'log_statement = none', 'jit = off', 'shared_buffers = 16MB' ]);
my $ledger = Ledger->new($primary)->create;

$ledger->start_writers;
$ledger->let_write(200);
$primary->backup('base');

my $standby = PostgreSQL::Test::Cluster->new('standby');
my $copy = Ledger->new($standby);
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->append_conf('postgresql.conf', 'archive_mode = off');
$standby->start;

for my $round (1 .. 3)
{
	$copy->let_write(100);
	$copy->is_consistent("live views on the standby equal its ledger while the primary writes, $round");
}
$ledger->sql(q{SELECT pg_create_restore_point('in full flow')});
$ledger->let_write(100);
$ledger->stop_writers;
$ledger->resolve_prepared;
$copy->catches_up('results and totals reach the standby');

subtest 'the views of a standby' => sub {
	set_worker($primary, 'off');
	$ledger->add(100);
	$primary->wait_for_catchup($standby);
	$copy->is_consistent('live views include events that the primary has not flushed');

	for my $query (
		'stream, watermark, events_total, last_flush_at FROM wm_streams',
		'* FROM wm_rollups',
		'rollup, pane_start, pane_end, groups, events, bytes FROM wm_panes',
		'trigger_name, watermark, delivered_total FROM wm_triggers',
		'* FROM wm_dead_letters',
		'wm_definitions()')
	{
		my $rows = "SELECT count(*), md5(string_agg(r::text, '' ORDER BY r::text)) FROM (SELECT $query) r";

		is($copy->sql($rows), $ledger->sql($rows), $query);
	}
	like($copy->sql('SELECT wm_metrics()'), qr/^watermark_stream_events_total/m, 'wm_metrics');
	is($copy->sql(q{SELECT count(*) FROM unnest('{events_tumbling_stacked, timely_2, timely_3}'::regclass[]) r, wm_verify(r)}),
		0, 'wm_verify of stacked rollups');
	is($copy->sql('SELECT count(*) FROM wm_workers'), 0, 'no worker runs');
	is($copy->sql(q{SELECT count(*) FROM (SELECT status FROM wm_streams UNION ALL SELECT status FROM wm_triggers) s
		WHERE status IN ('stopped', 'failing')}), 0, 'which is not shown as a fault');

	for my $call (q{wm_ingest('events', 0, now(), 'k', 1)}, 'wm_flush()', q{wm_advance('events', now())},
		'wm_poll()', q{wm_reset('events')}, 'wm_redrive()')
	{
		my (undef, undef, $error) = $standby->psql('postgres', "SELECT $call");

		like($error, qr/ERROR: .*(?:read-only transaction|during recovery)/, "$call is refused");
	}
	set_worker($primary, 'on');
};

subtest 'a rollup that is created, and dropped, while a session reads the standby' => sub {
	my $reader = $standby->background_psql('postgres');
	my $rollup = q{SELECT wm_create_rollup('extra', 'SELECT %s AS n FROM events', size => '1 year')};

	$reader->query_safe('SELECT count(*) FROM events_tumbling_live');
	for my $aggregate ('count(*)', 'sum(v)')
	{
		$ledger->sql(sprintf $rollup, $aggregate);
		$primary->wait_for_catchup($standby);
		is($reader->query_safe('SELECT sum(n) FROM extra_live'),
			$ledger->sql("SELECT $aggregate FROM events WHERE ts < now()"), $aggregate);
		$ledger->sql(q{SELECT wm_drop_rollup('extra', drop_table => true)});
	}
	$reader->quit;
};

subtest 'promotion' => sub {
	my $wal_file = $ledger->sql('SELECT pg_walfile_name(pg_switch_wal())');

	$ledger->await("SELECT last_archived_wal >= '$wal_file' FROM pg_stat_archiver");
	$ledger->sql(q{BEGIN; CALL write_events(50); PREPARE TRANSACTION 'before the failover'});
	$ledger->start_writers;
	$copy->let_write(600);
	$primary->stop('immediate');
	$ledger->cut_off_writers;
	$standby->promote;

	$copy->is_consistent('the new primary has what its ledger has');
	$copy->add(1000);
	$copy->sql('SELECT wm_flush()') for 1 .. 3;
	$copy->sql(q{COMMIT PREPARED 'before the failover'});
	$copy->resolve_prepared;
	$copy->catches_up('its worker takes over, and a prepared transaction counts');
	logs_no_error($standby, 'nothing else went wrong', qr/read-only transaction|during recovery/);
	$standby->stop;
};

subtest 'point-in-time recovery' => sub {
	my $node = PostgreSQL::Test::Cluster->new('recovered');
	my $past = Ledger->new($node);

	$node->init_from_backup($primary, 'base', has_restoring => 1, standby => 0);
	$node->append_conf('postgresql.conf', <<~'CONF');
		archive_mode = off
		recovery_target_name = 'in full flow'
		recovery_target_action = promote
		CONF
	$node->start;
	$past->await('SELECT NOT pg_is_in_recovery()');
	ok($node->log_contains(qr/recovery stopping at restore point/), 'recovery stops in full flow');
	$past->is_consistent('live views equal the ledger of that moment');
	$past->resolve_prepared;
	$past->add(200);
	$past->catches_up('and work carries on from there');
	logs_no_error($node, 'nothing else went wrong');
};

done_testing();
