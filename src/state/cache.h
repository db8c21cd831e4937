/*
 * The open panes in shared memory: copies of their blocks, and partial merges of them.
 *
 * A copy is named by what it holds. A block never changes and its id is never used again, and a
 * partial merge is known by the ids of its blocks. A reader first lists the blocks that its
 * snapshot sees, and then asks for just those. So no copy can be stale, whatever has been rolled
 * back, and any process may add one, on a standby too.
 *
 * Any copy may be lost between two calls. Those of closed panes go as new ones come. When memory is
 * short, so do those that nobody has read of late.
 */
#ifndef WM_CACHE_H
#define WM_CACHE_H

#include "state/indexed.h"
#include "state/shared.h"

/* There is one copy for a key, and it serves only those who ask for its version. */
typedef struct WmCopyKey
{
	WmSlotKey stream;
	int32 merged_for; /* a partial merge's rollup; 0 for a block */
	int64 id;
} WmCopyKey;

typedef struct WmCopyName
{
	WmCopyKey key;
	uint64 version;
} WmCopyName;

/* For the shared memory hooks. */
extern void wm_cache_request(void);
extern void wm_cache_startup(void);

/*
 * Whether a copy of about that size would be taken. A "valuable" one, which saves reading many
 * others, may use the last of the memory. Each refusal counts towards making room.
 */
extern bool wm_cache_has_room(Size bytes, bool valuable);

/* "last_end" is the end of the last window that can use it. False when there is no room. */
extern bool wm_cache_put(const WmCopyName *name, TimestampTz last_end, const WmIndexed *contents,
						 bool valuable);

/*
 * As wm_pick_entries. A pane that an earlier flush closed has no copy, whether or not its memory
 * has been taken yet. "closed" is the caller's watermark, which saves looking that up.
 */
extern bool wm_cache_read(const WmCopyName *name, TimestampTz closed, const WmHashFilter *filter,
						  uint64 *signature, WmReader *entries);
extern bool wm_cache_measure(const WmCopyName *name, int64 *groups, int64 *bytes);

/* Whether it is there, in any version, and is not about to go because its pane is closed. */
extern bool wm_cache_has(const WmCopyKey *key);

extern void wm_cache_remove(const WmCopyKey *key);
extern void wm_cache_forget(WmSlotKey stream);

/*
 * Says which of the stream's panes are closed. It must come before its first copy. A reader's
 * watermark may be an old one, so it only moves the mark forward.
 */
extern void wm_cache_note_watermark(WmSlotKey stream, TimestampTz watermark, bool is_reader);

#endif
