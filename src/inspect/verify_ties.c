/*
 * Plain SQL leaves the order of ties open, and a rollup does not (aggregate/replay.h). So wm_verify
 * spells that order out in the ORDER BY of each aggregate. See verify.h.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "parser/parse_clause.h"
#include "parser/parse_func.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "aggregate/replay.h"
#include "inspect/verify.h"

static void
order_by_bytes(Aggref *call, Expr *argument)
{
	Oid function =
		LookupFuncName(list_make2(makeString("wm_catalog"), makeString("verify_stored_form")), 1,
					   (Oid[]){ANYELEMENTOID}, false);
	TargetEntry *bytes =
		makeTargetEntry((Expr *) makeFuncExpr(function, BYTEAOID, list_make1(argument), InvalidOid,
											  InvalidOid, COERCE_EXPLICIT_CALL),
						(AttrNumber) (list_length(call->args) + 1), NULL, true);
	SortGroupClause *clause = makeNode(SortGroupClause);

	call->args = lappend(call->args, bytes);
	clause->tleSortGroupRef = assignSortGroupRef(bytes, call->args);
	clause->sortop = lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR)->lt_opr;
	call->aggorder = lappend(call->aggorder, clause);
}

/* DISTINCT and WITHIN GROUP take no further keys. Their ties are between equal arguments. */
List *
wm_without_ties(const List *calls)
{
	List *ordered = list_copy(calls);
	ListCell *cell;

	foreach(cell, ordered)
	{
		Aggref *call = lfirst(cell);

		if (call->aggorder == NIL || call->aggdistinct != NIL || call->aggkind != AGGKIND_NORMAL)
			continue;
		lfirst(cell) = call = wm_order_ties(call);
		for (int i = 0; i < list_length(call->aggargtypes); i++)
		{
			Expr *argument = list_nth_node(TargetEntry, call->args, i)->expr;

			if (!wm_is_constant_argument(argument))
				order_by_bytes(call, argument);
		}
	}
	return ordered;
}

PG_FUNCTION_INFO_V1(wm_sql_verify_stored_form);
Datum
wm_sql_verify_stored_form(PG_FUNCTION_ARGS)
{
	FmgrInfo *function = fcinfo->flinfo;
	StringInfo out = makeStringInfo();

	if (function->fn_extra == NULL)
	{
		WmValueType type = wm_value_type(get_fn_expr_argtype(function, 0));

		if (get_typtype(type.type) == TYPTYPE_PSEUDO)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a value of type %s has no stored form", format_type_be(type.type)),
					errhint("Cast it to a named type."));
		function->fn_extra =
			memcpy(MemoryContextAlloc(function->fn_mcxt, sizeof(type)), &type, sizeof(type));
	}
	wm_put_kept_value(function->fn_extra, fcinfo->args[0], out);
	PG_RETURN_BYTEA_P(cstring_to_text_with_len(out->data, out->len));
}
