/*
 * Taking a query's rows one by one.
 */
#ifndef WM_BASE_RECEIVER_H
#define WM_BASE_RECEIVER_H

#include "tcop/dest.h"

/* The query runs until it ends, or "receive" returns false. */
extern DestReceiver wm_receiver(bool (*receive)(TupleTableSlot *row, DestReceiver *self));

/* The same, with a function that is shown the columns before the first row. */
extern DestReceiver wm_checked_receiver(bool (*receive)(TupleTableSlot *row, DestReceiver *self),
										void (*check)(DestReceiver *self, int operation,
													  TupleDesc columns));

#endif
