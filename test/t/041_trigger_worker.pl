# The worker's polls: late rows, locks, handlers that hang, and a foreign server.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use TriggerTest qw(follow_sql exact_sql);
use WatermarkTest qw(new_node start_node sql soon);

my $node = start_node('main', conf => ['autovacuum = off']);
my $remote = new_node('remote', conf => ['log_statement = all']);
my $often = q{poll_interval => '20 ms'};

sub becomes_exact
{
	my ($name, $test) = @_;

	return soon(exact_sql($name), $test);
}

sub shows
{
	my ($name, $condition, $test) = @_;

	return soon(
		"SELECT $condition FROM wm_triggers WHERE trigger_name = '$name'", $test);
}

# Waits until the trigger has been polled twice more.
sub let_it_poll
{
	my ($name) = @_;

	for (1, 2)
	{
		my $now = sql('SELECT clock_timestamp()');

		$node->poll_query_until('postgres',
			"SELECT last_poll_at > '$now' FROM wm_triggers WHERE trigger_name = '$name'")
		  or BAIL_OUT("$name is not polled");
	}
	return;
}

sub add_row
{
	my ($name) = @_;

	return sql("INSERT INTO $name VALUES (0, now())");
}

sql(<<~'SQL' . follow_sql('plain', "$often, poll_limit => 100"));
	CREATE TABLE plain (id integer, ts timestamptz);
	CREATE INDEX ON plain (ts);
	INSERT INTO plain SELECT i, now() - i * interval '1 s' FROM generate_series(1, 1000) i;
	SQL
becomes_exact('plain', 'the worker drains a backlog');
sql(q{INSERT INTO plain SELECT 0, max(ts) - i * interval '1 minute' FROM plain, generate_series(0, 5) i GROUP BY i});
becomes_exact('plain', 'and finds rows at and behind the watermark');
shows('plain', q{below_watermark_total = 5 AND status IN ('ok', 'idle')}, 'and counts those behind it');

sql(q{SELECT wm_alter_trigger('plain', poll_interval => '0')});
sql(q{UPDATE wm_catalog.trigger_watermark SET watermark = now() + '10 years'});
sql("SELECT wm_alter_trigger('plain', $often)");
shows('plain', 'clamped_total = 1 AND watermark <= now()', 'a poisoned watermark heals with no new row');

# The poll of a view is never skipped, so this one really runs.
sql('CREATE VIEW seen AS TABLE plain;' . follow_sql('seen', $often));
becomes_exact('seen', 'the worker polls a view');
let_it_poll('seen');
my $next_xid = 'SELECT pg_snapshot_xmax(pg_current_snapshot())';
my ($xid, $lsn) = (sql($next_xid), $node->lsn('insert'));
let_it_poll($_) for qw(plain seen);
is(sql($next_xid), $xid, 'polls that find nothing take no transaction id');
sql('SELECT pg_logical_emit_message(true, $$end$$, $$$$)');
my ($wal) = run_command(
	[ 'pg_waldump', '--path', $node->data_dir, '--start', $lsn, '--end', $node->lsn('flush') ]);
like($wal, qr/LogicalMessage/, 'the WAL of that time can be read');

# The server itself logs running transactions, and any reader may prune a page.
is(join("\n", grep { !/LogicalMessage|COMMIT|RUNNING_XACTS|PRUNE/ } split /\n/, $wal),
	q{}, 'and they wrote none of it');

# A lock on a partition under a view.
sql(<<~'SQL' . follow_sql('deep', $often) . follow_sql('fresh', q{poll_interval => '0'}));
	CREATE TABLE parted (id integer, ts timestamptz) PARTITION BY LIST (id);
	CREATE TABLE part PARTITION OF parted DEFAULT;
	CREATE VIEW deep AS TABLE parted;
	CREATE VIEW fresh AS TABLE parted;
	SQL
my $locker = $node->background_psql('postgres');
my $pid = $locker->query_safe('SELECT pg_backend_pid()');
$locker->query_safe('BEGIN; LOCK part; INSERT INTO part VALUES (1, now())');
shows('deep', "blocked_by_pid = $pid", 'a trigger names the holder of a lock on its source');
add_row('plain');
becomes_exact('plain', 'and holds up no other');

sql(q{SELECT wm_alter_trigger('fresh', poll_interval => '1 minute')});
shows('fresh', "blocked_by_pid = $pid AND status <> 'behind'", 'one that has never been polled is not behind at once');
is( sql("SELECT FROM set_config('watermark.fixed_clock', (now() + '11 minutes')::text, false);"
		  . q{SELECT status FROM wm_triggers WHERE trigger_name = 'fresh'}),
	'behind',
	'but after ten intervals');
$locker->query_safe('COMMIT');
$locker->quit;
becomes_exact('deep', 'polls go on afterwards');

# A second attempt reads the row from its image, and so runs the checks of its domains.
sql(<<~'SQL');
	CREATE FUNCTION is_positive(n integer) RETURNS boolean LANGUAGE sql IMMUTABLE
		AS 'SELECT m > 0 FROM (SELECT n) s (m)';
	CREATE DOMAIN positive AS integer CHECK (is_positive(VALUE));
	CREATE TABLE again (id positive, ts timestamptz);
	CREATE SEQUENCE attempts;
	CREATE FUNCTION refuse_once(r again) RETURNS integer RETURN 1 / (nextval('attempts') - 1);
	SELECT wm_create_trigger('again', 'again', 'ts', 'refuse_once', poll_interval => '20 ms');
	INSERT INTO again VALUES (1, now());
	SQL
shows('again', 'delivered_total = 1', 'the worker retries a row whose domain runs a query');

# A handler that hangs on one row. Any other call that is too slow is simply tried again.
sql(<<~'SQL' . follow_sql('hang', "$often, handler_timeout => '200 ms'"));
	CREATE TABLE hang (id integer, ts timestamptz);
	SQL
sql(<<~'SQL');
	CREATE OR REPLACE FUNCTION note(r hang) RETURNS void LANGUAGE sql AS $$
		INSERT INTO hang_got (r) VALUES (r);
		SELECT pg_sleep(3600) WHERE r.id = 1
	$$;
	INSERT INTO hang VALUES (1, now() - interval '1 s'), (2, now());
	SQL
shows('hang', 'delivered_total = 1', 'a handler that hangs is cancelled, and the next row flows');
add_row('plain');
becomes_exact('plain', 'and so do other triggers');

# The worker is a superuser, and the handler is not.
sql(<<~'SQL');
	CREATE ROLE creator;
	GRANT CREATE ON SCHEMA public TO creator;
	CREATE TABLE theirs (id integer, ts timestamptz);
	GRANT SELECT ON theirs TO creator;
	SQL
sql('SET ROLE creator;' . follow_sql('theirs', $often) . 'ALTER TABLE theirs_got ADD who text DEFAULT current_user');
add_row('theirs');
becomes_exact('theirs', 'the worker polls for an ordinary role');
is(sql('SELECT who FROM theirs_got'), 'creator', 'as that role');

# Nor is it the session user, in a poll or in a flush.
sql(<<~'SQL');
	CREATE TABLE tenants (ts timestamptz, tenant name);
	ALTER TABLE tenants ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON tenants USING (pg_has_role(session_user, tenant, 'member'));
	GRANT SELECT ON tenants TO creator;
	INSERT INTO tenants VALUES (now() - interval '1 hour', 'creator'), (now() - interval '1 hour', current_user);
	SET ROLE creator;
	CREATE TABLE seen_by (ts timestamptz, tenant name);
	SELECT wm_create_stream('seen_by', 'ts', flush_interval => '20 ms', idle_timeout => '20 ms');
	SELECT wm_create_rollup('seen_1m', 'SELECT tenant, count(*) FROM seen_by GROUP BY 1', size => '1 minute');
	CREATE TABLE flushed_by (who name DEFAULT session_user);
	CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
		AS 'BEGIN INSERT INTO flushed_by DEFAULT VALUES; RETURN NEW; END';
	CREATE TRIGGER audit BEFORE INSERT ON seen_1m FOR EACH ROW EXECUTE FUNCTION audit();
	SELECT wm_create_trigger('tenants', 'tenants', 'ts', stream => 'seen_by', poll_interval => '20 ms');
	SQL
soon('SELECT count(*) > 0 FROM seen_1m', 'the worker polls under a policy');
is(sql('SELECT tenant FROM seen_1m'), 'creator', q{and finds only the creator's rows});
is(sql('SELECT DISTINCT who FROM flushed_by'), 'creator', 'a flush has the owner as its session user');

sql('REVOKE SELECT ON theirs FROM creator');
add_row('theirs');
shows('theirs', q{status = 'failing' AND status_detail LIKE '%permission denied%'},
	'a source that may not be read shows as failing');
sql('GRANT SELECT ON theirs TO creator');
becomes_exact('theirs', 'and nothing is lost');

# A foreign table in four units.
$remote->start;
$remote->safe_psql('postgres', <<~'SQL');
	CREATE TABLE far (id integer, ts bigint);
	CREATE INDEX ON far (ts);
	INSERT INTO far SELECT i, (1700000000 + i) * 1000::numeric ^ (i % 4) FROM generate_series(1, 1000) i;
	SQL
my ($host, $port) = ($remote->host, $remote->port);
sql(<<~"SQL" . follow_sql('far', $often));
	CREATE EXTENSION postgres_fdw;
	CREATE SERVER remote FOREIGN DATA WRAPPER postgres_fdw
		OPTIONS (host '$host', port '$port', dbname 'postgres');
	CREATE USER MAPPING FOR CURRENT_USER SERVER remote;
	CREATE FOREIGN TABLE far (id integer, ts bigint) SERVER remote;
	SQL
becomes_exact('far', 'the worker polls a foreign table');
$remote->safe_psql('postgres', 'INSERT INTO far VALUES (0, 1700000700000)');
shows('far', 'below_watermark_total = 1', 'and finds a late row, with no local transaction');
my $offset = -s $remote->logfile;
sql(q{SELECT wm_poll('far')});
my $log = slurp_file($remote->logfile, $offset);
like(
	$log,
	qr/FROM public.far WHERE \(\(ts >= \$1::bigint\)\) AND \(\(ts <= \$2::bigint\)\) ORDER BY ts/,
	'it sends the bounds and the order');
like($log, qr/\$1 = '$_'/, "from $_ on") for map { '1700000700' . '000' x $_ } 0 .. 3;

$remote->stop('immediate');
shows('far', q{status = 'failing' AND status_detail LIKE '%could not connect%: connection to server%'},
	'a server that is down shows as failing, with the reason');
$remote->start;
$remote->safe_psql('postgres', 'INSERT INTO far VALUES (0, 1700000701), (0, 1700009999)');
becomes_exact('far', 'and nothing is lost when it is back');

$locker = $remote->background_psql('postgres');
sql(q{SELECT wm_alter_trigger('far', handler_timeout => '5 s')});
$locker->query_safe('BEGIN; LOCK far; INSERT INTO far VALUES (0, 1700010000)');
shows('far', q{status_detail LIKE '%reading the source was canceled%'},
	'a server that does not answer is given up on');
$locker->query_safe('COMMIT');
$locker->quit;
becomes_exact('far', 'and tried again');

soon(
	q{SELECT count(*) = 1 FROM wm_dead_letters WHERE event->>'id' = '1' AND detail LIKE '%handler_timeout'},
	'the row that hangs has become a dead letter');

$node->stop;
$remote->stop;
done_testing();
