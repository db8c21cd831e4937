/*
 * Reading single columns of a row that is kept as text. See kept_row.h.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/role.h"
#include "repair/kept_row.h"
#include "state/image.h"

typedef struct Reading
{
	const WmKeptRow *row;
	int column;
	NullableDatum value;
} Reading;

static NullableDatum value_of(const WmKeptRow *row, int number);

static Node *
constant(Form_pg_attribute column, NullableDatum value)
{
	return (Node *) makeConst(column->atttypid, -1, column->attcollation, column->attlen,
							  value.value, value.isnull, column->attbyval);
}

static NullableDatum
evaluate(Node *expression)
{
	const Const *result =
		(Const *) evaluate_expr(expression_planner((Expr *) expression), exprType(expression),
								exprTypmod(expression), exprCollation(expression));

	return (NullableDatum){result->constvalue, result->constisnull};
}

static Node *
fill_in_columns(Node *node, void *arg)
{
	const WmKeptRow *row = arg;
	int number;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, fill_in_columns, arg);
	number = ((Var *) node)->varattno - 1;
	if (number < 0)
		elog(ERROR, "a kept row has no system columns");
	return constant(TupleDescAttr(row->stream->columns, number), value_of(row, number));
}

/* What a column that the row lacks would get: its default, or its generated value. */
static NullableDatum
computed_value(const WmKeptRow *row, int number)
{
	Relation table = table_open(row->stream->relid, NoLock);
	Node *expression = build_column_default(table, number + 1);

	table_close(table, NoLock);
	if (expression == NULL)
		return (NullableDatum){0, true};
	if (contain_volatile_functions(expression))
		elog(ERROR, "a volatile default has no value yet");
	return evaluate(fill_in_columns(expression, unconstify(WmKeptRow *, row)));
}

/* The column as the row has it. A domain's checks are left out: the value may have failed them. */
static FormData_pg_attribute
kept_column(const WmKeptRow *row, Form_pg_attribute column)
{
	FormData_pg_attribute kept = *column;

	for (int i = 0; row->polled != NULL && i < row->polled->natts; i++)
	{
		Form_pg_attribute given = TupleDescAttr(row->polled, i);

		if (!given->attisdropped && strcmp(NameStr(given->attname), NameStr(column->attname)) == 0)
			kept = *given;
	}
	kept.atttypid = getBaseType(kept.atttypid);
	kept.atttypmod = -1;
	return kept;
}

static NullableDatum
value_of(const WmKeptRow *row, int number)
{
	Form_pg_attribute column = TupleDescAttr(row->stream->columns, number);
	FormData_pg_attribute kept = kept_column(row, column);
	int32 typmod = column->atttypmod;
	Oid type = getBaseTypeAndTypmod(column->atttypid, &typmod);
	NullableDatum value = {0};
	Node *cast;

	if ((row->polled != NULL && column->attgenerated) ||
		!(wm_image_value(row->exact, &kept, WM_SAFE_SEARCH_PATH, &value.value, &value.isnull) ||
		  wm_image_value(row->event, &kept, WM_SAFE_SEARCH_PATH, &value.value, &value.isnull)))
		return computed_value(row, number);
	if (row->polled == NULL || value.isnull)
		return value;

	cast = coerce_to_target_type(NULL, constant(&kept, value), kept.atttypid, type, typmod,
								 COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	if (cast == NULL)
		return (NullableDatum){wm_from_text_form(type, wm_to_text_form(kept.atttypid, value.value)),
							   false};
	assign_expr_collations(NULL, cast);
	return evaluate(cast);
}

static void
read_column(void *arg)
{
	Reading *reading = arg;

	reading->value = value_of(reading->row, reading->column);
}

bool
wm_kept_row_matches(const WmMatch *match, const WmKeptRow *row)
{
	if (row->exact == NULL && row->event == NULL)
		return false;
	for (int i = 0; i < match->count; i++)
	{
		Reading reading = {row, match->terms[i].column};

		if (wm_attempt(read_column, &reading) != NULL ||
			!wm_term_matches(&match->terms[i], reading.value))
			return false;
	}
	return true;
}

bool
wm_read_kept_row(const WmKeptRow *row, const Bitmapset *columns, TupleTableSlot *event)
{
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
	{
		Reading reading = {row, i};

		if (wm_attempt(read_column, &reading) != NULL)
			return false;
		event->tts_values[i] = reading.value.value;
		event->tts_isnull[i] = reading.value.isnull;
	}
	return true;
}
