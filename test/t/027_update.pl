# From release 0.1.0 to the present build: before ALTER EXTENSION UPDATE, after it, on a standby, and
# through a dump.
use strict;
use warnings;

use Installation qw(need_release);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Variety;
use WatermarkTest qw(new_node logs_no_error set_worker);

need_release();

my $VERSION = q{SELECT extversion FROM pg_extension WHERE extname = 'watermark'};
my $UPDATE = 'ALTER EXTENSION watermark UPDATE';

my $USERS_OBJECTS = <<~'SQL';
	CREATE VIEW my_streams AS SELECT * FROM wm_streams;
	CREATE VIEW my_rollups AS SELECT * FROM wm_rollups;
	CREATE VIEW my_panes AS SELECT * FROM wm_panes;
	CREATE VIEW my_sources AS SELECT * FROM wm_sources;
	CREATE VIEW my_triggers AS SELECT * FROM wm_triggers;
	CREATE VIEW my_letters AS SELECT * FROM wm_dead_letters;
	CREATE VIEW my_workers AS SELECT * FROM wm_workers;
	CREATE VIEW my_watermarks AS SELECT trigger_name, watermark FROM wm_catalog.trigger_watermark;
	CREATE VIEW my_days AS SELECT * FROM daily_live;
	CREATE INDEX my_words ON daily (word);
	CREATE INDEX my_reasons ON wm_catalog.dead_letter (reason);
	CREATE ROLE analyst;
	GRANT SELECT ON daily, daily_live, wm_catalog.trigger_watermark TO analyst;
	GRANT SELECT (reason) ON wm_catalog.dead_letter TO analyst;
	REVOKE SELECT ON wm_streams, wm_workers FROM PUBLIC;
	GRANT SELECT ON wm_streams TO analyst WITH GRANT OPTION;
	REVOKE EXECUTE ON FUNCTION wm_create_stream, wm_alter_stream, wm_create_rollup, wm_alter_rollup,
		wm_create_trigger, wm_reset FROM PUBLIC;
	GRANT EXECUTE ON FUNCTION wm_create_rollup TO analyst WITH GRANT OPTION;
	SQL

my $RIGHTS = <<~'SQL';
	SELECT name, ARRAY(SELECT a::text FROM unnest(acl) a ORDER BY 1)
	FROM (SELECT relname, relacl FROM pg_class UNION ALL SELECT proname, proacl FROM pg_proc
		UNION ALL SELECT attname, attacl FROM pg_attribute WHERE attrelid = 'wm_catalog.dead_letter'::regclass
	) o (name, acl)
	WHERE name IN ('daily', 'daily_live', 'trigger_watermark', 'reason', 'wm_streams', 'wm_workers',
		'wm_create_stream', 'wm_alter_stream', 'wm_create_rollup', 'wm_alter_rollup', 'wm_create_trigger', 'wm_reset')
	ORDER BY 1
	SQL

# What the system views say of the objects that are served by hand, through the user's views of them.
my $FIGURES = <<~'SQL';
	SELECT stream, delay, allowed_lateness, source_column, watermark, on_time_total, late_total, too_late_total,
		future_total, invalid_total, last_event_at, last_flush_at
	FROM my_streams WHERE flush_interval = '0' ORDER BY stream::text;
	SELECT rollup, size, slide, step, gap, time_zone, shift, md5(query), closed_before, final_before
	FROM my_rollups WHERE stream::text IN ('events', 'picky') ORDER BY rollup::text;
	SELECT rollup, count(*), min(pane_start), max(pane_end), sum(events)
	FROM my_panes WHERE rollup::text !~ '^(ticks|feed)' GROUP BY rollup ORDER BY rollup::text;
	SELECT source, watermark FROM my_sources ORDER BY 1;
	SELECT handler, t.watermark, w.watermark, delivered_total, below_watermark_total
	FROM my_triggers t JOIN my_watermarks w USING (trigger_name) WHERE trigger_name = 'jobs';
	SELECT * FROM my_letters ORDER BY id;
	SELECT sum(n) FROM my_days;
	SELECT count(*) >= 0 FROM my_workers;
	SELECT wm_metrics() ~ 'watermark_stream_events_total', wm_definitions() ~ 'local_hopping';
	SQL

# A row that was written again would have another xmin, even with the same bytes.
my $PACKED = join q{}, map {
	"SELECT '$_', pg_relation_filenode('wm_catalog.$_'), count(data),
		md5(string_agg(concat(ctid, xmin, data), ' ' ORDER BY ctid)) FROM wm_catalog.$_;"
} qw(journal block session trigger_delivered);

my $installation = Installation->new;
my $primary = new_node('primary', $installation->option, allows_streaming => 1,
	conf => [ 'hot_standby_feedback = on', 'log_statement = none', 'jit = off', 'shared_buffers = 32MB' ]);
my $standby = PostgreSQL::Test::Cluster->new('standby', $installation->option);
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
my ($main, $untouched, $restored) = map { Variety->new($primary, $_) } qw(postgres untouched restored);
my $replica = Variety->new($standby, 'postgres');
my ($figures, $rights, $present);

sub standby_agrees
{
	my ($test) = @_;

	$primary->wait_for_catchup($standby);
	$replica->reads_right("$test: live views");
	is($replica->sql($FIGURES), $main->sql($FIGURES), "$test: system views");
	return;
}

sub keeps_users_objects
{
	my ($database) = @_;

	is($database->sql($RIGHTS), $rights, 'grants and revokes are as they were');
	is($database->sql('SET ROLE analyst; SELECT sum(n) FROM daily_live'),
		$database->sql('SELECT count(*) FROM sent'), 'a reader can still read');
	is($database->sql(q{SELECT count(*) FROM pg_class WHERE relname IN ('my_words', 'my_reasons')}),
		2, 'indexes are still there');
	is( $database->sql(q{SET enable_seqscan = off; SELECT reason FROM wm_catalog.dead_letter WHERE reason > '' ORDER BY 1}),
		$database->sql('SELECT reason FROM my_letters ORDER BY 1'),
		'and kept up');
	return;
}

subtest 'release 0.1.0 fills a database' => sub {
	$installation->install_release;
	$primary->start;
	$main->sql('CREATE EXTENSION watermark');
	is($main->sql($VERSION), '0.1.0', 'the version');
	$main->create->sql($USERS_OBJECTS);
	$main->is_worked_on;
	$main->reads_right('live views equal plain SQL');
	$main->has_delivered('the trigger has delivered');
	is($main->sql(q{SELECT string_agg(reason, ' ' ORDER BY reason) FROM wm_dead_letters}),
		'future handler_error invalid result_error too_late', 'there is a dead letter of each kind');
	is($main->sql('SELECT count(*) FROM wm_catalog.trigger_retry WHERE trigger_id > 0'), 2, 'rows are set aside');
	unlike($main->sql($PACKED), qr/\|0\|/, 'each table of packed state holds some');

	($figures, $rights) = map { $main->sql($_) } $FIGURES, $RIGHTS;
	$primary->safe_psql('template1', 'CREATE DATABASE untouched TEMPLATE postgres');
	system_or_bail('pg_dump', '--no-sync', '--format=custom', "--file=$dump", $primary->connstr('postgres'));

	$primary->backup('base');
	$standby->init_from_backup($primary, 'base', has_streaming => 1);
	$main->sql(q{BEGIN; CALL send(); PREPARE TRANSACTION 'by the release'});
};

subtest 'the standby gets the new library first' => sub {
	$installation->install_present;
	$standby->start;
	standby_agrees('it reads what the release writes');
};

subtest 'the new library, before the update' => sub {
	$primary->restart;
	$present = $main->sql(q{SELECT default_version FROM pg_available_extensions WHERE name = 'watermark'});
	isnt($present, '0.1.0', 'a later version is available');
	is($main->sql($FIGURES), $figures, 'the system views say what they did');
	$main->reads_right('live views equal plain SQL');

	$main->sql('DELETE FROM refused WHERE id = 10');
	$main->carries_on;
	$main->sql(q{COMMIT PREPARED 'by the release'});
	$main->reads_right('the prepared transaction counts');
	is($main->sql(<<~'SQL'), 'too_late|future|invalid', 'bad events are judged, and kept');
		BEGIN;
		SELECT wm_ingest('picky', '2024-01-01'), wm_ingest('picky', '2200-01-01'), wm_ingest('picky', NULL);
		ROLLBACK;
		SQL
	is(($primary->psql('postgres', <<~'SQL'))[2], q{}, 'unrelated DDL works');
		CREATE SCHEMA other;
		CREATE TYPE other.mood AS ENUM ('good');
		ALTER TYPE other.mood RENAME VALUE 'good' TO 'fine';
		CREATE TABLE other.t (a integer, b other.mood);
		CREATE INDEX ON other.t (a);
		ALTER TABLE other.t ALTER a TYPE bigint, DROP b;
		ALTER TABLE other.t RENAME a TO c;
		CREATE VIEW other.v AS TABLE other.t;
		CREATE FUNCTION other.f() RETURNS integer RETURN 1;
		ALTER FUNCTION other.f RENAME TO g;
		ALTER EXTENSION citext ADD FUNCTION other.g();
		ALTER EXTENSION citext DROP FUNCTION other.g();
		CREATE ROLE passer;
		DROP OWNED BY passer;
		SET client_min_messages = warning;
		DROP SCHEMA other CASCADE;
		SQL
	is($main->sql(<<~'SQL'), '5', 'a new rollup can read a column that was not in use');
		BEGIN;
		ALTER TABLE picky ADD extra integer;
		SELECT wm_create_rollup('extras', 'SELECT sum(extra) FROM picky', size => '1 day') \gset
		INSERT INTO picky (ts, extra) VALUES (now(), 5);
		SELECT sum(sum) FROM extras_live;
		ROLLBACK;
		SQL
	standby_agrees('the standby');

	$main->sql("BEGIN; $UPDATE; CALL send(); SELECT wm_flush('events'); ROLLBACK");
	is($main->sql($VERSION), '0.1.0', 'an update can be rolled back');
	$main->reads_right('and leaves no trace');
};

subtest 'the update, with the worker and other sessions running' => sub {
	my ($writer, $reader) = map { $_->background_psql('postgres') } $primary, $standby;
	my $work = q{CALL send(); SELECT wm_flush('events')};
	my $read = 'SELECT sum(n) = (SELECT count(*) FROM sent) FROM monthly_live';

	$writer->query_safe($work);
	$reader->query_safe($read);
	my $before = $main->sql($FIGURES);
	$main->sql($UPDATE);
	is($main->sql($VERSION), $present, 'the version');
	is($main->sql($FIGURES), $before, q{the system views, and the user's over them, say what they did});

	$writer->query_safe($work);
	$main->reads_right('a session from before the update writes on');
	$primary->wait_for_catchup($standby);
	is($reader->query_safe($read), 't', 'and one on the standby reads on');
	$_->quit for $writer, $reader;

	$main->carries_on;
	standby_agrees('the standby');
	$main->mends_letters;
	keeps_users_objects($main);
};

subtest 'an update of state that only the release has written' => sub {
	set_worker($primary, 'off');
	my $packed = $untouched->sql($PACKED);
	$untouched->sql($UPDATE);
	is($untouched->sql($PACKED), $packed, 'packed state is not rewritten');
	set_worker($primary, 'on');

	is($untouched->sql($FIGURES), $figures, 'the system views say what they did');
	$untouched->reads_right('live views equal plain SQL');
	$untouched->carries_on;
	$untouched->mends_letters;
	keeps_users_objects($untouched);
	is($untouched->sql(<<~'SQL'), $untouched->sql('SELECT count(*) FROM events'), 'rollups can be dropped and created');
		SELECT wm_drop_rollup('weekly', drop_table => true), wm_drop_rollup('name_sessions') \gset
		SELECT wm_create_rollup('added', 'SELECT count(*) AS n FROM events', size => '1 year') \gset
		SELECT n FROM added_live;
		SQL
};

subtest 'a dump made by the release' => sub {
	delete local $ENV{PGAPPNAME};
	$main->sql('CREATE DATABASE restored TEMPLATE template0');
	command_ok([ 'pg_restore', '--jobs=2', '--dbname', $primary->connstr('restored'), $dump ], 'pg_restore');
	is($restored->sql($VERSION), $present, 'it restores into the present version');
	is($restored->sql($FIGURES), $figures, 'the system views say what they did');
	is($restored->sql($RIGHTS), $rights, 'grants and revokes are as they were');
	$restored->reads_right('live views equal plain SQL');
	$restored->carries_on;
	$restored->mends_letters;
};

# The worker gives up for the moment if the update holds its locks for long.
logs_no_error($primary, 'the primary logs no error',
	qr/job \d+ is refused/, qr/division by zero/, qr/WARNING: .* due to lock timeout/);
logs_no_error($standby, 'nor does the standby');

done_testing();
