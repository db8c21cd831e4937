/*
 * The open panes in shared memory. See cache.h.
 */
#include "postgres.h"

#include "compat.h"
#include "state/cache.h"
#include "time/instant.h"

static WmCachedBlock *
block_at(dsa_pointer pointer)
{
	return dsa_get_address(wm_pane_area(), pointer);
}

static dsa_pointer *
bucket_of(const WmSlot *slot, int64 id)
{
	return (dsa_pointer *) dsa_get_address(wm_pane_area(), slot->blocks) +
		   (uint64) id % WM_CACHE_BUCKETS;
}

/* The link that points to the block, or NULL. */
static dsa_pointer *
link_to(const WmSlot *slot, int64 id)
{
	if (slot == NULL || !DsaPointerIsValid(slot->blocks))
		return NULL;
	for (dsa_pointer *link = bucket_of(slot, id); DsaPointerIsValid(*link);
		 link = &block_at(*link)->next)
	{
		if (block_at(*link)->id == id)
			return link;
	}
	return NULL;
}

void
wm_cache_match(WmSlotKey stream, int64 expected, int64 next)
{
	WmSlot *slot = wm_slot_write(stream);

	if (slot->blocks_flush_id != expected)
		wm_slot_evict(slot, WM_NEVER);
	slot->blocks_flush_id = next;
	wm_slot_release(slot);
}

bool
wm_cache_put(WmSlotKey stream, int64 id, TimestampTz last_end, const bytea *data)
{
	WmSlot *slot = wm_slot_write(stream);
	dsa_pointer pointer = InvalidDsaPointer;

	if (!DsaPointerIsValid(slot->blocks))
		slot->blocks = dsa_allocate_extended(wm_pane_area(), WM_CACHE_BUCKETS * sizeof(dsa_pointer),
											 DSA_ALLOC_NO_OOM | DSA_ALLOC_ZERO);
	if (DsaPointerIsValid(slot->blocks))
		pointer = dsa_allocate_extended(
			wm_pane_area(), offsetof(WmCachedBlock, data) + VARSIZE(data), DSA_ALLOC_NO_OOM);
	if (DsaPointerIsValid(pointer))
	{
		WmCachedBlock *block = block_at(pointer);

		block->next = *bucket_of(slot, id);
		block->id = id;
		block->last_end = last_end;
		block->bytes = (int32) VARSIZE(data);
		memcpy(block->data, data, block->bytes);
		*bucket_of(slot, id) = pointer;
		slot->blocks_first_close = Min(slot->blocks_first_close, last_end);
	}
	wm_slot_release(slot);
	return DsaPointerIsValid(pointer);
}

static bool
look_up(WmSlotKey stream, int64 id, bytea **copy)
{
	const WmSlot *slot = wm_slot_read(stream);
	const dsa_pointer *link = link_to(slot, id);

	if (link != NULL && copy != NULL)
	{
		const WmCachedBlock *block = block_at(*link);

		*copy = memcpy(palloc(block->bytes), block->data, block->bytes);
	}
	if (slot != NULL)
		wm_slot_release(slot);
	return link != NULL;
}

bool
wm_cache_has(WmSlotKey stream, int64 id)
{
	return look_up(stream, id, NULL);
}

bytea *
wm_cache_get(WmSlotKey stream, int64 id)
{
	bytea *copy = NULL;

	(void) look_up(stream, id, &copy);
	return copy;
}

void
wm_cache_remove(WmSlotKey stream, int64 id)
{
	WmSlot *slot = wm_slot_write(stream);
	dsa_pointer *link = link_to(slot, id);

	if (link != NULL)
	{
		dsa_pointer pointer = *link;

		*link = block_at(pointer)->next;
		dsa_free(wm_pane_area(), pointer);
	}
	wm_slot_release(slot);
}

void
wm_cache_drop_closed(WmSlotKey stream, TimestampTz watermark)
{
	WmSlot *slot = wm_slot_write(stream);

	wm_slot_evict(slot, watermark);
	wm_slot_release(slot);
}
