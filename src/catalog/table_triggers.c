/*
 * The SQL triggers on a stream's table. See table_triggers.h.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "commands/trigger.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/locks.h"
#include "catalog/owner.h"
#include "catalog/parts.h"
#include "catalog/restore.h"
#include "catalog/results.h"
#include "catalog/structure.h"
#include "catalog/table_triggers.h"
#include "compat.h"
#include "storage/installation.h"

static const char *const names[] = {WM_STORE_TRIGGER,  WM_CONSUME_TRIGGER, WM_COLUMNS_TRIGGER,
									WM_UPDATE_TRIGGER, WM_DELETE_TRIGGER,  WM_EMPTYING_TRIGGER,
									WM_EMPTIED_TRIGGER};

static bool is_making_trigger = false;

static bool
is_for_truncate(const char *name)
{
	return strcmp(name, WM_EMPTYING_TRIGGER) == 0 || strcmp(name, WM_EMPTIED_TRIGGER) == 0;
}

/* NULL for a trigger that the stream does not need. */
static const char *
definition(const WmStreamRow *stream, Oid relid, const char *name)
{
	const char *table = wm_qualified_name(relid);
	const char *capture = wm_capture_trigger(stream);
	const char *columns = quote_identifier(NameStr(*stream->time_column));

	/* This one never fires. It makes PostgreSQL refuse to drop or retype the columns. */
	if (strcmp(name, WM_COLUMNS_TRIGGER) == 0)
	{
		if (stream->source_column != NULL)
			columns =
				psprintf("%s, %s", columns, quote_identifier(NameStr(*stream->source_column)));
		return psprintf("AFTER UPDATE OF %s ON %s FOR EACH STATEMENT WHEN (false)", columns, table);
	}
	if (strcmp(name, WM_UPDATE_TRIGGER) == 0 && wm_is_updated())
		return psprintf(
			"AFTER UPDATE ON %s FOR EACH ROW WHEN (wm_catalog.capture_update(OLD.tableoid))",
			table);
	if (strcmp(name, WM_DELETE_TRIGGER) == 0 && wm_is_updated())
		return psprintf(
			"AFTER DELETE ON %s FOR EACH ROW WHEN (wm_catalog.capture_delete(OLD.tableoid))",
			table);

	if (is_for_truncate(name) && !wm_ignores_changes(stream))
		return psprintf("%s TRUNCATE ON %s",
						strcmp(name, WM_EMPTYING_TRIGGER) == 0 ? "BEFORE" : "AFTER", table);

	if (capture == NULL || strcmp(name, capture) != 0)
		return NULL;
	if (strcmp(name, WM_CONSUME_TRIGGER) == 0)
		return psprintf("BEFORE INSERT ON %s FOR EACH ROW", table);

	/* NEW.* costs a copy of each row, but has a partition's columns in its parent's order. */
	return psprintf("AFTER INSERT ON %s FOR EACH ROW WHEN (wm_catalog.%s)", table,
					wm_is_updated() && get_rel_relkind(relid) == RELKIND_RELATION
						? "capture_insert(NEW.tableoid)"
						: "capture(NEW.*)");
}

LOCKMODE
wm_table_triggers_lock(const WmStreamRow *stream)
{
	LOCKMODE mode = WM_WRITE_LOCK;

	for (int i = 0; i < (int) lengthof(names); i++)
	{
		bool needed = definition(stream, stream->relid, names[i]) != NULL;

		if (!needed && wm_has_trigger(stream->relid, names[i]))
			return AccessExclusiveLock;
		if (needed && !wm_trigger_fires_always(stream->relid, names[i]))
			mode = WM_DEFINE_LOCK;
	}
	return mode;
}

/* The tables that each need a statement for this trigger: a partition follows its parent. */
static List *
carriers(Oid relid, const List *children, const char *name)
{
	return list_concat(list_make1_oid(relid), wm_is_row_trigger(name) ? children : NIL);
}

static void
drop_trigger(const List *tables, const char *name)
{
	ListCell *cell;

	foreach(cell, tables)
	{
		if (wm_has_trigger(lfirst_oid(cell), name))
			wm_execute_sql("DROP TRIGGER %s ON %s", name, wm_qualified_name(lfirst_oid(cell)));
	}
}

/* A hypertable passes these statements on to its chunks, which then need none. */
static void
create_trigger(const WmStreamRow *stream, const List *tables, const char *name)
{
	ListCell *cell;

	foreach(cell, tables)
	{
		Oid relid = lfirst_oid(cell);

		if (relid != stream->relid && wm_trigger_fires_always(relid, name))
			continue;
		wm_execute_sql("CREATE %s TRIGGER %s %s EXECUTE FUNCTION wm_catalog.%s();"
					   "ALTER TABLE %s ENABLE ALWAYS TRIGGER %s",
					   relid != stream->relid || wm_has_trigger(relid, name) ? "OR REPLACE" : "",
					   name, definition(stream, relid, name),
					   is_for_truncate(name) ? "capture_truncate" : "consume",
					   wm_qualified_name(relid), name);
	}
}

static void
make_trigger(const WmStreamRow *stream, const List *tables, const char *name)
{
	is_making_trigger = true;
	PG_TRY();
	{
		create_trigger(stream, tables, name);
	}
	PG_FINALLY();
	{
		is_making_trigger = false;
	}
	PG_END_TRY();
}

bool
wm_is_making_trigger(void)
{
	return is_making_trigger;
}

bool
wm_has_change_triggers(Oid relid)
{
	return wm_has_trigger(relid, WM_UPDATE_TRIGGER) && wm_has_trigger(relid, WM_DELETE_TRIGGER);
}

void
wm_make_change_triggers(Oid relid)
{
	WmStreamRow stream = wm_stream_row(relid);
	List *tables = lcons_oid(relid, wm_stream_children(relid));

	make_trigger(&stream, tables, WM_UPDATE_TRIGGER);
	make_trigger(&stream, tables, WM_DELETE_TRIGGER);
}

void
wm_set_table_triggers(const WmStreamRow *stream, bool anew)
{
	const List *children = wm_stream_children(stream->relid);

	for (int i = 0; i < (int) lengthof(names); i++)
	{
		if (definition(stream, stream->relid, names[i]) != NULL &&
			(anew || !wm_trigger_fires_always(stream->relid, names[i])))
			make_trigger(stream, carriers(stream->relid, children, names[i]), names[i]);
	}

	/* Afterwards, since a child with no trigger has left the stream. */
	for (int i = 0; i < (int) lengthof(names); i++)
	{
		if (definition(stream, stream->relid, names[i]) == NULL)
			drop_trigger(carriers(stream->relid, children, names[i]), names[i]);
	}
}

void
wm_drop_table_triggers(Oid relid)
{
	const List *children = wm_stream_children(relid);

	for (int i = 0; i < (int) lengthof(names); i++)
		drop_trigger(carriers(relid, children, names[i]), names[i]);
}

bool
wm_is_trigger_name(const char *name)
{
	bool listed = strcmp(name, WM_IMPORT_TRIGGER) == 0 || strcmp(name, WM_TRUNCATE_TRIGGER) == 0 ||
				  strcmp(name, WM_STACK_TRIGGER) == 0;

	for (int i = 0; i < (int) lengthof(names); i++)
		listed |= strcmp(name, names[i]) == 0;
	return listed;
}

void
wm_expect_restored_trigger(Node *statement)
{
	CreateTrigStmt *create = (CreateTrigStmt *) statement;

	if (IsA(statement, CreateTrigStmt) && wm_is_trigger_name(create->trigname) &&
		wm_session_is_restoring())
		create->replace = true;
}

static bool
must_fire_always(Relation table, const Trigger *trigger)
{
	Oid catalog = wm_catalog_namespace();

	return (RelationGetNamespace(table) == catalog || wm_is_trigger_name(trigger->tgname)) &&
		   get_func_namespace(trigger->tgfoid) == catalog;
}

/* Sets ENABLE ALWAYS on those of our triggers, on this table alone, whose tgenabled is "firing". */
static void
fire_always(Oid relid, char firing)
{
	Relation table = table_open(relid, WM_DEFINE_LOCK);
	const TriggerDesc *triggers = CopyTriggerDesc(table->trigdesc);

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (trigger->tgenabled == firing && must_fire_always(table, trigger))
			wm_set_trigger_firing(table, trigger->tgname, TRIGGER_FIRES_ALWAYS, WM_DEFINE_LOCK);
	}
	table_close(table, NoLock);
	CommandCounterIncrement();
}

/*
 * The tgenabled that this command leaves and that we undo, or 0. A restore with --disable-triggers
 * must still reach our triggers, which decide whether its rows count.
 */
static char
unwanted_firing(const AlterTableCmd *command)
{
	if (command->subtype == AT_EnableTrig || command->subtype == AT_EnableTrigAll ||
		command->subtype == AT_EnableTrigUser)
		return TRIGGER_FIRES_ON_ORIGIN;
	return command->subtype == AT_DisableTrigAll && wm_session_is_restoring() ? TRIGGER_DISABLED
																			  : 0;
}

static Oid
follow_alter_table(const AlterTableStmt *alter)
{
	Oid enabled = InvalidOid;
	ListCell *command;
	ListCell *cell;

	foreach(command, alter->cmds)
	{
		char firing = unwanted_firing(lfirst(command));
		Oid relid = firing == 0 ? InvalidOid : RangeVarGetRelid(alter->relation, NoLock, true);

		/* The name is looked up a second time, and may no longer be that of the caller's table. */
		if (!OidIsValid(relid) || !wm_owns_relation(relid))
			continue;
		foreach(cell, alter->relation->inh && get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE &&
							  wm_has_trigger(relid, WM_COLUMNS_TRIGGER)
						  ? find_all_inheritors(relid, WM_DEFINE_LOCK, NULL)
						  : list_make1_oid(relid))
			fire_always(lfirst_oid(cell), firing);
		if (firing == TRIGGER_FIRES_ON_ORIGIN)
			enabled = relid;
	}
	return enabled;
}

/* On the stream's own table, the status asks for ENABLE ALWAYS. */
static void
follow_create_trigger(const CreateTrigStmt *create)
{
	Oid relid = RangeVarGetRelid(create->relation, NoLock, true);

	if (wm_is_row_trigger(create->trigname) && !is_making_trigger &&
		get_rel_relkind(relid) == RELKIND_RELATION && !wm_has_trigger(relid, WM_COLUMNS_TRIGGER) &&
		wm_is_under_stream_table(relid) && wm_owns_relation(relid))
		fire_always(relid, TRIGGER_FIRES_ON_ORIGIN);
}

Oid
wm_follow_table_triggers(const Node *statement)
{
	static bool created_tables = false;

	/*
	 * A session that has restored tables and now restores triggers is no parallel job, so all rows
	 * are in. What it inserts from here on is not the dump's.
	 */
	if (IsA(statement, CreateStmt))
		created_tables |= wm_session_is_restoring();
	else if (IsA(statement, CreateTrigStmt) && created_tables)
		wm_end_restore();
	else if (IsA(statement, CreateTrigStmt) && !wm_session_is_restoring())
		follow_create_trigger((const CreateTrigStmt *) statement);
	else if (IsA(statement, AlterTableStmt))
		return follow_alter_table((const AlterTableStmt *) statement);
	return InvalidOid;
}
