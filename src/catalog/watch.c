/*
 * The relations and types that compiled streams rely on. See watch.h.
 */
#include "postgres.h"

#include "catalog/pg_enum.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "base/hash_table.h"
#include "catalog/stream.h"
#include "catalog/watch.h"

typedef struct Watched
{
	Oid relid; /* pg_enum stands for the labels of every enum */
	List *streams;
} Watched;

static HTAB *watched;

static void
reload_streams(Watched *entry)
{
	ListCell *cell;

	foreach(cell, entry->streams)
		wm_reload_stream(lfirst_oid(cell));
	list_free(entry->streams);
	(void) hash_search(watched, &entry->relid, HASH_REMOVE, NULL);
}

static void
relation_changed(Datum arg, Oid relid)
{
	HASH_SEQ_STATUS scan;
	Watched *entry;

	if (!OidIsValid(relid))
	{
		hash_seq_init(&scan, watched);
		while ((entry = hash_seq_search(&scan)) != NULL)
			reload_streams(entry);
	}
	else if ((entry = hash_search(watched, &relid, HASH_FIND, NULL)) != NULL)
		reload_streams(entry);
}

static void
label_changed(Datum arg, int cache_id, uint32 hash)
{
	relation_changed(arg, EnumRelationId);
}

void
wm_watch_relation(Oid relid, Oid stream)
{
	MemoryContext caller;
	Watched *entry;
	bool found;

	if (watched == NULL)
	{
		watched = wm_hash_table("watermark watched relations", sizeof(Oid), sizeof(Watched),
								TopMemoryContext);
		CacheRegisterRelcacheCallback(relation_changed, 0);
		CacheRegisterSyscacheCallback(ENUMOID, label_changed, 0);
	}
	entry = hash_search(watched, &relid, HASH_ENTER, &found);
	if (!found)
		entry->streams = NIL;
	caller = MemoryContextSwitchTo(CacheMemoryContext);
	entry->streams = list_append_unique_oid(entry->streams, stream);
	MemoryContextSwitchTo(caller);
}

void
wm_watch_type(Oid type, Oid stream)
{
	wm_watch_relation(type_is_enum(type) ? EnumRelationId : get_typ_typrelid(type), stream);
}
