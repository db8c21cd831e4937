/*
 * The transaction buffer. See buffer.h.
 *
 * Events are in a batch until it is closed, and packed into chunks of journal records. Batches and
 * chunks belong to the subtransaction that ingested them. Subtransaction ids only grow, so "at
 * least the id of a running subtransaction" means "it, or one that has committed into it".
 *
 * A chunk may have to be written by a subtransaction inside its owner, as when that one flushes.
 * The row is lost if the writer alone aborts, so the chunk is kept until their fates are the same.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "ingest/buffer.h"
#include "state/envelope.h"
#include "state/journal.h"
#include "state/wake.h"

typedef struct Chunk
{
	dlist_node link;
	SubTransactionId owner;
	SubTransactionId written_by; /* InvalidSubTransactionId until then */
	Oid installation;
	int32 stream_id;
	int length;
	char records[FLEXIBLE_ARRAY_MEMBER];
} Chunk;

uint64 wm_buffer_generation = 1;

/* All in TopTransactionContext, oldest first. */
static dlist_head batches = DLIST_STATIC_INIT(batches);
static dlist_head chunks = DLIST_STATIC_INIT(chunks);

static Size unwritten_bytes;
static SubTransactionId latest_writer; /* no chunk that is still kept was written by a later one */

static Size
size_of(const Chunk *chunk)
{
	return offsetof(Chunk, records) + chunk->length;
}

static void
drop_batch(WmBatch *batch)
{
	dlist_delete(&batch->link);
	MemoryContextDelete(batch->home);
	wm_buffer_generation++;
}

static void
drop_chunk(Chunk *chunk)
{
	if (chunk->written_by == InvalidSubTransactionId)
		unwritten_bytes -= size_of(chunk);
	dlist_delete(&chunk->link);
	pfree(chunk);
}

static Chunk *
make_chunk(const WmStream *stream, SubTransactionId owner, WmReader records)
{
	Size length = wm_remaining(&records);
	Chunk *chunk = MemoryContextAlloc(TopTransactionContext, offsetof(Chunk, records) + length);

	*chunk = (Chunk){.owner = owner,
					 .installation = stream->installation,
					 .stream_id = stream->id,
					 .length = (int) length};
	memcpy(chunk->records, records.at, length);
	return chunk;
}

static void
add_chunk(Chunk *chunk)
{
	dlist_push_tail(&chunks, &chunk->link);
	unwritten_bytes += size_of(chunk);
}

static void
refuse_if_busy(const WmBatch *batch)
{
	if (batch->busy)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot use a stream from within a rollup's expression"),
				errhint("A function that is declared immutable must not ingest, flush or read a "
						"live view."));
}

void
wm_buffer_unclean(Oid relid, TimestampTz time)
{
	WmBatch *batch = wm_buffer_batch(relid);

	for (int i = 0; i < batch->stream->rollup_count; i++)
		wm_tally_unclean(&batch->tally, i, time);
}

void
wm_buffer_close_batch(WmBatch *batch)
{
	List *pieces;
	ListCell *cell;

	refuse_if_busy(batch);
	pieces = wm_batch_pack(batch);
	if (batch->stream->flush_interval > 0 && wm_batch_may_close_window(batch))
		wm_wake_for_close(batch->stream->id);

	/* The batch may belong to an outer subtransaction: all that can fail comes first. */
	foreach(cell, pieces)
	{
		const StringInfoData *piece = lfirst(cell);
		Chunk *chunk = make_chunk(batch->stream, batch->owner, wm_reader(piece->data, piece->len));

		pfree(piece->data);
		lfirst(cell) = chunk;
	}
	foreach(cell, pieces)
		add_chunk(lfirst(cell));
	drop_batch(batch);
}

static void
close_batches(void)
{
	while (!dlist_is_empty(&batches))
		wm_buffer_close_batch(dlist_head_element(WmBatch, link, &batches));
}

/* Forgets the written chunks that "current" owns. */
static void
drop_safe_chunks(SubTransactionId current)
{
	dlist_mutable_iter iterator;

	latest_writer = InvalidSubTransactionId;
	dlist_foreach_modify(iterator, &chunks)
	{
		Chunk *chunk = dlist_container(Chunk, link, iterator.cur);

		if (chunk->written_by != InvalidSubTransactionId && chunk->owner >= current)
			drop_chunk(chunk);
		else
			latest_writer = Max(latest_writer, chunk->written_by);
	}
}

/* Saving a state may run user code, and a long row is toasted: both need what pre-commit lacks. */
static void
push_snapshot(void)
{
	PushActiveSnapshot(ActiveSnapshotSet() ? GetActiveSnapshot() : GetTransactionSnapshot());
}

/*
 * Writes the chunks that "from" owns. They count as written before they are, which is safe: a
 * failure aborts the writer, and that makes them unwritten again.
 */
static void
write_chunks(SubTransactionId from)
{
	SubTransactionId current = GetCurrentSubTransactionId();
	Oid installation = get_namespace_oid("wm_catalog", true);
	int32 stream_id = 0;
	StringInfoData row;
	dlist_iter iterator;

	push_snapshot();
	initStringInfo(&row);
	latest_writer = Max(latest_writer, current);
	dlist_foreach(iterator, &chunks)
	{
		Chunk *chunk = dlist_container(Chunk, link, iterator.cur);

		if (chunk->written_by != InvalidSubTransactionId || chunk->owner < from)
			continue;
		chunk->written_by = current;
		unwritten_bytes -= size_of(chunk);

		/* The transaction may have dropped the extension since. */
		if (chunk->installation != installation)
			continue;
		if (chunk->stream_id != stream_id || row.len + chunk->length > WM_PIECE_BYTES)
		{
			if (stream_id != 0)
				wm_journal_write(stream_id, &row);
			wm_envelope_begin(&row);
			stream_id = chunk->stream_id;
		}
		wm_put_bytes(&row, chunk->records, chunk->length);
	}
	if (stream_id != 0)
		wm_journal_write(stream_id, &row);
	pfree(row.data);
	PopActiveSnapshot();
	drop_safe_chunks(current);
}

static void
write_everything(void)
{
	if (dlist_is_empty(&batches) && unwritten_bytes == 0)
		return;
	push_snapshot();
	close_batches();
	write_chunks(InvalidSubTransactionId);
	PopActiveSnapshot();
}

void
wm_buffer_write(void)
{
	write_everything();
	CommandCounterIncrement();
}

static bool
is_full(Size bytes)
{
	return bytes > (Size) work_mem * 1024;
}

void
wm_buffer_limit(void)
{
	Size bytes = 0;
	dlist_iter iterator;

	dlist_foreach(iterator, &batches)
		bytes +=
			MemoryContextMemAllocated(dlist_container(WmBatch, link, iterator.cur)->home, true);
	if (!is_full(bytes))
		return;
	close_batches();
	write_chunks(GetCurrentSubTransactionId());
}

void
wm_buffer_add(const WmStream *stream, WmReader records)
{
	add_chunk(make_chunk(stream, GetCurrentSubTransactionId(), records));
	if (is_full(unwritten_bytes))
		write_chunks(GetCurrentSubTransactionId());
}

bool
wm_buffer_visit(int32 stream_id, void (*visit)(WmReader records, void *arg), void *arg)
{
	bool any = false;
	dlist_iter iterator;

	close_batches();
	dlist_foreach(iterator, &chunks)
	{
		const Chunk *chunk = dlist_container(Chunk, link, iterator.cur);

		if (chunk->stream_id != stream_id || chunk->written_by != InvalidSubTransactionId)
			continue;
		visit(wm_reader(chunk->records, chunk->length), arg);
		any = true;
	}
	return any;
}

static bool
has_events_of(SubTransactionId subtransaction)
{
	return (!dlist_is_empty(&batches) &&
			dlist_tail_element(WmBatch, link, &batches)->owner >= subtransaction) ||
		   (!dlist_is_empty(&chunks) &&
			dlist_tail_element(Chunk, link, &chunks)->owner >= subtransaction);
}

/* A subtransaction's batches and chunks are the last in their lists: see wm_buffer_batch. */
static void
abort_subtransaction(SubTransactionId aborted)
{
	dlist_iter iterator;

	while (!dlist_is_empty(&batches) &&
		   dlist_tail_element(WmBatch, link, &batches)->owner >= aborted)
		drop_batch(dlist_tail_element(WmBatch, link, &batches));
	while (!dlist_is_empty(&chunks) && dlist_tail_element(Chunk, link, &chunks)->owner >= aborted)
		drop_chunk(dlist_tail_element(Chunk, link, &chunks));

	if (latest_writer < aborted)
		return;
	dlist_foreach(iterator, &chunks)
	{
		Chunk *chunk = dlist_container(Chunk, link, iterator.cur);

		if (chunk->written_by >= aborted)
		{
			chunk->written_by = InvalidSubTransactionId;
			unwritten_bytes += size_of(chunk);
		}
	}
}

static void
on_subtransaction(SubXactEvent event, SubTransactionId self, SubTransactionId parent, void *arg)
{
	wm_buffer_generation++;
	if (event == SUBXACT_EVENT_ABORT_SUB)
		abort_subtransaction(self);

	/* The moment to write what a long series of small subtransactions has left. */
	if (event == SUBXACT_EVENT_PRE_COMMIT_SUB && is_full(unwritten_bytes) && has_events_of(self))
		write_chunks(InvalidSubTransactionId);
	if (event == SUBXACT_EVENT_COMMIT_SUB && latest_writer >= self)
		drop_safe_chunks(parent);
}

static void
on_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		write_everything();
	dlist_init(&batches);
	dlist_init(&chunks);
	unwritten_bytes = 0;
	latest_writer = InvalidSubTransactionId;
	wm_buffer_generation++;
}

WmBatch *
wm_buffer_batch(Oid relid)
{
	static bool registered = false;
	SubTransactionId current = GetCurrentSubTransactionId();
	dlist_iter iterator;
	WmBatch *batch;

	if (!registered)
	{
		RegisterXactCallback(on_transaction, NULL);
		RegisterSubXactCallback(on_subtransaction, NULL);
		registered = true;
	}

	/* So all batches have one owner, and chunks are added in the order of their owners' nesting. */
	if (!dlist_is_empty(&batches) && dlist_head_element(WmBatch, link, &batches)->owner != current)
		close_batches();

	dlist_foreach(iterator, &batches)
	{
		batch = dlist_container(WmBatch, link, iterator.cur);
		refuse_if_busy(batch);
		if (batch->stream->relid != relid)
			continue;
		if (batch->stream == wm_get_stream(relid))
			return batch;
		wm_buffer_close_batch(batch);
		break;
	}
	if (is_full(unwritten_bytes) && has_events_of(current))
		write_chunks(current);
	batch = wm_batch_create(relid);
	dlist_push_tail(&batches, &batch->link);
	return batch;
}
