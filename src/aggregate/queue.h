/*
 * Events that wait to be added to their groups, so that many are added at once.
 *
 * Finding one event's group is a chain of reads from memory, each waiting for the last. For many
 * events those reads overlap. The events reach each state in the order in which they came. Only a
 * layout with native states and bytewise keys has a queue, so emptying one runs no user's code.
 */
#ifndef WM_QUEUE_H
#define WM_QUEUE_H

#include "aggregate/groups.h"

#define WM_QUEUE_EVENTS 128
#define WM_QUEUE_BYTES 8000

/* The arguments of the states that take one input. NULL stands for an event that they skip. */
typedef struct WmQueueColumn
{
	const WmAggState *state; /* the first of them */
	int source;              /* its "column" */
	int16 length;            /* of a type that is passed by reference; else 0 */
	NullableDatum arguments[WM_QUEUE_EVENTS];
} WmQueueColumn;

typedef struct WmQueueKey
{
	int source;
	WmValueType type;
} WmQueueKey;

typedef struct WmQueue
{
	const WmLayout *layout;
	int count;
	int used; /* of "bytes" */
	bool is_emptying;
	WmGroups *tables[WM_QUEUE_EVENTS];
	WmKey keys[WM_QUEUE_EVENTS]; /* without their hashes */
	bool unstored[WM_QUEUE_EVENTS];
	char *bytes;    /* the keys, and the arguments that are passed by reference */
	int *column_of; /* for each state */
	WmQueueColumn *columns_end;

	/* A plain queue's keys and arguments are columns of the event, and a short key is never too
	 * long. */
	bool is_plain;
	int key_count;
	WmQueueKey key_parts[WM_MAX_KEY_BYTES / WM_SHORT_VALUE_ROOM];

	WmQueueColumn columns[FLEXIBLE_ARRAY_MEMBER];
} WmQueue;

/* NULL if the layout can have none. "home" is that of the groups. Without "keys" it is not plain.
 */
extern WmQueue *wm_queue_create(const WmLayout *layout, const WmInput *keys, MemoryContext home);

/* Adds the events to their groups. Uses the current memory context as scratch space. */
extern void wm_queue_empty(WmQueue *queue);

/* Sets an argument of the next event, whose place is "count". False if there is no room for it. */
extern bool wm_queue_copy(WmQueue *queue, WmQueueColumn *column, Datum value);

static inline bool
wm_queue_argument(WmQueue *queue, WmQueueColumn *column, Size place, NullableDatum argument)
{
	if (unlikely(column->length != 0) && !argument.isnull)
		return wm_queue_copy(queue, column, argument.value);
	column->arguments[place].value = argument.value;
	column->arguments[place].isnull = argument.isnull;
	return true;
}

/* Completes the next event, once each of its arguments is set. False if there is no room. */
static inline bool
wm_queue_event(WmQueue *queue, WmGroups *table, const char *key, int length, bool stored)
{
	if (unlikely(length > WM_QUEUE_BYTES - queue->used))
		return false;
	wm_copy_bytes(queue->bytes + queue->used, key, length);
	queue->keys[queue->count] = (WmKey){queue->bytes + queue->used, length};
	queue->used += length;
	queue->tables[queue->count] = table;
	queue->unstored[queue->count] = !stored;
	if (unlikely(++queue->count == WM_QUEUE_EVENTS))
		wm_queue_empty(queue);
	return true;
}

/*
 * Makes a row the next event of a plain queue, which counts once wm_queue_accept is called. It
 * allocates nothing, and so is false for a key that is not short and for the last free place.
 */
static pg_attribute_always_inline bool
wm_queue_offer(WmQueue *queue, WmGroups *table, const Datum *values, const bool *nulls, bool stored)
{
	Size place = queue->count;
	int used = queue->used;
	char *key = queue->bytes + used;
	char *end = key;

	if (unlikely(place == WM_QUEUE_EVENTS - 1 || used > WM_QUEUE_BYTES - WM_MAX_KEY_BYTES))
		return false;
	queue->tables[place] = table;
	queue->unstored[place] = !stored;
	queue->keys[place].data = key;
	for (const WmQueueKey *part = queue->key_parts, *last = part + queue->key_count; part < last;
		 part++)
	{
		end = wm_key_write_short(&part->type, values[part->source], nulls[part->source], end);
		if (unlikely(end == NULL))
			return false;
	}
	queue->keys[place].length = (uint32) (end - key);
	queue->used = used + (int) (end - key);
	for (WmQueueColumn *column = queue->columns; column < queue->columns_end; column++)
	{
		if (!wm_queue_argument(queue, column, place,
							   (NullableDatum){values[column->source], nulls[column->source]}))
			return false;
	}
	return true;
}

static inline void
wm_queue_accept(WmQueue *queue)
{
	queue->count++;
}

#endif
