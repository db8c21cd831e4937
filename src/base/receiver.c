/*
 * See receiver.h.
 */
#include "postgres.h"

#include "base/receiver.h"

static void
start_up(DestReceiver *self, int operation, TupleDesc columns)
{
}

static void
shut_down(DestReceiver *self)
{
}

DestReceiver
wm_checked_receiver(bool (*receive)(TupleTableSlot *row, DestReceiver *self),
					void (*check)(DestReceiver *self, int operation, TupleDesc columns))
{
	return (DestReceiver){receive, check, shut_down, shut_down, DestTuplestore};
}

DestReceiver
wm_receiver(bool (*receive)(TupleTableSlot *row, DestReceiver *self))
{
	return wm_checked_receiver(receive, start_up);
}
