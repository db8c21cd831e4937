/*
 * Aggregates that keep their input: those with DISTINCT, ORDER BY or WITHIN GROUP.
 *
 * The state is the rows of arguments, in no order, and knows nothing of the aggregate. So merging
 * cannot fail, and calls with the same input share a state. replay.c makes a result of it.
 *
 * With DISTINCT the state is a set (distinct.h) of rows that differ in their bytes. Otherwise it is
 * every row as a string, and is saved as one string of those.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "aggregate/distinct.h"
#include "aggregate/replay.h"

typedef struct Config
{
	WmSetConfig set;
	WmValueType *types;
} Config;

typedef struct Rows
{
	char *bytes;
	Size length;
	Size capacity;
} Rows;

typedef struct SetReader
{
	const WmGroups *set;
	int next;
} SetReader;

static void
pack_row(const WmAggState *state, const NullableDatum *arguments, StringInfo out)
{
	const Config *config = state->config;

	for (int i = 0; i < state->argument_count; i++)
		wm_put_kept_value(&config->types[i], arguments[i], out);
}

static void
append(Rows *rows, const char *bytes, Size length, MemoryContext home)
{
	if (length == 0)
		return;
	if (length > rows->capacity - rows->length)
	{
		Size capacity = Max(rows->length + length, rows->capacity + rows->capacity / 2);

		rows->bytes = rows->bytes == NULL ? MemoryContextAllocHuge(home, capacity)
										  : repalloc_huge(rows->bytes, capacity);
		rows->capacity = capacity;
	}
	wm_copy_bytes(rows->bytes + rows->length, bytes, length);
	rows->length += length;
}

static void
rows_add(const WmAggState *state, void *data, const NullableDatum *arguments, MemoryContext home)
{
	StringInfo packed = &((Config *) state->config)->set.packed;
	int start;

	packed->len = 0;
	start = wm_begin_string(packed);
	pack_row(state, arguments, packed);
	wm_end_string(packed, start);
	append(data, packed->data, packed->len, home);
}

static void
rows_save(const WmAggState *state, const void *data, StringInfo out)
{
	const Rows *rows = data;

	wm_put_state_string(out, rows->bytes, (int) Min(rows->length, PG_INT32_MAX));
}

static void
rows_merge(const WmAggState *state, void *data, WmReader *in, MemoryContext home)
{
	WmReader rows = wm_get_string(in);

	if (state->config != NULL)
		append(data, rows.at, wm_remaining(&rows), home);
}

static bool
next_of_rows(void *rest, WmReader *row)
{
	if (wm_remaining(rest) == 0)
		return false;
	*row = wm_get_string(rest);
	return true;
}

static const char *
rows_finish(const WmAggregate *aggregate, void *data, NullableDatum *result, MemoryContext home)
{
	const Rows *rows = data;
	WmReader rest = wm_reader(rows->length == 0 ? "" : rows->bytes, rows->length);

	*result = wm_replay(aggregate->config, next_of_rows, &rest);
	return NULL;
}

static void
set_add(const WmAggState *state, void *data, const NullableDatum *arguments, MemoryContext home)
{
	WmSetConfig *config = state->config;

	config->packed.len = 0;
	pack_row(state, arguments, &config->packed);
	wm_set_add(config, data, config->packed.data, config->packed.len, home);
}

static bool
next_of_set(void *arg, WmReader *row)
{
	SetReader *reader = arg;
	WmKey key;

	if (reader->set == NULL || reader->next == reader->set->count)
		return false;
	key = wm_group_key(reader->set->layout, reader->set->all[reader->next++]);
	*row = wm_reader(key.data, key.length);
	return true;
}

static const char *
set_finish(const WmAggregate *aggregate, void *data, NullableDatum *result, MemoryContext home)
{
	*result = wm_replay(aggregate->config, next_of_set, &(SetReader){*(WmGroups **) data});
	return NULL;
}

const WmAggStateKind wm_kept_kind = {'k', 1, sizeof(Rows), true, rows_add, rows_save, rows_merge};
const WmAggStateKind wm_kept_set_kind = {'K',     1,           sizeof(WmGroups *), true,
										 set_add, wm_set_save, wm_set_merge};

bool
wm_keeps_input(const Aggref *call)
{
	return call->aggdistinct != NIL ? call->aggfnoid != F_COUNT_ANY : call->aggorder != NIL;
}

List *
wm_state_inputs(const Aggref *call)
{
	List *arguments = NIL;
	List *inputs = NIL;
	ListCell *cell;

	foreach(cell, call->args)
		arguments = lappend(arguments, lfirst_node(TargetEntry, cell)->expr);
	if (!wm_keeps_input(call))
		return arguments;
	foreach(cell, list_concat(arguments, call->aggdirectargs))
	{
		if (!wm_is_constant_argument(lfirst(cell)))
			inputs = lappend(inputs, lfirst(cell));
	}
	return inputs;
}

static bool
is_pseudo_type(Oid type, Oid collation, void *arg)
{
	return get_typtype(type) == TYPTYPE_PSEUDO;
}

static WmValueType
kept_type(const Aggref *call, const Node *input)
{
	Oid type = exprType(input);

	if (wm_any_part(type, InvalidOid, is_pseudo_type, NULL))
		wm_refuse_aggregate(call,
							psprintf("Its input of type %s cannot be kept.", format_type_be(type)),
							"Cast it to a named type, as in ROW(a, b)::my_type.");
	if (type_is_collatable(type) && !OidIsValid(exprCollation(input)))
		wm_refuse_aggregate(call, "The collation of its input cannot be determined.",
							"Use the COLLATE clause to set the collation explicitly.");
	return wm_value_type(type);
}

bool
wm_choose_kept(const Aggref *call, WmAggState *state, WmAggregate *aggregate)
{
	const List *inputs;
	Config *config;

	if (!wm_keeps_input(call))
		return false;
	inputs = wm_state_inputs(call);
	if (list_length(inputs) > FUNC_MAX_ARGS)
		wm_refuse_aggregate(call,
							psprintf("It would keep %d values of each event.", list_length(inputs)),
							psprintf("Use at most %d, with those of its ORDER BY.", FUNC_MAX_ARGS));

	config = palloc0(sizeof(Config));
	config->set.layout.keys = wm_key_layout(0);
	initStringInfo(&config->set.packed);
	config->types = palloc(list_length(inputs) * sizeof(WmValueType));
	for (int i = 0; i < list_length(inputs); i++)
		config->types[i] = kept_type(call, list_nth(inputs, i));

	state->kind = call->aggdistinct != NIL ? &wm_kept_set_kind : &wm_kept_kind;
	state->type = inputs == NIL ? InvalidOid : config->types[0].type;
	state->config = config;
	state->argument_count = list_length(inputs);
	aggregate->config = wm_prepare_replay(call, config->types);
	aggregate->finish = call->aggdistinct != NIL ? set_finish : rows_finish;
	aggregate->may_raise = true;
	return true;
}
