/*
 * A table of groups, each with its key and its aggregates' states, and their stored form.
 *
 * The journal, the pane store and sessions all hold groups as "entries": the key, the number of
 * events, the flush that last changed it, and the saved states. A number after those marks a
 * group that is oversized, or that lacks a generation of the layout.
 */
#ifndef WM_GROUPS_H
#define WM_GROUPS_H

#include "aggregate/key.h"
#include "aggregate/layout.h"

typedef struct WmGroup
{
	int64 events;     /* less those that followed changes have removed, so possibly negative */
	int64 changed_by; /* 0 until a flush takes it in */
	uint32 hash;
	uint32 key_length : 30;
	uint32 oversized : 1; /* a state grew too large to be saved, so the group has no result */
	uint32 unstored : 1;
	char data[FLEXIBLE_ARRAY_MEMBER]; /* the states, then the key */
} WmGroup;

typedef struct WmGroups
{
	const WmLayout *layout;
	MemoryContext home;
	struct groups_hash *index;
	struct RBTree *sorted; /* only for keys that have no hash function */
	WmGroup **all;         /* in order of creation */
	int count;
	int capacity;
	char *slab; /* groups are cut from slabs, so that they lie close together */
	Size slab_room;
} WmGroups;

/* An entry taken apart. It points into the bytes that it was read from. */
typedef struct WmEntry
{
	WmKey key;
	int64 events;
	int64 changed_by;
	bool unstored;
	WmReader states;
} WmEntry;

/* Roughly what a group costs in memory, less what its states point to. */
extern Size wm_group_footprint(const WmLayout *layout);

/* Everything lives in "home", and goes with it. */
extern WmGroups *wm_groups_create(const WmLayout *layout, MemoryContext home, int expected);

/* Makes the group if need be. */
extern WmGroup *wm_groups_find(WmGroups *groups, WmKey key);

/* The same for many keys of one bytewise layout, each in its own table. Sets their hashes. */
extern void wm_groups_find_many(WmGroups *const *tables, WmKey *keys, int count, WmGroup **found);

/* NULL if there is none. */
extern WmGroup *wm_groups_lookup(const WmGroups *groups, WmKey key);

/* Makes another group with this key, which is the one to be found from now on. */
extern WmGroup *wm_groups_renew(WmGroups *groups, WmKey key);

/* Into the order of a result table's index. */
extern void wm_sort_groups(const WmLayout *layout, WmGroup **groups, int count);

/* A group in no table. */
extern WmGroup *wm_group_create(const WmLayout *layout, WmKey key, MemoryContext home);

static inline WmKey
wm_group_key(const WmLayout *layout, const WmGroup *group)
{
	return (WmKey){group->data + layout->states_size, group->key_length, group->hash};
}

/* The first generation whose aggregates have missed some of the group's events, or 0. */
static inline uint32
wm_group_lacks(const WmLayout *layout, const WmGroup *group)
{
	return layout->generation == 0
			   ? 0
			   : *(const uint32 *) (group->data + layout->states_size - MAXALIGN(sizeof(uint32)));
}

/* Only for a layout that is not its rollup's first. */
static inline void
wm_group_add_lack(const WmLayout *layout, WmGroup *group, uint32 generation)
{
	*(uint32 *) (group->data + layout->states_size - MAXALIGN(sizeof(uint32))) =
		wm_earlier_lack(wm_group_lacks(layout, group), generation);
}

/* These three use the current memory context as scratch space. */
extern void wm_group_save(const WmLayout *layout, const WmGroup *group, StringInfo out);
extern void wm_entry_read(const WmLayout *layout, const WmStoredLayout *written_in, WmReader *in,
						  WmEntry *entry);
extern void wm_group_merge(const WmLayout *layout, WmGroup *group, const WmEntry *entry,
						   MemoryContext home);

/* Turns the group into its own removal, or back. False if a state cannot be subtracted. */
extern bool wm_group_negate(const WmLayout *layout, WmGroup *group, MemoryContext home);

#endif
