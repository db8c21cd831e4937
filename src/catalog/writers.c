/*
 * The open writers of tables. See writers.h.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "storage/procarray.h"

#include "catalog/writers.h"
#include "storage/arrays.h"

#define RECOVERED_WRITER (-1)

typedef struct Ids
{
	int64 *all;
	int count;
} Ids;

static bool
is_among(Ids ids, int64 id)
{
	for (int i = 0; i < ids.count; i++)
	{
		if (ids.all[i] == id)
			return true;
	}
	return false;
}

static void
add_lock_holders(Ids *holders, Oid relid)
{
	VirtualTransactionId *found;
	LOCKTAG tag;
	int count;

	StaticAssertStmt(sizeof(VirtualTransactionId) == sizeof(int64), "a writer is one bigint");
	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	found = GetLockConflicts(&tag, ShareLock, &count);
	holders->all = repalloc(holders->all, (holders->count + count + 1) * sizeof(int64));
	for (int i = 0; i < count; i++)
	{
		int64 id = RECOVERED_WRITER;

		if (!VirtualTransactionIdIsRecoveredPreparedXact(found[i]))
			memcpy(&id, &found[i], sizeof(id));
		if (!is_among(*holders, id))
			holders->all[holders->count++] = id;
	}
	pfree(found);
}

static Ids
transactions_without(int flags)
{
	Ids ids;

	ids.all =
		(int64 *) GetCurrentVirtualXIDs(InvalidTransactionId, false, false, flags, &ids.count);
	return ids;
}

/*
 * A vacuum holds such a lock too, perhaps for hours, and writes no row. It is a holder that is
 * missing from the list without vacuums, although a later list shows that it is still running.
 */
static void
leave_out_vacuums(Ids *holders)
{
	Ids others = transactions_without(PROC_IS_AUTOVACUUM | PROC_IN_VACUUM);
	Ids running = transactions_without(0);
	int kept = 0;

	for (int i = 0; i < holders->count; i++)
	{
		if (is_among(others, holders->all[i]) || !is_among(running, holders->all[i]))
			holders->all[kept++] = holders->all[i];
	}
	holders->count = kept;
}

ArrayType *
wm_open_writers(const List *relids)
{
	Ids writers = {palloc(sizeof(int64)), 0};
	ListCell *cell;

	foreach(cell, relids)
		add_lock_holders(&writers, lfirst_oid(cell));
	if (writers.count > 0)
		leave_out_vacuums(&writers);
	return wm_make_array(writers.all, writers.count, INT8OID);
}

static Ids
ids_in(ArrayType *array)
{
	Ids ids;

	ids.all = wm_array_values(array, &ids.count);
	return ids;
}

bool
wm_none_is_open(ArrayType *awaited, ArrayType *open)
{
	Ids old = ids_in(awaited);
	Ids now = ids_in(open);

	for (int i = 0; i < old.count; i++)
	{
		if (is_among(now, old.all[i]))
			return false;
	}
	return !is_among(now, RECOVERED_WRITER);
}
