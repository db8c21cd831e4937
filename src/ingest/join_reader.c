/*
 * Reading one joined table. See join_reader.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"

#include "base/receiver.h"
#include "ingest/join_reader.h"
#include "ingest/secret.h"

typedef struct Receiver
{
	DestReceiver receiver;
	const WmJoinReader *reader;
	WmJoinRead read;
} Receiver;

static void
free_plan(void *arg)
{
	const WmJoinReader *reader = arg;

	if (reader->plan != NULL)
		SPI_freeplan(reader->plan);
}

WmJoinReader *
wm_join_reader(const WmJoins *joins, const WmJoin *join)
{
	int count = list_length(join->probes);
	WmJoinReader *reader = palloc(sizeof(WmJoinReader));

	*reader = (WmJoinReader){joins, join, palloc(count * sizeof(Oid)), makeParamList(count),
							 .at_end = {free_plan, reader}};
	for (int i = 0; i < count; i++)
	{
		reader->types[i] = exprType(((WmProbe *) list_nth(join->probes, i))->value);
		reader->values->params[i] =
			(ParamExternData){.pflags = PARAM_FLAG_CONST, .ptype = reader->types[i]};
	}
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &reader->at_end);
	return reader;
}

static const char *
column_sql(const WmJoins *joins, const WmJoin *join, int position)
{
	return quote_identifier(
		get_attname(join->table, list_nth_node(Var, joins->columns, position)->varattno, false));
}

static StringInfo
select_all_sql(const WmJoins *joins, const WmJoin *join)
{
	StringInfo sql = makeStringInfo();

	for (int i = 0; i < join->column_count; i++)
		appendStringInfo(sql, "%s%s", i == 0 ? "SELECT " : ", ",
						 column_sql(joins, join, join->first_column + i));
	appendStringInfo(sql, " FROM %s%s", join->has_only ? "ONLY " : "",
					 wm_qualified_name(join->table));
	return sql;
}

/* Where it makes no difference the column's own collation is used, which its index will have. */
static void
append_equality(StringInfo sql, const WmJoins *joins, const WmJoin *join, const WmProbe *probe,
				int number)
{
	const Var *own = list_nth(joins->columns, probe->column);
	Oid collation = probe->equality->inputcollid;
	const char *sides[] = {column_sql(joins, join, probe->column), psprintf("$%d", number)};
	Oid types[] = {own->vartype, exprType(probe->value)};
	int left = probe->column_is_left ? 0 : 1;

	if (OidIsValid(collation) && OidIsValid(own->varcollid))
		sides[0] =
			psprintf("(%s COLLATE %s)", sides[0],
					 generate_collation_name(
						 wm_same_equality(collation, own->varcollid) ? own->varcollid : collation));
	generate_operator_clause(sql, sides[left], types[left], probe->equality->opno, sides[1 - left],
							 types[1 - left]);
}

/* The plan cache would parse the old text again, and names in it may have changed. */
static SPIPlanPtr
plan_of(WmJoinReader *reader)
{
	const WmJoins *joins = reader->joins;
	StringInfo sql;
	SPIPlanPtr plan = reader->plan;
	ListCell *cell;

	if (plan != NULL && SPI_plan_is_valid(plan))
		return plan;
	reader->plan = NULL;
	if (plan != NULL)
		SPI_freeplan(plan);

	sql = select_all_sql(joins, reader->join);
	foreach(cell, reader->join->probes)
	{
		appendStringInfoString(sql, foreach_current_index(cell) == 0 ? " WHERE " : " AND ");
		append_equality(sql, joins, reader->join, lfirst(cell), foreach_current_index(cell) + 1);
	}
	plan = SPI_prepare_cursor(sql->data, list_length(reader->join->probes), reader->types,
							  CURSOR_OPT_GENERIC_PLAN);
	if (plan == NULL || SPI_keepplan(plan) != 0)
		elog(ERROR, "could not prepare \"%s\"", sql->data);
	return reader->plan = plan;
}

static void
name_rollup(void *joins)
{
	errcontext("lookup for rollup \"%s\", with the rights of its owner",
			   get_rel_name(((const WmJoins *) joins)->result));
}

static bool
receive_row(TupleTableSlot *row, DestReceiver *self)
{
	const WmJoinRead *read = &((Receiver *) self)->read;

	slot_getallattrs(row);
	return read->visit(row, read->arg);
}

/* The live view keeps these types from changing, but the query finds its table by name. */
static void
check_columns(DestReceiver *self, int operation, TupleDesc given)
{
	const WmJoinReader *reader = ((Receiver *) self)->reader;
	const WmJoin *join = reader->join;

	for (int i = 0; i < join->column_count; i++)
	{
		if (TupleDescAttr(given, i)->atttypid !=
			list_nth_node(Var, reader->joins->columns, join->first_column + i)->vartype)
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("the columns of \"%s\" changed during the statement",
						   get_rel_name(join->table)));
	}
}

void
wm_read_joined_rows(WmJoinReader *reader, WmJoinRead read)
{
	const WmJoins *joins = reader->joins;
	Receiver receiver = {wm_checked_receiver(receive_row, check_columns), reader, read};
	SPIExecuteOptions options = {.params = read.whole_table ? NULL : reader->values,
								 .read_only = true,
								 .dest = &receiver.receiver};
	ErrorContextCallback context = {error_context_stack, name_rollup, unconstify(WmJoins *, joins)};
	WmSavedRole saved;
	int status;

	wm_lock_joined_tables(joins);
	if (read.fixed != NULL && read.is_first)
		wm_check_not_rewritten(reader->join, read.fixed);
	error_context_stack = &context;
	saved = wm_enter_join_owner(joins);
	PushCopiedSnapshot(read.fixed != NULL ? read.fixed : GetTransactionSnapshot());

	/* The statement itself may have written the row, in a WITH query. */
	if (read.fixed == NULL)
		GetActiveSnapshot()->curcid = GetCurrentCommandId(false) + 1;
	SPI_connect();
	status = SPI_execute_plan_extended(
		read.whole_table ? SPI_prepare(select_all_sql(joins, reader->join)->data, 0, NULL)
						 : plan_of(reader),
		&options);
	if (status < 0)
		elog(ERROR, "could not look up a joined row: %s", SPI_result_code_string(status));
	SPI_finish();
	PopActiveSnapshot();
	wm_leave_role(saved);
	error_context_stack = context.previous;
}
