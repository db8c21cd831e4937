# Keys whose type has no hash function, or one that gives other values in another database.
use strict;
use warnings;

use File::Basename qw(dirname);
use Installation qw(has_release need_release);
use PostgreSQL::Test::Utils;
use Test::More;
use WatermarkTest qw(new_node logs_no_error);

my @conf = (conf => [ 'log_statement = none', 'jit = off' ]);
my $files = PostgreSQL::Test::Utils::tempdir();
my $installation = Installation->new;
my $node = new_node('main', $installation->option, @conf);

sub need_extension
{
	my ($server, $name) = @_;

	plan skip_all => "$name is not installed"
	  if !$server->safe_psql('postgres', "SELECT count(*) FROM pg_available_extensions WHERE name = '$name'");
	return;
}

# The SQL for a stream NAME with a key of TYPE, and a rollup for each place where state holds a key.
sub keyed_sql
{
	my ($name, $type) = @_;
	my $by_key = "SELECT key, count(*) AS n FROM $name GROUP BY key";

	return <<~"SQL";
		CREATE TABLE $name (ts timestamptz DEFAULT '2024-01-01', key $type);
		SELECT wm_create_stream('$name', 'ts', idle_timeout => '0', flush_interval => '0');
		SELECT wm_create_rollup('${name}_tumbling', '$by_key', size => '1 day');
		SELECT wm_create_rollup('${name}_sessions', '$by_key', gap => '1 hour');
		SELECT wm_create_rollup('${name}_distinct', 'SELECT count(DISTINCT key) AS n FROM $name', size => '1 day');
		SQL
}

# A test that those rollups' tables, or with the SUFFIX "_live" their views, have so many KEYS, each
# with one row of so many EVENTS.
sub counts
{
	my ($place, $name, $suffix, $keys, $events) = @_;
	my ($server, $database) = @{$place};

	for my $kind (qw(tumbling sessions distinct))
	{
		my (undef, $rows, $error) =
		  $server->psql($database, "SELECT count(*), n FROM ${name}_$kind$suffix GROUP BY n");

		is($rows . $error, $kind eq 'distinct' ? "1|$keys" : "$keys|$events", "${name}_$kind$suffix");
	}
	return;
}

# The same after a forced flush.
sub publishes
{
	my ($place, $name, @figures) = @_;
	my ($server, $database) = @{$place};

	is(($server->psql($database, "SELECT wm_flush('$name', force => true)"))[2], q{}, "$name is flushed");
	return counts($place, $name, q{}, @figures);
}

sub new_database
{
	my ($server, $database, $locale, $sql) = @_;

	$server->safe_psql('postgres', "CREATE DATABASE $database TEMPLATE template0 LOCALE '$locale'");
	$server->safe_psql($database, $sql) if $sql;
	return [ $server, $database ];
}

sub dump_database
{
	my ($server, $database) = @_;

	system_or_bail($server->installed_command('pg_dump'),
		'--no-sync', "--file=$files/$database", $server->connstr($database));
	return "$files/$database";
}

# "one" has the one key of the simplest case. Half the events of "many" wait in the journal.
# The keys of "twins" are two in the locale C, and one in the other.
my $MANY = q{INSERT INTO many (key) SELECT 'É' || i FROM generate_series(1, 2000) i;};
my $ACCENTS = join q{}, 'CREATE EXTENSION watermark; CREATE EXTENSION citext;',
  (map { keyed_sql($_, 'citext') } qw(one many twins)), <<~"SQL";
	CREATE TABLE senders (LIKE one INCLUDING DEFAULTS);
	SELECT wm_create_stream('senders', 'ts', flush_interval => '0', source_column => 'key');
	INSERT INTO one (key) VALUES ('Émile');
	INSERT INTO senders (key) VALUES ('Émile');
	$MANY
	SELECT wm_flush(force => true);
	INSERT INTO twins (key) VALUES ('Émile'), ('émile');
	SELECT wm_flush('twins');
	$MANY
	SQL

sub moves_to_another_locale
{
	my ($dump, $database) = @_;

	plan skip_all => 'there is no locale C.UTF-8'
	  if $node->psql('postgres', q{BEGIN; CREATE COLLATION probe (locale = 'C.UTF-8'); ROLLBACK});
	my $place = new_database($node, $database, 'C.UTF-8', "\\i $dump");

	counts($place, 'one', '_live', 1, 1);
	$node->safe_psql($database, q{INSERT INTO one (key) VALUES ('Émile')});
	counts($place, 'one', '_live', 1, 2);
	publishes($place, 'one', 1, 2);

	counts($place, 'many', '_live', 2000, 2);
	$node->safe_psql($database, $MANY =~ s/É/é/r);
	counts($place, 'many', '_live', 2000, 3);
	publishes($place, 'many', 2000, 3);

	counts($place, 'twins', '_live', 1, 2);
	$node->safe_psql($database, q{INSERT INTO twins (key) VALUES ('ÉMILE')});
	publishes($place, 'twins', 1, 3);

	$node->safe_psql($database, q{INSERT INTO senders (key) VALUES ('émile'); SELECT wm_flush('senders')});
	is($node->safe_psql($database, 'SELECT count(*) FROM wm_sources'), 1, 'a source is still one');
	return;
}

my $released_dump;

$installation->install_release if has_release();
$node->start;
subtest 'release 0.1.0 makes a dump with citext keys' => sub {
	need_release();
	need_extension($node, 'citext');
	ok($released_dump = dump_database(@{ new_database($node, 'released', 'C', $ACCENTS) }), 'pg_dump');
};
$installation->install_present;
$node->restart;

subtest 'it is restored into another locale' => sub {
	plan skip_all => 'there is no such dump' if !$released_dump;
	moves_to_another_locale($released_dump, 'released_moved');
};

subtest 'so is a dump of the present version' => sub {
	need_extension($node, 'citext');
	moves_to_another_locale(dump_database(@{ new_database($node, 'accents', 'C', $ACCENTS) }), 'accents_moved');
};

sub has_icu
{
	my ($server) = @_;

	return $server->safe_psql('postgres', q{SELECT count(*) FROM pg_collation WHERE collprovider = 'i'});
}

# Dumps a stream NAME with keys of TYPE, which SETUP creates, from the server OLD into NEW. KEY is an
# expression for the key of the number i.
sub moves_to_another_server
{
	my ($old, $new, $name, %keys) = @_;
	my $events = "INSERT INTO $name (key) SELECT $keys{key} FROM generate_series(1, 100) i;";

	new_database($old, $name, 'C', "CREATE EXTENSION watermark; $keys{setup};" . keyed_sql($name, $keys{type}));
	$old->safe_psql($name, "$events SELECT wm_flush(force => true); $events");
	my $place = new_database($new, $name, 'C', '\i ' . dump_database($old, $name));

	$new->safe_psql($name, $events);
	counts($place, $name, '_live', 100, 3);
	publishes($place, $name, 100, 3);
	return;
}

subtest 'a dump is restored into a later PostgreSQL' => sub {
	plan skip_all => 'WM_OLDEST_BINDIR or WM_NEWEST_BINDIR is not set'
	  if !$ENV{WM_OLDEST_BINDIR} || !$ENV{WM_NEWEST_BINDIR};
	my ($old, $new) = map { new_node(lc, install_path => dirname($ENV{"WM_${_}_BINDIR"}), @conf) } qw(OLDEST NEWEST);

	$_->start for $old, $new;
	subtest 'ltree, which has a hash function from 17 on' => sub {
		need_extension($_, 'ltree') for $old, $new;
		moves_to_another_server($old, $new, 'trees',
			setup => 'CREATE EXTENSION ltree', type => 'ltree', key => q{('top.n' || i)::ltree});
	};

	# conda-forge's 15 has no ICU. The server under test then stands in for it.
	subtest 'an ICU collation, whose hash depends on the version of ICU' => sub {
		my ($origin) = grep { has_icu($_) } $old, $node;

		plan skip_all => 'a server has no ICU' if !$origin || !has_icu($new);
		moves_to_another_server($origin, $new, 'names',
			setup => q{CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)},
			type => 'text COLLATE caseless', key => q{'Émile ' || chr(944 + i) || chr(19968 + i)});
	};
	logs_no_error($new, 'nothing went wrong');
	$_->stop for $old, $new;
};

# Comparing each key with every other would take minutes, and gigabytes.
subtest '10,000 keys of a type that has no hash function before 17' => sub {
	need_extension($node, 'ltree');
	my $keys = 10_000;
	my $events = "INSERT INTO paths (key) SELECT ('top.n' || i)::ltree FROM generate_series(1, $keys) i;";
	my $place = new_database($node, 'unhashed', 'C',
		'CREATE EXTENSION watermark; CREATE EXTENSION ltree;' . keyed_sql('paths', 'ltree') . $events);

	publishes($place, 'paths', $keys, 1);
	$node->safe_psql('unhashed', $events);
	counts($place, 'paths', '_live', $keys, 2);
	publishes($place, 'paths', $keys, 2);

	$node->safe_psql('unhashed', <<~"SQL");
		SELECT wm_alter_stream('paths', on_insert => 'ignore');
		$events
		SELECT wm_refresh(rollup, '2024-01-01', '2024-01-02') FROM wm_rollups;
		SQL
	counts($place, 'paths', q{}, $keys, 3);
};

logs_no_error($node, 'nothing went wrong', qr/could not create locale/);

done_testing();
