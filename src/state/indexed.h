/*
 * Packed entries with an index of their hashes, so that a few groups can be taken out of many
 * without decoding the rest. This is the form of whatever is in shared memory. It is never stored.
 */
#ifndef WM_INDEXED_H
#define WM_INDEXED_H

#include "aggregate/groups.h"

/* Picks groups by their hash: those in a range, and if "only" is given, among those. */
typedef struct WmHashFilter
{
	uint32 from;
	uint32 to;
	const uint32 *only; /* sorted */
	int only_count;
} WmHashFilter;

#define WM_ALL_HASHES ((WmHashFilter){0, PG_UINT32_MAX})

/* Whether the filter picks some hash in [from, to]. */
extern bool wm_picks_any(const WmHashFilter *filter, int64 from, int64 to);

/* Makes an array fit for "only". */
extern void wm_sort_hashes(uint32 *hashes, int count);

typedef struct WmEntryPlace
{
	uint32 hash;
	uint32 end; /* the offset after the entry, where the next one begins */
} WmEntryPlace;

typedef struct WmIndexed
{
	uint64 signature; /* of the layout in which the entries were written */
	const char *entries;
	WmEntryPlace *places;
	int count;
	int loose_bits; /* the places are in order of their hashes, but for this many low bits */
} WmIndexed;

extern WmIndexed wm_indexed(uint64 signature, const char *entries, WmEntryPlace *places, int count);

static inline Size
wm_indexed_bytes(const WmIndexed *indexed)
{
	return indexed->count == 0 ? 0 : indexed->places[indexed->count - 1].end;
}

/* The groups, nearly in order of their hashes. */
extern WmGroup **wm_in_hash_order(const WmGroups *groups);

/*
 * Appends the entries of the first of these groups to "out", and stops after the one that passes
 * "limit". The result points into "out".
 */
extern WmIndexed wm_pack_entries(const WmLayout *layout, WmGroup *const *groups, int count,
								 int limit, StringInfo out);

/* A copy of the entries that the filter picks, and perhaps of others. Runs no type's code. */
extern WmReader wm_pick_entries(const WmIndexed *indexed, const WmHashFilter *filter);

#endif
