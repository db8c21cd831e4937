# The life of a table: random steps, after each of which the rollups must equal a model.
#
# life/model.sql has the model, and life/steps.sql the steps that can run in a transaction. The
# others are in %STEPS below. A step must succeed unless it "may be refused", and a refusal must
# change nothing. The test's log has every statement, and $WM_SEED chooses another life.
#
# A life either ignores changes to stored rows, and is then as disorderly as can be, or follows
# them. In the second kind, wm_verify must never find a difference.
package Life;

use strict;
use warnings;

use Exporter qw(import);
use File::Basename qw(dirname);
use List::Util qw(shuffle sum);
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(live);

# Steps that are left out, because of a fault that they find and that is not yet mended.
my @LEFT_OUT = qw();

my %STEPS = (
	vacuum_full => { weight => 1, run => \&_vacuum_full },
	reconnect => { weight => 1, run => \&_connect },
	restore => { weight => 1, run => \&_restore },
	backfill => { weight => 1.5, run => \&_backfill },
	hurry => { weight => 1, run => \&_hurry },
	rush => { weight => 2, run => \&_rush, only => 'following' },
	restore_schema_then_data => { weight => 0.4, run => \&_restore_schema_then_data, may_be_refused => 1 });

my $databases = 0;

# Returns the output, and the SQLSTATE and message of an error.
sub _try
{
	my ($life, $sql) = @_;
	my ($psql, $in, $out) = @{$life}{qw(psql in out)};

	${$out} = q{};
	${$in} = "$sql;\n\\echo end :ERROR :SQLSTATE :LAST_ERROR_MESSAGE\n";
	$psql->pump until ${$out} =~ /^end (\w+) (\w+) .*\n/m;
	my ($output, $failed, $error) = ${$out} =~ /\A(.*?)\n?^end (\w+) (.*)\n/ms;

	note $_ for $output =~ /^INFO: +(.*)/mg;
	$output =~ s/^(?:INFO|NOTICE|WARNING): .*\n?//mg;
	return ($output, $failed eq 'true' ? $error : undef);
}

sub _sql
{
	my ($life, $sql) = @_;
	my ($output, $error) = _try($life, $sql);

	die "$error\n" if defined $error;
	return $output;
}

sub _disconnect
{
	my ($life) = @_;

	return unless $life->{psql};
	${ $life->{in} } = "\\q\n";
	delete($life->{psql})->finish;
	return;
}

sub _connect
{
	my ($life) = @_;
	my ($in, $out) = (q{}, q{});

	_disconnect($life);
	@{$life}{qw(in out)} = (\$in, \$out);
	$life->{psql} = IPC::Run::start(
		[ 'psql', '-XAtq', '--set=VERBOSITY=terse', '--dbname', $life->{node}->connstr($life->{database}) ],
		'<', \$in, '>&', \$out);
	_sql($life, 'SET search_path = model, public');
	return;
}

sub _new_database
{
	my ($life) = @_;
	my $name = 'life_' . ++$databases;

	$life->{node}->safe_psql('postgres', "CREATE DATABASE $name TEMPLATE template0");
	return $name;
}

sub _vacuum_full
{
	my ($life) = @_;

	_sql($life, 'VACUUM FULL ' . _sql($life, <<~'SQL'));
		SELECT string_agg(oid::regclass::text, ', ') FROM pg_class
		WHERE relkind = 'r' AND relnamespace::regnamespace::text IN ('public', 'wm_catalog')
		SQL
	return;
}

# Restores one dump into a new database, once for each list of options, and carries on there.
sub _move
{
	my ($life, @passes) = @_;
	my $node = $life->{node};
	my $file = $node->basedir . '/life.dump';
	my $copy = _new_database($life);

	system_or_bail('pg_dump', '--no-sync', '--format=custom', "--file=$file", $node->connstr($life->{database}));
	for my $options (@passes)
	{
		my $errors;

		# The test framework sets it, and a user's pg_restore has its own name.
		delete local $ENV{PGAPPNAME};
		note "pg_restore @{$options}";
		IPC::Run::run([ 'pg_restore', '--dbname', $node->connstr($copy), @{$options}, $file ], '2>', \$errors)
		  or return "pg_restore: $errors";
	}
	my $old = $life->{database};

	$life->{database} = $copy;
	_connect($life);
	$node->safe_psql('postgres', "DROP DATABASE $old (FORCE)");
	return;
}

sub _restore
{
	my ($life) = @_;
	my @ways = ([ [] ], [ ['--jobs=2'] ], [ ['--single-transaction'] ],
		[ map { ["--section=$_"] } qw(pre-data data post-data) ]);

	return _move($life, @{ $ways[ rand @ways ] });
}

sub _restore_schema_then_data
{
	my ($life) = @_;

	return _move($life, ['--schema-only'], [ '--data-only', rand() < 0.5 ? '--disable-triggers' : () ]);
}

# A rollup is made anew, concurrently, and life goes on between the steps of its backfill.
sub _backfill
{
	my ($life) = @_;
	my @meanwhile = qw(recent_insert forced_flush advance rename_table rename_column move widen_key reconnect restore poll);

	push @meanwhile, qw(recent_change) x 4 if $life->{mode} eq 'following';
	@meanwhile = qw(forced_flush) if $life->{is_rushed};
	_sql($life, 'SELECT begin_backfill()');
	for (1 .. 50)
	{
		_take($life, $life->{steps}{$_}) for $meanwhile[ rand @meanwhile ], 'flush';
		_end_transaction($life);
		next if _sql($life, 'SELECT bool_or(is_backfilling(r)) FROM rollup r') eq 't';
		_sql($life, 'SELECT create_stack(); UPDATE life SET published = NULL');
		return;
	}
	return 'the backfill does not end';
}

# Retention follows close behind the watermark, and must wait for the stack and for the triggers.
sub _hurry
{
	my ($life) = @_;
	my @steps = qw(stride flush stride flush poll flush stride flush step_back end_hurry);

	push @steps, 'put_all_back' if $life->{mode} eq 'following';
	_sql($life, 'SELECT begin_hurry()');
	local $life->{commits_each} = 1;
	_take($life, $life->{steps}{$_}) for @steps;
	return;
}

# Two writers insert, update and delete while other steps are taken. The model catches up afterwards.
sub _rush
{
	my ($life) = @_;
	my @steps = shuffle qw(flush flush forced_flush refresh recreate_rollup backfill add_or_drop_aggregate change_where
	  widen_key move purge erase follow_update follow_delete);
	my $errors = q{};

	_sql($life, 'SELECT begin_rush()');
	my @writers = map {
		IPC::Run::start(
			[   'psql', '-XAtq', '--dbname', $life->{node}->connstr($life->{database}),
				'--command=SET search_path = model, public', "--command=CALL rush($_, " . rand() . ')'
			],
			'<', '/dev/null', '>&', sub { $errors .= shift })
	} 0, 1;

	local $life->{is_rushed} = 1;
	_take($life, $life->{steps}{$_}) for @steps[ 0 .. 5 ];
	$_->finish for @writers;
	_sql($life, 'SELECT end_rush()');
	return $errors || undef;
}

sub _steps
{
	my ($life) = @_;
	my %steps = %STEPS;

	for (split /\n/, _sql($life, <<~'SQL'))
		SELECT proname, obj_description(oid) FROM pg_proc WHERE pronamespace = 'step'::regnamespace
		SQL
	{
		my ($name, $weight, $refusable, $only) = /\A(\w+)\|([\d.]+)( may be refused)?(?: if (following|ignoring))?\z/
		  or die "a step lacks its weight: $_\n";

		$steps{$name} = { weight => $weight, may_be_refused => $refusable, only => $only };
	}
	delete @steps{@LEFT_OUT} unless $ENV{WM_EVERY_STEP};
	return map { { name => $_, %{ $steps{$_} } } }
	  grep { ($steps{$_}{only} // $life->{mode}) eq $life->{mode} } sort keys %steps;
}

sub _choose
{
	my @steps = @_;
	my $at = rand sum map { $_->{weight} } @steps;

	$at -= shift(@steps)->{weight} while @steps > 1 && $at >= $steps[0]{weight};
	return $steps[0];
}

sub _check
{
	my ($life) = @_;
	my $with_verify = rand() < 0.25 ? 'true' : 'false';
	
	return if $life->{is_rushed};
	my $faults = _sql($life, <<~"SQL");
		SELECT FROM set_config('watermark.fixed_clock', clock()::text, false);
		SELECT * FROM faults($with_verify) LIMIT 10
		SQL

	die "$faults\n" if $faults =~ /\S/;
	return;
}

sub _end_transaction
{
	my ($life) = @_;
	my $command = rand() < 0.7 ? 'COMMIT' : 'ROLLBACK';

	return unless delete $life->{in_transaction};
	note "$command;";
	_sql($life, $command);
	_check($life);
	return;
}

# Most steps commit by themselves. Some share a transaction, which may roll back.
sub _take
{
	my ($life, $step) = @_;
	my $error;

	_end_transaction($life) if $step->{run} || rand() < 0.3;
	if (!$step->{run} && !$life->{in_transaction} && !$life->{is_rushed} && !$life->{commits_each} && rand() < 0.06)
	{
		note 'BEGIN;';
		_sql($life, "\\set ON_ERROR_ROLLBACK on\nBEGIN");
		$life->{in_transaction} = 1;
	}
	_sql($life, 'SELECT begin_step(' . rand() . ')');
	$error = $step->{run} ? $step->{run}->($life) : (_try($life, "SELECT step.$step->{name}()"))[1];

	# Neither an internal error nor a failed assertion of the model is a refusal.
	die "$error\n" if defined $error && (!$step->{may_be_refused} || $error =~ /\A(?:XX|P0004|42601)/);
	note "-- refused: $error" if defined $error;
	$life->{ defined $error ? 'refused' : 'taken' }{ $step->{name} }++;
	_check($life);
	return;
}

# live(NODE, steps => N, partitioned => BOOLEAN, follows => BOOLEAN) is one test, and "name" begins its
# name. With "each => 1", every step is among the N. It returns how often each step was taken without
# being refused.
sub live
{
	my ($node, %options) = @_;
	my $life = { node => $node, taken => {}, refused => {}, mode => $options{follows} ? 'following' : 'ignoring' };
	my $kind = $options{partitioned} ? 'partitioned' : 'plain';
	my $where = 'the beginning';

	$life->{database} = _new_database($life);
	$node->safe_psql($life->{database},
		join "\n", 'CREATE EXTENSION watermark;', map { slurp_file(dirname(__FILE__) . "/life/$_.sql") } qw(model steps));
	_connect($life);
	my $lived = eval {
		my @steps = _steps($life);
		my @plan = $options{each} ? grep { $_->{weight} > 0 } @steps : ();

		push @plan, _choose(@steps) while @plan < $options{steps};
		@plan = shuffle @plan;
		$life->{steps} = { map { $_->{name} => $_ } @steps };
		_sql($life, 'SELECT setseed(' . rand() . "), begin_life('$kind' = 'partitioned', '$life->{mode}' = 'following')");
		for my $number (1 .. @plan)
		{
			my $step = $plan[ $number - 1 ];

			note "-- ", $where = "step $number, $step->{name}";
			_take($life, $step);
		}
		_end_transaction($life);
		1;
	};

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	ok($lived, join ': ', $options{name} // (), "a $kind table lives through $options{steps} steps, $life->{mode} changes")
	  or diag "at $where in $life->{database}:\n$@";
	_disconnect($life);
	$node->safe_psql('postgres', "DROP DATABASE $life->{database} (FORCE)") if $lived;
	return $life->{taken};
}

1;
