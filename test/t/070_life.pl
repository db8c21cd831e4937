# The life of a table, in short. See Life.pm, and test/soak/life.pl for the long one.
use strict;
use warnings;

use Life qw(live);
use Test::More;
use WatermarkTest qw(start_node seed_random);

seed_random();
my $node = start_node('life', conf => [ 'log_statement = none', 'jit = off', 'autovacuum = off' ]);

live($node, steps => 50, partitioned => $_) for 0, 1;
live($node, steps => 65, follows => 1, each => 1);

done_testing();
