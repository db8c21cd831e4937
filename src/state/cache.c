/*
 * The open panes in shared memory. See cache.h.
 *
 * The contents have an area of their own, reserved whole at start, so that filling it cannot run
 * into the size of /dev/shm. A dshash finds them. That raises an error when it has no memory, so it
 * is in a second area, which may grow, although its entries are limited to what fits in place.
 *
 * A copy's contents are read under the lock of its entry. The lock of a slot may be taken
 * under that, so nothing here may be called with a slot locked.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

#include "base/settings.h"
#include "compat.h"
#include "state/cache.h"
#include "time/instant.h"

/* The part of watermark.max_memory that is for the dshash, and what an entry takes of it. */
#define DIRECTORY_SHARE 8
#define ENTRY_BYTES 160

/* And the area's own needs, with the first pages of each size of allocation. */
#define DIRECTORY_OVERHEAD ((Size) 512 * 1024)

/* The part of the contents' area, and of the entries, that is kept for valuable copies. */
#define RESERVED_SHARE 8

/* Sweeping visits every entry, so it waits until this part of what is held has been offered. */
#define SWEEP_SHARE 4

typedef struct Copy
{
	WmCopyName name;
	TimestampTz last_end;
	dsa_pointer contents; /* the places, then the entries */
	uint64 signature;
	uint32 bytes; /* of the entries */
	int32 count;
	uint8 loose_bits;
	bool was_used; /* since the last sweep for room; set under a shared lock too */
} Copy;

typedef struct Cache
{
	int tranche;
	dshash_table_handle directory;
	pg_atomic_uint64 bytes;
	pg_atomic_uint64 count;

	/* Since the last sweep. */
	pg_atomic_uint64 offered;
	pg_atomic_uint32 has_refused;

	/* An allocation has failed, whatever "bytes" says, and nothing has been freed since. */
	pg_atomic_uint32 is_full;
} Cache;

static Cache *cache;
static dsa_area *area;
static dshash_table *directory;

static Size
directory_share(void)
{
	return (Size) wm_max_memory_kb * 1024 / DIRECTORY_SHARE;
}

static Size
directory_size(void)
{
	return CACHELINEALIGN(directory_share() + DIRECTORY_OVERHEAD);
}

static Size
contents_size(void)
{
	return (Size) wm_max_memory_kb * 1024 - directory_share();
}

static Size
shared_size(void)
{
	return add_size(CACHELINEALIGN(sizeof(Cache)) + directory_size(), contents_size());
}

static char *
directory_place(void)
{
	return (char *) cache + CACHELINEALIGN(sizeof(Cache));
}

static char *
contents_place(void)
{
	return directory_place() + directory_size();
}

void
wm_cache_request(void)
{
	RequestAddinShmemSpace(shared_size());
}

void
wm_cache_startup(void)
{
	bool found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	cache = ShmemInitStruct("watermark panes", shared_size(), &found);
	if (!found)
	{
		dsa_area *contents;

		cache->tranche = LWLockNewTrancheId();
		cache->directory = wm_create_shared_table(directory_place(), directory_size(),
												  cache->tranche, sizeof(WmCopyKey), sizeof(Copy));
		pg_atomic_init_u64(&cache->bytes, 0);
		pg_atomic_init_u64(&cache->count, 0);
		pg_atomic_init_u64(&cache->offered, 0);
		pg_atomic_init_u32(&cache->has_refused, false);
		pg_atomic_init_u32(&cache->is_full, false);

		contents = dsa_create_in_place(contents_place(), contents_size(), cache->tranche, NULL);
		dsa_pin(contents);
		dsa_set_size_limit(contents, contents_size());
		dsa_detach(contents);
	}
	LWLockRelease(AddinShmemInitLock);
}

static void
attach(void)
{
	if (likely(directory != NULL))
		return;
	wm_require_preload();
	LWLockRegisterTranche(cache->tranche, "watermark_panes");
	area = wm_attach_area(contents_place());
	directory = wm_attach_shared_table(directory_place(), cache->directory, cache->tranche,
									   sizeof(WmCopyKey), sizeof(Copy));
}

static Size
size_of(const Copy *copy)
{
	return copy->count * sizeof(WmEntryPlace) + copy->bytes;
}

static void
free_contents(const Copy *copy)
{
	if (DsaPointerIsValid(copy->contents))
	{
		dsa_free(area, copy->contents);
		pg_atomic_write_u32(&cache->is_full, false);
	}
	pg_atomic_fetch_sub_u64(&cache->bytes, (int64) size_of(copy));
	pg_atomic_fetch_sub_u64(&cache->count, 1);
}

/* A stream without a slot has been dropped, or its database has. */
static TimestampTz
closed_through(WmSlotKey stream)
{
	const WmSlot *slot = wm_slot_read(stream);
	TimestampTz closed = WM_NEVER;

	if (slot != NULL)
	{
		closed = slot->closed_through;
		wm_slot_release(slot);
	}
	return closed;
}

static bool
same_stream(const WmSlotKey *a, const WmSlotKey *b)
{
	return memcmp(a, b, sizeof(WmSlotKey)) == 0;
}

/*
 * Drops the copies of closed panes, and all those of the stream "unwanted". To make room it also
 * drops those that have not been used since it last did so.
 */
static void
sweep(const WmSlotKey *unwanted, bool makes_room)
{
	WmSlotKey stream = {0};
	TimestampTz closed = WM_NEVER;
	dshash_seq_status scan;
	Copy *copy;

	dshash_seq_init(&scan, directory, true);
	while ((copy = dshash_seq_next(&scan)) != NULL)
	{
		if (!same_stream(&copy->name.key.stream, &stream))
		{
			stream = copy->name.key.stream;
			closed = unwanted != NULL && same_stream(&stream, unwanted) ? WM_NEVER
																		: closed_through(stream);
		}
		if (copy->last_end <= closed || (makes_room && !copy->was_used))
		{
			free_contents(copy);
			dshash_delete_current(&scan);
		}
		else if (makes_room)
			copy->was_used = false;
	}
	dshash_seq_term(&scan);
}

/* A small copy weighs as much as its share of the entries, which may run out before the bytes. */
static uint64
weight_of(uint64 bytes, uint64 count)
{
	return Max(bytes, count * ENTRY_BYTES * (DIRECTORY_SHARE - 1));
}

static uint64
weight_held(void)
{
	return weight_of(pg_atomic_read_u64(&cache->bytes), pg_atomic_read_u64(&cache->count));
}

static void
note_offer(Size bytes, bool was_taken)
{
	uint64 due = Max(weight_held(), Min(contents_size(), (Size) 4 * 1024 * 1024)) / SWEEP_SHARE;

	/* What can never fit is no reason to drop anything. */
	if (bytes > contents_size() / 2)
		return;
	if (!was_taken)
		pg_atomic_write_u32(&cache->has_refused, true);
	if (pg_atomic_add_fetch_u64(&cache->offered, (int64) weight_of(bytes, 1)) >= due &&
		pg_atomic_exchange_u64(&cache->offered, 0) >= due)
		sweep(NULL, pg_atomic_exchange_u32(&cache->has_refused, false));
}

static bool
fits(Size bytes, bool valuable)
{
	return weight_held() + bytes <=
		   contents_size() - (valuable ? 0 : contents_size() / RESERVED_SHARE);
}

bool
wm_cache_has_room(Size bytes, bool valuable)
{
	attach();
	if (fits(bytes, valuable) && !pg_atomic_read_u32(&cache->is_full))
		return true;
	note_offer(bytes, false);
	return false;
}

/* The entry comes first, so that no error can leave contents that nothing points to. */
static bool
insert_copy(Copy new, const WmIndexed *contents)
{
	bool found;
	Copy *copy = dshash_find_or_insert(directory, &new.name.key, &found);

	if (found)
		free_contents(copy);
	if (new.count > 0)
	{
		char *place;

		new.contents =
			dsa_allocate_extended(area, size_of(&new), DSA_ALLOC_NO_OOM | DSA_ALLOC_HUGE);
		if (!DsaPointerIsValid(new.contents))
		{
			dshash_delete_entry(directory, copy);
			pg_atomic_write_u32(&cache->is_full, true);
			return false;
		}
		place = dsa_get_address(area, new.contents);
		memcpy(place, contents->places, new.count * sizeof(WmEntryPlace));
		memcpy(place + new.count * sizeof(WmEntryPlace), contents->entries, new.bytes);
		pg_atomic_write_u32(&cache->is_full, false);
	}
	*copy = new;
	pg_atomic_fetch_add_u64(&cache->bytes, (int64) size_of(copy));
	pg_atomic_fetch_add_u64(&cache->count, 1);
	dshash_release_lock(directory, copy);
	return true;
}

bool
wm_cache_put(const WmCopyName *name, TimestampTz last_end, const WmIndexed *contents, bool valuable)
{
	Copy copy = {.name = *name,
				 .last_end = last_end,
				 .signature = contents->signature,
				 .bytes = (uint32) wm_indexed_bytes(contents),
				 .count = contents->count,
				 .loose_bits = (uint8) contents->loose_bits,
				 .was_used = true};
	bool is_taken;

	attach();
	is_taken = fits(size_of(&copy), valuable) && insert_copy(copy, contents);
	note_offer(size_of(&copy), is_taken);
	return is_taken;
}

/* Locked, unless it is NULL. */
static Copy *
use_copy(const WmCopyName *name)
{
	Copy *copy;

	attach();
	copy = dshash_find(directory, &name->key, false);
	if (copy != NULL && copy->name.version != name->version)
	{
		dshash_release_lock(directory, copy);
		return NULL;
	}
	if (copy != NULL && !copy->was_used)
		copy->was_used = true;
	return copy;
}

bool
wm_cache_read(const WmCopyName *name, TimestampTz closed, const WmHashFilter *filter,
			  uint64 *signature, WmReader *entries)
{
	Copy *copy = use_copy(name);
	bool has_entries =
		copy != NULL && copy->count > 0 &&
		(copy->last_end > closed || copy->last_end > closed_through(name->key.stream));

	if (has_entries)
	{
		WmEntryPlace *places = dsa_get_address(area, copy->contents);

		*signature = copy->signature;
		*entries = wm_pick_entries(&(WmIndexed){copy->signature, (char *) (places + copy->count),
												places, copy->count, copy->loose_bits},
								   filter);
	}
	if (copy != NULL)
		dshash_release_lock(directory, copy);
	return has_entries;
}

bool
wm_cache_measure(const WmCopyName *name, int64 *groups, int64 *bytes)
{
	Copy *copy = use_copy(name);

	if (copy == NULL)
		return false;
	*groups = copy->count;
	*bytes = copy->bytes;
	dshash_release_lock(directory, copy);
	return true;
}

bool
wm_cache_has(const WmCopyKey *key)
{
	TimestampTz last_end;
	Copy *copy;

	attach();
	copy = dshash_find(directory, key, false);
	if (copy == NULL)
		return false;
	last_end = copy->last_end;
	dshash_release_lock(directory, copy);
	return last_end > closed_through(key->stream);
}

void
wm_cache_remove(const WmCopyKey *key)
{
	Copy *copy;

	attach();
	copy = dshash_find(directory, key, true);
	if (copy == NULL)
		return;
	free_contents(copy);
	dshash_delete_entry(directory, copy);
}

void
wm_cache_forget(WmSlotKey stream)
{
	attach();
	sweep(&stream, false);
}

void
wm_cache_note_watermark(WmSlotKey stream, TimestampTz watermark, bool is_reader)
{
	TimestampTz noted = closed_through(stream);
	WmSlot *slot;

	if (noted == watermark || (is_reader && noted != WM_NEVER && noted > watermark))
		return;
	slot = wm_slot_write(stream);
	slot->closed_through = watermark;
	wm_slot_release(slot);
}
