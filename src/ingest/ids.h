/*
 * Telling a retry from a new event, by its stream's id_columns.
 *
 * An event claims its id before any rollup sees it, and gives it back if none counted it.
 */
#ifndef WM_INGEST_IDS_H
#define WM_INGEST_IDS_H

#include "executor/tuptable.h"

#include "catalog/stream.h"

/* Why the event has no id, for a dead letter; else NULL. */
extern const char *wm_why_no_id(const WmStream *stream, const TupleTableSlot *event);

/* False for a duplicate. Otherwise "claim" is the id's new row. Allocates. */
extern bool wm_claim_id(const WmStream *stream, const TupleTableSlot *event, TimestampTz time,
						WmIdRow *claim);

/*
 * Deletes each id that could be that of an event with these values, and returns how many. "columns"
 * count from 0, and index the two arrays. An id says nothing of the stream's other columns, so a
 * match on one of those takes other events' ids too, with a WARNING, and a match on those alone
 * takes none. The caller has waited for the stream's writers, and holds its flush lock.
 */
extern int64 wm_erase_ids(const WmStream *stream, const Bitmapset *columns, const Datum *values,
						  const bool *nulls);

#endif
