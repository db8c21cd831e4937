/*
 * The result table's policies, for stored and unpublished rows. See policies.h.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/query.h"
#include "compat.h"
#include "live/policies.h"

typedef struct Mapping
{
	Relation result;
	const List *numbers; /* for wm_result_column */
	List *columns;
} Mapping;

Query *
wm_stored_rows_query(Oid result, const List *numbers, int width, Oid caller)
{
	ParseState *parser = make_parsestate(NULL);
	Relation table = table_open(result, AccessShareLock);
	Query *query = makeNode(Query);
	Bitmapset *selected = NULL;

	addNSItemToQuery(
		parser, addRangeTableEntryForRelation(parser, table, AccessShareLock, NULL, false, true),
		true, false, false);
	table_close(table, NoLock);
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(parser->p_joinlist, NULL);
	wm_take_range_table(query, parser);
	query = linitial_node(Query, QueryRewrite(query));

	/* Only now, since the rewriter would have taken this role's policies too. */
	for (int i = 0; i < width; i++)
		selected = bms_add_member(selected, wm_result_column(numbers, i) -
												FirstLowInvalidHeapAttributeNumber);
	wm_first_table_rights(query)->checkAsUser = caller;
	wm_first_table_rights(query)->selectedCols = selected;
	return query;
}

static Node *map_variable(Var *variable, replace_rte_variables_context *context);

static Node *
map_columns(Node *expression, const Mapping *mapping)
{
	bool has_subqueries = true;

	return replace_rte_variables(expression, 1, 0, map_variable, (void *) mapping, &has_subqueries);
}

/* A default or a trigger decides other columns only when a flush writes the row. */
static Node *
column_value(const Mapping *mapping, int number)
{
	Relation result = mapping->result;

	if (number == TableOidAttributeNumber)
		return (Node *) makeConst(OIDOID, -1, InvalidOid, sizeof(Oid),
								  ObjectIdGetDatum(RelationGetRelid(result)), false, true);
	for (int i = 0; i < list_length(mapping->columns); i++)
	{
		if (wm_result_column(mapping->numbers, i) == number)
			return copyObject(list_nth(mapping->columns, i));
	}
	if (number > 0 && TupleDescAttr(RelationGetDescr(result), number - 1)->attgenerated != '\0')
		return map_columns(build_column_default(result, number), mapping);
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("the row security of \"%s\" cannot be applied to its live view",
				   RelationGetRelationName(result)),
			errdetail("A policy reads column \"%s\", which a row has only once it is published.",
					  get_attname(RelationGetRelid(result), (AttrNumber) number, false)),
			errhint("Write the policy with the live view's columns, or read the result table."));
}

/* Every result table has revision and flush_id, so they are NULL here and no reason to refuse. */
static Node *
whole_row(const Mapping *mapping)
{
	TupleDesc columns = RelationGetDescr(mapping->result);
	int width = list_length(mapping->columns);
	RowExpr *row = makeNode(RowExpr);

	row->row_typeid = mapping->result->rd_rel->reltype;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->location = -1;
	for (int i = 0; i < columns->natts; i++)
	{
		bool is_null = i + 1 == wm_result_column(mapping->numbers, width) ||
					   i + 1 == wm_result_column(mapping->numbers, width + 1) ||
					   TupleDescAttr(columns, i)->attisdropped;

		row->args = lappend(row->args, is_null ? (Node *) makeNullConst(INT8OID, -1, InvalidOid)
											   : column_value(mapping, i + 1));
	}
	return (Node *) row;
}

static Node *
map_variable(Var *variable, replace_rte_variables_context *context)
{
	const Mapping *mapping = context->callback_arg;
	Node *value =
		variable->varattno == 0 ? whole_row(mapping) : column_value(mapping, variable->varattno);

	IncrementVarSublevelsUp(value, (int) variable->varlevelsup, 0);
	return value;
}

List *
wm_policies_over(const Query *stored, const List *numbers, List *columns)
{
	const RangeTblEntry *table = linitial(stored->rtable);
	Mapping mapping = {table_open(table->relid, NoLock), numbers, columns};
	List *policies = (List *) map_columns((Node *) table->securityQuals, &mapping);

	table_close(mapping.result, NoLock);
	return policies;
}
