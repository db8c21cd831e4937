/*
 * Adding many events at once. See queue.h.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "aggregate/queue.h"
#include "compat.h"

WmQueue *
wm_queue_create(const WmLayout *layout, MemoryContext home)
{
	WmQueue *queue;

	if (!layout->keys.bytewise || layout->keys.lacks_hash)
		return NULL;
	for (int i = 0; i < layout->state_count; i++)
	{
		if (layout->states[i].kind != wm_native_kind(layout->states[i].kind->tag))
			return NULL;
	}
	queue = MemoryContextAlloc(home, sizeof(WmQueue) + layout->state_count * sizeof(WmQueueColumn));
	queue->layout = layout;
	queue->count = queue->used = 0;
	queue->is_emptying = false;
	queue->bytes = MemoryContextAlloc(home, WM_QUEUE_BYTES);
	for (int i = 0; i < layout->state_count; i++)
	{
		Oid type = layout->states[i].type;

		/* A count has no type, and does not read its argument. */
		queue->columns[i].length = 0;
		if (OidIsValid(type) && !get_typbyval(type))
			queue->columns[i].length = get_typlen(type);
	}
	return queue;
}

bool
wm_queue_copy(WmQueue *queue, WmQueueColumn *column, Datum value)
{
	const char *data = DatumGetPointer(value);
	Size start = MAXALIGN(queue->used);
	Size size;

	if (column->length < 0 && VARATT_IS_EXTERNAL(data))
		return false;
	size = column->length < 0 ? VARSIZE_ANY(data) : (Size) column->length;
	if (start + size > WM_QUEUE_BYTES)
		return false;
	wm_copy_bytes(queue->bytes + start, data, size);
	queue->used = (int) (start + size);
	column->arguments[queue->count] = (NullableDatum){PointerGetDatum(queue->bytes + start), false};
	return true;
}

void
wm_queue_empty(WmQueue *queue)
{
	const WmLayout *layout = queue->layout;
	MemoryContext home = GetMemoryChunkContext(queue);
	WmGroup *groups[WM_QUEUE_EVENTS];
	int count = queue->count;

	/* It may be emptied by a subtransaction inside its owner, which then survives an error here. */
	if (queue->is_emptying)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("an earlier error has left this transaction's events half counted"),
				errhint("Roll the transaction back."));
	queue->is_emptying = true;

	for (int i = 0; i < count; i++)
		queue->keys[i].hash = wm_hash_bytes(queue->keys[i].data, queue->keys[i].length);
	wm_groups_find_many(queue->tables, queue->keys, count, groups);
	for (int i = 0; i < count; i++)
	{
		groups[i]->events++;
		groups[i]->unstored |= queue->unstored[i];
	}
	for (int j = 0; j < layout->state_count; j++)
	{
		const WmAggState *state = &layout->states[j];
		const NullableDatum *arguments = queue->columns[j].arguments;

		for (int i = 0; i < count; i++)
		{
			if (!arguments[i].isnull)
				state->kind->add(state, groups[i]->data + state->offset, &arguments[i], home);
		}
	}
	queue->count = queue->used = 0;
	queue->is_emptying = false;
}
