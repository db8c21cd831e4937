/*
 * Joining sessions. See join.h. The data of a row, and of each of its layers, is the layout's
 * signature and one entry.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "merge/join.h"
#include "state/envelope.h"
#include "storage/arrays.h"
#include "storage/layers.h"
#include "storage/sessions.h"

typedef struct Joiner
{
	const WmStore *store;
	const WmLayout *layout;
	WmSessionVisitor visit;
	void *arg;
	MemoryContext session_context;
	bool with_layers;
} Joiner;

/*
 * One key's pieces, and the stored sessions that they may join. Both are in order of their starts.
 */
typedef struct KeyPieces
{
	WmKey key;
	WmGroup **pieces;
	int count;
	WmWindow span;
	List *stored;
} KeyPieces;

static WmEntry
entry_of(const WmLayout *layout, const bytea *data)
{
	WmReader in = wm_envelope_open(data == NULL ? NULL : DatumGetByteaPP(PointerGetDatum(data)));
	const WmStoredLayout *written_in = wm_layout_of(layout, wm_get_uint(&in));
	WmEntry entry;

	wm_entry_read(layout, written_in, &in, &entry);
	return entry;
}

void
wm_merge_layer(const WmLayout *layout, WmGroup *group, int64 id, MemoryContext home)
{
	WmEntry entry = entry_of(layout, wm_layer_data(id));

	/* The head counts all of the session's events. */
	entry.events = 0;
	wm_group_merge(layout, group, &entry, home);
}

static void
merge_layers(const WmLayout *layout, WmGroup *group, const WmSessionRow *row, MemoryContext home)
{
	int count = 0;
	const int64 *ids = row->layers == NULL ? NULL : wm_array_values(row->layers, &count);

	for (int i = 0; i < count; i++)
		wm_merge_layer(layout, group, ids[i], home);
}

WmGroup *
wm_session_group(const WmRollup *rollup, const WmSessionRow *row)
{
	const WmLayout *layout = &rollup->plan.layout;
	WmEntry entry = entry_of(layout, row->data);
	WmGroup *group = wm_group_create(layout, entry.key, CurrentMemoryContext);

	wm_group_merge(layout, group, &entry, CurrentMemoryContext);
	merge_layers(layout, group, row, CurrentMemoryContext);
	return group;
}

WmWindow *
wm_session_results(const WmSessionRow *row, int *count)
{
	int64 *times = wm_array_values(row->published, count);

	*count /= 2;
	return (WmWindow *) times;
}

WmWindow *
wm_results_of_sessions(const List *rows, int *count)
{
	StringInfo all = makeStringInfo();
	ListCell *cell;

	foreach(cell, rows)
	{
		const WmWindow *windows = wm_session_results(lfirst(cell), count);

		wm_put_bytes(all, windows, *count * (int) sizeof(WmWindow));
	}
	*count = all->len / (int) sizeof(WmWindow);
	return (WmWindow *) all->data;
}

static WmWindow
bounds_of(const Joiner *joiner, const WmGroup *group)
{
	return (WmWindow){wm_span_of(group)->first,
					  wm_span_of(group)->last + joiner->store->rollup->window.gap};
}

static void
absorb(const Joiner *joiner, WmSession *session, const WmEntry *entry)
{
	wm_group_merge(joiner->layout, session->group, entry, joiner->session_context);
	session->bounds = bounds_of(joiner, session->group);
}

static void
absorb_piece(const Joiner *joiner, WmSession *session, const WmGroup *piece)
{
	StringInfoData saved;
	WmReader in;
	WmEntry entry;

	initStringInfo(&saved);
	wm_group_save(joiner->layout, piece, &saved);
	in = wm_reader(saved.data, saved.len);
	wm_entry_read(joiner->layout, NULL, &in, &entry);
	absorb(joiner, session, &entry);
	pfree(saved.data);
}

static void
join_key(const Joiner *joiner, const KeyPieces *key)
{
	MemoryContext caller = MemoryContextSwitchTo(joiner->session_context);
	const List *stored = key->stored;
	int next_stored = 0;

	for (int next = 0; next < key->count;)
	{
		WmSession session = {.group =
								 wm_group_create(joiner->layout, key->key, CurrentMemoryContext)};

		do
		{
			CHECK_FOR_INTERRUPTS();
			absorb_piece(joiner, &session, key->pieces[next++]);
			for (; next_stored < list_length(stored); next_stored++)
			{
				WmSessionRow *row = list_nth(stored, next_stored);
				WmEntry entry;

				if (row->start >= session.bounds.end)
					break;
				if (!wm_sessions_join(row->start, row->end, session.bounds.start,
									  session.bounds.end))
					continue;
				entry = entry_of(joiner->layout, row->data);
				absorb(joiner, &session, &entry);
				if (joiner->with_layers)
					merge_layers(joiner->layout, session.group, row, joiner->session_context);
				session.stored = lappend(session.stored, row);
			}
		} while (next < key->count &&
				 bounds_of(joiner, key->pieces[next]).start < session.bounds.end);

		joiner->visit(&session, joiner->arg);
		MemoryContextReset(joiner->session_context);
	}
	MemoryContextSwitchTo(caller);
}

static int
compare_keys(const WmLayout *layout, WmKey a, WmKey b)
{
	if (a.hash != b.hash)
		return a.hash < b.hash ? -1 : 1;
	return wm_key_compare(&layout->keys, a, b);
}

static int
by_key_and_start(const void *a, const void *b, void *layout)
{
	const WmGroup *x = *(WmGroup *const *) a;
	const WmGroup *y = *(WmGroup *const *) b;
	int order = compare_keys(layout, wm_group_key(layout, x), wm_group_key(layout, y));

	return order != 0 ? order
					  : (wm_span_of(x)->first > wm_span_of(y)->first) -
							(wm_span_of(x)->first < wm_span_of(y)->first);
}

static int
has_key(const void *key, const void *candidate, void *layout)
{
	return compare_keys(layout, *(const WmKey *) key, ((const KeyPieces *) candidate)->key);
}

static int
by_start(const ListCell *a, const ListCell *b)
{
	const WmSessionRow *x = lfirst(a);
	const WmSessionRow *y = lfirst(b);

	return (x->start > y->start) - (x->start < y->start);
}

/* Finds the stored sessions of some keys in one scan. They share a hash, unless hashes are in
 * doubt. */
static void
find_stored(const Joiner *joiner, KeyPieces *keys, int count)
{
	const WmStore *store = joiner->store;
	TimestampTz from = WM_NEVER;
	WmSessionRow row;
	WmScan *scan;

	for (int i = 0; i < count; i++)
		from = Min(from, keys[i].span.start);
	scan = store->hashes_in_doubt
			   ? wm_scan_sessions_with_state(store->rollup->id, store->snapshot, WM_NEVER)
			   : wm_scan_sessions_of_hash(store->rollup->id, store->snapshot, keys->key.hash, from);
	while (wm_scan_next(scan, &row))
	{

		WmKey key = store->hashes_in_doubt ? wm_rehash_key(&joiner->layout->keys, row.key)
										   : wm_stored_key(row.key, row.hash);
		KeyPieces *found =
			bsearch_arg(&key, keys, count, sizeof(KeyPieces), has_key, (void *) joiner->layout);

		if (found == NULL)
			continue;

		/* One key's sessions never overlap, so the rest start later still. */
		if (count == 1 && !store->hashes_in_doubt && row.start >= found->span.end)
			break;
		if (row.forget_at == WM_NO_TIME || !wm_overlap(found->span, (WmWindow){row.start, row.end}))
			continue;
		found->stored = lappend(found->stored, palloc(sizeof(WmSessionRow)));
		wm_scan_keep(scan, llast(found->stored));
	}
	wm_scan_end(scan);
}

/* Joins some of the sorted pieces: those of one hash, or all of them. */
static void
join_pieces(const Joiner *joiner, WmGroup **pieces, int piece_count)
{
	KeyPieces *keys = palloc_extended(piece_count * sizeof(KeyPieces), MCXT_ALLOC_HUGE);
	int count = 0;

	for (int i = 0; i < piece_count; i++)
	{
		WmKey key = wm_group_key(joiner->layout, pieces[i]);
		WmWindow bounds = bounds_of(joiner, pieces[i]);

		if (count == 0 || compare_keys(joiner->layout, key, keys[count - 1].key) != 0)
			keys[count++] = (KeyPieces){key, pieces + i, 0, bounds};
		keys[count - 1].count++;
		keys[count - 1].span.end = Max(keys[count - 1].span.end, bounds.end);
	}
	find_stored(joiner, keys, count);
	for (int i = 0; i < count; i++)
	{
		list_sort(keys[i].stored, by_start);
		join_key(joiner, &keys[i]);
	}
}

static void
join_all(const WmStore *store, const WmGroups *pieces, bool with_layers, WmSessionVisitor visit,
		 void *arg)
{
	Size size = pieces->count * sizeof(WmGroup *);
	WmGroup **sorted = memcpy(palloc_extended(size, MCXT_ALLOC_HUGE), pieces->all, size);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark key", ALLOCSET_DEFAULT_SIZES);
	Joiner joiner = {
		store,
		pieces->layout,
		visit,
		arg,
		AllocSetContextCreate(CurrentMemoryContext, "watermark session", ALLOCSET_DEFAULT_SIZES),
		with_layers};
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	qsort_interruptible(sorted, pieces->count, sizeof(WmGroup *), by_key_and_start,
						(void *) pieces->layout);
	for (int first = 0, end = 0; first < pieces->count; first = end)
	{
		while (end < pieces->count &&
			   (store->hashes_in_doubt || sorted[end]->hash == sorted[first]->hash))
			end++;
		join_pieces(&joiner, sorted + first, end - first);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	MemoryContextDelete(joiner.session_context);
	pfree(sorted);
}

void
wm_join_sessions(const WmStore *store, const WmGroups *pieces, WmSessionVisitor visit, void *arg)
{
	join_all(store, pieces, true, visit, arg);
}

void
wm_join_session_heads(const WmStore *store, const WmGroups *pieces, WmSessionVisitor visit,
					  void *arg)
{
	join_all(store, pieces, false, visit, arg);
}
