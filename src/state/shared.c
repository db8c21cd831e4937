/*
 * Shared memory. See shared.h.
 *
 * Panes have an area of their own, reserved whole at start, so that filling it can neither starve
 * the slots nor run into the size of /dev/shm. The slots' area grows on demand.
 */
#include "postgres.h"

#include "lib/dshash.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

#include "base/settings.h"
#include "compat.h"
#include "state/shared.h"
#include "storage/installation.h"
#include "time/instant.h"

#define SLOT_AREA_SIZE ((Size) 1024 * 1024)

typedef struct Shared
{
	pg_atomic_uint64 marks_generation;
	int tranche;
	dshash_table_handle slots;
} Shared;

pg_atomic_uint64 *wm_marks_generation;

static Shared *shared;
static dsa_area *pane_area;
static dshash_table *slots;

static Size
pane_area_size(void)
{
	return (Size) wm_max_memory_kb * 1024;
}

static Size
shared_size(void)
{
	return add_size(CACHELINEALIGN(sizeof(Shared)) + SLOT_AREA_SIZE, pane_area_size());
}

static char *
slot_place(void)
{
	return (char *) shared + CACHELINEALIGN(sizeof(Shared));
}

static char *
pane_place(void)
{
	return slot_place() + SLOT_AREA_SIZE;
}

static dshash_parameters
slot_parameters(void)
{
	return (dshash_parameters){.key_size = sizeof(WmSlotKey),
							   .entry_size = sizeof(WmSlot),
							   .compare_function = dshash_memcmp,
							   .hash_function = dshash_memhash,
							   .tranche_id = shared->tranche,
							   WM_DSHASH_COPY_FUNCTION};
}

void
wm_shared_request(void)
{
	RequestAddinShmemSpace(shared_size());
}

static void
create_areas(void)
{
	dshash_parameters parameters = slot_parameters();
	dsa_area *area = dsa_create_in_place(slot_place(), SLOT_AREA_SIZE, shared->tranche, NULL);
	dshash_table *table;

	dsa_pin(area);
	table = dshash_create(area, &parameters, NULL);
	shared->slots = dshash_get_hash_table_handle(table);
	dshash_detach(table);
	dsa_detach(area);

	area = dsa_create_in_place(pane_place(), pane_area_size(), shared->tranche, NULL);
	dsa_pin(area);
	dsa_set_size_limit(area, pane_area_size());
	dsa_detach(area);
}

void
wm_shared_startup(void)
{
	bool found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	shared = ShmemInitStruct("watermark", shared_size(), &found);
	wm_marks_generation = &shared->marks_generation;
	if (!found)
	{
		pg_atomic_init_u64(wm_marks_generation, 1);
		shared->tranche = LWLockNewTrancheId();
		create_areas();
	}
	LWLockRelease(AddinShmemInitLock);
}

static dsa_area *
attach_area(void *place)
{
	dsa_area *area = dsa_attach_in_place(place, NULL);

	dsa_pin_mapping(area);
	on_shmem_exit(dsa_on_shmem_exit_release_in_place, PointerGetDatum(place));
	return area;
}

static void
attach(void)
{
	MemoryContext caller;
	dshash_parameters parameters;

	if (likely(slots != NULL))
		return;
	wm_require_preload();
	caller = MemoryContextSwitchTo(TopMemoryContext);
	parameters = slot_parameters();
	LWLockRegisterTranche(shared->tranche, "watermark");
	pane_area = attach_area(pane_place());
	slots = dshash_attach(attach_area(slot_place()), &parameters, shared->slots, NULL);
	MemoryContextSwitchTo(caller);
}

dsa_area *
wm_pane_area(void)
{
	attach();
	return pane_area;
}

WmSlotKey
wm_slot_key(int32 id)
{
	return (WmSlotKey){MyDatabaseId, wm_catalog_namespace(), id};
}

const WmSlot *
wm_slot_read(WmSlotKey key)
{
	attach();
	return dshash_find(slots, &key, false);
}

WmSlot *
wm_slot_write(WmSlotKey key)
{
	bool found;
	WmSlot *slot;

	attach();
	slot = dshash_find_or_insert(slots, &key, &found);
	if (!found)
		*slot = (WmSlot){.key = key,
						 .marks_generation = pg_atomic_add_fetch_u64(wm_marks_generation, 1),
						 .blocks_first_close = WM_NEVER};
	return slot;
}

void
wm_slot_release(const WmSlot *slot)
{
	dshash_release_lock(slots, unconstify(WmSlot *, slot));
}

void
wm_slot_evict(WmSlot *slot, TimestampTz through)
{
	dsa_pointer *buckets;

	if (!DsaPointerIsValid(slot->blocks) || through < slot->blocks_first_close)
		return;

	buckets = dsa_get_address(pane_area, slot->blocks);
	slot->blocks_first_close = WM_NEVER;
	for (int i = 0; i < WM_CACHE_BUCKETS; i++)
	{
		for (dsa_pointer *link = &buckets[i]; DsaPointerIsValid(*link);)
		{
			dsa_pointer pointer = *link;
			WmCachedBlock *block = dsa_get_address(pane_area, pointer);

			if (block->last_end <= through)
			{
				*link = block->next;
				dsa_free(pane_area, pointer);
				continue;
			}
			slot->blocks_first_close = Min(slot->blocks_first_close, block->last_end);
			link = &block->next;
		}
	}
	if (slot->blocks_first_close == WM_NEVER)
	{
		dsa_free(pane_area, slot->blocks);
		slot->blocks = InvalidDsaPointer;
	}
}

void
wm_slot_forget(WmSlotKey key)
{
	WmSlot *slot = wm_slot_write(key);

	wm_slot_evict(slot, WM_NEVER);
	dshash_delete_entry(slots, slot);
}

void
wm_slots_forget(bool (*is_dead)(WmSlotKey key, void *arg), void *arg)
{
	dshash_seq_status scan;
	WmSlot *slot;

	attach();
	dshash_seq_init(&scan, slots, true);
	while ((slot = dshash_seq_next(&scan)) != NULL)
	{
		if (is_dead(slot->key, arg))
		{
			wm_slot_evict(slot, WM_NEVER);
			dshash_delete_current(&scan);
		}
	}
	dshash_seq_term(&scan);
}

WmHealth
wm_health(WmSlotKey key)
{
	const WmSlot *slot = wm_slot_read(key);
	WmHealth health = {0};

	if (slot != NULL)
	{
		health = slot->health;
		wm_slot_release(slot);
	}
	return health;
}

TimestampTz
wm_health_begin(WmSlotKey key, TimestampTz clock)
{
	WmSlot *slot = wm_slot_write(key);
	TimestampTz first;

	if (!slot->health.has_run || slot->health.first_run_at > clock)
		slot->health.first_run_at = clock;
	slot->health.has_run = true;
	slot->health.last_run_at = clock;
	slot->health.blocked_by_pid = 0;
	first = slot->health.first_run_at;
	wm_slot_release(slot);
	return first;
}

void
wm_health_succeed(WmSlotKey key)
{
	WmSlot *slot = wm_slot_write(key);

	slot->health.failures = 0;
	slot->health.error[0] = '\0';
	wm_slot_release(slot);
}

void
wm_health_fail(WmSlotKey key, TimestampTz clock, const char *message)
{
	int length = pg_mbcliplen(message, (int) strlen(message), WM_ERROR_LENGTH - 1);
	WmSlot *slot = wm_slot_write(key);

	slot->health.failures++;
	slot->health.failed_at = clock;
	strlcpy(slot->health.error, message, length + 1);
	wm_slot_release(slot);
}
