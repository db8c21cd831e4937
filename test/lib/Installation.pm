# A copy of the PostgreSQL under test in which a test can do what a package manager does: put one
# version of the extension in the place of another, or install new time zone rules. Most of its
# files are links, and nothing outside it changes.
package Installation;

use strict;
use warnings;

use Carp qw(croak);
use Exporter qw(import);
use File::Basename qw(basename dirname);
use File::Copy qw(cp);
use File::Path qw(make_path);
use File::Temp;
use List::Util qw(first);
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(has_release need_release need_zic);

# Whether tools/run-tests has built the last release, whose files are then in $WM_RELEASE.
sub has_release
{
	return defined $ENV{WM_RELEASE};
}

# Skips the test or subtest if it has not.
sub need_release
{
	plan skip_all => 'release 0.1.0 is not built: that takes "make test" in a tree with git history'
	  if !has_release();
	return;
}

sub _zic
{
	return first { -x } map { "$_/zic" } split(/:/, $ENV{PATH}), '/usr/sbin';
}

sub need_zic
{
	plan skip_all => 'zic is not installed' if !_zic();
	return;
}

sub _config
{
	my ($option) = @_;

	return (run_command([ 'pg_config', $option ]))[0];
}

# Makes the directory TO, with a link to each file of FROM but for those that match EXCEPT.
sub _link_files
{
	my ($from, $to, $except) = @_;

	make_path($to);
	for my $name (grep { !$except || !/$except/ } map { basename($_) } glob "$from/*")
	{
		symlink "$from/$name", "$to/$name" or croak "cannot link $to/$name: $!";
	}
	return;
}

# It starts with the present build of the extension.
sub new
{
	my ($class) = @_;
	my $root = PostgreSQL::Test::Utils::tempdir();
	my ($bin, $lib, $share) = map { _config("--$_") } qw(bindir pkglibdir sharedir);
	my $self = bless { root => $root, bin => $bin, lib => $lib, share => $share }, $class;

	# These look for their files beside their own real path, so a link would not do.
	my @programs = qw(postgres initdb pg_ctl pg_config);

	_link_files($bin, "$root$bin", join '|', map { "^$_\$" } @programs);
	cp("$bin/$_", "$root$bin/$_") or croak "cannot copy $_: $!" for @programs;
	_link_files($lib, "$root$lib", qr/^watermark/);
	_link_files($share, "$root$share", qr/^(?:extension|timezone)$/);
	_link_files("$share/extension", "$root$share/extension", qr/^watermark/);
	$self->_own_zones;
	$self->install_present;
	return $self;
}

# Gives the copy a directory of zones of its own. A server that was built to read the system's has
# that path compiled in, so a path that is no longer is written over it.
sub _own_zones
{
	my ($self) = @_;
	my ($system) = _config('--configure') =~ /--with-system-tzdata=([^'\s]+)/;

	if (!$system)
	{
		$self->{zones} = "$self->{root}$self->{share}/timezone";
		_link_files("$self->{share}/timezone", $self->{zones});
		return;
	}

	my $zones = $self->{zones} = File::Temp::tempdir('/tmp/wm.XXXXXX', CLEANUP => 1);
	my $server = "$self->{root}$self->{bin}/postgres";
	my $program = slurp_file($server);

	croak "the path $system is too short to replace" if length $system < length $zones;
	_link_files($system, $zones);
	$program =~ s/(?<=\0)\Q$system\E(?=\0)/pack 'a' . length $system, $zones/ge
	  or croak "$server does not name $system";
	open my $file, '>:raw', $server or croak "cannot write $server: $!";
	print {$file} $program;
	close $file or croak "cannot write $server: $!";
	return;
}

# The option that makes new_node, or PostgreSQL::Test::Cluster's new, use this copy.
sub option
{
	my ($self) = @_;

	return (install_path => dirname("$self->{root}$self->{bin}"));
}

# A running server keeps the library that it has loaded, until its restart.
sub _install
{
	my ($self, @files) = @_;
	my ($lib, $extension) = ("$self->{root}$self->{lib}", "$self->{root}$self->{share}/extension");

	unlink glob "$lib/watermark* $extension/watermark*";
	for my $file (@files)
	{
		cp($file, $file =~ /\.(?:sql|control)$/ ? $extension : $lib) or croak "cannot copy $file: $!";
	}
	return;
}

sub install_release
{
	my ($self) = @_;

	return $self->_install(glob "$ENV{WM_RELEASE}/*");
}

sub install_present
{
	my ($self) = @_;

	return $self->_install(glob "$self->{lib}/watermark.* $self->{share}/extension/watermark*");
}

# Makes or replaces the zone NAME. RULES is the rest of its Zone line for zic, with any continuation
# lines. A backend that has already read the zone keeps the old rules.
sub install_zone
{
	my ($self, $name, $rules) = @_;
	my $source = "$self->{root}/zone";

	unlink $source;
	append_to_file($source, "Zone $name $rules\n");
	system_or_bail(_zic(), '-d', $self->{zones}, $source);
	return;
}

1;
