/*
 * Running an aggregate over its kept input. See replay.h.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "aggregate/calls.h"
#include "aggregate/key.h"
#include "aggregate/replay.h"
#include "aggregate/sketch.h"

/* Where an argument's value comes from. */
typedef struct Source
{
	int column; /* of a kept row; -1 for a constant */
	NullableDatum constant;
} Source;

struct WmReplay
{
	WmAggState state; /* a generic one, which is only added to */
	WmAggregate aggregate;
	WmValueType result;
	bool makes_json;

	int width;
	const WmValueType *types;
	Source *arguments; /* with those that are only sorted by */
	int direct_count;
	Source *direct;

	/* A sorted row is a kept row, and then its bytes if they can break a tie. */
	TupleDesc columns; /* NULL if the aggregate's own sorting is enough */
	int key_count;
	int distinct_count; /* the first keys, by which a row is a repeat; -1 without DISTINCT */
	AttrNumber *keys;
	Oid *operators;
	Oid *collations;
	bool *nulls_first;
};

typedef struct Run
{
	const WmReplay *replay;
	MemoryContext home;
	MemoryContext scratch; /* reset for each row */
	void *data;
	bool has_rows;
} Run;

bool
wm_is_constant_argument(const Expr *argument)
{
	return !contain_var_clause((Node *) argument) &&
		   !contain_mutable_functions((Node *) expression_planner(unconstify(Expr *, argument)));
}

Aggref *
wm_order_ties(const Aggref *call)
{
	Aggref *ordered = copyObjectImpl(call);
	ListCell *cell;

	foreach(cell, ordered->args)
	{
		TargetEntry *argument = lfirst(cell);
		Oid type = exprType((Node *) argument->expr);
		const TypeCacheEntry *entry;
		SortGroupClause *clause;

		if (argument->ressortgroupref != 0 || wm_is_constant_argument(argument->expr))
			continue;
		entry = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_EQ_OPR);
		if (!OidIsValid(entry->lt_opr))
			continue;
		clause = makeNode(SortGroupClause);
		clause->tleSortGroupRef = assignSortGroupRef(argument, ordered->args);
		clause->sortop = entry->lt_opr;
		clause->eqop = entry->eq_opr;
		ordered->aggorder = lappend(ordered->aggorder, clause);
	}
	return ordered;
}

static Source
source_of(Expr *argument, int *width)
{
	Node *node = (Node *) argument;
	const Const *constant;

	if (!wm_is_constant_argument(argument))
		return (Source){(*width)++};
	constant = (Const *) evaluate_expr(expression_planner(argument), exprType(node),
									   exprTypmod(node), exprCollation(node));
	return (Source){-1, {constant->constvalue, constant->constisnull}};
}

static void
add_key(WmReplay *replay, int column, Oid operator, Oid collation, bool nulls_first)
{
	int at = replay->key_count++;

	replay->keys[at] = (AttrNumber) (column + 1);
	replay->operators[at] = operator;
	replay->collations[at] = collation;
	replay->nulls_first[at] = nulls_first;
}

/* PostgreSQL begins the clauses of DISTINCT with those of ORDER BY. */
static List *
sort_clauses(const Aggref *call)
{
	return call->aggdistinct != NIL ? call->aggdistinct : call->aggorder;
}

/* Whether rows that are level in every key may still give the aggregate different arguments. */
static bool
ties_can_differ(const WmReplay *replay, const Aggref *call)
{
	WmKeyLayout keys = wm_key_layout(replay->state.argument_count);

	for (int i = 0; i < replay->state.argument_count; i++)
	{
		const TargetEntry *argument = list_nth(call->args, i);
		Oid type = exprType((Node *) argument->expr);

		if (replay->arguments[i].column < 0)
			continue;
		if (argument->ressortgroupref == 0 ||
			get_sortgroupref_clause(argument->ressortgroupref, sort_clauses(call))->eqop !=
				lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr ||
			!wm_key_add_column(&keys, type, exprCollation((Node *) argument->expr)))
			return true;
	}
	return !keys.bytewise;
}

static void
plan_sort(WmReplay *replay, const Aggref *call)
{
	const List *clauses = sort_clauses(call);
	int most = list_length(clauses) + 1;
	List *columns = wm_state_inputs(call);
	ListCell *cell;

	replay->keys = palloc(most * sizeof(AttrNumber));
	replay->operators = palloc(most * sizeof(Oid));
	replay->collations = palloc(most * sizeof(Oid));
	replay->nulls_first = palloc(most * sizeof(bool));
	foreach(cell, clauses)
	{
		SortGroupClause *clause = lfirst(cell);
		const TargetEntry *argument = get_sortgroupclause_tle(clause, call->args);
		int column = replay->arguments[argument->resno - 1].column;
		Oid collation = exprCollation((Node *) argument->expr);

		if (column >= 0)
			add_key(replay, column, clause->sortop, collation, clause->nulls_first);
	}
	replay->distinct_count = call->aggdistinct != NIL ? replay->key_count : -1;
	if (replay->key_count == 0 || ties_can_differ(replay, call))
	{
		add_key(replay, replay->width, lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR)->lt_opr,
				InvalidOid, false);
		columns = lappend(columns, makeNullConst(BYTEAOID, -1, InvalidOid));
	}
	replay->columns = ExecTypeFromExprList(columns);
}

/* JSON has one form for dates and timestamps, but shows a timestamptz in the session's zone. */
static bool
has_changing_json(Oid type, Oid collation, void *arg)
{
	Oid function;
	bool is_varlena;

	if (type == DATEOID || type == TIMESTAMPOID || type_is_enum(type) || type_is_rowtype(type) ||
		OidIsValid(get_element_type(type)))
		return false;
	if (type < FirstGenbkiObjectId ||
		find_coercion_pathway(JSONOID, type, COERCION_EXPLICIT, &function) != COERCION_PATH_FUNC)
		getTypeOutputInfo(type, &function, &is_varlena);
	*(Oid *) arg = type;
	return func_volatile(function) != PROVOLATILE_IMMUTABLE;
}

/* PostgreSQL's JSON aggregates are only stable, on account of some types. */
static void
check_immutable(const Aggref *call, bool makes_json)
{
	ListCell *cell;
	Oid found;

	if (!makes_json && func_volatile(call->aggfnoid) != PROVOLATILE_IMMUTABLE)
		wm_refuse_aggregate(call, "It is not immutable.", "Use another aggregate.");
	foreach(cell, makes_json ? call->aggargtypes : NIL)
	{
		if (wm_any_part(lfirst_oid(cell), InvalidOid, has_changing_json, &found))
			wm_refuse_aggregate(call,
								psprintf("The JSON of type %s depends on the session's settings.",
										 format_type_be(found)),
								"Use array_agg, and to_jsonb() when reading the results.");
	}
}

/* A constant that is no fraction would have every result withheld. */
static void
check_fractions(const Aggref *call, Source source)
{
	NullableDatum fraction = source.constant;
	ArrayIterator fractions;

	if (source.column >= 0 || fraction.isnull)
		return;
	if (linitial_oid(call->aggargtypes) == FLOAT8OID)
	{
		wm_sketch_check_fraction(DatumGetFloat8(fraction.value));
		return;
	}
	fractions = array_create_iterator(DatumGetArrayTypeP(fraction.value), 0, NULL);
	while (array_iterate(fractions, &fraction.value, &fraction.isnull))
	{
		if (!fraction.isnull)
			wm_sketch_check_fraction(DatumGetFloat8(fraction.value));
	}
}

WmReplay *
wm_prepare_replay(const Aggref *call, const WmValueType *types)
{
	WmReplay *replay = palloc0(sizeof(WmReplay));
	bool built_in = call->aggfnoid < FirstGenbkiObjectId;
	bool sorts_itself = built_in && AGGKIND_IS_ORDERED_SET(call->aggkind);
	ListCell *cell;

	replay->types = types;
	replay->result = wm_value_type(call->aggtype);
	replay->makes_json = built_in && strncmp(get_func_name(call->aggfnoid), "json", 4) == 0;
	check_immutable(call, replay->makes_json);
	wm_check_own_call(call);

	replay->direct_count = list_length(call->aggdirectargs);
	replay->state.argument_count = list_length(call->aggargtypes) - replay->direct_count;
	replay->aggregate.state = &replay->state;
	wm_use_calls(wm_prepare_calls(call), &replay->state, &replay->aggregate);

	replay->arguments = palloc(list_length(call->args) * sizeof(Source));
	foreach(cell, call->args)
		replay->arguments[foreach_current_index(cell)] =
			source_of(lfirst_node(TargetEntry, cell)->expr, &replay->width);
	replay->direct = palloc(replay->direct_count * sizeof(Source));
	foreach(cell, call->aggdirectargs)
	{
		Source source = source_of(lfirst(cell), &replay->width);

		if (built_in && call->aggkind == AGGKIND_ORDERED_SET)
			check_fractions(call, source);
		else if (source.column >= 0) /* it would be unknown where a FILTER leaves no row */
			wm_refuse_aggregate(call, "Its direct arguments are not constants.", "Use constants.");
		replay->direct[foreach_current_index(cell)] = source;
	}

	for (int i = 0; i < replay->width; i++)
		sorts_itself &= types[i].by_value;
	if (!sorts_itself)
		plan_sort(replay, wm_order_ties(call));
	return replay;
}

static inline NullableDatum
value_from(Source source, const Datum *values, const bool *nulls)
{
	return source.column < 0 ? source.constant
							 : (NullableDatum){values[source.column], nulls[source.column]};
}

static void
load_row(const WmReplay *replay, WmReader row, Datum *values, bool *nulls)
{
	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < replay->width; i++)
	{
		nulls[i] = wm_get_uint(&row) == 0;
		values[i] = nulls[i] ? (Datum) 0 : wm_value_load(&replay->types[i], &row);
	}
	if (wm_remaining(&row) != 0)
		wm_damaged("a kept row with more values than its aggregate takes");
}

/* A direct argument that is no constant is made of the group's keys, so any row can supply it. */
static void
set_direct_arguments(const Run *run, const Datum *values, const bool *nulls)
{
	const WmReplay *replay = run->replay;
	FunctionCallInfo final = ((WmCalls *) replay->state.config)->final;

	for (int i = 0; final != NULL && i < replay->direct_count; i++)
	{
		int column = replay->direct[i].column;
		NullableDatum value = column < 0 ? replay->direct[i].constant : (NullableDatum){0, true};

		if (column >= 0 && values != NULL && !nulls[column])
			value =
				(NullableDatum){wm_value_copy(&replay->types[column], values[column], run->home)};
		final->args[1 + i] = value;
	}
}

static void
feed(Run *run, const Datum *values, const bool *nulls)
{
	const WmReplay *replay = run->replay;
	NullableDatum arguments[FUNC_MAX_ARGS];

	if (!run->has_rows)
		set_direct_arguments(run, values, nulls);
	run->has_rows = true;
	for (int i = 0; i < replay->state.argument_count; i++)
		arguments[i] = value_from(replay->arguments[i], values, nulls);
	replay->state.kind->add(&replay->state, run->data, arguments, run->home);
}

static void
feed_as_kept(Run *run, WmNextRow next, void *arg)
{
	Datum values[FUNC_MAX_ARGS];
	bool nulls[FUNC_MAX_ARGS];
	WmReader row;

	MemoryContextSwitchTo(run->scratch);
	for (; next(arg, &row); MemoryContextReset(run->scratch))
	{
		load_row(run->replay, row, values, nulls);
		feed(run, values, nulls);
	}
	MemoryContextSwitchTo(run->home);
}

static Tuplesortstate *
sort_rows(const Run *run, WmNextRow next, void *arg)
{
	const WmReplay *replay = run->replay;
	Tuplesortstate *sort = tuplesort_begin_heap(
		replay->columns, replay->key_count, replay->keys, replay->operators, replay->collations,
		replay->nulls_first, work_mem, NULL, TUPLESORT_NONE);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(replay->columns, &TTSOpsVirtual);
	WmReader row;

	MemoryContextSwitchTo(run->scratch);
	for (; next(arg, &row); MemoryContextReset(run->scratch))
	{
		ExecClearTuple(slot);
		load_row(replay, row, slot->tts_values, slot->tts_isnull);
		if (replay->columns->natts > replay->width)
		{
			slot->tts_values[replay->width] =
				PointerGetDatum(cstring_to_text_with_len(row.at, (int) wm_remaining(&row)));
			slot->tts_isnull[replay->width] = false;
		}
		tuplesort_puttupleslot(sort, ExecStoreVirtualTuple(slot));
	}
	MemoryContextSwitchTo(run->home);
	tuplesort_performsort(sort);
	return sort;
}

static SortSupport
distinct_order(const WmReplay *replay)
{
	SortSupport order = palloc0(Max(replay->distinct_count, 0) * sizeof(SortSupportData));

	for (int i = 0; i < replay->distinct_count; i++)
	{
		order[i].ssup_cxt = CurrentMemoryContext;
		order[i].ssup_collation = replay->collations[i];
		order[i].ssup_attno = replay->keys[i];
		PrepareSortSupportFromOrderingOp(replay->operators[i], &order[i]);
	}
	return order;
}

static bool
is_repeat(SortSupport order, int count, const TupleTableSlot *a, const TupleTableSlot *b)
{
	for (int i = 0; i < count; i++)
	{
		int at = order[i].ssup_attno - 1;

		if (ApplySortComparator(a->tts_values[at], a->tts_isnull[at], b->tts_values[at],
								b->tts_isnull[at], &order[i]) != 0)
			return false;
	}
	return true;
}

static void
feed_in_order(Run *run, WmNextRow next, void *arg)
{
	const WmReplay *replay = run->replay;
	Tuplesortstate *sort = sort_rows(run, next, arg);
	TupleTableSlot *row = MakeSingleTupleTableSlot(replay->columns, &TTSOpsMinimalTuple);
	TupleTableSlot *previous = MakeSingleTupleTableSlot(replay->columns, &TTSOpsMinimalTuple);
	SortSupport order = distinct_order(replay);
	bool distinct = replay->distinct_count >= 0;

	while (tuplesort_gettupleslot(sort, true, distinct, row, NULL))
	{
		TupleTableSlot *spare = previous;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(row);
		MemoryContextSwitchTo(run->scratch);
		if (!distinct || !run->has_rows || !is_repeat(order, replay->distinct_count, previous, row))
			feed(run, row->tts_values, row->tts_isnull);
		MemoryContextSwitchTo(run->home);
		MemoryContextReset(run->scratch);
		previous = row;
		row = spare;
	}
	tuplesort_end(sort);
}

NullableDatum
wm_replay(const WmReplay *replay, WmNextRow next, void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	Run run = {replay, AllocSetContextCreate(caller, "watermark replay", ALLOCSET_DEFAULT_SIZES)};
	ExprContext *context = ((WmCalls *) replay->state.config)->caller->curaggcontext;
	int level = replay->makes_json ? wm_use_portable_text() : 0;
	NullableDatum result = {0, true};

	run.scratch = AllocSetContextCreate(run.home, "watermark kept row", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(run.home);
	run.data = palloc0(replay->state.kind->size);

	/* An error may have left callbacks of the last run, whose memory and files are gone. */
	context->ecxt_callbacks = NULL;
	context->ecxt_per_query_memory = run.home;
	set_direct_arguments(&run, NULL, NULL);
	if (replay->columns == NULL)
		feed_as_kept(&run, next, arg);
	else
		feed_in_order(&run, next, arg);
	(void) replay->aggregate.finish(&replay->aggregate, run.data, &result, run.home);
	if (!result.isnull)
		result.value = wm_value_copy(&replay->result, result.value, caller);

	/* This runs the callbacks, by which an ordered-set aggregate closes its sort's files. */
	context->ecxt_per_tuple_memory = run.scratch;
	ReScanExprContext(context);
	if (replay->makes_json)
		AtEOXact_GUC(true, level);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(run.home);
	return result;
}
