/*
 * The SQL triggers on a stream's table. See table_triggers.h.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "catalog/locks.h"
#include "catalog/owner.h"
#include "catalog/structure.h"
#include "command/table_triggers.h"

static const char *const names[] = {WM_STORE_TRIGGER, WM_CONSUME_TRIGGER, WM_COLUMNS_TRIGGER};

/* NULL for a trigger that the stream does not need. */
static const char *
definition(const WmStreamRow *stream, const char *name)
{
	const char *table = wm_qualified_name(stream->relid);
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
	if (capture == NULL || strcmp(name, capture) != 0)
		return NULL;
	return strcmp(name, WM_STORE_TRIGGER) == 0
			   ? psprintf("AFTER INSERT ON %s FOR EACH ROW WHEN (wm_catalog.capture(NEW.*))", table)
			   : psprintf("BEFORE INSERT ON %s FOR EACH ROW", table);
}

LOCKMODE
wm_table_triggers_lock(const WmStreamRow *stream)
{
	LOCKMODE mode = WM_WRITE_LOCK;

	for (int i = 0; i < (int) lengthof(names); i++)
	{
		bool needed = definition(stream, names[i]) != NULL;

		if (!needed && wm_has_trigger(stream->relid, names[i]))
			return AccessExclusiveLock;
		if (needed && !wm_trigger_fires_always(stream->relid, names[i]))
			mode = WM_DEFINE_LOCK;
	}
	return mode;
}

static void
drop_trigger(Oid relid, const char *name)
{
	if (wm_has_trigger(relid, name))
		wm_execute_sql("DROP TRIGGER %s ON %s", name, wm_qualified_name(relid));
}

void
wm_set_table_triggers(const WmStreamRow *stream, bool anew)
{
	for (int i = 0; i < (int) lengthof(names); i++)
	{
		const char *wanted = definition(stream, names[i]);

		if (wanted == NULL)
			drop_trigger(stream->relid, names[i]);
		else if (anew || !wm_trigger_fires_always(stream->relid, names[i]))
			wm_execute_sql("CREATE %s TRIGGER %s %s EXECUTE FUNCTION wm_catalog.consume();"
						   "ALTER TABLE %s ENABLE ALWAYS TRIGGER %s",
						   wm_has_trigger(stream->relid, names[i]) ? "OR REPLACE" : "", names[i],
						   wanted, wm_qualified_name(stream->relid), names[i]);
	}
}

void
wm_drop_table_triggers(Oid relid)
{
	for (int i = 0; i < (int) lengthof(names); i++)
		drop_trigger(relid, names[i]);
}
