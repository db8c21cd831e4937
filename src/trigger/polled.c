/* The polled relation. See polled.h. */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "executor/spi.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "rewrite/prs2lock.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/columns.h"
#include "base/role.h"
#include "catalog/locks.h"
#include "storage/arrays.h"
#include "storage/triggers.h"
#include "time/zone_rules.h"
#include "trigger/polled.h"
#include "trigger/windows.h"

static bool in_poll;

Oid
wm_resolve_relation(const WmRelationRef *ref)
{
	if (OidIsValid(ref->relid) && SearchSysCacheExists1(RELOID, ObjectIdGetDatum(ref->relid)))
		return ref->relid;
	if (ref->name == NULL)
		return InvalidOid;
	return get_relname_relid(ref->name, get_namespace_oid(ref->schema, true));
}

WmRelationRef
wm_relation_ref(Oid relid)
{
	return (WmRelationRef){relid, get_namespace_name(get_rel_namespace(relid)),
						   get_rel_name(relid)};
}

Oid
wm_resolve_handler(const WmTriggerRow *trigger, Oid source)
{
	Oid row_type = get_rel_type_id(source);
	Oid handler;

	if (trigger->handler_name == NULL)
		return InvalidOid;
	handler =
		GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(trigger->handler_name),
						PointerGetDatum(buildoidvector(&row_type, 1)),
						ObjectIdGetDatum(get_namespace_oid(trigger->handler_schema, true)));
	if (OidIsValid(handler) &&
		(get_func_prokind(handler) != PROKIND_FUNCTION || get_func_retset(handler)))
		return InvalidOid;
	return handler;
}

Oid
wm_current_handler(const WmTriggerRow *trigger, Oid source)
{
	Oid handler = wm_resolve_handler(trigger, source);

	if (OidIsValid(handler) || trigger->handler_name == NULL)
		return handler;
	trigger = wm_trigger_by_id(trigger->id);
	return trigger == NULL ? InvalidOid : wm_resolve_handler(trigger, source);
}

static char *
missing(const char *part, const char *schema, const char *name)
{
	return psprintf("Its %s %s does not exist. Create it again, or drop the trigger.", part,
					quote_qualified_identifier(schema, name));
}

bool
wm_note_fed_columns(WmTriggerRow *trigger)
{
	Oid source = wm_resolve_relation(&trigger->source);
	Oid stream = wm_resolve_relation(&trigger->stream);
	List *before = trigger->fed_columns;
	bool any_new = false;
	ListCell *cell;

	if (!OidIsValid(stream))
		return false;
	trigger->fed_columns = NIL;
	foreach(cell, wm_columns_of(stream))
	{
		Form_pg_attribute column = lfirst(cell);
		char *name = NameStr(column->attname);
		bool is_new = !wm_has_name(before, name);

		if (column->attgenerated || (is_new && get_attnum(source, name) <= 0))
			continue;
		any_new |= is_new;
		trigger->fed_columns = lappend(trigger->fed_columns, name);
	}
	return any_new || list_length(trigger->fed_columns) != list_length(before);
}

char *
wm_missing_part(const WmTriggerRow *trigger)
{
	Oid source = wm_resolve_relation(&trigger->source);

	if (!OidIsValid(source))
		return missing("source", trigger->source.schema, trigger->source.name);
	if (get_attnum(source, trigger->time_column) <= 0)
		return missing("time column", NULL, trigger->time_column);
	if (trigger->handler_name != NULL && !OidIsValid(wm_current_handler(trigger, source)))
		return missing("handler", trigger->handler_schema, trigger->handler_name);
	if (trigger->handler_name == NULL && !OidIsValid(wm_resolve_relation(&trigger->stream)))
		return missing("stream", trigger->stream.schema, trigger->stream.name);
	for (int i = 0; i < list_length(trigger->fed_columns); i++)
	{
		const char *name = list_nth(trigger->fed_columns, i);

		if (get_attnum(source, name) <= 0)
			return psprintf(
				"The source has no column \"%s\" to feed the stream's. Make their names agree, or "
				"call wm_alter_trigger with stream to do without it.",
				name);
	}
	return NULL;
}

WmTriggerRow *
wm_lock_trigger(const WmTriggerRow *trigger)
{
	Oid source = wm_resolve_relation(&trigger->source);
	Oid stream = wm_resolve_relation(&trigger->stream);

	(void) wm_lock_polled_rollup(trigger, NULL);
	if (OidIsValid(source))
		LockRelationOid(source, AccessShareLock);
	if (OidIsValid(stream))
		LockRelationOid(stream, WM_WRITE_LOCK);
	wm_lock_polls(trigger->id);
	return wm_trigger_by_id(trigger->id);
}

/* What the query of a locked view or materialized view reads. */
static List *
relations_of_query(Oid relid)
{
	Relation view = relation_open(relid, NoLock);
	List *relations = NIL;
	List *other_objects;
	bool has_row_security;

	for (int i = 0; view->rd_rules != NULL && i < view->rd_rules->numLocks; i++)
	{
		const RewriteRule *rule = view->rd_rules->rules[i];

		if (rule->event == CMD_SELECT)
			extract_query_dependencies(copyObjectImpl(linitial(rule->actions)), &relations,
									   &other_objects, &has_row_security);
	}
	relation_close(view, NoLock);
	return relations;
}

/* What a locked relation reads directly. */
static List *
relations_under(Oid relid)
{
	if (get_rel_relkind(relid) == RELKIND_VIEW)
		return relations_of_query(relid);
	return SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid))
			   ? find_inheritance_children(relid, NoLock)
			   : NIL;
}

List *
wm_lock_relations_read(Oid relid, WmTryLock try_lock)
{
	List *relations = list_make1_oid(relid);

	for (int i = 0; i < list_length(relations); i++)
	{
		relid = list_nth_oid(relations, i);
		if (try_lock == NULL)
			LockRelationOid(relid, AccessShareLock);
		else if (!try_lock(relid, AccessShareLock))
			return NIL;
		relations = list_concat_unique_oid(relations, relations_under(relid));
	}
	return relations;
}

List *
wm_lock_row_origins(Oid relid)
{
	List *relations = wm_lock_relations_read(relid, NULL);

	for (int i = 0; i < list_length(relations); i++)
	{
		List *inputs = get_rel_relkind(list_nth_oid(relations, i)) == RELKIND_MATVIEW
						   ? relations_of_query(list_nth_oid(relations, i))
						   : NIL;
		ListCell *cell;

		foreach(cell, inputs)
			relations =
				list_concat_unique_oid(relations, wm_lock_relations_read(lfirst_oid(cell), NULL));
	}
	return relations;
}

AttrNumber
wm_polled_column(const WmPolled *polled, const char *name)
{
	return (AttrNumber) attnameAttNum(polled->relation, name, false);
}

static void
check_kind(Relation relation)
{
	char kind = relation->rd_rel->relkind;

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE && kind != RELKIND_VIEW &&
		kind != RELKIND_MATVIEW && kind != RELKIND_FOREIGN_TABLE)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" cannot be the source of a trigger", RelationGetRelationName(relation)),
			errhint("Use a table, a view or a foreign table."));
	if (relation->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("temporary relation \"%s\" cannot be the source of a trigger",
					   RelationGetRelationName(relation)),
				errhint("Use a permanent table, view or foreign table."));
}

WmPolled *
wm_open_polled(const WmTriggerRow *trigger)
{
	WmPolled *polled = palloc0(sizeof(WmPolled));
	Oid relid = wm_resolve_relation(&trigger->source);

	polled->trigger = trigger;
	polled->relation = OidIsValid(relid) ? try_relation_open(relid, AccessShareLock) : NULL;
	if (polled->relation == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("source %s of trigger \"%s\" does not exist",
					   quote_qualified_identifier(trigger->source.schema, trigger->source.name),
					   trigger->name),
				errhint("Create it again, or drop the trigger."));
	check_kind(polled->relation);

	polled->columns = CreateTupleDescCopy(RelationGetDescr(polled->relation));
	polled->time_column = wm_polled_column(polled, trigger->time_column);
	if (polled->time_column == InvalidAttrNumber)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of relation \"%s\" does not exist", trigger->time_column,
					   RelationGetRelationName(polled->relation)),
				errhint("The time column must be a column of the source."));
	wm_time_reader(&polled->reader, trigger->time_column,
				   TupleDescAttr(polled->columns, polled->time_column - 1)->atttypid,
				   trigger->time_unit, trigger->time_zone);
	if (trigger->zone_rules != NULL)
		polled->reader.zone = wm_load_zone_rules(trigger->time_zone, trigger->zone_rules);
	return polled;
}

void
wm_close_polled(WmPolled *polled)
{
	relation_close(polled->relation, NoLock);
}

void
wm_with_polled(const WmTriggerRow *trigger, void (*work)(const WmPolled *polled, void *arg),
			   void *arg)
{
	WmSavedRole saved;
	WmPolled *polled;

	SPI_connect();
	saved = wm_enter_role(wm_trigger_creator(trigger->id), trigger->search_path);
	polled = wm_open_polled(trigger);
	in_poll = true;
	PG_TRY();
	{
		work(polled, arg);
	}
	PG_FINALLY();
	{
		in_poll = false;
	}
	PG_END_TRY();
	wm_close_polled(polled);
	wm_leave_role(saved);
	SPI_finish();
}

void
wm_refuse_in_poll(const char *function)
{
	if (in_poll)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot call %s during a poll", function),
				errhint("Do not call it from a handler, or from a view that is a source."));
}
