/*
 * Following DDL. See follow.h.
 *
 * A trigger never stands in the way of DDL on its source, which often belongs to someone else. What
 * is renamed is followed. What is dropped is waited for under its last name.
 *
 * One table may also be swapped for another: renamed away, replaced under its name, and dropped. So
 * while a renamed relation lasts, its WmRelationRef keeps the name that it had before.
 *
 * This runs for any role's commands, also without shared memory, and writes only what has changed.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/varlena.h"

#include "catalog/locks.h"
#include "catalog/shape.h"
#include "storage/triggers.h"
#include "trigger/define.h"
#include "trigger/follow.h"
#include "trigger/retry.h"
#include "trigger/trigger.h"

/* Where a relation was when the command began. */
typedef struct Place
{
	Oid relid;
	Oid schema;
	NameData name;
} Place;

/* What a trigger's names stood for when the command began. */
typedef struct Before
{
	int32 trigger_id;
	Oid handler;
	Oid creator;
	Place source;
	Place stream;
} Before;

static const Node *noted_command;
static List *noted;

static Place
place_of(const WmRelationRef *ref)
{
	Place place = {wm_resolve_relation(ref)};
	const char *name = get_rel_name(place.relid);

	place.schema = get_rel_namespace(place.relid);
	namestrcpy(&place.name, name == NULL ? "" : name);
	return place;
}

void
wm_triggers_before_ddl(const Node *statement)
{
	List *stale = noted;
	ListCell *cell;

	/* A later statement may get the address of the one that was noted. */
	if (statement == noted_command)
		noted_command = NULL;
	if (!IsA(statement, RenameStmt) && !IsA(statement, AlterObjectSchemaStmt) &&
		!IsA(statement, DropOwnedStmt))
		return;
	noted = NIL;
	noted_command = statement;
	list_free_deep(stale);

	foreach(cell, wm_all_triggers())
	{
		const WmTriggerRow *trigger = lfirst(cell);
		Before entry = {trigger->id,
						wm_resolve_handler(trigger, wm_resolve_relation(&trigger->source)),
						wm_trigger_creator(trigger->id), place_of(&trigger->source),
						place_of(&trigger->stream)};
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		noted = lappend(noted, memcpy(palloc(sizeof(Before)), &entry, sizeof(Before)));
		MemoryContextSwitchTo(caller);
	}
}

static Before
before(const WmDdl *ddl, int32 trigger_id)
{
	for (int i = 0; ddl->statement == noted_command && i < list_length(noted); i++)
	{
		const Before *entry = list_nth(noted, i);

		if (entry->trigger_id == trigger_id)
			return *entry;
	}
	return (Before){0};
}

static bool
set_name(char **name, char *now)
{
	bool changed = now != NULL && *name != NULL && strcmp(*name, now) != 0;

	if (changed)
		*name = now;
	return changed;
}

static bool
set_names(WmRelationRef *ref, char *schema, char *name)
{
	bool changed = set_name(&ref->schema, schema);

	return set_name(&ref->name, name) || changed;
}

/* The relation that now has the name in "ref", if it could stand in for the one there. */
static Oid
successor(const WmRelationRef *ref, const char *column)
{
	Oid relid = wm_resolve_relation(&(WmRelationRef){InvalidOid, ref->schema, ref->name});

	return relid != ref->relid && (column == NULL || get_attnum(relid, column) > 0) ? relid
																					: InvalidOid;
}

static bool
has_moved(const Place *was)
{
	const char *name = get_rel_name(was->relid);

	return name != NULL &&
		   (get_rel_namespace(was->relid) != was->schema || strcmp(name, NameStr(was->name)) != 0);
}

/* "column" is one that a successor must have, or NULL. */
static bool
follow_relation(WmRelationRef *ref, const char *column, const Place *was, const WmDdl *ddl)
{
	const WmDropped *dropped = wm_find_dropped(ddl->dropped_relations, ref->relid);
	Oid old = ref->relid;
	bool changed = false;

	/* A table that has been replaced may move on, say to an archive, before it is dropped. */
	if (dropped != NULL && !OidIsValid(successor(ref, column)))
		changed = set_names(ref, dropped->schema, dropped->name);
	else if (was->relid == old && has_moved(was) &&
			 get_rel_relkind(successor(ref, column)) != get_rel_relkind(old))
		changed = set_names(ref, get_namespace_name(was->schema), pstrdup(NameStr(was->name)));
	ref->relid = wm_resolve_relation(ref);
	return changed || ref->relid != old;
}

static bool
follow_handler(WmTriggerRow *trigger, Oid handler)
{
	bool changed;

	/* A name that still stands may have been given since the command began. */
	if (!OidIsValid(handler) || get_func_name(handler) == NULL ||
		OidIsValid(wm_resolve_handler(trigger, trigger->source.relid)))
		return false;
	changed = set_name(&trigger->handler_schema, get_namespace_name(get_func_namespace(handler)));
	return set_name(&trigger->handler_name, get_func_name(handler)) || changed;
}

static bool
rename_one(char **name, const char *from, char *to)
{
	return *name != NULL && strcmp(*name, from) == 0 && set_name(name, to);
}

static bool
rename_among(List *names, const char *from, char *to)
{
	bool changed = false;
	ListCell *cell;

	foreach(cell, names)
		changed |= rename_one((char **) &lfirst(cell), from, to);
	return changed;
}

static bool
follow_schema(WmTriggerRow *trigger, const char *from, char *to)
{
	bool changed = rename_one(&trigger->handler_schema, from, to);
	StringInfoData path;
	List *schemas;
	ListCell *cell;

	changed |= rename_one(&trigger->source.schema, from, to);
	changed |= rename_one(&trigger->stream.schema, from, to);
	if (!SplitIdentifierString(pstrdup(trigger->search_path), ',', &schemas) ||
		!rename_among(schemas, from, to))
		return changed;

	initStringInfo(&path);
	foreach(cell, schemas)
		appendStringInfo(&path, "%s%s", path.len > 0 ? ", " : "", quote_identifier(lfirst(cell)));
	trigger->search_path = path.data;
	return true;
}

/* Brings the struct up to date, and tells whether there is anything to write. */
static bool
follow(WmTriggerRow *trigger, const WmDdl *ddl)
{
	const RenameStmt *rename = (const RenameStmt *) ddl->statement;
	Before was = before(ddl, trigger->id);
	bool changed = false;

	if (IsA(rename, RenameStmt) && rename->renameType == OBJECT_SCHEMA)
		changed = follow_schema(trigger, rename->subname, rename->newname);
	changed |= follow_relation(&trigger->source, trigger->time_column, &was.source, ddl);
	changed |= follow_relation(&trigger->stream, NULL, &was.stream, ddl);
	changed |= follow_handler(trigger, was.handler);
	if (list_member_oid(ddl->renamed_in, trigger->stream.relid))
		changed |= rename_among(trigger->fed_columns, ddl->old_column, ddl->new_column);
	if (changed || wm_may_have_altered(trigger->source.relid) ||
		wm_may_have_altered(trigger->stream.relid))
		changed |= wm_note_fed_columns(trigger);
	if (!list_member_oid(ddl->renamed_in, trigger->source.relid))
		return changed;

	(void) rename_one(&trigger->time_column, ddl->old_column, ddl->new_column);
	(void) rename_among(trigger->key_columns, ddl->old_column, ddl->new_column);
	(void) rename_among(trigger->identity_columns, ddl->old_column, ddl->new_column);
	return true;
}

static void
follow_command(WmTriggerRow *trigger, const WmDdl *ddl)
{
	int32 id = trigger->id;
	bool disowned = IsA(ddl->statement, DropOwnedStmt) && OidIsValid(before(ddl, id).creator) &&
					!OidIsValid(wm_trigger_creator(id));
	bool lost_source = wm_find_dropped(ddl->dropped_relations, trigger->source.relid) != NULL;

	if (!disowned && !follow(trigger, ddl))
		return;
	if (disowned)
		wm_lock_polls(id);
	wm_lock_trigger_definition(id);
	trigger = wm_trigger_by_id(id);
	if (trigger == NULL)
		return;

	if (disowned)
		wm_remove_trigger(trigger);
	else if (follow(trigger, ddl))
	{
		wm_save_trigger(trigger);
		if (lost_source && OidIsValid(trigger->source.relid))
			ereport(NOTICE,
					errmsg("polling trigger \"%s\" now follows \"%s\"", trigger->name,
						   trigger->source.name),
					errdetail("That table has the name that the dropped source once had."));

		/* No poll is under way, since this transaction has the source to itself. */
		if (list_member_oid(ddl->renamed_in, trigger->source.relid))
			wm_rename_kept_column(trigger, ddl->old_column, ddl->new_column);
	}
}

void
wm_triggers_follow_ddl(const WmDdl *ddl)
{
	ListCell *cell;
	ListCell *column;

	foreach(cell, wm_all_triggers())
	{
		WmTriggerRow *trigger = lfirst(cell);

		foreach(column, ddl->dropped_columns)
		{
			const WmDropped *dropped = lfirst(column);

			if (dropped->relid == trigger->source.relid)
				wm_rename_kept_column(trigger, dropped->column, NULL);
		}
		follow_command(trigger, ddl);
	}
}
