/*
 * Taking a query's rows one by one.
 */
#ifndef WM_BASE_RECEIVER_H
#define WM_BASE_RECEIVER_H

#include "tcop/dest.h"

/* The query runs until it ends, or "receive" returns false. */
extern DestReceiver wm_receiver(bool (*receive)(TupleTableSlot *row, DestReceiver *self));

#endif
