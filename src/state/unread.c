/*
 * The unread part of the journal. See unread.h.
 *
 * The note in the state row is an array of bigint. The first identifies this run of the server and
 * this installation. The others are the transaction ids of the writers that may have rows left, in
 * ascending order.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/timestamp.h"

#include "state/unread.h"
#include "storage/arrays.h"
#include "storage/installation.h"
#include "storage/journal.h"

/* Each takes a scan of its own. Only the oldest matter: the others leave little to step over. */
#define MAX_WRITERS 8

static int64
server_mark(void)
{
	return PgStartTime + wm_catalog_namespace();
}

int64
wm_journal_writer(void)
{
	return (int64) U64FromFullTransactionId(GetTopFullTransactionId());
}

static int64
with_epoch(TransactionId id, FullTransactionId next)
{
	return (int64) U64FromFullTransactionId(next) - (uint32) (XidFromFullTransactionId(next) - id);
}

static int
ascending(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

ArrayType *
wm_unread_after(Snapshot snapshot)
{
	FullTransactionId next = ReadNextFullTransactionId();
	TransactionId own = GetTopTransactionIdIfAny();
	int64 *note = palloc((snapshot->xcnt + 3) * sizeof(int64));
	int64 *writers = note + 1;
	int count = 0;

	note[0] = server_mark();
	for (uint32 i = 0; i < snapshot->xcnt; i++)
		writers[count++] = with_epoch(snapshot->xip[i], next);

	/* A snapshot does not list its own transaction, which may go on to write more. */
	if (TransactionIdIsValid(own) && TransactionIdPrecedes(own, snapshot->xmax))
		writers[count++] = with_epoch(own, next);
	writers[count++] = with_epoch(snapshot->xmax, next);
	qsort(writers, count, sizeof(int64), ascending);
	return wm_make_array(note, 1 + Min(count, MAX_WRITERS), INT8OID);
}

WmUnread
wm_unread_begin(const WmStreamStateRow *state, Snapshot snapshot)
{
	static const int64 everyone = PG_INT64_MIN;
	int length;
	const int64 *note = wm_array_values(state->unread, &length);

	if (length < 2 || note[0] != server_mark())
		return (WmUnread){state->stream_id, snapshot, &everyone, 1};
	return (WmUnread){state->stream_id, snapshot, note + 1, length - 1};
}

bool
wm_unread_next(WmUnread *unread, WmJournalRow *row)
{
	while (unread->scan == NULL || !wm_scan_next(unread->scan, row))
	{
		int64 writer;

		wm_unread_end(unread);
		if (unread->count == 0)
			return false;
		writer = *unread->writers++;
		unread->count--;

		/* A snapshot can list a transaction twice, while that is being prepared. */
		if (unread->count > 0 && *unread->writers == writer)
			continue;
		unread->scan = wm_scan_journal(unread->stream_id, unread->snapshot, writer,
									   unread->count > 0 ? writer : PG_INT64_MAX);
	}
	return true;
}

void
wm_unread_end(WmUnread *unread)
{
	if (unread->scan != NULL)
		wm_scan_end(unread->scan);
	unread->scan = NULL;
}
