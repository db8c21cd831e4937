/*
 * The layers of large sessions. See layers.h.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "utils/snapmgr.h"

#include "base/bytes.h"
#include "storage/arrays.h"
#include "storage/layers.h"
#include "storage/schema.h"

/*
 * Layers are stored under this and not under their rollup's id, since a session's rollup_id changes
 * when a draft is adopted. The view wm_panes has the same number.
 */
#define NO_ROLLUP PG_INT32_MIN

static WmScan *
scan_layer(int64 id, Snapshot snapshot)
{
	return wm_scan_table(&wm_block_table, "block_pkey", snapshot,
						 WM_WHERE(WM_EQ("rollup_id", NO_ROLLUP), WM_EQ("pane_start", 0),
								  WM_EQ("run", 0), WM_EQ("id", id)));
}

int64
wm_insert_layer(bytea *data)
{
	WmBlockRow block = {.rollup_id = NO_ROLLUP,
						.id = pg_prng_int64(&pg_global_prng_state),
						.groups = 1,
						.bytes = (int32) VARSIZE(data),
						.data = data};

	wm_insert_row(&wm_block_table, &block);
	return block.id;
}

/* An id has only ever one row, which outlives each version of a session that lists it. */
static WmBlockRow
find_layer(int64 id, bool with_data)
{
	WmScan *scan = scan_layer(id, SnapshotAny);
	WmBlockRow block;

	if (!(with_data ? wm_scan_next_kept(scan, &block) : wm_scan_next(scan, &block)))
		wm_damaged("a session that has lost a part of its state");
	wm_scan_end(scan);
	return block;
}

bytea *
wm_layer_data(int64 id)
{
	return find_layer(id, true).data;
}

int64
wm_layer_bytes(int64 id)
{
	return Max(find_layer(id, false).bytes, 0);
}

void
wm_delete_layer(int64 id)
{
	WmScan *scan = scan_layer(id, SnapshotSelf);

	if (wm_scan_next(scan, NULL))
		wm_scan_delete(scan);
	wm_scan_end(scan);
}

void
wm_delete_layers_of(const WmSessionRow *session)
{
	WmSessionRow stored = {.tid = session->tid};
	const int64 *ids;
	int count;

	wm_fetch_row(&wm_session_table, &stored);
	ids = wm_array_values(stored.layers, &count);
	for (int i = 0; i < count; i++)
		wm_delete_layer(ids[i]);
}
