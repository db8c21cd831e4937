# Keyed live reads and flushes equal plain SQL, whatever shared memory holds, and whichever panes
# are bundled. test/lib/panes.sql has the work. WM_SEED chooses other work, and WM_STEPS more of it.
use strict;
use warnings;

use File::Basename qw(dirname);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;
use WatermarkTest qw(start_node seed_random logs_no_error);

seed_random();
my $steps = $ENV{WM_STEPS} // 12;
my $node = start_node('panes', conf => [ 'jit = off', 'watermark.enabled = off' ]);

$node->safe_psql('postgres', slurp_file(dirname(__FILE__) . '/../lib/panes.sql'));

sub passes
{
	my ($sql, $test) = @_;
	my (undef, undef, $error) = $node->psql('postgres', "SET client_min_messages = error; $sql");

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($error, q{}, $test);
}

sub play
{
	my ($loose) = @_;

	return "SET watermark.loose_panes = $loose; SELECT setseed(" . rand . "); CALL play($steps);";
}

sub restart_with
{
	my ($memory) = @_;

	$node->append_conf('postgresql.conf', "watermark.max_memory = $memory");
	$node->restart;
	return;
}

my $ballast_is_held = q{SELECT sum(n) FROM weight_live; SELECT in_memory FROM wm_panes WHERE rollup = 'weight'::regclass};

passes(play(1024), 'with room for everything');
is($node->safe_psql('postgres', $ballast_is_held), "60000\nt", 'which is in shared memory');
passes(play(3), 'with bundles');

restart_with('1MB');
passes(play(0), 'with too little room');
is($node->safe_psql('postgres', $ballast_is_held), "60000\nf", 'so that not everything is held');

restart_with('64MB');
passes(q{CALL compare_all('_live');} . play(4), 'from cold');
passes(q{SELECT wm_flush('events', force => true); CALL compare_all('')}, 'and in the result tables');

is( $node->safe_psql(
		'postgres', q{
		SELECT count(DISTINCT run) FROM wm_catalog.block WHERE pane_start = 'infinity';
		SELECT count(*) FROM rollups, wm_verify(name);
		SELECT count(*) FROM wm_dead_letters}),
	"3\n0\n0",
	'there are bundles of each kind, and nothing is amiss');
logs_no_error($node, 'no errors');

is( $node->safe_psql(
		'postgres', q{
		SELECT count(*) > 0, bool_and((shown.events, bytes > 0) IS NOT DISTINCT FROM (plain.events, true))
		FROM (SELECT ts, count(*) AS events FROM events WHERE at > (TABLE present) - 100 GROUP BY ts) plain
			LEFT JOIN wm_panes shown ON rollup = 'subtracted'::regclass AND pane_start = ts}),
	't|t',
	'wm_panes has the bundled panes too');
passes(q{SELECT wm_erase('events', '{"k": 1}'); CALL compare_all('_live');} . play(2), 'after an erasure');

$node->safe_psql('postgres', q{UPDATE wm_catalog.block SET data = data || 'x' WHERE pane_start = 'infinity'});
like(($node->psql('postgres', 'TABLE wm_panes'))[2], qr/a bundle with a wrong checksum/, 'damage is noticed');
$node->safe_psql('postgres', q{SELECT wm_drop_stream('events', cascade => true)});
is($node->safe_psql('postgres', q{SELECT count(*) FROM wm_catalog.block WHERE pane_start = 'infinity'}),
	'0',
	'and damaged bundles can be dropped');

done_testing();
