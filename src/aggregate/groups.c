/*
 * Tables of groups, and their stored form. See groups.h.
 */
#include "postgres.h"

#include "access/transam.h"
#include "common/int.h"
#include "lib/rbtree.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "aggregate/groups.h"

/* A table is probed with a WmKey, which a new bucket holds until it has its WmGroup. */
typedef struct Bucket
{
	const void *group;
	uint32 hash;
	char status;
} Bucket;

static inline bool
has_key(const WmLayout *layout, const WmGroup *group, const WmKey *key)
{
	return wm_key_equal(&layout->keys, wm_group_key(layout, group), *key);
}

#define SH_PREFIX groups
#define SH_ELEMENT_TYPE Bucket
#define SH_KEY_TYPE const void *
#define SH_KEY group
#define SH_HASH_KEY(table, probe) (((const WmKey *) (probe))->hash)
#define SH_EQUAL(table, group, probe) has_key((table)->private_data, group, probe)
#define SH_STORE_HASH
#define SH_GET_HASH(table, bucket) ((bucket)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* Up to this many buckets, a table is kept half empty: speed matters more than its size. */
#define ROOMY_BUCKETS 65536

#define LARGEST_SLAB (64 * 1024)

/* Stored below an entry's number of events. */
#define UNSTORED 1
#define TAKEN_IN 2 /* the id of a flush follows */
#define FLAG_BITS 2

Size
wm_group_footprint(const WmLayout *layout)
{
	return sizeof(WmGroup) + layout->states_size + 2 * (sizeof(Bucket) + sizeof(WmGroup *));
}

WmGroups *
wm_groups_create(const WmLayout *layout, MemoryContext home, int expected)
{
	WmGroups *groups = MemoryContextAlloc(home, sizeof(WmGroups));
	int capacity = Max(expected, 2);

	*groups = (WmGroups){
		.layout = layout,
		.home = home,
		.index =
			groups_create(home, capacity * (capacity < ROOMY_BUCKETS ? 2 : 1), (void *) layout),
		.all = MemoryContextAllocHuge(home, capacity * sizeof(WmGroup *)),
		.capacity = capacity,
	};
	return groups;
}

static inline Size
group_size(const WmLayout *layout, WmKey key)
{
	return MAXALIGN(sizeof(WmGroup) + layout->states_size + key.length);
}

/* "space" is all zero. */
static inline WmGroup *
start_group(const WmLayout *layout, WmKey key, void *space)
{
	WmGroup *group = space;

	group->hash = key.hash;
	group->key_length = key.length;
	wm_copy_bytes(group->data + layout->states_size, key.data, key.length);
	return group;
}

WmGroup *
wm_group_create(const WmLayout *layout, WmKey key, MemoryContext home)
{
	return start_group(layout, key, MemoryContextAllocZero(home, group_size(layout, key)));
}

static inline WmGroup *
fill_bucket(WmGroups *groups, Bucket *bucket, WmKey key)
{
	Size size = group_size(groups->layout, key);
	WmGroup *group;

	if (unlikely(groups->count == groups->capacity))
	{
		groups->all = repalloc_huge(groups->all, 2 * sizeof(WmGroup *) * groups->capacity);
		groups->capacity *= 2;
	}
	if (unlikely(size > groups->slab_room))
	{
		groups->slab_room = Max(size, Min(size * (groups->capacity - groups->count), LARGEST_SLAB));
		groups->slab = MemoryContextAllocZero(groups->home, groups->slab_room);
	}
	group = start_group(groups->layout, key, groups->slab);
	groups->slab += size;
	groups->slab_room -= size;

	bucket->group = groups->all[groups->count++] = group;
	return group;
}

/*
 * Keys that have no hash function all get the same hash, so a table finds those by the hash of
 * their bytes. That misses an equal key with other bytes, which a tree in the keys' order then
 * finds.
 */
typedef struct TreeNode
{
	RBTNode node;
	WmKey key;
	WmGroup *group;
} TreeNode;

static int
compare_nodes(const RBTNode *a, const RBTNode *b, void *groups)
{
	return wm_key_compare(&((WmGroups *) groups)->layout->keys, ((const TreeNode *) a)->key,
						  ((const TreeNode *) b)->key);
}

static void
keep_node(RBTNode *existing, const RBTNode *other, void *groups)
{
}

static RBTNode *
allocate_node(void *groups)
{
	return MemoryContextAlloc(((WmGroups *) groups)->home, sizeof(TreeNode));
}

static inline WmGroup *
add_group(WmGroups *groups, WmKey key, uint32 hash)
{
	groups_hash *index = groups->index;
	bool found;

	if (unlikely(index->members > index->size / 2) && index->size < ROOMY_BUCKETS)
		groups_grow(index, 4 * index->size);
	return fill_bucket(groups, groups_insert_hash(index, &key, hash, &found), key);
}

static pg_noinline WmGroup *
find_in_order(WmGroups *groups, WmKey key, bool renew)
{
	uint32 hash = wm_hash_bytes(key.data, key.length);
	const Bucket *bucket = renew ? NULL : groups_lookup_hash(groups->index, &key, hash);
	TreeNode *node;
	bool is_new;

	if (bucket != NULL)
		return (WmGroup *) bucket->group;
	if (groups->sorted == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(groups->home);

		groups->sorted =
			rbt_create(sizeof(TreeNode), compare_nodes, keep_node, allocate_node, NULL, groups);
		MemoryContextSwitchTo(caller);
	}
	node = (TreeNode *) rbt_insert(groups->sorted, &(TreeNode){.key = key}.node, &is_new);
	if (is_new || renew)
	{
		node->group = add_group(groups, key, hash);
		node->key = wm_group_key(groups->layout, node->group);
	}
	return node->group;
}

pg_noinline WmGroup *
wm_groups_renew(WmGroups *groups, WmKey key)
{
	return unlikely(groups->layout->keys.lacks_hash) ? find_in_order(groups, key, true)
													 : add_group(groups, key, key.hash);
}

WmGroup *
wm_groups_find(WmGroups *groups, WmKey key)
{
	const Bucket *bucket;

	if (unlikely(groups->layout->keys.lacks_hash))
		return find_in_order(groups, key, false);
	bucket = groups_lookup_hash(groups->index, &key, key.hash);
	return bucket != NULL ? (WmGroup *) bucket->group : wm_groups_renew(groups, key);
}

WmGroup *
wm_groups_lookup(const WmGroups *groups, WmKey key)
{
	const Bucket *bucket;
	const TreeNode *node;

	if (likely(!groups->layout->keys.lacks_hash))
	{
		bucket = groups_lookup_hash(groups->index, &key, key.hash);
		return bucket == NULL ? NULL : (WmGroup *) bucket->group;
	}
	node = groups->sorted == NULL
			   ? NULL
			   : (TreeNode *) rbt_find(groups->sorted, &(TreeNode){.key = key}.node);
	return node == NULL ? NULL : node->group;
}

static inline const Bucket *
first_bucket(const WmGroups *groups, WmKey key)
{
	return &groups->index->data[key.hash & groups->index->sizemask];
}

/* Almost always the bucket of the key's group, if it has one. */
static inline const Bucket *
first_with_hash(const groups_hash *index, uint32 hash)
{
	for (uint32 at = hash;; at++)
	{
		const Bucket *bucket = &index->data[at & index->sizemask];

		if (bucket->status == groups_SH_EMPTY)
			return NULL;
		if (bucket->hash == hash)
			return bucket;
	}
}

/* Each pass asks for the memory that the next will read. */
void
wm_groups_find_many(WmGroups *const *tables, WmKey *keys, int count, WmGroup **found)
{
	static WmGroup no_group = {.key_length = (1 << 30) - 1}; /* no key is so long */
	Size key_offset = count == 0 ? 0 : tables[0]->layout->states_size;

	for (int i = 0; i < count; i++)
	{
		keys[i].hash = wm_hash_bytes(keys[i].data, keys[i].length);
		__builtin_prefetch(first_bucket(tables[i], keys[i]));
	}
	for (int i = 0; i < count; i++)
	{
		const Bucket *bucket = first_with_hash(tables[i]->index, keys[i].hash);

		found[i] = &no_group;
		if (bucket == NULL)
			continue;
		found[i] = (WmGroup *) bucket->group;
		__builtin_prefetch(found[i]);
		__builtin_prefetch(found[i]->data + key_offset);
	}
	for (int i = 0; i < count; i++)
	{
		if (found[i]->key_length != keys[i].length ||
			!wm_same_bytes(found[i]->data + key_offset, keys[i].data, keys[i].length))
			found[i] = wm_groups_find(tables[i], keys[i]);
	}
}

void
wm_group_save(const WmLayout *layout, const WmGroup *group, StringInfo out)
{
	bool oversized = group->oversized;
	int start;

	wm_put_string(out, group->data + layout->states_size, group->key_length);
	wm_put_uint(out, (uint64) group->events << FLAG_BITS | (group->unstored ? UNSTORED : 0) |
						 (group->changed_by != 0 ? TAKEN_IN : 0));
	if (group->changed_by != 0)
		wm_put_uint(out, group->changed_by);
	start = wm_begin_string(out);
	for (int i = 0; i < layout->state_count; i++)
	{
		const WmAggState *state = &layout->states[i];
		int before = out->len;

		state->kind->save(state, group->data + state->offset, out);
		if (unlikely(out->cursor != 0))
		{
			out->len = before;
			out->cursor = 0;
			state->kind->save(state, palloc0(state->kind->size), out);
			oversized = true;
		}
	}
	if (unlikely(oversized || wm_group_lacks(layout, group) != 0))
		wm_put_uint(out,
					(uint64) wm_group_lacks(layout, group) << 1 | (oversized ? WM_OVERSIZED : 0));
	wm_end_string(out, start);
}

void
wm_entry_read(const WmLayout *layout, const WmStoredLayout *written_in, WmReader *in,
			  WmEntry *entry)
{
	WmReader key = wm_get_string(in);
	uint64 events = wm_get_uint(in);

	entry->events = (int64) events >> FLAG_BITS;
	entry->unstored = (events & UNSTORED) != 0;
	entry->changed_by = (events & TAKEN_IN) != 0 ? wm_get_count(in, 0) : 0;
	entry->states = wm_get_string(in);
	if (unlikely(written_in != NULL))
	{
		key = wm_translate_key(layout, written_in, key);
		entry->states = wm_translate_states(layout, written_in, entry->states);
	}
	entry->key = wm_key(&layout->keys, key.at, wm_remaining(&key));
}

void
wm_group_merge(const WmLayout *layout, WmGroup *group, const WmEntry *entry, MemoryContext home)
{
	WmReader in = entry->states;
	uint64 marks;

	if (pg_add_s64_overflow(group->events, entry->events, &group->events))
		wm_damaged("an impossible count");
	group->changed_by = Max(group->changed_by, entry->changed_by);
	group->unstored |= entry->unstored;
	for (int i = 0; i < layout->state_count; i++)
	{
		const WmAggState *state = &layout->states[i];

		state->kind->merge(state, group->data + state->offset, &in, home);
	}
	if (likely(wm_remaining(&in) == 0))
		return;
	marks = wm_get_uint(&in);
	if (marks == 0 || marks >> 1 > (uint64) layout->generation || wm_remaining(&in) != 0)
		wm_damaged("a group with more states than its rollup");
	group->oversized |= marks & WM_OVERSIZED;
	if (marks >> 1 != 0)
		wm_group_add_lack(layout, group, (uint32) (marks >> 1));
}

bool
wm_group_negate(const WmLayout *layout, WmGroup *group, MemoryContext home)
{
	bool is_exact = true;

	group->events = -group->events;
	for (const WmAggState *state = layout->states; state < layout->states + layout->state_count;
		 state++)
		is_exact &=
			state->kind->negate != NULL && state->kind->negate(group->data + state->offset, home);
	return is_exact;
}

typedef struct SortItem
{
	uint64 abbreviation;
	WmGroup *group;
} SortItem;

static inline int
by_key(const SortItem *a, const SortItem *b, const WmLayout *layout)
{
	if (a->abbreviation != b->abbreviation)
		return a->abbreviation < b->abbreviation ? -1 : 1;
	return wm_key_order(&layout->keys, wm_group_key(layout, a->group),
						wm_group_key(layout, b->group));
}

#define ST_SORT sort_items
#define ST_ELEMENT_TYPE SortItem
#define ST_COMPARE(a, b, layout) by_key(a, b, layout)
#define ST_COMPARE_ARG_TYPE const WmLayout
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

void
wm_sort_groups(const WmLayout *layout, WmGroup **groups, int count)
{
	SortItem *items = palloc_extended(count * sizeof(SortItem), MCXT_ALLOC_HUGE);

	for (int i = 0; i < count; i++)
		items[i] = (SortItem){wm_key_abbreviation(&layout->keys, wm_group_key(layout, groups[i])),
							  groups[i]};
	sort_items(items, count, layout);
	for (int i = 0; i < count; i++)
		groups[i] = items[i].group;
	pfree(items);
}
