/*
 * DDL that is refused. See protect.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "catalog/basis.h"
#include "catalog/query.h"
#include "catalog/results.h"
#include "catalog/shape.h"
#include "catalog/structure.h"
#include "catalog/table_triggers.h"
#include "command/protect.h"
#include "storage/streams.h"

/* What a command has changed: the fields of some types, one label of one, or an aggregate. */
typedef struct Change
{
	List *types;
	const char *old_label;
	const char *new_label;
	Oid aggregate;
} Change;

/* A source column may be an enum, but never holds one inside another type. */
static List *
types_of_stream(const WmStreamRow *stream)
{
	Oid type = stream->source_column == NULL
				   ? InvalidOid
				   : get_atttype(stream->relid,
								 get_attnum(stream->relid, NameStr(*stream->source_column)));

	return OidIsValid(type) && type_is_enum(getBaseType(type)) ? list_make1_oid(getBaseType(type))
															   : NIL;
}

/* A change of labels takes ExclusiveLock on the enum, and one of fields locks the relation. */
static void
hold_types(const List *types)
{
	ListCell *cell;

	foreach(cell, types)
	{
		Oid relid = get_typ_typrelid(lfirst_oid(cell));

		if (OidIsValid(relid))
			LockRelationOid(relid, AccessShareLock);
		else
			LockDatabaseObject(TypeRelationId, lfirst_oid(cell), 0, RowShareLock);
	}
}

void
wm_hold_rollup_types(const Query *query)
{
	hold_types(wm_kept_types(query));
}

void
wm_hold_stream_types(const WmStreamRow *stream)
{
	hold_types(types_of_stream(stream));
}

/* The first of these types that has changed, or InvalidOid. */
static Oid
changed_among(const List *types, const Change *change)
{
	ListCell *cell;

	foreach(cell, types)
	{
		if (list_member_oid(change->types, lfirst_oid(cell)))
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

static void
refuse_type_change(const Change *change, Oid type, const char *kind, Oid relid)
{
	ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			change->old_label != NULL
				? errmsg("cannot rename enum label \"%s\" because %s \"%s\" depends on it",
						 change->old_label, kind, get_rel_name(relid))
				: errmsg("cannot change the fields of type \"%s\" because %s \"%s\" depends on it",
						 get_rel_name(get_typ_typrelid(type)), kind, get_rel_name(relid)),
			errdetail("Its stored state holds values of that type as text."),
			errhint("Drop the %s first.", kind));
}

/*
 * Whether the command has left all as the rollup's state expects it: it changed nothing after all,
 * or it undid a change that was made while event triggers were off. A label that is not in the
 * basis has been added since, and the state may hold it.
 */
static bool
is_harmless(const Change *change, const WmRollupRow *rollup, const Query *query)
{
	const bytea *basis = wm_stored_basis(rollup);

	return basis != NULL && wm_basis_change(basis, query, OidIsValid(change->aggregate)) == NULL &&
		   (change->new_label == NULL ||
			wm_basis_has_label(basis, query, linitial_oid(change->types), change->new_label));
}

static void
protect_rollup(const Change *change, const WmRollupRow *rollup)
{
	const Query *query = wm_rollup_query(rollup->live_view);
	Oid type = changed_among(wm_kept_types(query), change);

	if ((!OidIsValid(type) && !wm_calls_aggregate(query, change->aggregate)) ||
		is_harmless(change, rollup, query))
		return;
	if (OidIsValid(type))
		refuse_type_change(change, type, "rollup", rollup->relid);
	ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("cannot replace aggregate %s because rollup \"%s\" depends on it",
				   get_func_name(change->aggregate), get_rel_name(rollup->relid)),
			errdetail("Its stored state was computed under the present definition."),
			errhint("Create an aggregate of another name, or drop the rollup first."));
}

static void
protect_state(const Change *change)
{
	MemoryContext scratch;
	MemoryContext caller;
	List *rollups;
	ListCell *cell;

	if (change->types == NIL && !OidIsValid(change->aggregate))
		return;
	rollups = wm_all_rollup_rows();
	scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark query", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	foreach(cell, rollups)
	{
		CHECK_FOR_INTERRUPTS();
		protect_rollup(change, lfirst(cell));
		MemoryContextReset(scratch);
	}
	foreach(cell, wm_stream_rows())
	{
		const WmStreamRow *stream = lfirst(cell);
		Oid type = changed_among(types_of_stream(stream), change);

		if (OidIsValid(type))
			refuse_type_change(change, type, "stream", stream->relid);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

void
wm_protect_label(Oid type, const char *from, const char *to)
{
	protect_state(&(Change){list_make1_oid(type), from, to});
}

static void
protect_fields_of(const List *relids)
{
	Change change = {NIL};
	ListCell *cell;

	foreach(cell, relids)
		change.types = lappend_oid(change.types, get_rel_type_id(lfirst_oid(cell)));
	protect_state(&change);
}

void
wm_protect_from_drops(const List *dropped_columns)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, dropped_columns)
		relids = lappend_oid(relids, ((WmDropped *) lfirst(cell))->relid);
	protect_fields_of(relids);
}

/* Of the aggregates with that name, the command has replaced one that this transaction wrote. */
static void
protect_aggregate(const DefineStmt *statement)
{
	CatCList *functions =
		SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(strVal(llast(statement->defnames))));

	for (int i = 0; i < functions->n_members; i++)
	{
		HeapTuple tuple = &functions->members[i]->tuple;
		Form_pg_proc function = (Form_pg_proc) GETSTRUCT(tuple);

		if (function->prokind == PROKIND_AGGREGATE &&
			TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)))
			protect_state(&(Change){.aggregate = function->oid});
	}
	ReleaseCatCacheList(functions);
}

/* False for sure when this transaction has not written the last column's definition. */
static bool
may_have_grown(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	int16 last;
	bool is_new;

	if (!HeapTupleIsValid(tuple))
		return false;
	last = ((Form_pg_class) GETSTRUCT(tuple))->relnatts;
	ReleaseSysCache(tuple);

	tuple = SearchSysCache2(ATTNUM, ObjectIdGetDatum(relid), Int16GetDatum(last));
	if (!HeapTupleIsValid(tuple))
		return false;
	is_new = TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data));
	ReleaseSysCache(tuple);
	return is_new;
}

static void
protect_from_new_columns(Oid relid)
{
	List *grown = NIL;
	ListCell *cell;

	foreach(cell, wm_shaped_by(relid))
	{
		if (may_have_grown(lfirst_oid(cell)))
			grown = lappend_oid(grown, lfirst_oid(cell));
	}
	protect_fields_of(grown);
}

static void
protect_view(Oid view)
{
	ListCell *cell;

	foreach(cell, wm_all_rollup_rows())
	{
		const WmRollupRow *rollup = lfirst(cell);

		if (rollup->live_view == view)
			ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("cannot replace \"%s\", the live view of a rollup", get_rel_name(view)),
					errhint("Create a rollup with the new query, under another name."));
	}
	if (may_have_grown(view))
		protect_fields_of(list_make1_oid(view));
}

static Oid
first_stream(const List *relids)
{
	ListCell *cell;

	foreach(cell, relids)
	{
		if (wm_find_stream_row(lfirst_oid(cell), NULL))
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

/* PostgreSQL would refuse it too, but only by saying that a trigger exists already. */
void
wm_protect_from_attaching(const Node *statement)
{
	const AlterTableStmt *alter = (const AlterTableStmt *) statement;
	const AlterTableCmd *command = IsA(statement, AlterTableStmt) ? linitial(alter->cmds) : NULL;
	Oid parent;
	Oid child;

	if (command == NULL || command->subtype != AT_AttachPartition)
		return;
	parent = RangeVarGetRelid(alter->relation, NoLock, true);
	child = RangeVarGetRelid(castNode(PartitionCmd, command->def)->name, NoLock, true);
	if (!OidIsValid(parent) || !OidIsValid(child))
		return;
	parent = first_stream(
		lcons_oid(parent, get_rel_relispartition(parent) ? get_partition_ancestors(parent) : NIL));
	child = first_stream(OidIsValid(parent) ? find_all_inheritors(child, NoLock, NULL) : NIL);
	if (OidIsValid(child) && child != parent)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" cannot be a partition of stream \"%s\"", get_rel_name(child),
					   get_rel_name(parent)),
				errhint("Call wm_drop_stream() for one of them first."));
}

/* A column that is dropped is met in the sql_drop event. */
static void
protect_table(const Node *statement)
{
	Oid relid = RangeVarGetRelid(((const AlterTableStmt *) statement)->relation, NoLock, true);

	if (!OidIsValid(relid))
		return;
	if (wm_alters_table(statement, AT_SetUnLogged) && wm_find_rollup_row(relid, NULL))
		wm_check_results_are_logged(relid);
	if (wm_alters_table(statement, AT_AlterColumnType))
		protect_fields_of(wm_shaped_by(relid));
	else if (wm_alters_table(statement, AT_AddColumn))
		protect_from_new_columns(relid);
}

/* Ours are found by name, so a renamed one would get a twin, and each row would count twice. */
static void
protect_trigger(const RenameStmt *rename)
{
	Oid relid = RangeVarGetRelid(rename->relation, NoLock, true);

	if (strcmp(rename->subname, rename->newname) != 0 && wm_is_trigger_name(rename->subname) &&
		wm_has_trigger(relid, rename->newname))
		ereport(
			ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("cannot rename trigger \"%s\" of \"%s\"", rename->subname, get_rel_name(relid)),
			errhint("To change the order in which triggers fire, rename your own."));
}

void
wm_protect_from(const Node *statement)
{
	if (IsA(statement, AlterTableStmt))
		protect_table(statement);
	else if (IsA(statement, RenameStmt) &&
			 ((const RenameStmt *) statement)->renameType == OBJECT_TRIGGER)
		protect_trigger((const RenameStmt *) statement);
	else if (IsA(statement, ViewStmt) && ((const ViewStmt *) statement)->replace)
	{
		const RangeVar *view = ((const ViewStmt *) statement)->view;

		protect_view(get_relname_relid(view->relname, RangeVarGetCreationNamespace(view)));
	}
	else if (IsA(statement, RuleStmt) && ((const RuleStmt *) statement)->event == CMD_SELECT)
		protect_view(RangeVarGetRelid(((const RuleStmt *) statement)->relation, NoLock, true));
	else if (IsA(statement, DefineStmt) && ((const DefineStmt *) statement)->replace)
		protect_aggregate((const DefineStmt *) statement);
}
