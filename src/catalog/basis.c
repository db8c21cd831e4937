/*
 * A rollup's basis, as a list of facts. See basis.h.
 *
 * A restore changes OIDs and closes the gaps between column numbers, and a rename changes names. So
 * a fact keeps both, and only a difference that neither can explain counts as a change.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "aggregate/layout.h"
#include "aggregate/value.h"
#include "base/columns.h"
#include "catalog/basis.h"
#include "catalog/joins.h"
#include "catalog/query.h"
#include "compat.h"

/* These numbers are stored. */
typedef enum FactKind
{
	/* id: a hash of the expressions' operands; detail: one of their built-in operations */
	FACT_QUERY,
	/* id: its number; detail: its rank among the columns in use; within: its table */
	FACT_COLUMN,
	FACT_FUNCTION, /* id: its OID */
	FACT_INITIAL,  /* name: an aggregate's INITCOND; id: whether it has one */
	FACT_TYPE,     /* id: its OID */
	FACT_FIELD,    /* id: its number; detail: its type modifier */
	FACT_LABEL     /* within: its enum's position among the kept types */
} FactKind;

typedef struct Fact
{
	FactKind kind;
	uint64 id;
	const char *name;
	uint64 detail;
	uint64 within;
	const char *subject; /* not stored: what the fact is about, for a message */
} Fact;

typedef struct Collector
{
	List *facts;
	const char *subject;
	const List *tables; /* the query's range table */
	List *columns;      /* those in use, as Vars */
	uint64 operands;
	uint64 operations;
} Collector;

static bool
is_built_in(uint64 object)
{
	return object < FirstGenbkiObjectId;
}

static Fact *
add_fact(Collector *collector, FactKind kind, uint64 id, const char *name)
{
	Fact *fact = palloc(sizeof(Fact));

	*fact = (Fact){kind, id, name == NULL ? "" : name, .subject = collector->subject};
	collector->facts = lappend(collector->facts, fact);
	return fact;
}

static char *
type_name(Oid type)
{
	HeapTuple tuple = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(type));

	return HeapTupleIsValid(tuple) ? NameStr(((Form_pg_type) GETSTRUCT(tuple))->typname) : NULL;
}

/* NULL for a built-in aggregate, which only an upgrade of PostgreSQL changes. */
static HeapTuple
users_aggregate(const Node *node)
{
	Oid function = IsA(node, Aggref) ? ((const Aggref *) node)->aggfnoid : InvalidOid;

	return is_built_in(function) ? NULL : SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(function));
}

static bool
add_kept_type(Oid type, Oid collation, void *types)
{
	if (type_is_enum(type) || OidIsValid(get_typ_typrelid(type)))
		*(List **) types = list_append_unique_oid(*(List **) types, type);
	return false;
}

/*
 * Keys and the arguments of aggregates are all target entries. A polymorphic state is made of its
 * aggregate's arguments.
 */
static bool
add_kept_types(Node *node, void *types)
{
	HeapTuple aggregate;

	if (node == NULL)
		return false;
	if (IsA(node, TargetEntry))
		(void) wm_any_part(exprType((Node *) ((TargetEntry *) node)->expr), InvalidOid,
						   add_kept_type, types);
	if ((aggregate = users_aggregate(node)) != NULL)
		(void) wm_any_part(((Form_pg_aggregate) GETSTRUCT(aggregate))->aggtranstype, InvalidOid,
						   add_kept_type, types);
	return expression_tree_walker(node, add_kept_types, types);
}

List *
wm_kept_types(const Query *query)
{
	List *types = NIL;

	if (query != NULL)
		(void) add_kept_types((Node *) list_make2(query->targetList, query->havingQual), &types);
	return types;
}

static bool
is_call_of(Node *node, void *aggregate)
{
	return node != NULL &&
		   ((IsA(node, Aggref) && ((Aggref *) node)->aggfnoid == *(Oid *) aggregate) ||
			expression_tree_walker(node, is_call_of, aggregate));
}

bool
wm_calls_aggregate(const Query *query, Oid aggregate)
{
	return query != NULL &&
		   is_call_of((Node *) list_make2(query->targetList, query->havingQual), &aggregate);
}

static bool
add_type(Oid type, Oid collation, void *collector)
{
	(void) add_fact(collector, FACT_TYPE, type, is_built_in(type) ? NULL : type_name(type));
	return false;
}

static void
add_function(Collector *collector, Oid function)
{
	(void) add_fact(collector, FACT_FUNCTION, function,
					is_built_in(function) ? NULL : get_func_name(function));
}

static void
add_aggregate(Collector *collector, HeapTuple tuple)
{
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	const Oid functions[] = {form->aggtransfn, form->aggcombinefn, form->aggserialfn,
							 form->aggdeserialfn, form->aggfinalfn};
	const char *outer = collector->subject;
	bool is_null;
	Datum initial = SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval, &is_null);

	collector->subject = psprintf("The definition of aggregate %s", get_func_name(form->aggfnoid));
	for (size_t i = 0; i < lengthof(functions); i++)
		add_function(collector, functions[i]);
	(void) wm_any_part(form->aggtranstype, InvalidOid, add_type, collector);
	(void) add_fact(collector, FACT_INITIAL, !is_null,
					is_null ? NULL : TextDatumGetCString(initial));
	collector->subject = outer;
}

/* Only constants that read the same in every database and release. */
static void
add_constant(Collector *collector, const Const *constant)
{
	char category;
	bool preferred;

	get_type_category_preferred(constant->consttype, &category, &preferred);
	if (constant->constisnull || !is_built_in(constant->consttype) ||
		wm_names_objects(constant->consttype) ||
		(category != TYPCATEGORY_NUMERIC && category != TYPCATEGORY_STRING &&
		 category != TYPCATEGORY_BOOLEAN && category != TYPCATEGORY_TIMESPAN))
		return;

	/* A restore may change the encoding. */
	for (const char *at = wm_to_text_form(constant->consttype, constant->constvalue); *at; at++)
	{
		if (!IS_HIGHBIT_SET(*at))
			collector->operands = wm_hash_step(collector->operands, (uint8) *at);
	}
}

static void
add_column(Collector *collector, const Var *column)
{
	Oid table = rt_fetch(column->varno, collector->tables)->relid;
	AttrNumber number = column->varattno;
	Fact *fact = add_fact(collector, FACT_COLUMN, number, get_attname(table, number, true));
	Bitmapset *earlier = NULL;
	ListCell *cell;

	foreach(cell, collector->columns)
	{
		const Var *other = lfirst(cell);

		if (other->varno == column->varno && other->varattno < number)
			earlier = bms_add_member(earlier, other->varattno - FirstLowInvalidHeapAttributeNumber);
	}
	fact->within = table;
	fact->detail = bms_num_members(earlier);
	collector->operands = wm_hash_step(collector->operands + column->varno - 1, FACT_COLUMN);
}

/* A table is known by its row type, which has its name. */
static void
add_join(Collector *collector, const JoinExpr *join)
{
	const RangeTblEntry *table =
		rt_fetch(castNode(RangeTblRef, join->rarg)->rtindex, collector->tables);

	(void) add_type(get_rel_type_id(table->relid), InvalidOid, collector);
	collector->operands =
		wm_hash_step(collector->operands, 2 * (join->jointype == JOIN_LEFT) + table->inh);
}

static bool
add_operation(Oid function, void *arg)
{
	Collector *collector = arg;

	if (is_built_in(function))
		collector->operations = wm_hash_step(collector->operations, function);
	else
		add_function(collector, function);
	return false;
}

/* Casts and the nesting of AND and OR are left out: printing and parsing a query can move them. */
static bool
add_expression(Node *node, void *arg)
{
	Collector *collector = arg;
	HeapTuple aggregate;

	if (node == NULL)
		return false;
	CHECK_FOR_INTERRUPTS();
	if (IsA(node, FuncExpr) && (((FuncExpr *) node)->funcformat == COERCE_IMPLICIT_CAST ||
								((FuncExpr *) node)->funcformat == COERCE_EXPLICIT_CAST))
		return add_expression(linitial(((FuncExpr *) node)->args), arg);

	if (IsA(node, Var))
		add_column(collector, (Var *) node);
	else if (IsA(node, Const))
		add_constant(collector, (Const *) node);
	else if (IsA(node, TargetEntry))
		collector->operands = wm_hash_step(collector->operands + 1, ((TargetEntry *) node)->resno);
	else if (IsA(node, NullTest))
		collector->operations =
			wm_hash_step(collector->operations + 1, ((NullTest *) node)->nulltesttype);
	else if (!IsA(node, CoerceViaIO))
		(void) check_functions_in_node(node, add_operation, arg);
	if (IsA(node, Aggref) && ((Aggref *) node)->aggdistinct != NIL)
		collector->operands++;
	if ((aggregate = users_aggregate(node)) != NULL)
		add_aggregate(collector, aggregate);
	return expression_tree_walker(node, add_expression, arg);
}

static void
add_fields(Collector *collector, Oid relid)
{
	ListCell *cell;

	foreach(cell, wm_columns_of(relid))
	{
		Form_pg_attribute field = lfirst(cell);

		add_fact(collector, FACT_FIELD, field->attnum, NULL)->detail = (uint32) field->atttypmod;
		(void) wm_any_part(field->atttypid, InvalidOid, add_type, collector);
	}
}

static int
compare_labels(const ListCell *a, const ListCell *b)
{
	float4 a_order = ((Form_pg_enum) lfirst(a))->enumsortorder;
	float4 b_order = ((Form_pg_enum) lfirst(b))->enumsortorder;

	return (a_order > b_order) - (a_order < b_order);
}

static void
add_labels(Collector *collector, Oid type, int position)
{
	CatCList *rows = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));
	List *labels = NIL;
	ListCell *cell;

	for (int i = 0; i < rows->n_members; i++)
		labels = lappend(labels, GETSTRUCT(&rows->members[i]->tuple));
	list_sort(labels, compare_labels);
	foreach(cell, labels)
	{
		const char *label = pstrdup(NameStr(((Form_pg_enum) lfirst(cell))->enumlabel));

		add_fact(collector, FACT_LABEL, 0, label)->within = position;
	}
	ReleaseCatCacheList(rows);
}

static List *
present_facts(const Query *query)
{
	Node *expressions = (Node *) wm_query_expressions(query);
	Collector collector = {.subject = "The query in its live view",
						   .tables = query->rtable,
						   .columns = pull_var_clause(expressions, PVC_RECURSE_AGGREGATES)};
	Fact *whole = add_fact(&collector, FACT_QUERY, 0, NULL);
	ListCell *cell;

	(void) add_expression(expressions, &collector);
	foreach(cell, wm_join_clauses(query))
		add_join(&collector, lfirst(cell));
	foreach(cell, query->groupClause)
		collector.operands = wm_hash_step(
			collector.operands, get_sortgroupclause_tle(lfirst(cell), query->targetList)->resno);
	whole->id = collector.operands;
	whole->detail = collector.operations;
	whole->within = PG_MAJORVERSION_NUM;

	foreach(cell, wm_kept_types(query))
	{
		Oid type = lfirst_oid(cell);

		collector.subject =
			psprintf(type_is_enum(type) ? "A label of type %s" : "A field of type %s",
					 format_type_extended(type, -1, FORMAT_TYPE_ALLOW_INVALID));
		(void) add_type(type, InvalidOid, &collector);
		if (type_is_enum(type))
			add_labels(&collector, type, foreach_current_index(cell));
		else
			add_fields(&collector, get_typ_typrelid(type));
	}
	return collector.facts;
}

bytea *
wm_save_basis(const Query *query)
{
	StringInfo out = makeStringInfo();
	ListCell *cell;

	foreach(cell, present_facts(query))
	{
		const Fact *fact = lfirst(cell);

		wm_put_uint(out, fact->kind);
		wm_put_uint(out, fact->id);
		wm_put_string(out, fact->name, (int) strlen(fact->name));
		wm_put_uint(out, fact->detail);
		wm_put_uint(out, fact->within);
	}
	return cstring_to_text_with_len(out->data, out->len);
}

static List *
load_facts(const bytea *stored)
{
	WmReader in = wm_reader(VARDATA_ANY(stored), VARSIZE_ANY_EXHDR(stored));
	Collector collector = {NIL};

	while (wm_remaining(&in) > 0)
	{
		uint64 kind = wm_get_uint(&in);
		uint64 id = wm_get_uint(&in);
		WmReader name = wm_get_string(&in);
		Fact *fact;

		if (kind > FACT_LABEL)
			wm_damaged("a layout that only a later release can read");
		fact = add_fact(&collector, (FactKind) kind, id, pnstrdup(name.at, wm_remaining(&name)));
		fact->detail = wm_get_uint(&in);
		fact->within = wm_get_uint(&in);
	}
	return collector.facts;
}

const bytea *
wm_stored_basis(const WmRollupRow *row)
{
	return row->layouts == NULL ? NULL
								: ((WmStoredLayout *) llast(wm_load_layouts(row->layouts)))->basis;
}

static bool
is_named(const Fact *fact, const char *name)
{
	return name != NULL && strcmp(fact->name, name) == 0;
}

/* If the old object is still there under its OID and its name, then the present one is another. */
static bool
is_same_object(const Fact *was, const Fact *is, bool strictly)
{
	if (was->id == is->id || is_built_in(was->id) || is_built_in(is->id))
		return was->id == is->id;
	if (is_named(was, is->name))
		return true;
	return !strictly && !is_named(was, was->kind == FACT_TYPE ? type_name((Oid) was->id)
															  : get_func_name((Oid) was->id));
}

/* The same for a column, whose rank among those in use also survives a restore. */
static bool
is_same_column(const Fact *was, const Fact *is)
{
	if (was->id == is->id || is_named(was, is->name))
		return true;
	return was->detail == is->detail &&
		   !(was->within == is->within &&
			 is_named(was, get_attname((Oid) is->within, (AttrNumber) was->id, true)));
}

static bool
still_holds(const Fact *was, const Fact *is, bool strictly)
{
	if (was->kind != is->kind)
		return false;
	switch (was->kind)
	{
		case FACT_QUERY:
			/* Another release of PostgreSQL may choose other functions for the same text. */
			return was->id == is->id && (was->within != is->within || was->detail == is->detail);
		case FACT_COLUMN:
			return is_same_column(was, is);
		case FACT_FUNCTION:
		case FACT_TYPE:
			return is_same_object(was, is, strictly);
		case FACT_FIELD:
			/* A restore can only lower a field's number. A higher one is that of a new field. */
			return is->id <= was->id && is->detail == was->detail;
		default:
			return was->id == is->id && is_named(was, is->name);
	}
}

/*
 * A restore would have given the aggregate another OID too. So while it has kept its own, a
 * function with another OID has taken the place of the old one, whatever it is called.
 */
static bool
is_substitute(const Fact *was, const Fact *is, bool *oids_are_kept)
{
	if (was->kind != FACT_FUNCTION || is->kind != FACT_FUNCTION || is_built_in(is->id))
		return false;
	if (get_func_prokind((Oid) is->id) == PROKIND_AGGREGATE)
		*oids_are_kept = was->id == is->id;
	return *oids_are_kept && was->id != is->id && get_func_name((Oid) was->id) != NULL;
}

const char *
wm_basis_change(const bytea *stored, const Query *query, bool strictly)
{
	List *before = load_facts(stored);
	const char *subject = NULL;
	int matched = 0;
	bool oids_are_kept = false;
	ListCell *cell;

	foreach(cell, present_facts(query))
	{
		const Fact *is = lfirst(cell);
		const Fact *was = matched < list_length(before) ? list_nth(before, matched) : NULL;

		if (was != NULL && still_holds(was, is, strictly) &&
			!(strictly && is_substitute(was, is, &oids_are_kept)))
			matched++;
		else if (is->kind != FACT_LABEL) /* labels may be added anywhere */
		{
			/* A field or a label that is missing belongs to the type before this one. */
			bool lacks = subject != NULL && was != NULL && was->kind != is->kind &&
						 (was->kind == FACT_FIELD || was->kind == FACT_LABEL);

			return psprintf("%s has changed.", lacks ? subject : is->subject);
		}
		subject = is->subject;
	}
	return matched == list_length(before) ? NULL : psprintf("%s has changed.", subject);
}

bool
wm_basis_has_label(const bytea *stored, const Query *query, Oid type, const char *label)
{
	List *types = wm_kept_types(query);
	ListCell *cell;

	foreach(cell, load_facts(stored))
	{
		const Fact *fact = lfirst(cell);

		if (fact->kind == FACT_LABEL && fact->within < (uint64) list_length(types) &&
			list_nth_oid(types, (int) fact->within) == type && is_named(fact, label))
			return true;
	}
	return false;
}
