/*
 * Shared memory. See shared.h.
 */
#include "postgres.h"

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
static dshash_table *slots;

static Size
shared_size(void)
{
	return CACHELINEALIGN(sizeof(Shared)) + SLOT_AREA_SIZE;
}

static char *
slot_place(void)
{
	return (char *) shared + CACHELINEALIGN(sizeof(Shared));
}

static dshash_parameters
table_parameters(int tranche, Size key_size, Size entry_size)
{
	return (dshash_parameters){.key_size = key_size,
							   .entry_size = entry_size,
							   .compare_function = dshash_memcmp,
							   .hash_function = dshash_memhash,
							   .tranche_id = tranche,
							   WM_DSHASH_COPY_FUNCTION};
}

void
wm_shared_request(void)
{
	RequestAddinShmemSpace(shared_size());
}

dshash_table_handle
wm_create_shared_table(void *place, Size size, int tranche, Size key_size, Size entry_size)
{
	dshash_parameters parameters = table_parameters(tranche, key_size, entry_size);
	dsa_area *area = dsa_create_in_place(place, size, tranche, NULL);
	dshash_table_handle handle;
	dshash_table *table;

	dsa_pin(area);
	table = dshash_create(area, &parameters, NULL);
	handle = dshash_get_hash_table_handle(table);
	dshash_detach(table);
	dsa_detach(area);
	return handle;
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
		shared->slots = wm_create_shared_table(slot_place(), SLOT_AREA_SIZE, shared->tranche,
											   sizeof(WmSlotKey), sizeof(WmSlot));
	}
	LWLockRelease(AddinShmemInitLock);
}

dsa_area *
wm_attach_area(void *place)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	dsa_area *area = dsa_attach_in_place(place, NULL);

	dsa_pin_mapping(area);
	on_shmem_exit(dsa_on_shmem_exit_release_in_place, PointerGetDatum(place));
	MemoryContextSwitchTo(caller);
	return area;
}

dshash_table *
wm_attach_shared_table(void *place, dshash_table_handle handle, int tranche, Size key_size,
					   Size entry_size)
{
	dshash_parameters parameters = table_parameters(tranche, key_size, entry_size);
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	dshash_table *table = dshash_attach(wm_attach_area(place), &parameters, handle, NULL);

	MemoryContextSwitchTo(caller);
	return table;
}

static void
attach(void)
{
	if (likely(slots != NULL))
		return;
	wm_require_preload();
	LWLockRegisterTranche(shared->tranche, "watermark");
	slots = wm_attach_shared_table(slot_place(), shared->slots, shared->tranche, sizeof(WmSlotKey),
								   sizeof(WmSlot));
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
						 .closed_through = WM_NO_TIME};
	return slot;
}

void
wm_slot_release(const WmSlot *slot)
{
	dshash_release_lock(slots, unconstify(WmSlot *, slot));
}

void
wm_slot_forget(WmSlotKey key)
{
	dshash_delete_entry(slots, wm_slot_write(key));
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
			dshash_delete_current(&scan);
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
