# What the TAP tests share.
package WatermarkTest;

use strict;
use warnings;

use Exporter qw(import);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(new_node start_node sql soon data_file @FLUSH_POINTS seed_random logs_no_error set_worker);

# The wait points of a flush, in the order in which it passes them.
our @FLUSH_POINTS = map { "flush:$_" } 'locked', 'probed', 'taken in', 'published', 'saved';

my $first_node;

# new_node(NAME, conf => [LINES], OPTIONS) initializes a node that preloads the library, and does
# not start it. OPTIONS go to PostgreSQL::Test::Cluster's init, such as allows_streaming => 1,
# but for install_path, which names another installation.
sub new_node
{
	my ($name, %options) = @_;
	my $conf = delete $options{conf} // [];
	my $extra = delete $options{extra} // [];
	my @install = map { (install_path => $_) } delete $options{install_path} // ();
	my $node = PostgreSQL::Test::Cluster->new($name, @install);

	$node->init(%options, extra => [ '--encoding=UTF8', '--no-locale', @{$extra} ]);
	$node->append_conf(
		'postgresql.conf',
		join "\n",
		q{shared_preload_libraries = 'watermark'},
		q{timezone = 'UTC'},
		'max_prepared_transactions = 20',
		'max_worker_processes = 16',
		@{$conf});
	$first_node //= $node;
	return $node;
}

# As new_node, but started, and with the extension created in the database "postgres".
sub start_node
{
	my @arguments = @_;
	my $node = new_node(@arguments);

	$node->start;
	$node->safe_psql('postgres', 'CREATE EXTENSION watermark');
	return $node;
}

# The output of QUERY on the first node that the test made, in DATABASE or else in "postgres".
sub sql
{
	my ($query, $database) = @_;

	return $first_node->safe_psql($database // 'postgres', $query);
}

# A test that passes once QUERY is true there.
sub soon
{
	my ($query, $test) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return ok($first_node->poll_query_until('postgres', $query), $test);
}

# The path of a file of real event data, or undef where it is absent and the test should skip.
sub data_file
{
	my ($name) = @_;
	my $path = ($ENV{WM_DATA} // '../shared/data') . "/$name";

	return -r $path ? $path : undef;
}

# Seeds rand() from $WM_SEED, or else with 1.
sub seed_random
{
	note 'random seed: ' . srand($ENV{WM_SEED} // 1);
	return;
}

# A test that the node's log has no error, warning or crash but those that match one of EXPECTED.
sub logs_no_error
{
	my ($node, $test, @expected) = @_;
	my @lines = grep { /\b(?:ERROR|WARNING|PANIC): |terminated by signal/ } split /\n/,
	  slurp_file($node->logfile);

	for my $pattern (@expected)
	{
		@lines = grep { !/$pattern/ } @lines;
	}
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(join("\n", splice @lines, 0, 10), q{}, $test);
}

# Turns watermark.enabled "on" or "off". After "off", no worker is left.
sub set_worker
{
	my ($node, $value) = @_;

	$node->safe_psql('postgres', "ALTER SYSTEM SET watermark.enabled = $value");
	$node->reload;
	$node->poll_query_until('postgres',
		"SELECT current_setting('watermark.enabled') = '$value'"
		  . ($value eq 'off' ? ' AND NOT EXISTS (TABLE wm_workers)' : q{}))
	  or BAIL_OUT("watermark.enabled did not turn $value");
	return;
}

1;
