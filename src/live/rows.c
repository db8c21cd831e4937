/*
 * The unpublished rows of a live view. See rows.h.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/settings.h"
#include "catalog/owner.h"
#include "flush/methods.h"
#include "live/rows.h"
#include "live/stack.h"
#include "merge/finish.h"
#include "storage/installation.h"

/* Lists for several keys multiply. Beyond this many keys, all groups are read. */
#define MAX_PROBED_KEYS 100000

const WmStream *
wm_open_live_rollup(Oid result)
{
	Oid relid;
	WmRollupRow rollup = wm_rollup_row(result, &relid);
	const WmStream *stream = wm_open_rollup(relid, &rollup);

	if (stream == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("the rollup has been dropped"));
	return stream;
}

void
wm_check_live_columns(const WmRollup *rollup, TupleDesc columns, int first)
{
	Relation result = table_open(rollup->relid, AccessShareLock);
	int width = columns->natts - first;
	bool fits = width == WM_WINDOW_COLUMNS + rollup->plan.output_count &&
				width <= RelationGetNumberOfAttributes(result);

	for (int i = 0; fits && i < width; i++)
		fits = TupleDescAttr(columns, first + i)->atttypid ==
			   get_atttype(rollup->relid, wm_result_column(rollup->plan.result_columns, i));
	if (!fits)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the columns asked for are not those of rollup \"%s\"",
					   RelationGetRelationName(result)),
				errhint("Read its live view."));
	table_close(result, NoLock);
}

/* A group whose result is withheld is left as it was last published, as a flush would leave it. */
static void
emit(WmWindow window, WmGroup *group, MemoryContext home, const WmWindow *replaced, int count,
	 void *arg)
{
	WmLiveRows *rows = arg;
	WmFinisher *finisher = rows->finisher;
	bool own_is_listed = false;
	ItemPointerData tid;

	wm_begin_row(finisher, window, wm_group_key(&finisher->rollup->plan.layout, group));

	/* A session that has grown into what a backfill has yet to read only hides its old rows. */
	if (window.end <= rows->reader.whole_through)
	{
		if (wm_finish_row(finisher, group, home) != NULL)
		{
			rows->has_failed_group = true;
			return;
		}
		if (finisher->has_row)
			rows->add(finisher->values, finisher->nulls, rows->arg);
	}
	for (int i = 0; i < count; i++)
	{
		if (wm_find_result(finisher, replaced[i], rows->reader.store.snapshot, &tid, NULL))
			rows->replace(&tid, rows->arg);
		own_is_listed |= replaced[i].start == window.start && replaced[i].end == window.end;
	}

	/* A row that was put in by hand has no record, and a flush would replace it all the same. */
	if (!own_is_listed && finisher->rollup->imported_before != WM_NO_TIME &&
		wm_find_result(finisher, window, rows->reader.store.snapshot, &tid, NULL))
		rows->replace(&tid, rows->arg);
}

void
wm_live_rows_begin(WmLiveRows *rows, const WmStream *stream, Snapshot snapshot)
{
	rows->reader = (WmUnpublished){.store = {.stream = stream,
											 .rollup = stream->rollups,
											 .snapshot = RegisterSnapshot(snapshot),
											 .closed = WM_NEVER},
								   .visit = emit,
								   .arg = rows};
	rows->context =
		AllocSetContextCreate(CurrentMemoryContext, "watermark live", ALLOCSET_DEFAULT_SIZES);
	rows->has_read_journal = false;
}

WmKey
wm_chosen_key(const WmKeyLayout *layout, const WmKeyValues *keys, int choice, StringInfo packed)
{
	resetStringInfo(packed);
	for (int i = 0; i < layout->count; i++)
	{
		bool is_null = keys[i].count == 0;

		(void) wm_key_pack(&layout->columns[i],
						   is_null ? (Datum) 0 : keys[i].values[choice % keys[i].count], is_null,
						   packed);
		choice /= Max(keys[i].count, 1);
	}
	return wm_key(layout, packed->data, packed->len);
}

static WmHashFilter
filter_of(const WmKeyLayout *layout, const WmKeyValues *keys)
{
	WmHashFilter filter = WM_ALL_HASHES;
	StringInfo packed = makeStringInfo();
	double count = 1;
	uint32 *hashes;

	for (int i = 0; i < layout->count; i++)
		count *= Max(keys[i].count, 1);
	if (count > MAX_PROBED_KEYS)
		return filter;

	filter.only = hashes = palloc((Size) count * sizeof(uint32));
	for (; filter.only_count < count; filter.only_count++)
	{
		CHECK_FOR_INTERRUPTS();
		hashes[filter.only_count] = wm_chosen_key(layout, keys, filter.only_count, packed).hash;
	}
	wm_sort_hashes(hashes, filter.only_count);
	return filter;
}

static void
read_journal(WmLiveRows *rows)
{
	WmUnpublished *reader = &rows->reader;

	if (rows->has_read_journal && !reader->visits_once)
		return;
	if (rows->has_read_journal)
	{
		wm_unpublished_end(reader);
		rows->is_read_once = false;
	}
	reader->methods = wm_methods(reader->store.rollup)->read;
	reader->visits_once = rows->is_read_once;
	wm_check_snapshot_sees_state(reader->store.snapshot);
	wm_unpublished_begin(reader);
	rows->has_read_journal = true;
	wm_wait_point("live:journal read");
}

/* The rollup's own code runs as it does in a flush, whoever reads. */
static void
read_as_owner(WmLiveRows *rows, const WmKeyValues *keys)
{
	WmUnpublished *reader = &rows->reader;
	const WmRollup *rollup = reader->store.rollup;
	WmSavedRole saved = wm_enter_role(wm_relation_owner(rollup->relid), rollup->search_path);
	MemoryContext scratch =
		AllocSetContextCreate(rows->context, "watermark live read", ALLOCSET_DEFAULT_SIZES);

	MemoryContextSwitchTo(scratch);
	reader->hashes = keys == NULL ? WM_ALL_HASHES : filter_of(&rollup->plan.layout.keys, keys);
	MemoryContextSwitchTo(rows->context);
	if (wm_is_stacked(rollup))
		reader->whole_through = WM_NEVER;
	else
		read_journal(rows);

	MemoryContextSwitchTo(scratch);
	rows->finisher = wm_finisher_open(rollup, AccessShareLock);
	if (wm_is_stacked(rollup))
		rows->has_failed_group |= wm_visit_unpublished_stacked(reader, keys);
	else
		reader->methods->visit(reader);
	wm_finisher_close(rows->finisher);

	MemoryContextSwitchTo(rows->context);
	MemoryContextDelete(scratch);
	wm_leave_role(saved);
}

void
wm_live_rows_read(WmLiveRows *rows, WmWindowBounds bounds, const WmKeyValues *keys)
{
	MemoryContext caller = MemoryContextSwitchTo(rows->context);
	Oid outer_stream = wm_reading_state_of(rows->reader.store.stream->relid);

	rows->reader.bounds = bounds;
	PG_TRY();
	{
		read_as_owner(rows, keys);
	}
	PG_FINALLY();
	{
		(void) wm_reading_state_of(outer_stream);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
}

void
wm_live_rows_end(WmLiveRows *rows)
{
	wm_unpublished_end(&rows->reader);
	MemoryContextDelete(rows->context);
	UnregisterSnapshot(rows->reader.store.snapshot);
}
