/*
 * Adding many events at once. See queue.h.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "aggregate/queue.h"
#include "compat.h"

/* False if the keys keep the queue from being plain. */
static bool
take_keys(WmQueue *queue, const WmInput *keys)
{
	queue->key_count = queue->layout->keys.count;
	if (keys == NULL || queue->key_count > (int) lengthof(queue->key_parts))
		return false;
	for (int i = 0; i < queue->key_count; i++)
	{
		queue->key_parts[i] = (WmQueueKey){keys[i].column, queue->layout->keys.columns[i].type};
		if (keys[i].column < 0 || !wm_has_short_values(&queue->key_parts[i].type))
			return false;
	}
	return true;
}

/* Adds a column, unless another state takes the same values. */
static int
column_for(WmQueue *queue, const WmAggState *state)
{
	WmQueueColumn *column = queue->columns;

	for (; column < queue->columns_end; column++)
	{
		if (state->column >= 0 && column->source == state->column &&
			column->state->type == state->type)
			return (int) (column - queue->columns);
	}
	queue->columns_end++;
	queue->is_plain &= state->column >= 0;
	column->state = state;
	column->source = state->column;

	/* A count has no type, and does not read its argument. */
	column->length = 0;
	if (OidIsValid(state->type) && !get_typbyval(state->type))
		column->length = get_typlen(state->type);
	return (int) (column - queue->columns);
}

WmQueue *
wm_queue_create(const WmLayout *layout, const WmInput *keys, MemoryContext home)
{
	WmQueue *queue;

	if (!layout->keys.bytewise || layout->keys.lacks_hash)
		return NULL;
	for (int i = 0; i < layout->state_count; i++)
	{
		if (layout->states[i].kind->add_many == NULL)
			return NULL;
	}
	queue = MemoryContextAlloc(home, sizeof(WmQueue) + layout->state_count * sizeof(WmQueueColumn));
	queue->layout = layout;
	queue->count = queue->used = 0;
	queue->is_emptying = false;
	queue->bytes = MemoryContextAlloc(home, WM_QUEUE_BYTES);
	queue->is_plain = take_keys(queue, keys);
	queue->column_of = MemoryContextAlloc(home, layout->state_count * sizeof(int));
	queue->columns_end = queue->columns;
	for (int i = 0; i < layout->state_count; i++)
		queue->column_of[i] = column_for(queue, &layout->states[i]);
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
	char *states[WM_QUEUE_EVENTS];
	int count = queue->count;

	/* It may be emptied by a subtransaction inside its owner, which then survives an error here. */
	if (queue->is_emptying)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("an earlier error has left this transaction's events half counted"),
				errhint("Roll the transaction back."));
	queue->is_emptying = true;

	wm_groups_find_many(queue->tables, queue->keys, count, groups);
	for (int i = 0; i < count; i++)
	{
		groups[i]->events++;
		groups[i]->unstored |= queue->unstored[i];
		states[i] = groups[i]->data;
	}
	for (int j = 0; j < layout->state_count; j++)
	{
		const WmAggState *state = &layout->states[j];

		state->kind->add_many(state, states, queue->columns[queue->column_of[j]].arguments, count,
							  home);
	}
	queue->count = queue->used = 0;
	queue->is_emptying = false;
}
