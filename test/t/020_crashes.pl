# One round of each way to kill a process, while writers keep a ledger.
use strict;
use warnings;

use Crashes qw(crash_rounds);
use Test::More;
use WatermarkTest qw(seed_random);

seed_random();
my ($ledger) = crash_rounds('crashing', 6);

is( $ledger->sql(<<~'SQL'), 'future invalid late on_time too_late|t', 'every verdict occurred, and state was forgotten');
	SELECT string_agg(DISTINCT in_hops, ' ' ORDER BY in_hops),
		(SELECT final_before > '2020-01-01' FROM wm_rollups WHERE rollup = 'hops_hopping'::regclass)
	FROM ledger
	SQL

is( $ledger->sql(<<~'SQL'), '5|t', 'every trigger on windows fired, and retries were sent');
	SELECT count(DISTINCT name), (SELECT duplicate_total > 0 FROM wm_streams WHERE stream = 'retried'::regclass)
	FROM fired
	SQL

# Only its lock tells a flush that the transaction is a writer, and that must survive the crash.
$ledger->sql(q{BEGIN; CALL write_events(50); PREPARE TRANSACTION 'slow'});
$ledger->node->stop('immediate');
$ledger->node->start;
$ledger->add(1000);
$ledger->sql('SELECT wm_flush()') for 1 .. 3;
$ledger->sql(q{COMMIT PREPARED 'slow'});
$ledger->catches_up('a prepared transaction counts after a crash, although its windows have passed');

my (undef, undef, $error) = $ledger->node->psql('postgres',
	q{BEGIN; CALL write_events(50); SELECT wm_flush(force => true); PREPARE TRANSACTION 'flushed'});
like($error, qr/cannot PREPARE a transaction that has executed .*NOTIFY/,
	'a flush that wrote results cannot be prepared');
$ledger->is_consistent('and leaves nothing behind');

done_testing();
