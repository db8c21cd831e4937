/*
 * Event triggers that keep the definitions of polling triggers in step with DDL.
 *
 * A trigger never stands in the way of DDL on its source, which often belongs to someone else. What
 * is renamed is followed. What is dropped is waited for under its last name.
 *
 * This runs for any role's commands, also without shared memory, and writes only what has changed.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/varlena.h"

#include "catalog/locks.h"
#include "catalog/shape.h"
#include "compat.h"
#include "storage/installation.h"
#include "storage/triggers.h"
#include "trigger/define.h"
#include "trigger/retry.h"
#include "trigger/trigger.h"

/* What a name stood for when the command began. */
typedef struct Before
{
	int32 trigger_id;
	Oid handler;
	Oid creator;
} Before;

static const Node *noted_command;
static List *noted;

PG_FUNCTION_INFO_V1(wm_sql_follow_ddl);

static void
note_before(const Node *command, const List *triggers)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	List *stale = noted;

	noted = NIL;
	noted_command = command;
	list_free_deep(stale);
	for (int i = 0; i < list_length(triggers); i++)
		noted = lappend(noted, palloc0(sizeof(Before)));
	MemoryContextSwitchTo(caller);

	for (int i = 0; i < list_length(triggers); i++)
	{
		const WmTriggerRow *trigger = list_nth(triggers, i);

		*(Before *) list_nth(noted, i) = (Before){
			trigger->id, wm_resolve_handler(trigger, wm_resolve_relation(&trigger->source)),
			wm_trigger_creator(trigger->id)};
	}
}

static Before
before(const Node *command, int32 trigger_id)
{
	for (int i = 0; command == noted_command && i < list_length(noted); i++)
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
follow_relation(WmRelationRef *ref)
{
	WmRelationRef now = wm_relation_ref(wm_resolve_relation(ref));
	bool changed = ref->relid != now.relid;

	ref->relid = now.relid;
	changed |= set_name(&ref->schema, now.schema);
	return set_name(&ref->name, now.name) || changed;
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
rename_one(char **name, const RenameStmt *rename)
{
	return *name != NULL && strcmp(*name, rename->subname) == 0 && set_name(name, rename->newname);
}

static bool
rename_among(List *names, const RenameStmt *rename)
{
	bool changed = false;
	ListCell *cell;

	foreach(cell, names)
		changed |= rename_one((char **) &lfirst(cell), rename);
	return changed;
}

static bool
follow_schema(WmTriggerRow *trigger, const RenameStmt *rename)
{
	bool changed = rename_one(&trigger->handler_schema, rename);
	StringInfoData path;
	List *schemas;
	ListCell *cell;

	changed |= rename_one(&trigger->source.schema, rename);
	changed |= rename_one(&trigger->stream.schema, rename);
	if (!SplitIdentifierString(pstrdup(trigger->search_path), ',', &schemas) ||
		!rename_among(schemas, rename))
		return changed;

	initStringInfo(&path);
	foreach(cell, schemas)
		appendStringInfo(&path, "%s%s", path.len > 0 ? ", " : "", quote_identifier(lfirst(cell)));
	trigger->search_path = path.data;
	return true;
}

/* The command may have reached the source through its parent, or through its type. */
static bool
renames_column_of(const Node *command, Oid source)
{
	const RenameStmt *rename = (const RenameStmt *) command;
	Oid named;

	if (!IsA(command, RenameStmt) ||
		(rename->renameType != OBJECT_COLUMN && rename->renameType != OBJECT_ATTRIBUTE) ||
		get_attnum(source, rename->subname) != InvalidAttrNumber ||
		get_attnum(source, rename->newname) <= 0)
		return false;
	named = RangeVarGetRelid(rename->relation, NoLock, true);
	return OidIsValid(named) && list_member_oid(wm_shaped_by(named), source);
}

/* Whatever changes a relation's columns holds this lock. */
static bool
may_have_altered(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	return wm_lock_held_by_me(&tag, AccessExclusiveLock);
}

/* Brings the struct up to date, and tells whether there is anything to write. */
static bool
follow(WmTriggerRow *trigger, const Node *command)
{
	const RenameStmt *rename = (const RenameStmt *) command;
	bool changed = false;

	if (IsA(command, RenameStmt) && rename->renameType == OBJECT_SCHEMA)
		changed = follow_schema(trigger, rename);
	changed |= follow_relation(&trigger->source);
	changed |= follow_relation(&trigger->stream);
	changed |= follow_handler(trigger, before(command, trigger->id).handler);
	if (renames_column_of(command, trigger->stream.relid))
		changed |= rename_among(trigger->fed_columns, rename);
	if (changed || may_have_altered(trigger->source.relid) ||
		may_have_altered(trigger->stream.relid))
		changed |= wm_note_fed_columns(trigger);
	if (!renames_column_of(command, trigger->source.relid))
		return changed;

	(void) rename_one(&trigger->time_column, rename);
	(void) rename_among(trigger->key_columns, rename);
	(void) rename_among(trigger->identity_columns, rename);
	return true;
}

static void
follow_command(WmTriggerRow *trigger, const Node *command)
{
	const RenameStmt *rename = (const RenameStmt *) command;
	int32 id = trigger->id;
	bool disowned = IsA(command, DropOwnedStmt) && OidIsValid(before(command, id).creator) &&
					!OidIsValid(wm_trigger_creator(id));

	if (!disowned && !follow(trigger, command))
		return;
	if (disowned)
		wm_lock_polls(id);
	wm_lock_trigger_definition(id);
	trigger = wm_trigger_by_id(id);
	if (trigger == NULL)
		return;

	if (disowned)
		wm_remove_trigger(trigger);
	else if (follow(trigger, command))
	{
		wm_save_trigger(trigger);

		/* No poll is under way, since this transaction has the source to itself. */
		if (renames_column_of(command, trigger->source.relid))
			wm_rename_kept_column(trigger, rename->subname, rename->newname);
	}
}

void
wm_triggers_forget_columns(const List *tables, const List *columns)
{
	ListCell *cell;

	foreach(cell, tables == NIL ? NIL : wm_all_triggers())
	{
		const WmTriggerRow *trigger = lfirst(cell);

		/* No poll is under way, since this transaction has the source to itself. */
		for (int i = 0; i < list_length(tables); i++)
		{
			if (trigger->source.relid == list_nth_oid(tables, i))
				wm_rename_kept_column(trigger, list_nth(columns, i), NULL);
		}
	}
}

Datum
wm_sql_follow_ddl(PG_FUNCTION_ARGS)
{
	const EventTriggerData *event = (const EventTriggerData *) fcinfo->context;
	List *triggers;
	ListCell *cell;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function can only be called as an event trigger"));

	/* The tables may be halfway between two versions in an upgrade, of either kind. */
	if (IsBinaryUpgrade || !wm_installed() ||
		(creating_extension && CurrentExtensionObject == get_extension_oid("watermark", true)))
		PG_RETURN_VOID();

	triggers = wm_all_triggers();
	if (strcmp(event->event, "ddl_command_start") == 0)
	{
		note_before(event->parsetree, triggers);
		PG_RETURN_VOID();
	}
	foreach(cell, triggers)
		follow_command(lfirst(cell), event->parsetree);
	if (event->parsetree == noted_command)
		noted_command = NULL;
	PG_RETURN_VOID();
}
