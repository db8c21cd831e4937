# Many lives of a table. See Life.pm. Each check reads all of a life's events, so lives are not long.
use strict;
use warnings;

use Life qw(live);
use Soak qw(scaled soak_node figure);
use Test::More;
use WatermarkTest qw(seed_random);

seed_random();
my $node = soak_node();
my %taken;

for my $number (1 .. scaled(40))
{
	my $taken = live($node, steps => $number % 10 == 0 ? 1000 : 300, partitioned => $number % 2,
		follows => $number % 3 == 0);

	$taken{$_} += $taken->{$_} for keys %{$taken};
}
figure('%-26s %5d', $_, $taken{$_}) for sort keys %taken;

done_testing();
