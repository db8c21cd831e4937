/*
 * Binding the described columns to those of a table, and converting rows. See table.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "parser/parse_relation.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "storage/arrays.h"
#include "storage/installation.h"
#include "storage/table.h"
#include "time/instant.h"

/* The tables that this backend has bound. */
static WmTable *bound_tables;

static void
invalidate_bindings(Datum arg, Oid relid)
{
	for (WmTable *table = bound_tables; table != NULL; table = table->next_bound)
	{
		if (!OidIsValid(relid) || table->binding.relid == relid)
			table->binding.valid = false;
	}
}

static bool
has_other_triggers(Relation heap)
{
	for (int i = 0; heap->trigdesc != NULL && i < heap->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &heap->trigdesc->triggers[i];

		if (TRIGGER_FOR_ROW(trigger->tgtype) &&
			get_func_namespace(trigger->tgfoid) != RelationGetNamespace(heap))
			return true;
	}
	return false;
}

static AttrNumber
find_column(const WmTable *table, Relation heap, const WmColumn *column)
{
	AttrNumber number = (AttrNumber) attnameAttNum(heap, column->name, false);

	if (number == InvalidAttrNumber ? !column->added : attnumTypeId(heap, number) != column->type)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("table \"wm_catalog.%s\" has no column \"%s\" of type %s", table->name,
				   column->name, format_type_be(column->type)),
			errhint(
				"The extension needs that column as it made it. Undo the change, or restore from a backup."));
	return number;
}

static void
bind_table(WmTable *table, Relation heap)
{

	WmBinding binding = {
		.relid = RelationGetRelid(heap), .valid = true, .serial = table->binding.serial + 1};
	int bound = 0;
	int present = 0;

	for (int i = 0; i < table->column_count; i++)
	{
		binding.numbers[i] = find_column(table, heap, &table->columns[i]);
		bound += binding.numbers[i] != InvalidAttrNumber;
	}
	for (int i = 0; i < RelationGetNumberOfAttributes(heap); i++)
		present += !TupleDescAttr(RelationGetDescr(heap), i)->attisdropped;
	binding.complete = bound == table->column_count;
	binding.has_other_columns = present > bound;
	binding.has_other_triggers = has_other_triggers(heap);

	if (bound_tables == NULL)
		CacheRegisterRelcacheCallback(invalidate_bindings, 0);
	if (!OidIsValid(table->binding.relid))
	{
		table->next_bound = bound_tables;
		bound_tables = table;
	}
	table->binding = binding;
}

Relation
wm_open_table(WmTable *table, LOCKMODE mode)
{
	Relation heap = table_open(wm_catalog_relid(table->name), mode);

	if (!table->binding.valid || table->binding.relid != RelationGetRelid(heap))
		bind_table(table, heap);
	return heap;
}

/* What a field of that column holds in place of an SQL NULL. */
static Datum
null_value(const WmColumn *column)
{
	return column->form == WM_OPTIONAL && column->type == TIMESTAMPTZOID
			   ? TimestampTzGetDatum(WM_NO_TIME)
			   : (Datum) 0;
}

/* The size of a column's field. */
static int16
field_size(const WmColumn *column)
{
	if (column->type == BOOLOID)
		return sizeof(bool);
	return column->type == INT4OID || column->type == REGCLASSOID ? sizeof(int32) : sizeof(Datum);
}

static Datum
to_field(const WmColumn *column, Form_pg_attribute attribute, Datum value, bool keep)
{
	if (column->form == WM_STRING)
		return CStringGetDatum(column->type == TEXTOID ? TextDatumGetCString(value)
													   : pstrdup(NameStr(*DatumGetName(value))));
	if (column->form == WM_NAMES)
		return PointerGetDatum(wm_name_list(DatumGetArrayTypeP(value)));
	if (!keep || attribute->attbyval)
		return value;
	return attribute->attlen == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value))
								   : datumCopy(value, false, attribute->attlen);
}

void
wm_tuple_to_row(const WmTable *table, Relation heap, HeapTuple tuple, void *row, bool keep)
{
	TupleDesc attributes = RelationGetDescr(heap);
	Datum values[MaxHeapAttributeNumber];
	bool nulls[MaxHeapAttributeNumber];

	heap_deform_tuple(tuple, attributes, values, nulls);
	*(ItemPointer) row = tuple->t_self;
	for (int i = 0; i < table->column_count; i++)
	{
		const WmColumn *column = &table->columns[i];
		int at = table->binding.numbers[i] - 1;
		Datum value = at < 0 || nulls[at]
						  ? null_value(column)
						  : to_field(column, TupleDescAttr(attributes, at), values[at], keep);

		store_att_byval((char *) row + column->field, value, field_size(column));
	}
}

static Datum
from_field(const WmColumn *column, Datum field)
{
	if (column->form == WM_STRING)
		return column->type == TEXTOID ? CStringGetTextDatum(DatumGetCString(field))
									   : DirectFunctionCall1(namein, field);
	if (column->form == WM_NAMES)
		return PointerGetDatum(wm_make_name_array((List *) DatumGetPointer(field)));
	return field;
}

void
wm_row_to_values(const WmTable *table, Relation heap, const void *row, Datum *values, bool *nulls)
{
	for (int i = 0; i < table->column_count; i++)
	{
		const WmColumn *column = &table->columns[i];
		int at = table->binding.numbers[i] - 1;
		Datum field = fetch_att((const char *) row + column->field, true, field_size(column));
		bool is_nothing = field == null_value(column);

		if (at < 0 && !is_nothing)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this needs a newer version of extension \"watermark\" than is installed"),
				errdetail("Table \"wm_catalog.%s\" has no column \"%s\".", table->name,
						  column->name),
				errhint("Run ALTER EXTENSION watermark UPDATE."));
		if (at < 0)
			continue;
		nulls[at] = is_nothing && (column->form == WM_OPTIONAL ||
								   !TupleDescAttr(RelationGetDescr(heap), at)->attbyval);
		values[at] = nulls[at] ? (Datum) 0 : from_field(column, field);
	}
}

void *
wm_empty_row(const WmTable *table)
{
	char *row = palloc0(table->row_size);

	for (const WmColumn *column = table->columns; column < table->columns + table->column_count;
		 column++)
		store_att_byval(row + column->field, null_value(column), field_size(column));
	return row;
}
