/*
 * DDL that is refused. See protect.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_type.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "catalog/query.h"
#include "catalog/shape.h"
#include "catalog/structure.h"
#include "command/protect.h"
#include "storage/streams.h"

bool wm_redefining_view;

static bool
add_type(Oid type, Oid collation, void *types)
{
	if (type_is_enum(type) || OidIsValid(get_typ_typrelid(type)))
		*(List **) types = list_append_unique_oid(*(List **) types, type);
	return false;
}

/* Keys and the arguments of aggregates are all target entries. */
static bool
add_kept_types(Node *node, void *types)
{
	if (node == NULL)
		return false;
	if (IsA(node, TargetEntry))
		(void) wm_any_part(exprType((Node *) ((TargetEntry *) node)->expr), InvalidOid, add_type,
						   types);
	return expression_tree_walker(node, add_kept_types, types);
}

/* The enums and composite types whose values a rollup's state may hold. */
static List *
types_of_rollup(const Query *query)
{
	List *types = NIL;

	if (query != NULL)
		(void) add_kept_types((Node *) query->targetList, &types);
	return types;
}

static List *
types_of_stream(const WmStreamRow *stream)
{
	List *types = NIL;

	if (stream->source_column != NULL)
		(void) wm_any_part(
			get_atttype(stream->relid, get_attnum(stream->relid, NameStr(*stream->source_column))),
			InvalidOid, add_type, &types);
	return types;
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
	hold_types(types_of_rollup(query));
}

void
wm_hold_stream_types(const WmStreamRow *stream)
{
	hold_types(types_of_stream(stream));
}

static void
refuse_if_kept(const List *changed, const char *label, const List *kept, const char *kind,
			   Oid relid)
{
	ListCell *cell;

	foreach(cell, kept)
	{
		if (!list_member_oid(changed, lfirst_oid(cell)))
			continue;
		ereport(
			ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			label != NULL
				? errmsg("cannot rename enum label \"%s\" because %s \"%s\" depends on it", label,
						 kind, get_rel_name(relid))
				: errmsg("cannot change the fields of type \"%s\" because %s \"%s\" depends on it",
						 get_rel_name(get_typ_typrelid(lfirst_oid(cell))), kind,
						 get_rel_name(relid)),
			errdetail("Its stored state holds values of that type as text."),
			errhint("Drop the %s first.", kind));
	}
}

/* "label" is the one that was renamed, or NULL when fields have changed. */
static void
protect_types(const List *changed, const char *label)
{
	MemoryContext scratch;
	MemoryContext caller;
	List *rollups;
	ListCell *cell;

	if (changed == NIL)
		return;
	rollups = wm_all_rollup_rows();
	scratch =
		AllocSetContextCreate(CurrentMemoryContext, "watermark query", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	foreach(cell, rollups)
	{
		const WmRollupRow *rollup = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		refuse_if_kept(changed, label, types_of_rollup(wm_rollup_query(rollup->live_view)),
					   "rollup", rollup->relid);
		MemoryContextReset(scratch);
	}
	foreach(cell, wm_stream_rows())
	{
		const WmStreamRow *stream = lfirst(cell);

		refuse_if_kept(changed, label, types_of_stream(stream), "stream", stream->relid);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static void
protect_labels(const AlterEnumStmt *statement)
{
	protect_types(
		list_make1_oid(typenameTypeId(NULL, makeTypeNameFromNameList(statement->typeName))),
		statement->oldVal);
}

void
wm_protect_fields_of(const List *relids)
{
	List *types = NIL;
	ListCell *cell;

	foreach(cell, relids)
		types = lappend_oid(types, get_rel_type_id(lfirst_oid(cell)));
	protect_types(types, NULL);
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
	wm_protect_fields_of(grown);
}

static void
protect_view(const ViewStmt *statement)
{
	Oid view =
		get_relname_relid(statement->view->relname, RangeVarGetCreationNamespace(statement->view));
	ListCell *cell;

	foreach(cell, wm_all_rollup_rows())
	{
		if (((WmRollupRow *) lfirst(cell))->live_view == view && !wm_redefining_view)
			ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("cannot replace \"%s\", the live view of a rollup", get_rel_name(view)),
					errhint("Create a rollup with the new query, under another name."));
	}
	if (may_have_grown(view))
		wm_protect_fields_of(list_make1_oid(view));
}

static void
protect_partitions(void)
{
	ListCell *cell;
	ListCell *ancestor;

	foreach(cell, wm_stream_rows())
	{
		Oid relid = ((WmStreamRow *) lfirst(cell))->relid;

		foreach(ancestor, get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL)
		{
			if (wm_find_stream_row(lfirst_oid(ancestor), NULL))
				ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("stream \"%s\" cannot be a partition of stream \"%s\"",
							   get_rel_name(relid), get_rel_name(lfirst_oid(ancestor))),
						errhint("Call wm_drop_stream() for one of them first."));
		}
	}
}

/* A column that is dropped is met in the sql_drop event. */
static void
protect_table(const AlterTableStmt *statement)
{
	Oid relid = RangeVarGetRelid(statement->relation, NoLock, true);
	bool adds_column = false;
	ListCell *cell;

	foreach(cell, OidIsValid(relid) ? statement->cmds : NIL)
	{
		AlterTableType change = lfirst_node(AlterTableCmd, cell)->subtype;

		if (change == AT_AttachPartition)
			protect_partitions();
		adds_column |= change == AT_AddColumn;
	}
	if (adds_column)
		protect_from_new_columns(relid);
}

/* Ours are found by name, so a renamed one would get a twin, and each row would count twice. */
static void
protect_trigger(const RenameStmt *rename)
{
	Oid relid = RangeVarGetRelid(rename->relation, NoLock, true);

	if (strcmp(rename->subname, rename->newname) != 0 &&
		(strcmp(rename->subname, WM_STORE_TRIGGER) == 0 ||
		 strcmp(rename->subname, WM_CONSUME_TRIGGER) == 0 ||
		 strcmp(rename->subname, WM_COLUMNS_TRIGGER) == 0) &&
		wm_has_trigger(relid, rename->newname))
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot rename trigger \"%s\" of stream \"%s\"", rename->subname,
					   get_rel_name(relid)),
				errhint("To change the order in which triggers fire, rename your own."));
}

void
wm_protect_from(const Node *statement)
{
	if (IsA(statement, AlterTableStmt))
		protect_table((const AlterTableStmt *) statement);
	else if (IsA(statement, RenameStmt) &&
			 ((const RenameStmt *) statement)->renameType == OBJECT_TRIGGER)
		protect_trigger((const RenameStmt *) statement);
	else if (IsA(statement, ViewStmt) && ((const ViewStmt *) statement)->replace)
		protect_view((const ViewStmt *) statement);
	else if (IsA(statement, AlterEnumStmt) && ((const AlterEnumStmt *) statement)->oldVal != NULL)
		protect_labels((const AlterEnumStmt *) statement);
}
