/*
 * A layout: the keys and the aggregate states that make up each of a rollup's groups.
 *
 * Stored groups carry the signature of the layout in which they were written, and the rollup's row
 * describes each layout that it has had. Every key and state has an id that lasts from one layout
 * to the next, so a group in an older layout can be read in the present one.
 *
 * A layout's generation is its position in that list. A group that holds events from before some
 * generation "lacks" it, and the aggregates added in it or since have no result for that group.
 */
#ifndef WM_AGGREGATE_LAYOUT_H
#define WM_AGGREGATE_LAYOUT_H

#include "aggregate/aggregate.h"
#include "aggregate/key.h"

/* A key or a state, as a stored layout describes it. */
typedef struct WmLayoutPart
{
	uint64 id;
	char tag;       /* a state's kind */
	uint64 version; /* of its saved form */
	WmValueType
		type; /* a user's type has no OID that lasts, so only its form and length are kept */
} WmLayoutPart;

typedef struct WmStoredLayout
{
	uint64 signature;
	int key_count;
	WmLayoutPart *keys;
	int state_count;
	WmLayoutPart *states;
	int aggregate_count;
	int *aggregates;    /* the position of each one's state; -1 for a plain count(*) */
	const bytea *basis; /* see catalog/basis.h */
	int generation;
	int *added_in; /* the generation that added each aggregate */

	/* From this time on, no change has left events without a new key or aggregate. */
	int64 lacking_before;
} WmStoredLayout;

typedef struct WmLayout
{
	WmKeyLayout keys;
	int state_count;
	WmAggState *states;
	Size states_size;
	uint32 signature;
	List *stored;   /* of WmStoredLayout, ending with this one; NIL while none is stored */
	int generation; /* if not 0, the states end with room for wm_group_lacks */
} WmLayout;

/* Where each key and aggregate of a new layout was in the one before it; -1 for one that is new. */
typedef struct WmLineage
{
	const int *keys;
	const int *aggregates;
	int64 lacking_before;
} WmLineage;

/*
 * A number may follow an entry's states. Its lowest bit is this; the rest is the generation that
 * the group lacks.
 */
#define WM_OVERSIZED 1

/* 0 stands for lacking nothing. */
static inline uint32
wm_earlier_lack(uint32 a, uint32 b)
{
	return a == 0 || (b != 0 && b < a) ? b : a;
}

/* The layout's states array must have room. Returns the layout's copy. */
extern WmAggState *wm_layout_add_state(WmLayout *layout, const WmAggState *state);

/* Gives a rollup's first layout its signature. */
extern void wm_layout_sign(WmLayout *layout);

/* Describes a rollup's first layout. The descriptions of later ones are appended to it. */
extern bytea *wm_save_layout(const WmLayout *layout, const WmAggregate *aggregates, int count,
							 const bytea *basis);
extern bytea *wm_append_layout(const bytea *earlier, const WmLayout *layout,
							   const WmAggregate *aggregates, int count, const bytea *basis,
							   WmLineage lineage);
extern List *wm_load_layouts(const bytea *stored);

/*
 * Gives each key and state, in every stored layout, the type that it has in this one, and gives the
 * last a new basis. NULL unless this differs from the last only in types that are saved alike.
 */
extern bytea *wm_retype_layouts(const bytea *stored, const WmLayout *layout,
								const WmAggregate *aggregates, int count, const bytea *basis);

/*
 * Whether the key was added while some events could not be split by it, and so stayed under NULL.
 */
extern bool wm_key_has_unsplit_events(const WmLayout *layout, int key);

/* Takes on the stored layouts. False unless the last of them describes this one. */
extern bool wm_adopt_layouts(WmLayout *layout, const WmAggregate *aggregates, int count,
							 List *stored);

/* The older layout with that signature, or NULL for the present one. Any other is damage. */
extern const WmStoredLayout *wm_layout_of(const WmLayout *layout, uint64 signature);

/*
 * Rewrites a packed key, and saved states, from an older layout. A key that it lacked is NULL, and
 * a state that it lacked is empty, and the group is marked as lacking the next generation.
 */
extern WmReader wm_translate_key(const WmLayout *layout, const WmStoredLayout *from, WmReader key);
extern WmReader wm_translate_states(const WmLayout *layout, const WmStoredLayout *from,
									WmReader states);

#endif
