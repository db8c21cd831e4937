/*
 * The pane store: each pane's groups, packed into blocks.
 *
 * A pane is the merge of its blocks. A flush adds a run of new blocks and leaves the rest alone,
 * so its cost follows what changed; runs of like size are merged now and then. Each block covers a
 * range of hashes, so that a pane of any size can be read a range at a time.
 */
#ifndef WM_BLOCKS_H
#define WM_BLOCKS_H

#include "storage/buffile.h"
#include "utils/snapshot.h"

#include "aggregate/groups.h"
#include "state/pane_set.h"

/* A rollup's stored panes or sessions, as one reader or flush sees them. */
typedef struct WmStore
{
	const WmStream *stream;
	const WmRollup *rollup;
	Snapshot snapshot;    /* SnapshotSelf under the flush lock */
	TimestampTz closed;   /* panes that outlast this go into shared memory; WM_NEVER for a reader */
	bool hashes_in_doubt; /* groups may be stored under other hashes than their keys have now */
	BufFile *parked;      /* see wm_park_blocks */
} WmStore;

/* Picks groups by their hash: those in a range, and if "only" is given, among those. */
typedef struct WmHashFilter
{
	uint32 from;
	uint32 to;
	const uint32 *only; /* sorted */
	int only_count;
} WmHashFilter;

#define WM_ALL_HASHES ((WmHashFilter){0, PG_UINT32_MAX})

typedef void (*WmEntryVisitor)(const WmEntry *entry, void *arg);

/* What a flush or a live read may hold in its own memory at once. */
extern Size wm_memory_budget(void);

/* In how many passes these blocks can be merged within the budget, and what each one takes. */
extern int64 wm_blocks_footprint(const WmStore *store, const List *blocks);
extern int wm_pass_count(int64 footprint);
extern WmHashFilter wm_pass_filter(WmHashFilter filter, int pass, int passes);

/* A stored pane's WmBlockRows, without their data. */
extern List *wm_pane_blocks(const WmStore *store, TimestampTz pane_start);

/* Blocks that hold their data and are in no table. They can be read like any others. */
extern List *wm_pack_blocks(const WmGroups *groups);

/* Moves such blocks' data to a temporary file. */
extern void wm_park_blocks(WmStore *store, const List *blocks);

/* The visitor runs in a memory context that is reset now and then. */
extern void wm_read_blocks(const WmStore *store, const List *blocks, WmHashFilter filter,
						   WmEntryVisitor visit, void *arg);
extern void wm_merge_blocks(const WmStore *store, const List *blocks, WmHashFilter filter,
							WmGroups *into);

/* Writes the pane again if a group lies outside its block's range of hashes. Returns whether. */
extern bool wm_rehash_pane(const WmStore *store, const WmPaneRow *pane);

extern void wm_add_run(const WmStore *store, const WmLocalPane *pane, bool is_new);

/*
 * Writes again, without them, the blocks that hold groups whose key passes the test. Brings the
 * pane's row up to date and saves it, or deletes it if no group is left.
 */
typedef bool (*WmKeyTest)(WmKey key, void *arg);
extern void wm_remove_groups(const WmStore *store, WmPaneRow *pane, WmKeyTest test, void *arg);

/* Deletes its row and its blocks, without reading them. */
extern void wm_drop_pane(const WmStore *store, const WmPaneRow *pane);

#endif
