/*
 * The library's entry point: settings, shared memory, custom scans and the launcher.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/ipc.h"

#include "base/settings.h"
#include "ingest/parallel_agg.h"
#include "ingest/serial_agg.h"
#include "live/plan.h"
#include "merge/tree.h"
#include "state/cache.h"
#include "repair/parallel_rescan.h"
#include "state/shared.h"
#include "state/wake.h"
#include "worker/launcher.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static shmem_request_hook_type previous_request;
static shmem_startup_hook_type previous_startup;

static void
request_shared_memory(void)
{
	if (previous_request != NULL)
		previous_request();
	wm_shared_request();
	wm_cache_request();
	wm_wake_request();
}

static void
start_shared_memory(void)
{
	if (previous_startup != NULL)
		previous_startup();
	wm_shared_startup();
	wm_cache_startup();
	wm_wake_startup();
}

void
_PG_init(void)
{
	/* No error here: pg_upgrade and DROP EXTENSION must be able to load the library on demand. */
	if (!process_shared_preload_libraries_in_progress)
		return;

	wm_define_settings();
	previous_request = shmem_request_hook;
	shmem_request_hook = request_shared_memory;
	previous_startup = shmem_startup_hook;
	shmem_startup_hook = start_shared_memory;
	wm_register_live_scan();
	wm_register_tree_callback();
	wm_register_parallel_ingest();
	wm_register_serial_ingest();
	wm_register_parallel_rescan();
	wm_register_launcher();
}
