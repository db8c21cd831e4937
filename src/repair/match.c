/*
 * Reading and applying a match. See match.h.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/columns.h"
#include "catalog/joins.h"
#include "catalog/stack.h"
#include "repair/match.h"

#define EXAMPLE_HINT "Give one or more columns with their values, as in {\"customer\": \"acme\"}."

static int
find_column(const WmStream *stream, const char *name)
{
	for (int i = 0; i < stream->columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(stream->columns, i);

		if (!column->attisdropped && strcmp(NameStr(column->attname), name) == 0)
			return i;
	}
	ereport(
		ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
		errmsg("column \"%s\" of stream \"%s\" does not exist", name, get_rel_name(stream->relid)),
		errhint("Spell the column's name as it is stored, without SQL quotes."));
}

/*
 * Reads one field as jsonb_populate_record would, but without the column's type modifier: rounding
 * the value to fit would match rows that were not asked for.
 */
static Datum
read_value(Jsonb *object, const char *name, Oid type)
{
	TupleDesc columns = CreateTemplateTupleDesc(1);
	List *arguments = list_make2(makeNullConst(RECORDOID, -1, InvalidOid),
								 makeNullConst(JSONBOID, -1, InvalidOid));
	bool is_null = true;
	FmgrInfo populate;
	Datum row;

	TupleDescInitEntry(columns, 1, name, type, -1, 0);
	row = HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(columns), &(Datum){0}, &is_null));
	fmgr_info(F_JSONB_POPULATE_RECORD, &populate);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_JSONB_POPULATE_RECORD, RECORDOID, arguments,
											 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
					   &populate);
	row = FunctionCall2(&populate, row, JsonbPGetDatum(object));
	return GetAttributeByNum(DatumGetHeapTupleHeader(row), 1, &is_null);
}

static void
name_column(void *name)
{
	errcontext("value of column \"%s\" in the match", (const char *) name);
}

static void
set_value(WmMatchTerm *term, Jsonb *object, char *name, const JsonbValue *given)
{
	ErrorContextCallback context = {error_context_stack, name_column, name};

	term->equality = lookup_type_cache(term->type, TYPECACHE_EQ_OPR)->eq_opr;
	if (!OidIsValid(term->equality))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("column \"%s\" is of type %s, which has no equality", name,
					   format_type_be(term->type)),
				errhint("Match on another column."));

	/* A list of customers would be read as one strange name, and quietly match nothing. */
	if (!IsAJsonbScalar(given) && term->type != JSONBOID && !type_is_array(term->type) &&
		!type_is_rowtype(term->type))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("column \"%s\" cannot be matched with a JSON array or object", name),
				errhint("Call wm_erase() once for each value."));

	fmgr_info(get_opcode(term->equality), &term->equals);
	error_context_stack = &context;
	term->value = (NullableDatum){read_value(object, name, term->type), false};
	error_context_stack = context.previous;
}

static void
append_condition(StringInfo sql, WmMatch *match, const WmMatchTerm *term, const char *name)
{
	const char *column = quote_identifier(name);

	if (sql->len > 0)
		appendStringInfoString(sql, " AND ");

	/* IS NULL would also hold for a composite value whose fields are all NULL. */
	if (term->value.isnull)
	{
		appendStringInfo(sql, "%s IS NOT DISTINCT FROM NULL", column);
		return;
	}
	match->parameter_types[match->parameter_count] = term->type;
	match->parameters[match->parameter_count++] = term->value.value;

	/* Without the cast, no operator is found for a domain over an enum. */
	column = psprintf("%s::%s", column,
					  format_type_extended(term->type, -1,
										   FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
	generate_operator_clause(sql, column, term->type, term->equality,
							 psprintf("$%d", match->parameter_count), term->type);
}

WmMatch *
wm_parse_match(const WmStream *stream, Jsonb *object)
{
	WmMatch *match = palloc0(sizeof(WmMatch));
	int natts = stream->columns->natts;
	StringInfo sql = makeStringInfo();
	JsonbIterator *fields = JsonbIteratorInit(&object->root);
	JsonbValue field;

	if (!JB_ROOT_IS_OBJECT(object))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the match is not a JSON object"), errhint(EXAMPLE_HINT));
	if (JB_ROOT_COUNT(object) == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the match names no column"), errhint(EXAMPLE_HINT));

	match->terms = palloc(natts * sizeof(WmMatchTerm));
	match->parameter_types = palloc(natts * sizeof(Oid));
	match->parameters = palloc(natts * sizeof(Datum));
	(void) JsonbIteratorNext(&fields, &field, true);
	while (JsonbIteratorNext(&fields, &field, true) == WJB_KEY)
	{
		char *name = pnstrdup(field.val.string.val, field.val.string.len);
		int number = find_column(stream, name);
		Form_pg_attribute column = TupleDescAttr(stream->columns, number);
		WmMatchTerm *term = &match->terms[match->count++];

		*term =
			(WmMatchTerm){number, getBaseType(column->atttypid), column->attcollation, {0, true}};
		(void) JsonbIteratorNext(&fields, &field, true);
		if (field.type != jbvNull)
			set_value(term, object, name, &field);
		append_condition(sql, match, term, name);
	}
	match->condition = sql->data;
	return match;
}

static const Node *
without_lossless_casts(const Node *node)
{
	for (;;)
	{
		Oid function = IsA(node, FuncExpr) ? ((const FuncExpr *) node)->funcid : InvalidOid;

		if (IsA(node, RelabelType))
			node = (const Node *) ((const RelabelType *) node)->arg;
		else if (function == F_INT4_INT2 || function == F_INT8_INT2 || function == F_INT8_INT4)
			node = linitial(((const FuncExpr *) node)->args);
		else
			return node;
	}
}

static bool
is_equality_of(const WmMatchTerm *term, const OpExpr *equality)
{
	Oid left;
	Oid right;

	op_input_types(equality->opno, &left, &right);
	if (wm_is_integer_type(term->type))
		return equality->opno < FirstGenbkiObjectId && wm_is_integer_type(left) &&
			   wm_is_integer_type(right);
	return equality->opno == lookup_type_cache(term->type, TYPECACHE_EQ_OPR)->eq_opr &&
		   wm_same_equality(equality->inputcollid, term->collation);
}

/*
 * Whether an input equals the term's column in every event that is counted. A joined column does if
 * an inner join equates the two, and USING may mean either of them.
 */
static bool
equals_column(const WmMatchTerm *term, const WmPlan *plan, WmInput input)
{
	const Var *column;
	ListCell *cell;

	if (input.expression < 0)
		return input.column == term->column;
	column =
		(const Var *) without_lossless_casts(list_nth(plan->event_expressions, input.expression));
	if (!IsA(column, Var))
		return false;
	if (column->varno != INNER_VAR)
		return column->varattno - 1 == term->column;
	for (int i = 0; i < plan->joins->count; i++)
	{
		foreach(cell, plan->joins->all[i].is_left ? NIL : plan->joins->all[i].probes)
		{
			const WmProbe *probe = lfirst(cell);

			if (probe->column == column->varattno - 1 && is_equality_of(term, probe->equality) &&
				equals_column(term, plan, probe->input))
				return true;
		}
	}
	return false;
}

/*
 * A key may be the column under another type or collation, as in "customer::citext". That will do
 * only if none of its groups can hold both values that match and values that do not.
 */
static int
plain_key(const WmMatchTerm *term, const WmPlan *plan)
{
	for (int i = 0; i < plan->layout.keys.count; i++)
	{
		const WmKeyColumn *key = &plan->layout.keys.columns[i];

		if (equals_column(term, plan, plan->keys[i]) &&
			(key->bytewise || (key->type.type == term->type && key->collation == term->collation)))
			return i;
	}
	return -1;
}

static int
matching_key(const WmMatchTerm *term, const WmStream *stream, const WmRollup *rollup)
{
	const WmRollup *beneath;
	int key;

	if (!wm_is_stacked(rollup))
		return plain_key(term, &rollup->plan);
	beneath = wm_stream_rollup(stream, rollup->beneath_id);
	key = matching_key(term, stream, beneath);
	for (int i = 0; key >= 0 && i < rollup->plan.layout.keys.count; i++)
	{
		if (wm_key_beneath(rollup, beneath, i) == key)
			return i;
	}
	return -1;
}

int *
wm_match_keys(const WmMatch *match, const WmStream *stream, const WmRollup *rollup)
{
	int *positions = palloc(match->count * sizeof(int));

	for (int i = 0; i < match->count; i++)
	{
		positions[i] = matching_key(&match->terms[i], stream, rollup);
		if (positions[i] < 0)
			return NULL;
	}
	return positions;
}

bool
wm_term_matches(WmMatchTerm *term, NullableDatum value)
{
	if (value.isnull || term->value.isnull)
		return value.isnull && term->value.isnull;
	return DatumGetBool(
		FunctionCall2Coll(&term->equals, term->collation, value.value, term->value.value));
}

static int64
integer_of(Datum value, Oid type)
{
	return type == INT8OID   ? DatumGetInt64(value)
		   : type == INT4OID ? DatumGetInt32(value)
							 : DatumGetInt16(value);
}

bool
wm_term_matches_key(WmMatchTerm *term, const WmKeyColumn *key, NullableDatum value)
{
	if (value.isnull || term->value.isnull || !wm_is_integer_type(term->type) ||
		!wm_is_integer_type(key->type.type))
		return wm_term_matches(term, value);
	return integer_of(value.value, key->type.type) == integer_of(term->value.value, term->type);
}

bool
wm_key_matches(const WmMatch *match, const int *positions, const WmKeyLayout *layout, WmKey key)
{
	Datum values[WM_MAX_KEYS];
	bool nulls[WM_MAX_KEYS];

	wm_key_unpack(layout, key, values, nulls);
	for (int i = 0; i < match->count; i++)
	{
		if (!wm_term_matches_key(&match->terms[i], &layout->columns[positions[i]],
								 (NullableDatum){values[positions[i]], nulls[positions[i]]}))
			return false;
	}
	return true;
}
