/*
 * Functions that change under a rollup. See functions.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "base/attempt.h"
#include "base/dependents.h"
#include "catalog/locks.h"
#include "catalog/query.h"
#include "catalog/stream.h"
#include "command/claim.h"
#include "command/functions.h"
#include "repair/rescan.h"
#include "storage/caveats.h"
#include "storage/installation.h"
#include "storage/streams.h"
#include "time/clock.h"
#include "time/rules.h"

/* The pg_proc rows of every function with the name in the last such command, as they were. */
static List *remembered;

/* NULL if the command can change no function. An extension's update is taken to change none. */
static const char *
function_in(const Node *statement)
{
	if (creating_extension || !wm_is_updated())
		return NULL;
	if (IsA(statement, CreateFunctionStmt) && ((const CreateFunctionStmt *) statement)->replace)
		return strVal(llast(((const CreateFunctionStmt *) statement)->funcname));
	if (IsA(statement, AlterFunctionStmt))
		return strVal(llast(((const AlterFunctionStmt *) statement)->func->objname));
	return NULL;
}

void
wm_remember_functions(const Node *statement)
{
	const char *name = function_in(statement);
	MemoryContext caller;
	CatCList *functions;

	if (name == NULL)
		return;
	list_free_deep(remembered);
	remembered = NIL;
	functions = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	caller = MemoryContextSwitchTo(TopMemoryContext);
	for (int i = 0; i < functions->n_members; i++)
		remembered = lappend(remembered, heap_copytuple(&functions->members[i]->tuple));
	MemoryContextSwitchTo(caller);
	ReleaseCatCacheList(functions);
}

/* A parse tree holds the places of its tokens, which equal() passes over. */
static bool
same_in(HeapTuple was, HeapTuple is, AttrNumber column)
{
	NullableDatum a;
	NullableDatum b;

	a.value = SysCacheGetAttr(PROCOID, was, column, &a.isnull);
	b.value = SysCacheGetAttr(PROCOID, is, column, &b.isnull);
	if (a.isnull || b.isnull)
		return a.isnull == b.isnull;
	if (column == Anum_pg_proc_prosqlbody || column == Anum_pg_proc_proargdefaults)
		return equal(stringToNode(TextDatumGetCString(a.value)),
					 stringToNode(TextDatumGetCString(b.value)));
	return datum_image_eq(a.value, b.value, false, -1);
}

static bool
means_the_same(HeapTuple was, HeapTuple is)
{
	const AttrNumber columns[] = {Anum_pg_proc_prosrc, Anum_pg_proc_probin, Anum_pg_proc_prosqlbody,
								  Anum_pg_proc_proargdefaults, Anum_pg_proc_proconfig};
	bool same =
		((Form_pg_proc) GETSTRUCT(was))->proisstrict == ((Form_pg_proc) GETSTRUCT(is))->proisstrict;

	for (size_t i = 0; i < lengthof(columns); i++)
		same = same && same_in(was, is, columns[i]);
	return same;
}

static List *
add_dependents(List *functions, Oid catalog, Oid object)
{
	return list_concat_unique_oid(functions, wm_dependents(catalog, object, ProcedureRelationId));
}

/* The function, and the functions and aggregates that PostgreSQL knows to call it. */
static List *
with_callers(Oid function)
{
	List *functions = list_make1_oid(function);
	ListCell *cell;

	for (int i = 0; i < list_length(functions); i++)
	{
		Oid called = list_nth_oid(functions, i);

		functions = add_dependents(functions, ProcedureRelationId, called);
		foreach(cell, wm_dependents(ProcedureRelationId, called, OperatorRelationId))
			functions = add_dependents(functions, OperatorRelationId, lfirst_oid(cell));
	}
	return functions;
}

static bool
is_among(Oid function, void *functions)
{
	return list_member_oid(functions, function);
}

static bool
calls_any(Node *node, void *functions)
{
	return node != NULL && (check_functions_in_node(node, is_among, functions) ||
							expression_tree_walker(node, calls_any, functions));
}

/* All but what is computed from a group's aggregates when it is published. */
static List *
computed_for_events(const Query *query)
{
	List *all = wm_query_expressions(query);
	List *outputs = lsecond(all);
	Node *results = (Node *) list_make2(outputs, lthird(all));

	return list_make4(linitial(all), list_copy_tail(all, 3),
					  get_sortgrouplist_exprs(query->groupClause, outputs),
					  pull_var_clause(results, PVC_INCLUDE_AGGREGATES));
}

/*
 * Locks writers out, since they would go on with the former function, even after a refresh. No row
 * is edited, so a window whose partition has been dropped still passes for purged.
 */
static void
spoil_rollup(void *arg)
{
	const WmRollupRow *rollup = arg;
	const WmStream *stream;
	WmStreamRow row;

	if (!wm_lock_stream_by_id(rollup->stream_id, WM_DEFINE_LOCK, &row))
		return;
	stream = wm_find_stream(row.relid);
	if (stream != NULL && wm_has_stored_rows(stream))
		wm_add_caveat(rollup->id, WM_UNCLEAN,
					  (WmWindow){WM_TIME_MIN, wm_first_future_time(wm_clock(), stream->max_skew)});
}

static void
follow_function(Oid function)
{
	List *functions = with_callers(function);
	ListCell *cell;

	foreach(cell, wm_all_rollup_rows())
	{
		WmRollupRow *rollup = lfirst(cell);
		const Query *query = wm_rollup_query(rollup->live_view);

		CHECK_FOR_INTERRUPTS();
		if (query == NULL || !calls_any((Node *) wm_query_expressions(query), functions))
			continue;
		ereport(WARNING,
				errmsg("rollup \"%s\" keeps what it computed with the former function %s",
					   get_rel_name(rollup->relid), get_func_name(function)),
				errhint("Call wm_refresh() over the times whose rows are still stored."));

		/* A stream that cannot be compiled must not keep its functions from being mended. */
		if (calls_any((Node *) computed_for_events(query), functions))
			(void) wm_attempt(spoil_rollup, rollup);
	}
}

void
wm_follow_functions(const Node *statement)
{
	List *changed = NIL;
	ListCell *cell;

	foreach(cell, function_in(statement) == NULL ? NIL : remembered)
	{
		Oid function = ((Form_pg_proc) GETSTRUCT((HeapTuple) lfirst(cell)))->oid;
		HeapTuple now = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));

		if (HeapTupleIsValid(now) && !means_the_same(lfirst(cell), now))
			changed = lappend_oid(changed, function);
	}
	foreach(cell, changed)
		follow_function(lfirst_oid(cell));
}
