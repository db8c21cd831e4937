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
wm_receiver(bool (*receive)(TupleTableSlot *row, DestReceiver *self))
{
	return (DestReceiver){receive, start_up, shut_down, shut_down, DestTuplestore};
}
