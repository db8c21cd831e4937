# Many lives of a table. See Life.pm. Each check reads all of a life's events, so lives are not long.
#
# A life's seed decides its kind too. $WM_SEED is the first, so with WM_SOAK_SCALE=0.01 it runs alone.
use strict;
use warnings;

use Life qw(live);
use Soak qw(scaled soak_node figure);
use Test::More;

my $node = soak_node();
my $first = $ENV{WM_SEED} // 1;
my %taken;

for my $seed ($first .. $first + scaled(40) - 1)
{
	srand $seed;
	my $taken = live($node, name => "life $seed", steps => $seed % 10 == 0 ? 1000 : 300, partitioned => $seed % 2,
		follows => $seed % 3 == 0);

	$taken{$_} += $taken->{$_} for keys %{$taken};
}
figure('%-26s %5d', $_, $taken{$_}) for sort keys %taken;

done_testing();
