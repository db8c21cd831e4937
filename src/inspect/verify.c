/*
 * wm_verify: comparing a live view with a plain GROUP BY over the stored rows. See verify.h.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "base/role.h"
#include "catalog/joins.h"
#include "catalog/owner.h"
#include "compat.h"
#include "flush/expired.h"
#include "inspect/verify.h"
#include "live/rows.h"
#include "state/image.h"
#include "state/letters.h"
#include "storage/backfills.h"
#include "storage/installation.h"
#include "storage/streams.h"
#include "storage/windows.h"

typedef struct Walk
{
	const WmVerification *check;
	WmSortedRows actual;
	WmSortedRows expected;
	WmSortedRows unverifiable;
	WmSortedRows withheld;
	WmComparer *comparer;

	ReturnSetInfo *out;
	TupleDesc columns; /* the query's, under the view's names for them */
	Datum *values;
	bool *nulls;
	bool *left_out;
} Walk;

static bool
has_row(const WmSortedRows *rows)
{
	return !TTS_EMPTY(rows->row);
}

/* The end of the rows comes after every row. */
static int
compare_next(const Walk *walk, const WmSortedRows *a, const WmSortedRows *b)
{
	if (!has_row(a) || !has_row(b))
		return (int) has_row(b) - (int) has_row(a);
	return walk->check->methods->compare(walk->check, a->row, b->row);
}

static void
report(const Walk *walk, WmWindow window, const char *problem, Jsonb *actual, Jsonb *expected)
{
	Datum values[] = {TimestampTzGetDatum(window.start), TimestampTzGetDatum(window.end),
					  CStringGetTextDatum(problem), PointerGetDatum(actual),
					  PointerGetDatum(expected)};
	bool nulls[] = {false, false, false, actual == NULL, expected == NULL};

	tuplestore_putvalues(walk->out->setResult, walk->out->setDesc, values, nulls);
}

static Jsonb *
describe_values(const Walk *walk)
{
	Jsonb *row = wm_row_to_jsonb(walk->columns, walk->values, walk->nulls);

	for (int i = 0; i < walk->columns->natts; i++)
	{
		if (walk->left_out[i])
			row = wm_rename_in_image(row, NameStr(TupleDescAttr(walk->columns, i)->attname), NULL);
	}
	return row;
}

static Jsonb *
describe_actual(const Walk *walk)
{
	const TupleTableSlot *row = walk->actual.row;
	int first = wm_leading_columns(walk->check);

	return wm_row_to_jsonb(walk->columns, row->tts_values + first, row->tts_isnull + first);
}

static Jsonb *
describe_keys(const Walk *walk, const TupleTableSlot *row)
{
	memset(walk->nulls, true, walk->columns->natts);
	memset(walk->left_out, true, walk->columns->natts);
	for (int i = 0; i < list_length(walk->check->keys); i++)
	{
		int output = walk->check->rollup->plan.key_outputs[i];

		walk->values[output] = row->tts_values[WM_WINDOW_COLUMNS + i];
		walk->nulls[output] = row->tts_isnull[WM_WINDOW_COLUMNS + i];
		walk->left_out[output] = false;
	}
	return describe_values(walk);
}

static bool
next_belongs_to(const Walk *walk, const WmSortedRows *rows, const TupleTableSlot *row)
{
	return has_row(rows) && wm_belongs_to(walk->check, rows->row, row);
}

/* Reports the row's window once, and passes over all that belongs to it. */
static void
skip_unverifiable(Walk *walk, TupleTableSlot *row)
{
	TupleTableSlot *copy =
		ExecCopySlot(MakeSingleTupleTableSlot(row->tts_tupleDescriptor, &TTSOpsVirtual), row);
	WmSortedRows *all[] = {&walk->actual, &walk->expected, &walk->unverifiable};

	if (wm_is_verified(walk->check, wm_window_of_row(copy)))
		report(walk, wm_window_of_row(copy), "unverifiable",
			   walk->check->rollup->window.kind == WM_SESSION ? describe_keys(walk, copy) : NULL,
			   NULL);
	for (size_t i = 0; i < lengthof(all); i++)
	{
		while (next_belongs_to(walk, all[i], copy))
			wm_next_sorted_row(all[i]);
	}
}

static bool
next_overlaps(const Walk *walk, const WmSortedRows *rows, const TupleTableSlot *row)
{
	return has_row(rows) && wm_overlap(wm_window_of_row(rows->row), wm_window_of_row(row)) &&
		   wm_compare_row_keys(walk->check, rows->row, row) == 0;
}

/* Whether the next unverifiable piece comes now, and is of a session that HAVING has left out. */
static bool
is_at_hidden_session(const Walk *walk, const WmSortedRows *first)
{
	const WmSortedRows *pieces = &walk->unverifiable;

	return walk->check->rollup->window.kind == WM_SESSION && walk->check->having != NULL &&
		   has_row(pieces) && !next_overlaps(walk, &walk->actual, pieces->row) &&
		   (compare_next(walk, pieces, first) <= 0 || next_overlaps(walk, first, pieces->row));
}

/* No row gives its bounds, so they are those of all the pieces and stored rows that join up. */
static void
skip_hidden_session(Walk *walk)
{
	TupleTableSlot *piece = walk->unverifiable.row;
	TupleTableSlot *whole =
		ExecCopySlot(MakeSingleTupleTableSlot(piece->tts_tupleDescriptor, &TTSOpsVirtual), piece);

	for (;;)
	{
		WmSortedRows *rows = &walk->unverifiable;
		WmWindow bounds = wm_window_of_row(whole);
		WmWindow more;

		CHECK_FOR_INTERRUPTS();
		if (!next_overlaps(walk, rows, whole))
			rows = &walk->expected;
		if (!next_overlaps(walk, rows, whole) || next_overlaps(walk, &walk->actual, rows->row))
			break;
		more = wm_window_of_row(rows->row);
		whole->tts_values[WM_START_COLUMN] = TimestampTzGetDatum(Min(bounds.start, more.start));
		whole->tts_values[WM_END_COLUMN] = TimestampTzGetDatum(Max(bounds.end, more.end));
		wm_next_sorted_row(rows);
	}
	skip_unverifiable(walk, whole);
}

static bool
is_withheld(Walk *walk, const WmSortedRows *rows)
{
	while (compare_next(walk, &walk->withheld, rows) < 0)
		wm_next_sorted_row(&walk->withheld);
	return compare_next(walk, &walk->withheld, rows) == 0;
}

/* A rewind, or a longer retention, does not bring back what retention has deleted. */
static bool
was_deleted(const WmVerification *check, WmWindow window)
{
	return wm_was_expired(check->deleted, window) &&
		   !wm_find_window(check->rollup->id, check->snapshot, window, NULL);
}

static void
check_expected(Walk *walk, const TupleTableSlot *actual)
{
	WmWindow window = wm_window_of_row(walk->expected.row);
	bool having_agrees = wm_having_agrees(walk->comparer, walk->expected.row, actual);

	if (actual == NULL && (was_deleted(walk->check, window) ||
						   (having_agrees && !is_withheld(walk, &walk->expected))))
		return;
	if (actual != NULL && !having_agrees && !is_withheld(walk, &walk->expected))
		report(walk, window, "extra", describe_actual(walk), NULL);
	else if (!wm_values_agree(walk->comparer, walk->expected.row, actual, walk->values, walk->nulls,
							  walk->left_out) ||
			 is_withheld(walk, &walk->expected))
		report(walk, window, actual != NULL ? "differs" : "missing",
			   actual != NULL ? describe_actual(walk) : NULL, describe_values(walk));
}

/* "order" is that of the next actual row against the next expected one. */
static void
compare_group(Walk *walk, int order)
{
	if (order < 0)
		report(walk, wm_window_of_row(walk->actual.row), "extra", describe_actual(walk), NULL);
	else
		check_expected(walk, order == 0 ? walk->actual.row : NULL);

	if (order <= 0)
		wm_next_sorted_row(&walk->actual);
	if (order >= 0)
		wm_next_sorted_row(&walk->expected);
}

/* A session is unverifiable as the view shows it, if any piece of it is. */
static void
take_step(Walk *walk)
{
	int order = compare_next(walk, &walk->actual, &walk->expected);
	const WmSortedRows *first = order <= 0 ? &walk->actual : &walk->expected;

	if (has_row(&walk->actual) && next_belongs_to(walk, &walk->unverifiable, walk->actual.row) &&
		next_belongs_to(walk, first, walk->actual.row))
		skip_unverifiable(walk, walk->actual.row);
	else if (is_at_hidden_session(walk, first))
		skip_hidden_session(walk);
	else if (has_row(&walk->unverifiable) && (compare_next(walk, &walk->unverifiable, first) <= 0 ||
											  next_belongs_to(walk, first, walk->unverifiable.row)))
		skip_unverifiable(walk, walk->unverifiable.row);
	else
		compare_group(walk, order);
}

static TupleDesc
output_columns(const WmVerification *check)
{
	TupleDesc columns = CreateTemplateTupleDesc(list_length(check->outputs));

	for (int i = 1; i <= columns->natts; i++)
		TupleDescInitEntry(
			columns, (AttrNumber) i,
			get_attname(check->rollup->live_view, (AttrNumber) (WM_WINDOW_COLUMNS + i), false),
			exprType(list_nth(check->outputs, i - 1)), -1, 0);
	return BlessTupleDesc(columns);
}

static void
compare(WmVerification *check, ReturnSetInfo *out)
{
	Walk walk = {.check = check, .out = out};
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark group", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	List *measures;
	WmWindow shown;

	wm_take_query_apart(check);
	wm_prepare_key_order(check);
	walk.comparer = wm_comparer(check, &measures);
	if (wm_may_lose_partitions(check))
		measures = lappend(measures, "count(*)");
	walk.columns = output_columns(check);
	walk.values = palloc(walk.columns->natts * sizeof(Datum));
	walk.nulls = palloc(walk.columns->natts * sizeof(bool));
	walk.left_out = palloc(walk.columns->natts * sizeof(bool));

	shown = wm_read_results(check, check->rollup->live_view, WM_NEVER, &walk.actual);
	check->methods->read_expected(check, shown, measures, &walk.expected);
	wm_sort_rows(&walk.actual);
	wm_sort_rows(&walk.expected);
	walk.unverifiable = wm_unverifiable_windows(check, &walk.actual, &walk.expected);
	walk.withheld = wm_withheld_results(check);

	caller = MemoryContextSwitchTo(scratch);
	while (has_row(&walk.actual) || has_row(&walk.expected) || has_row(&walk.unverifiable))
	{
		take_step(&walk);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);

	wm_end_sorted_rows(&walk.actual);
	wm_end_sorted_rows(&walk.expected);
	wm_end_sorted_rows(&walk.unverifiable);
	wm_end_sorted_rows(&walk.withheld);
}

/* Rows that a policy hid would show as problems, or hide one. */
static void
refuse_row_security(const WmVerification *check, Oid table, Oid reader)
{
	if (check_enable_rls(table, reader, true) == RLS_ENABLED)
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("rollup \"%s\" cannot be verified under the row security of \"%s\"",
				   get_rel_name(check->rollup->relid), get_rel_name(table)),
			errdetail("Its policies apply to role \"%s\", as which the rows are read.",
					  GetUserNameFromId(reader, false)),
			errhint("Give that role BYPASSRLS, or make it the table's owner and use ALTER TABLE "
					"... NO FORCE ROW LEVEL SECURITY."));
}

static void
find_retention(WmVerification *check)
{
	WmStreamStateRow state;

	check->expired = WM_NO_TIME;
	check->whole_through = WM_NEVER;
	if (!wm_find_stream_state(check->stream->id, check->snapshot, &state))
		return;
	check->expired = wm_retention_cut(&state, check->rollup);
	check->whole_through = wm_whole_through(&state, check->rollup->id);
	check->deleted = wm_expired_spans(&state, check->rollup);
}

/*
 * One query runs the code of both owners: the rollup's functions and domains, and the table's index
 * expressions and constraints. So it runs as the one whose rights the other has already.
 */
static Oid
choose_runner(const WmVerification *check, Oid stream_owner)
{
	Oid rollup_owner = wm_relation_owner(check->rollup->relid);

	if (has_privs_of_role(stream_owner, rollup_owner))
		return rollup_owner;
	if (!has_privs_of_role(rollup_owner, stream_owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("rollup \"%s\" cannot be verified while its stream has an unrelated owner",
					   get_rel_name(check->rollup->relid)),
				errdetail("Neither of roles \"%s\" and \"%s\" has the privileges of the other.",
						  GetUserNameFromId(rollup_owner, false),
						  GetUserNameFromId(stream_owner, false)),
				errhint("Give the result table and the stream's table the same owner."));
	return stream_owner;
}

/* A stacked rollup's events are the rows of the live view beneath, each at its window's start. */
static void
open_beneath(WmVerification *check)
{
	WmStream *stream = palloc(sizeof(WmStream));
	Relation table;

	check->beneath = wm_open_live_rollup(check->rollup->beneath)->rollups;
	table = relation_open(check->beneath->relid, AccessShareLock);
	*stream = *check->stream;
	stream->columns = CreateTupleDescCopy(RelationGetDescr(table));
	stream->time_column = WM_START_COLUMN;
	stream->time.type = TIMESTAMPTZOID;
	check->stream = stream;
	relation_close(table, NoLock);
}

/* A rewritten table looks empty to an older snapshot, so all is locked before that is taken. */
static void
verify(WmVerification *check, ReturnSetInfo *out)
{
	const WmRollup *rollup = check->rollup;
	Oid reader = wm_relation_owner(check->stream->relid);
	Oid runner;
	WmSavedRole saved;

	(void) find_all_inheritors(check->stream->relid, AccessShareLock, NULL);
	LockRelationOid(rollup->relid, AccessShareLock);
	wm_lock_joined_tables(rollup->plan.joins);
	if (wm_is_stacked(rollup))
		open_beneath(check);
	wm_lock_state_tables();
	runner = choose_runner(check, reader);
	refuse_row_security(check, wm_is_stacked(rollup) ? rollup->beneath : check->stream->relid,
						reader);
	if (wm_is_stacked(rollup))
		refuse_row_security(check, rollup->beneath, runner);
	refuse_row_security(check, rollup->relid, reader);
	refuse_row_security(check, rollup->relid, runner);

	/* A joined table's policies may go by current_user, which must then be the rollup's owner. */
	for (int i = 0; wm_has_joins(&rollup->plan) && i < rollup->plan.joins->count; i++)
	{
		if (runner != wm_relation_owner(rollup->relid))
			refuse_row_security(check, rollup->plan.joins->all[i].table,
								wm_relation_owner(rollup->relid));
	}

	check->snapshot = RegisterSnapshot(GetTransactionSnapshot());
	PushActiveSnapshot(check->snapshot);
	wm_check_snapshot_sees_state(check->snapshot);
	find_retention(check);

	saved = wm_enter_role(runner, rollup->search_path);
	(void) wm_use_portable_text();
	wm_set_for_now("row_security", "on");
	compare(check, out);
	wm_leave_role(saved);

	PopActiveSnapshot();
	UnregisterSnapshot(check->snapshot);
}

static void
check_arguments(FunctionCallInfo fcinfo)
{
	static const char *const names[] = {"rollup", "since", "until"};

	for (int i = 0; i < (int) lengthof(names); i++)
	{
		if (PG_ARGISNULL(i))
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("%s must not be NULL", names[i]),
					errhint("Name a rollup, and leave since or until out to verify all of time."));
	}
	if (PG_GETARG_TIMESTAMPTZ(1) > PG_GETARG_TIMESTAMPTZ(2))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("since, %s, is after until", timestamptz_to_str(PG_GETARG_TIMESTAMPTZ(1))),
				errhint("Give the earlier time first."));
}

/* No rows means that all agree, so it is not STRICT: a NULL argument must not pass for that. */
PG_FUNCTION_INFO_V1(wm_sql_verify);
Datum
wm_sql_verify(PG_FUNCTION_ARGS)
{
	WmVerification check = {.stream = NULL};
	WmRollupRow rollup;
	Oid table;
	Oid outer_stream;
	MemoryContext caller;

	check_arguments(fcinfo);
	check.range = (WmWindow){PG_GETARG_TIMESTAMPTZ(1), PG_GETARG_TIMESTAMPTZ(2)};
	rollup = wm_rollup_row(PG_GETARG_OID(0), &table);
	wm_require_owner(table);
	InitMaterializedSRF(fcinfo, 0);

	check.stream = wm_open_rollup(table, &rollup);
	if (check.stream == NULL && wm_find_rollup_row_by_id(rollup.id, NULL))
	{
		/* Its stream has moved to another table meanwhile. */
		wm_release_rollup(table, &rollup);
		rollup = wm_rollup_row(rollup.relid, &table);
		wm_require_owner(table);
		check.stream = wm_open_rollup(table, &rollup);
	}
	if (check.stream == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("the rollup has been dropped"));
	wm_require_owner(table); /* the owner may have changed while we waited for the lock */
	check.rollup = check.stream->rollups;
	check.methods = check.rollup->window.kind == WM_SESSION ? &wm_verify_session_methods
															: &wm_verify_pane_methods;
	if (check.range.start == check.range.end)
		return (Datum) 0;

	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "watermark verify", ALLOCSET_DEFAULT_SIZES));
	outer_stream = wm_reading_state_of(table);
	PG_TRY();
	{
		verify(&check, (ReturnSetInfo *) fcinfo->resultinfo);
	}
	PG_FINALLY();
	{
		(void) wm_reading_state_of(outer_stream);
	}
	PG_END_TRY();
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return (Datum) 0;
}
