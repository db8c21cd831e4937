/*
 * Whether a rollup can follow the widening of some columns. See widen.h.
 *
 * This is decided before the table is rewritten. The query is parsed twice over a subquery in place
 * of the stream: with the columns as they are, and as they will be. Both must make the same calls,
 * but for those whose result is known not to depend on the width.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_policy.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/columns.h"
#include "catalog/live_view.h"
#include "catalog/owner.h"
#include "catalog/query.h"
#include "catalog/stack.h"
#include "command/relations.h"
#include "command/widen.h"
#include "compat.h"

typedef struct Trial
{
	const char *text;
	Oid stream;
	const List *columns; /* of WmRetyping */
	Query *query;
	Bitmapset *rescaled; /* by their numbers in that query */
} Trial;

typedef struct Call
{
	const Node *node;
	Oid function;
	const char *name; /* of its operator, if it has one */
	List *arguments;
} Call;

WmColumnType
wm_column_type(Oid relid, AttrNumber number)
{
	WmColumnType column;

	get_atttypetypmodcoll(relid, number, &column.type, &column.typmod, &column.collation);
	return column;
}

WmColumnType
wm_defined_type(const ColumnDef *column)
{
	return (WmColumnType){column->typeName->typeOid, column->typeName->typemod, column->collOid};
}

bool
wm_same_type(WmColumnType a, WmColumnType b)
{
	return a.type == b.type && a.typmod == b.typmod && a.collation == b.collation;
}

static bool
is_text(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

/* A numeric's typmod has the precision above 16 bits, and a signed scale in the lowest 11. */
static int
scale_of(int32 typmod)
{
	return (((typmod - VARHDRSZ) & 0x7FF) ^ 1024) - 1024;
}

static int
whole_digits_of(int32 typmod)
{
	return ((typmod - VARHDRSZ) >> 16) - scale_of(typmod);
}

bool
wm_is_widening(WmColumnType from, WmColumnType to)
{
	if (wm_is_integer_type(from.type) && wm_is_integer_type(to.type))
		return get_typlen(to.type) >= get_typlen(from.type);
	if (is_text(from.type) && is_text(to.type))
		return from.collation == to.collation &&
			   (to.typmod < 0 || (from.typmod >= 0 && to.typmod >= from.typmod));
	return from.type == NUMERICOID && to.type == NUMERICOID &&
		   (to.typmod < 0 || (from.typmod >= 0 && scale_of(to.typmod) >= scale_of(from.typmod) &&
							  whole_digits_of(to.typmod) >= whole_digits_of(from.typmod)));
}

bool
wm_changes_scale(const WmRetyping *column)
{
	return column->from.type == NUMERICOID && column->from.typmod >= 0 &&
		   (column->to.typmod < 0 || scale_of(column->to.typmod) != scale_of(column->from.typmod));
}

static char *
type_sql(WmColumnType column)
{
	return wm_column_type_sql(column.type, column.typmod, column.collation);
}

static void __attribute__((noreturn))
refuse(const WmRetyping *column, const char *detail, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot change column \"%s\" of stream \"%s\" from type %s to %s", column->name,
				   get_rel_name(column->relid), type_sql(column->from), type_sql(column->to)),
			errdetail("%s", detail), errhint("%s", hint));
}

void
wm_refuse_retyping(const WmRetyping *column, Oid rollup, const char *detail)
{
	const char *steps =
		OidIsValid(rollup)
			? psprintf("Take the column out of rollup \"%s\" with wm_alter_rollup(), or drop the "
					   "rollup with wm_drop_rollup(), which keeps its table. Then change the type, "
					   "and add it again.",
					   get_rel_name(rollup))
			: "Save wm_definitions(), drop the stream with wm_drop_stream(), change the type, and "
			  "declare the stream and its rollups again.";

	refuse(
		column, detail,
		column->has_using && wm_is_widening(column->from, column->to)
			? "Leave out USING. To change the values too, follow with an UPDATE and wm_refresh()."
			: steps);
}

static const WmRetyping *
retyping_of(const List *columns, const char *name)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		if (strcmp(((WmRetyping *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	}
	return NULL;
}

static Node *
stand_in(Trial *trial)
{
	StringInfo list = makeStringInfo();
	ListCell *cell;

	foreach(cell, wm_columns_of(trial->stream))
	{
		const char *name = NameStr(((Form_pg_attribute) lfirst(cell))->attname);
		const WmRetyping *column = retyping_of(trial->columns, name);

		appendStringInfo(list, "%s%s", list->len == 0 ? "" : ", ", quote_identifier(name));
		if (column == NULL)
			continue;
		appendStringInfo(list, "::%s AS %s",
						 format_type_with_typemod(column->to.type, column->to.typmod),
						 quote_identifier(name));
		if (wm_changes_scale(column))
			trial->rescaled = bms_add_member(trial->rescaled, foreach_current_index(cell) + 1);
	}
	return linitial_node(RawStmt, raw_parser(psprintf("SELECT %s FROM %s", list->data,
													  wm_qualified_name(trial->stream)),
											 RAW_PARSE_DEFAULT))
		->stmt;
}

/* The stream is the first table in FROM. */
static void
parse_trial(void *arg)
{
	Trial *trial = arg;
	RawStmt *statement = linitial(raw_parser(trial->text, RAW_PARSE_DEFAULT));
	Node **first = (Node **) &linitial(castNode(SelectStmt, statement->stmt)->fromClause);
	RangeSubselect *subquery = makeNode(RangeSubselect);
	const RangeVar *table;

	while (IsA(*first, JoinExpr))
		first = &((JoinExpr *) *first)->larg;
	table = castNode(RangeVar, *first);
	subquery->subquery = stand_in(trial);
	subquery->alias = table->alias != NULL ? table->alias : makeAlias(table->relname, NIL);
	*first = (Node *) subquery;
	trial->query = parse_analyze_fixedparams(statement, trial->text, NULL, 0, NULL);
}

static bool
is_built_in_cast(const FuncExpr *call)
{
	return call->funcid < FirstGenbkiObjectId &&
		   (call->funcformat == COERCE_IMPLICIT_CAST || call->funcformat == COERCE_EXPLICIT_CAST);
}

static Call
call_at(Node *node)
{
	Call call = {node};
	ListCell *cell;

	if (IsA(node, OpExpr) || IsA(node, DistinctExpr) || IsA(node, NullIfExpr))
		return (Call){node, get_opcode(((OpExpr *) node)->opno),
					  get_opname(((OpExpr *) node)->opno), ((OpExpr *) node)->args};
	if (IsA(node, ScalarArrayOpExpr))
		return (Call){node, get_opcode(((ScalarArrayOpExpr *) node)->opno),
					  get_opname(((ScalarArrayOpExpr *) node)->opno),
					  ((ScalarArrayOpExpr *) node)->args};
	if (IsA(node, FuncExpr) && !is_built_in_cast((FuncExpr *) node))
		return (Call){node, ((FuncExpr *) node)->funcid, get_func_name(((FuncExpr *) node)->funcid),
					  ((FuncExpr *) node)->args};
	if (IsA(node, CoerceViaIO))
		return (Call){node, InvalidOid, "a cast", list_make1(((CoerceViaIO *) node)->arg)};
	if (!IsA(node, Aggref))
		return call;
	call.function = ((Aggref *) node)->aggfnoid;
	call.name = get_func_name(call.function);
	foreach(cell, ((Aggref *) node)->args)
		call.arguments = lappend(call.arguments, lfirst_node(TargetEntry, cell)->expr);
	return call;
}

static bool
add_calls(Node *node, void *calls)
{
	Call call;

	if (node == NULL)
		return false;
	CHECK_FOR_INTERRUPTS();
	call = call_at(node);
	if (call.name != NULL)
		*(List **) calls =
			lappend(*(List **) calls, memcpy(palloc(sizeof(Call)), &call, sizeof(Call)));
	return expression_tree_walker(node, add_calls, calls);
}

static List *
calls_of(Query *query)
{
	List *calls = NIL;

	(void) add_calls((Node *) list_make3(query->jointree, wm_ungrouped_targets(query),
										 wm_over_tables(query, query->havingQual)),
					 &calls);
	return calls;
}

/* Whether its result follows from the values alone, whatever their width or scale. */
static bool
goes_by_value(const Call *call)
{
	static const char *const names[] = {
		"=",   "<>",  "<",    "<=",    ">",     ">=",    "+",     "-",   "*",   "/",   "%",
		"abs", "mod", "ceil", "floor", "round", "trunc", "count", "sum", "min", "max", "avg"};
	bool listed = false;

	for (size_t i = 0; i < lengthof(names); i++)
		listed |= strcmp(call->name, names[i]) == 0;
	return listed && call->function < FirstGenbkiObjectId;
}

static bool
has_same_types(const Call *was, const Call *is)
{
	bool same = list_length(was->arguments) == list_length(is->arguments);

	for (int i = 0; same && i < list_length(is->arguments); i++)
		same = exprType(list_nth(was->arguments, i)) == exprType(list_nth(is->arguments, i));
	return same;
}

static bool
is_given_rescaled(const Call *call, const Bitmapset *rescaled)
{
	ListCell *argument;
	ListCell *cell;

	foreach(argument, call->arguments)
	{
		Oid type = getBaseType(exprType(lfirst(argument)));

		if (type != NUMERICOID && type != NUMERICARRAYOID && !type_is_rowtype(type))
			continue;
		foreach(cell, pull_var_clause(lfirst(argument), PVC_RECURSE_AGGREGATES))
		{
			if (lfirst_node(Var, cell)->varno == 1 &&
				bms_is_member(lfirst_node(Var, cell)->varattno, rescaled))
				return true;
		}
	}
	return false;
}

static bool
means_the_same(const Call *was, const Call *is, const Bitmapset *rescaled)
{
	bool same_types = has_same_types(was, is);

	if (strcmp(was->name, is->name) != 0)
		return false;

	/* A number's text shows its scale, and not its width. */
	if (IsA(is->node, CoerceViaIO))
		return !is_given_rescaled(is, rescaled);
	if (!goes_by_value(was) || !goes_by_value(is))
		return was->function == is->function && same_types && !is_given_rescaled(is, rescaled);

	/* The sum of a bigint is a numeric, which divides without rounding. */
	if (strcmp(is->name, "/") == 0)
		return wm_is_integer_type(exprType(was->node)) == wm_is_integer_type(exprType(is->node));
	return true;
}

static void
check_calls(const WmRollupRow *rollup, const Trial *before, const Trial *after)
{
	List *was = calls_of(before->query);
	List *is = calls_of(after->query);

	for (int i = 0; i < Max(list_length(was), list_length(is)); i++)
	{
		const Call *call = list_nth(i < list_length(was) ? was : is, i);

		if (i >= Min(list_length(was), list_length(is)) ||
			!means_the_same(call, list_nth(is, i), after->rescaled))
			wm_refuse_retyping(
				linitial(after->columns), rollup->relid,
				psprintf("In rollup \"%s\", %s would not carry on from its earlier results.",
						 get_rel_name(rollup->relid),
						 IsA(call->node, OpExpr) ? psprintf("operator %s", call->name)
												 : call->name));
	}
}

static void
check_stacked(const WmRetyping *column, const WmRollupRow *rollup, AttrNumber number)
{
	List *rules = wm_column_dependents(rollup->relid, number, RewriteRelationId);
	ListCell *cell;

	foreach(cell, wm_rollups_on(rollup))
	{
		const WmRollupRow *above = lfirst(cell);

		if (list_member_oid(rules, get_rewrite_oid(above->live_view, ViewSelectRuleName, true)))
			refuse(
				column,
				psprintf("Column \"%s\" of \"%s\" would change too, and rollup \"%s\" reads it.",
						 get_attname(rollup->relid, number, false), get_rel_name(rollup->relid),
						 get_rel_name(above->relid)),
				"Take the column out of that rollup with wm_alter_rollup(), change the type, and "
				"add it again. That loses its values where retention has deleted the rows beneath.");
	}
}

/* These are the objects that make PostgreSQL refuse to retype a table's column. */
static void
check_dependents(const WmRetyping *column, const WmRollupRow *rollup, Oid relid, AttrNumber number)
{
	const Oid catalogs[] = {RewriteRelationId, ProcedureRelationId, PolicyRelationId,
							TriggerRelationId};
	Oid own = get_rewrite_oid(rollup->live_view, ViewSelectRuleName, false);
	ListCell *cell;

	for (size_t i = 0; i < lengthof(catalogs); i++)
	{
		foreach(cell, wm_column_dependents(relid, number, catalogs[i]))
		{
			if (catalogs[i] != RewriteRelationId || lfirst_oid(cell) != own)
				refuse(column,
					   psprintf("Column \"%s\" of \"%s\" would change too, and %s depends on it.",
								get_attname(relid, number, false), get_rel_name(relid),
								getObjectDescription(
									&(ObjectAddress){catalogs[i], lfirst_oid(cell)}, false)),
					   "Drop that object, change the type, and create the object again.");
		}
	}
}

static void
check_results(const WmRollupRow *rollup, const Trial *after)
{
	const List *numbers = wm_result_columns(rollup->live_view);
	const WmRetyping *column = linitial(after->columns);
	ListCell *cell;

	foreach(cell, wm_result_column_definitions(after->query))
	{
		int position = foreach_current_index(cell);
		AttrNumber number = wm_result_column(numbers, position);
		WmColumnType from = wm_column_type(rollup->relid, number);
		WmColumnType to = wm_defined_type(lfirst(cell));

		if (wm_same_type(from, to))
			continue;
		if (!wm_is_widening(from, to) &&
			!(wm_is_integer_type(from.type) && to.type == NUMERICOID && to.typmod < 0))
			wm_refuse_retyping(column, rollup->relid,
							   psprintf("Column \"%s\" of rollup \"%s\" would go from %s to %s.",
										get_attname(rollup->relid, number, false),
										get_rel_name(rollup->relid), type_sql(from), type_sql(to)));
		check_stacked(column, rollup, number);
		check_dependents(column, rollup, rollup->relid, number);
		check_dependents(column, rollup, rollup->live_view, (AttrNumber) (position + 1));
	}
}

void
wm_check_widened_rollup(const WmRollupRow *rollup, const char *text, const List *columns)
{
	const WmRetyping *first = linitial(columns);
	Trial before = {text, first->relid, NIL};
	Trial after = {text, first->relid, columns};
	const ErrorData *error;

	parse_trial(&before);
	error = wm_attempt_catching(parse_trial, &after, wm_is_not_interrupt);
	if (error != NULL)
		wm_refuse_retyping(first, rollup->relid,
						   psprintf("The query of rollup \"%s\" would fail: %s.",
									get_rel_name(rollup->relid), error->message));
	check_calls(rollup, &before, &after);
	check_results(rollup, &after);
}
