# Everyday commands while the worker is at work, and with the library not preloaded.
use strict;
use warnings;

use Test::More;
use WatermarkTest qw(start_node sql soon);
use WorkerTest qw(stream_sql close_window is_served);

my $node = start_node('main');

sql(stream_sql('other'));

subtest 'renames and a new owner, with odd names' => sub {
	my $role = '"a ""role""; x"';
	my $schema = q{"a 'schema'; x"};

	sql(<<~"SQL");
		CREATE ROLE first;
		CREATE ROLE $role;
		CREATE SCHEMA app AUTHORIZATION first;
		SET ROLE first;
		CREATE TABLE app.ev (ts timestamptz, v integer);
		CREATE FUNCTION app.who(bigint) RETURNS name LANGUAGE plpgsql IMMUTABLE AS
			'BEGIN RETURN current_user; END';
		SELECT wm_create_stream('app.ev', 'ts', delay => '0', flush_interval => '50 ms');
		SELECT wm_create_rollup('app.sums', 'SELECT sum(v) AS total, app.who(count(*)) FROM app.ev',
			size => '10 seconds');
		INSERT INTO app.ev VALUES ('2020-01-01', 1), ('2020-01-02', 0);
		SQL
	soon(q{SELECT total = 1 AND who = 'first' FROM app.sums ORDER BY window_start LIMIT 1}, 'at first');

	sql(<<~"SQL");
		ALTER TABLE app.ev RENAME ts TO "t; s";
		ALTER TABLE app.ev RENAME TO "e ""v""; --";
		ALTER TABLE app.sums RENAME total TO "to'tal %s";
		ALTER TABLE app.sums RENAME TO "s; ums";
		ALTER SCHEMA app RENAME TO $schema;
		ALTER ROLE first RENAME TO "sec; ond";
		SQL
	my $insert = qq{INSERT INTO $schema."e ""v""; --" VALUES ('2020-01-01', 1)};
	my $result = qq{SELECT "to'tal %s" || ' ' || who FROM $schema."s; ums" ORDER BY window_start LIMIT 1};

	sql($insert);
	soon("SELECT ($result) = '2 sec; ond'", 'after the renames');
	sql(qq{REASSIGN OWNED BY "sec; ond" TO $role; DROP ROLE "sec; ond"; $insert});
	soon(qq{SELECT ($result) = '3 a "role"; x'}, 'as the new owner');
	sql("DROP OWNED BY $role CASCADE");
	is(sql('SELECT stream FROM wm_streams'), 'other', 'DROP OWNED takes the stream');
};

subtest 'commands race with flushes' => sub {
	my $round = stream_sql('brief', q{flush_interval => '1 ms', idle_timeout => '1 ms'});
	my $events = q{INSERT INTO brief (v, ts) SELECT 1, now() - i * interval '1 s' FROM generate_series(1, 50) i;};

	$round .= "$events $_;\n"
	  for (
		'ALTER TABLE brief ADD extra text',
		'ALTER TABLE brief ALTER extra TYPE varchar(5)',
		'ALTER TABLE brief RENAME extra TO more',
		'ALTER TABLE brief_10s ADD note text',
		'TRUNCATE brief',
		'VACUUM FULL brief_10s',
		q{SELECT wm_create_rollup('brief_1m', 'SELECT count(*) FROM brief', size => '1 min')},
		'DROP TABLE brief_1m CASCADE',
		q{SELECT wm_reset('brief')},
		'DROP TABLE brief_10s, brief CASCADE');
	sql($round x 10);
	is_served($node, 'postgres', 'other', 'the worker carries on');

	my $again = "DROP EXTENSION watermark CASCADE; DROP TABLE other, other_10s; CREATE EXTENSION watermark;"
	  . stream_sql('other');
	for my $time (1 .. 3)
	{
		close_window($node, 'postgres', 'other');
		sql($again);
		is_served($node, 'postgres', 'other', "the extension is made again, $time");
	}
	is(sql('SELECT events_total FROM wm_streams'), '4', 'and starts from nothing');
	ok(!$node->log_contains(qr/ERROR|WARNING/), 'neither side met an error');
};

subtest 'damage holds up one stream, until a refresh' => sub {
	sql(stream_sql('hurt'));
	is_served($node, 'postgres', 'hurt', 'at first');
	sql(<<~'SQL');
		UPDATE wm_catalog.block SET data = data || '\x00'
		WHERE pane_start = (SELECT min(ts) FROM hurt)
			AND rollup_id = (SELECT id FROM wm_catalog.rollup WHERE relid = 'hurt_10s'::regclass);
		INSERT INTO hurt SELECT min(ts), 10 FROM hurt;
		SQL
	my $status = q{FROM wm_streams WHERE stream = 'hurt'::regclass};

	soon(qq{SELECT status = 'failing' AND status_detail ~ '"hurt" is damaged.*wm_refresh' $status},
		'the status says how to recover');
	is_served($node, 'postgres', 'other', 'other streams flow');
	sql(q{SELECT wm_refresh('hurt_10s', '-infinity', 'infinity', force => true)});
	is(sql('SELECT total FROM hurt_10s ORDER BY window_start LIMIT 1'), '16', 'the refresh mends it');
	soon("SELECT status = 'ok' $status", 'and the status recovers');
};

subtest 'without the library preloaded' => sub {
	sql(stream_sql('gone') . stream_sql('kept') . q{INSERT INTO kept VALUES ('2020-01-01', 1)});
	$node->append_conf('postgresql.conf', q{shared_preload_libraries = ''});
	$node->restart;

	my $hint = qr/HINT:  Add watermark to shared_preload_libraries/;
	for my $query (
		'INSERT INTO kept VALUES (now(), 1)', q{SELECT wm_ingest('kept', now(), 1)},
		q{SELECT wm_ingest_agg('kept', now(), 1)}, q{SELECT wm_ingest_json('kept', '{}')},
		'SELECT wm_flush()', q{SELECT wm_advance('kept', now())},
		q{SELECT wm_alter_stream('kept', delay => '1 s')}, q{SELECT wm_drop_rollup('kept_10s')},
		q{SELECT wm_create_stream('kept_10s', 'window_start')}, q{SELECT wm_reset('kept')},
		q{SELECT wm_create_trigger('t', 'gone', 'ts', stream => 'kept')}, 'SELECT wm_poll()',
		'SELECT wm_redrive()', 'TABLE kept_10s_live', 'TABLE wm_streams', 'TABLE wm_panes',
		'TABLE wm_workers', 'SELECT wm_metrics()', 'ALTER TABLE kept RENAME ts TO at',
		'DROP TABLE gone CASCADE', 'DROP VIEW gone_10s_live')
	{
		like(($node->psql('postgres', $query))[2], $hint, $query);
	}
	like(($node->psql('template1', 'CREATE EXTENSION watermark'))[2], $hint, 'CREATE EXTENSION');
	is(sql('SELECT count(*) > 0 FROM other_10s'), 't', 'results can be read');
	is(sql(q{SELECT wm_definitions() ~ 'kept_10s'}), 't', 'and definitions');
	$node->command_ok([ 'pg_dump', '-f', $node->basedir . '/dump', 'postgres' ], 'and dumped');

	is($node->psql('postgres', 'CREATE TABLE t (a integer); ALTER TABLE t RENAME a TO b; DROP TABLE t'),
		0, 'other tables are not affected');
	sql('CREATE DATABASE copy TEMPLATE postgres');
	is($node->psql('copy', 'DROP EXTENSION watermark CASCADE'), 0, 'DROP EXTENSION works');

	$node->append_conf('postgresql.conf', q{shared_preload_libraries = 'watermark'});
	$node->restart;
	is_served($node, 'postgres', 'kept', 'with the library back, work carries on');
};

done_testing();
