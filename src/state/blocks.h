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
#include "state/cache.h"
#include "state/pane_set.h"

/* A rollup's stored panes or sessions, as one reader or flush sees them. */
typedef struct WmStore
{
	const WmStream *stream;
	const WmRollup *rollup;
	Snapshot snapshot;    /* SnapshotSelf under the flush lock */
	TimestampTz closed;   /* panes that outlast this go into shared memory; WM_NEVER for none */
	bool hashes_in_doubt; /* groups may be stored under other hashes than their keys have now */
	BufFile *parked;      /* see wm_park_blocks */
	int parked_file;      /* with the next: its end */
	off_t parked_offset;
} WmStore;

typedef void (*WmEntryVisitor)(const WmEntry *entry, void *arg);

/* What a flush or a live read may hold in its own memory at once. */
extern Size wm_memory_budget(void);

/* In how many passes these blocks can be merged within the budget, and what each one takes. */
extern int64 wm_blocks_footprint(const WmStore *store, const List *blocks);
extern int wm_pass_count(int64 footprint);
extern WmHashFilter wm_pass_filter(WmHashFilter filter, int pass, int passes);

/* A stored pane's WmBlockRows, without their data. */
extern List *wm_pane_blocks(const WmStore *store, TimestampTz pane_start);

/* Those of the stored panes that start in [first, last], in order, to be taken by the next. */
extern List *wm_blocks_between(const WmStore *store, TimestampTz first, TimestampTz last);
extern List *wm_take_pane_blocks(const List *all, int *next, TimestampTz pane_start);

/* Blocks that hold their data and are in no table. They can be read like any others. */
extern List *wm_pack_blocks(const WmGroups *groups);
extern void wm_free_blocks(List *blocks);

/* Moves such blocks' data to a temporary file. */
extern void wm_park_blocks(WmStore *store, const List *blocks);

/* The visitor runs in a memory context that is reset now and then. */
extern void wm_read_blocks(const WmStore *store, const List *blocks, WmHashFilter filter,
						   WmEntryVisitor visit, void *arg);
extern void wm_merge_blocks(const WmStore *store, const List *blocks, WmHashFilter filter,
							WmGroups *into);

/* Names a copy of the rollup's groups. "digest" tells apart the contents that a key can have. */
extern WmCopyName wm_copy_name(const WmStore *store, int32 merged_for, int64 id, uint64 digest);

/* Merges the groups of a copy in shared memory. False if there is none. */
extern bool wm_merge_copy(const WmStore *store, const WmCopyName *name, WmHashFilter filter,
						  WmGroups *into);

/* Writes the pane again if a group lies outside its block's range of hashes. Returns whether. */
extern bool wm_rehash_pane(const WmStore *store, const WmPaneRow *pane);

extern void wm_add_run(const WmStore *store, const WmLocalPane *pane, bool is_new);

/* The others take the old block's run, so that a pane's states are merged in the same order. */
extern void wm_replace_block(const WmStore *store, const WmPaneRow *pane, WmBlockRow *block,
							 const List *others);

/* Deletes its row and its blocks, without reading them. */
extern void wm_drop_pane(const WmStore *store, const WmPaneRow *pane);

#endif
