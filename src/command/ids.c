/*
 * A stream's id_columns, as commands and DDL change them. See ids.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/ids.h"
#include "catalog/locks.h"
#include "catalog/shape.h"
#include "command/delete.h"
#include "command/ids.h"
#include "storage/arrays.h"
#include "storage/ids.h"
#include "storage/streams.h"

static List *
given_names(ArrayType *names)
{
	if (array_contains_nulls(names))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("id_columns must not contain NULL"),
				errhint("Give the names of columns, or '{}' for none."));
	return wm_name_list(names);
}

static ListCell *
find_name(const List *names, const char *name)
{
	ListCell *cell;

	foreach(cell, names)
	{
		if (strcmp(lfirst(cell), name) == 0)
			return cell;
	}
	return NULL;
}

bool
wm_names_other_ids(const WmStreamRow *row, ArrayType *names)
{
	List *given = given_names(names);
	ListCell *cell;

	foreach(cell, row->id_columns)
	{
		if (find_name(given, lfirst(cell)) == NULL)
			return true;
	}
	return list_length(given) != list_length(row->id_columns);
}

void
wm_set_id_columns(WmStreamRow *row, ArrayType *names)
{
	List *given = given_names(names);
	List *types = wm_id_types(row->relid, given);

	if (!wm_names_other_ids(row, names))
		return;
	if (row->id_columns != NIL && wm_delete_ids(row->id) > 0 && given != NIL)
		ereport(WARNING,
				errmsg("stream \"%s\" has forgotten the ids of its earlier events",
					   get_rel_name(row->relid)),
				errdetail("A retry of one of those events will count again."));
	if (row->id_columns == NIL && given != NIL &&
		strcmp(text_to_cstring(row->on_insert), "store") == 0)
		ereport(NOTICE,
				errmsg("id_columns does not check the rows that stream \"%s\" stores",
					   get_rel_name(row->relid)),
				errhint("To count a repeated INSERT once, use a unique key and ON CONFLICT DO "
						"NOTHING, or on_insert => 'consume'."));
	row->id_columns = given;
	row->id_types = types;
	if (given != NIL)
		wm_write_id_marker();
}

void
wm_delete_stream_ids(const WmStreamRow *row)
{
	if (row->id_columns != NIL)
		(void) wm_delete_ids(row->id);
}

static void
follow_rename(Oid relid, const WmDdl *ddl)
{
	WmStreamRow stream;
	ListCell *name;

	if (!wm_find_stream_row(relid, &stream) ||
		(name = find_name(stream.id_columns, ddl->old_column)) == NULL)
		return;
	wm_lock_stream(relid, WM_DEFINE_LOCK);
	lfirst(name) = ddl->new_column;
	wm_save_stream_row(&stream);
	wm_announce_definition(&stream);
}

static void
follow_drop(const WmDropped *dropped)
{
	WmStreamRow stream;

	if (!wm_find_stream_row(dropped->relid, &stream))
		return;
	if (dropped->column == NULL)
		wm_delete_stream_ids(&stream);
	else if (find_name(stream.id_columns, dropped->column) != NULL)
		ereport(
			ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("cannot drop id column \"%s\" of stream \"%s\"", dropped->column, dropped->name),
			errhint("Change id_columns with wm_alter_stream() first."));
}

static void
check_retyping(void)
{
	ListCell *cell;

	foreach(cell, wm_stream_rows())
	{
		const WmStreamRow *stream = lfirst(cell);

		if (stream->id_columns != NIL && wm_may_have_altered(stream->relid))
			(void) wm_compile_ids(stream);
	}
}

/* While event triggers are off, wm_compile_ids notices the change. */
void
wm_ids_follow_ddl(const WmDdl *ddl, bool is_command_end)
{
	ListCell *cell;

	foreach(cell, ddl->renamed_in)
		follow_rename(lfirst_oid(cell), ddl);
	foreach(cell, list_concat_copy(ddl->dropped_columns, ddl->dropped_relations))
		follow_drop(lfirst(cell));
	if (is_command_end && wm_alters_table(ddl->statement, AT_AlterColumnType))
		check_retyping();
}
