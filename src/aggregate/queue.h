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
#define WM_QUEUE_BYTES 6144

/* The arguments of one state. NULL stands for an event that it skips. */
typedef struct WmQueueColumn
{
	int16 length; /* of a type that is passed by reference; else 0 */
	NullableDatum arguments[WM_QUEUE_EVENTS];
} WmQueueColumn;

typedef struct WmQueue
{
	const WmLayout *layout;
	int count;
	int used; /* of "bytes" */
	bool is_emptying;
	WmGroups *tables[WM_QUEUE_EVENTS];
	WmKey keys[WM_QUEUE_EVENTS]; /* without their hashes */
	bool unstored[WM_QUEUE_EVENTS];
	char *bytes; /* the keys, and the arguments that are passed by reference */
	WmQueueColumn columns[FLEXIBLE_ARRAY_MEMBER];
} WmQueue;

/* NULL if the layout can have none. "home" is that of the groups. */
extern WmQueue *wm_queue_create(const WmLayout *layout, MemoryContext home);

/* Adds the events to their groups. Uses the current memory context as scratch space. */
extern void wm_queue_empty(WmQueue *queue);

/* Sets an argument of the next event. False if there is no room for it. */
extern bool wm_queue_copy(WmQueue *queue, WmQueueColumn *column, Datum value);

static inline bool
wm_queue_argument(WmQueue *queue, WmQueueColumn *column, NullableDatum argument)
{
	if (unlikely(column->length != 0) && !argument.isnull)
		return wm_queue_copy(queue, column, argument.value);
	column->arguments[queue->count].value = argument.value;
	column->arguments[queue->count].isnull = argument.isnull;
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

#endif
