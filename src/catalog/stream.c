/*
 * This backend's copies of compiled streams, and finding a stream or a rollup by its table. See
 * stream.h.
 *
 * A copy is dropped on a relcache invalidation of the stream's table, which every change of the
 * definition sends, and when any function changes, since plans hold inlined function bodies.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "base/hash_table.h"
#include "base/settings.h"
#include "catalog/compile.h"
#include "catalog/locks.h"
#include "catalog/owner.h"
#include "catalog/stream.h"
#include "storage/streams.h"

typedef struct Cached
{
	Oid relid;
	uint64 changes;      /* the invalidations so far */
	uint64 copied_after; /* how many of them came before the copies */
	List *copies;        /* of WmStream, each in a memory context of its own */
} Cached;

static HTAB *cache;

static void
invalidate_table(Datum arg, Oid relid)
{
	HASH_SEQ_STATUS scan;
	Cached *cached;

	if (OidIsValid(relid))
	{
		cached = hash_search(cache, &relid, HASH_FIND, NULL);
		if (cached != NULL)
			cached->changes++;
		return;
	}
	hash_seq_init(&scan, cache);
	while ((cached = hash_seq_search(&scan)) != NULL)
		cached->changes++;
}

static void
invalidate_function(Datum arg, int cache_id, uint32 hash)
{
	invalidate_table(arg, InvalidOid);
}

static Cached *
cache_entry(Oid relid)
{
	Cached *cached;
	bool found;

	if (cache == NULL)
	{
		wm_require_preload();
		cache = wm_hash_table("watermark streams", sizeof(Oid), sizeof(Cached), TopMemoryContext);
		CacheRegisterRelcacheCallback(invalidate_table, 0);
		CacheRegisterSyscacheCallback(PROCOID, invalidate_function, 0);
	}
	cached = hash_search(cache, &relid, HASH_ENTER, &found);
	if (!found)
		*cached = (Cached){.relid = relid};
	return cached;
}

static void
drop_old_copies(Cached *cached)
{
	ListCell *cell;

	if (cached->copied_after == cached->changes)
		return;
	foreach(cell, cached->copies)
		MemoryContextSetParent(GetMemoryChunkContext(lfirst(cell)), TopTransactionContext);
	list_free(cached->copies);
	cached->copies = NIL;
	cached->copied_after = cached->changes;
}

/* The whole stream comes first, since writers ask for it far more often. */
static void
keep_copy(Cached *cached, WmStream *stream)
{
	MemoryContext caller = MemoryContextSwitchTo(CacheMemoryContext);

	cached->copies =
		stream->only_rollup == 0 ? lcons(stream, cached->copies) : lappend(cached->copies, stream);
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(GetMemoryChunkContext(stream), CacheMemoryContext);
}

static const WmStream *
find_copy(Oid relid, int32 only_rollup)
{
	Cached *cached = cache_entry(relid);
	uint64 changes = cached->changes;
	MemoryContext context;
	MemoryContext caller;
	WmStream *stream;
	ListCell *cell;

	drop_old_copies(cached);
	foreach(cell, cached->copies)
	{
		if (((WmStream *) lfirst(cell))->only_rollup == only_rollup)
			return lfirst(cell);
	}
	if (!OidIsValid(relid))
		return NULL;

	context =
		AllocSetContextCreate(CurTransactionContext, "watermark stream", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(context);
	stream = wm_compile_stream(relid, only_rollup);
	MemoryContextSwitchTo(caller);

	/* An invalidation that arrived while loading leaves the copy good for this call only. */
	if (stream == NULL)
		MemoryContextDelete(context);
	else if (cached->changes != changes)
		MemoryContextSetParent(context, TopTransactionContext);
	else
		keep_copy(cached, stream);
	return stream;
}

const WmStream *
wm_find_stream(Oid relid)
{
	return find_copy(relid, 0);
}

const WmStream *
wm_open_rollup(Oid relid, const WmRollupRow *rollup)
{
	const WmStream *stream;

	wm_lock_both(relid, rollup->live_view);
	stream = find_copy(relid, rollup->id);
	return stream == NULL || stream->rollup_count == 0 ? NULL : stream;
}

void
wm_release_rollup(Oid relid, const WmRollupRow *rollup)
{
	UnlockRelationOid(rollup->live_view, AccessShareLock);
	UnlockRelationOid(relid, AccessShareLock);
}

/* The stream that a result table or a partition belongs to, or InvalidOid. */
static Oid
stream_behind(Oid relid)
{
	WmRollupRow rollup;
	WmStreamRow stream;
	ListCell *cell;

	if (wm_find_rollup_row(relid, &rollup) && wm_find_stream_row_by_id(rollup.stream_id, &stream))
		return stream.relid;
	foreach(cell, get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL)
	{
		if (wm_find_stream_row(lfirst_oid(cell), NULL))
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

static void __attribute__((noreturn)) not_a_stream(Oid relid)
{
	const char *instead;

	(void) wm_qualified_name(relid);
	instead = get_rel_name(stream_behind(relid));
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" is not a stream", get_rel_name(relid)),
			instead != NULL
				? errhint("Use its stream, \"%s\".", instead)
				: errhint("Make it one with wm_create_stream(). wm_streams lists the streams."));
}

const WmStream *
wm_get_stream(Oid relid)
{
	const WmStream *stream = wm_find_stream(relid);

	if (stream == NULL)
		not_a_stream(relid);
	return stream;
}

void
wm_reload_stream(Oid relid)
{
	cache_entry(relid)->changes++;
}

const WmRollup *
wm_stream_rollup(const WmStream *stream, int32 id)
{
	for (int i = 0; i < stream->rollup_count; i++)
	{
		if (stream->rollups[i].id == id)
			return &stream->rollups[i];
	}
	for (int i = 0; i < stream->stacked_count; i++)
	{
		if (stream->stacked[i].id == id)
			return &stream->stacked[i];
	}
	return NULL;
}

WmStreamRow
wm_stream_row(Oid relid)
{
	WmStreamRow row;

	if (!OidIsValid(relid) || !wm_find_stream_row(relid, &row))
		not_a_stream(relid);
	return row;
}

static const char *
hint_for_no_rollup(Oid relid)
{
	ListCell *cell;

	if (wm_find_stream_row(relid, NULL))
		return "It is a stream. Name one of its rollups, which wm_rollups lists.";
	foreach(cell, get_rel_relkind(relid) == RELKIND_VIEW ? wm_all_rollup_rows() : NIL)
	{
		const WmRollupRow *rollup = lfirst(cell);
		const char *table = rollup->live_view == relid ? get_rel_name(rollup->relid) : NULL;

		if (table != NULL)
			return psprintf("It is a live view. Use its result table, \"%s\".", table);
	}
	return "wm_rollups lists the rollups. After a schema-only restore, declare it again with "
		   "wm_create_rollup().";
}

WmRollupRow
wm_rollup_row(Oid relid, Oid *stream)
{
	WmRollupRow row;
	WmStreamRow parent;

	if (!OidIsValid(relid) || !wm_find_rollup_row(relid, &row) ||
		!wm_find_stream_row_by_id(row.stream_id, &parent))
	{
		const char *hint;

		(void) wm_qualified_name(relid);
		hint = hint_for_no_rollup(relid);
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a rollup", get_rel_name(relid)), errhint("%s", hint));
	}
	*stream = parent.relid;
	return row;
}
