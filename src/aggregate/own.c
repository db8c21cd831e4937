/*
 * Recognizing the extension's own aggregates in a query, and checking their arguments.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "aggregate/aggregate.h"
#include "aggregate/key.h"
#include "aggregate/ranking.h"
#include "aggregate/sketch.h"

static bool
is_own_function(Oid function, const char *name)
{
	Oid extension;

	if (strcmp(get_func_name(function), name) != 0)
		return false;

	/* The planner asks in every database, with or without the extension. */
	extension = getExtensionOfObject(ProcedureRelationId, function);
	return OidIsValid(extension) && extension == get_extension_oid("watermark", true);
}

bool
wm_is_own_aggregate(const Aggref *call, const char *name)
{
	return is_own_function(call->aggfnoid, name);
}

static bool
check_fractions(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, FuncExpr) && is_own_function(((FuncExpr *) node)->funcid, "wm_sketch_percentile"))
	{
		const Const *fraction = lsecond(((FuncExpr *) node)->args);

		if (IsA(fraction, Const) && !fraction->constisnull)
			wm_sketch_check_fraction(DatumGetFloat8(fraction->constvalue));
	}
	return expression_tree_walker(node, check_fractions, context);
}

void
wm_check_own_functions(Node *planned)
{
	(void) check_fractions(planned, NULL);
}

void
wm_check_n(const char *aggregate, int n, int earlier, int most)
{
	if (n < 1 || n > most)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s cannot give %d values", aggregate, n),
				errhint("Give an n from 1 to %d.", most));
	if (earlier != 0 && n != earlier)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("n of %s is both %d and %d in one group", aggregate, earlier, n),
				errhint("Use a constant n."));
}

void
wm_check_top_types(Oid value, Oid by)
{
	if (get_typtype(value) == TYPTYPE_PSEUDO || get_typtype(by) == TYPTYPE_PSEUDO)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("wm_top cannot keep a value of type %s",
					   format_type_be(get_typtype(value) == TYPTYPE_PSEUDO ? value : by)),
				errhint("Cast the value to a named type."));
	if (!OidIsValid(lookup_type_cache(getBaseType(by), TYPECACHE_CMP_PROC)->cmp_proc))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("wm_top cannot rank by a value of type %s", format_type_be(by)),
				errhint("Cast it to a type that can be sorted."));
}

void
wm_check_hitters_type(Oid value, Oid collation)
{
	WmKeyLayout keys = wm_key_layout(1);

	if (get_typtype(value) == TYPTYPE_PSEUDO || !wm_key_add_column(&keys, value, collation))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("wm_heavy_hitters cannot count values of type %s", format_type_be(value)),
				errhint("Cast them to text or to a composite type."));
}

static Datum
constant_argument(const Aggref *call, int position, const char *name, const char *example)
{
	const Const *argument =
		(Const *) expression_planner(list_nth_node(TargetEntry, call->args, position)->expr);

	if (!IsA(argument, Const) || argument->constisnull)
		wm_refuse_aggregate(call, psprintf("Its %s is not a constant.", name),
							psprintf("Write it as in %s.", example));
	return argument->constvalue;
}

double
wm_constant_fraction(const Aggref *call)
{
	double fraction =
		DatumGetFloat8(constant_argument(call, 1, "fraction", "wm_percentile(value, 0.99)"));

	wm_sketch_check_fraction(fraction);
	return fraction;
}

void
wm_check_own_call(const Aggref *call)
{
	if (wm_is_own_aggregate(call, "wm_percentile"))
		(void) wm_constant_fraction(call);
	else if (wm_is_own_aggregate(call, "wm_top"))
	{
		wm_check_top_types(linitial_oid(call->aggargtypes), lsecond_oid(call->aggargtypes));
		wm_check_n("wm_top",
				   DatumGetInt32(constant_argument(call, 2, "n", "wm_top(value, by, 10)")), 0,
				   WM_MAX_TOP);
	}
	else if (wm_is_own_aggregate(call, "wm_heavy_hitters"))
	{
		wm_check_hitters_type(linitial_oid(call->aggargtypes), call->inputcollid);
		wm_check_n("wm_heavy_hitters",
				   DatumGetInt32(constant_argument(call, 1, "n", "wm_heavy_hitters(value, 10)")), 0,
				   WM_MAX_HITTERS);
	}
}
