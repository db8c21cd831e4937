/*
 * Taking a query's joins apart, and checking their tables. See joins.h.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/catalog.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_class.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/joins.h"
#include "catalog/query.h"
#include "compat.h"

List *
wm_join_clauses(const Query *query)
{
	const List *from = query->jointree == NULL ? NIL : query->jointree->fromlist;
	List *clauses = NIL;

	for (Node *item = from == NIL ? NULL : linitial(from); item != NULL && IsA(item, JoinExpr);
		 item = ((JoinExpr *) item)->larg)
		clauses = lcons(item, clauses);
	return clauses;
}

static List *
add_conjuncts(List *conjuncts, Node *condition)
{
	ListCell *cell;

	check_stack_depth();
	if (!is_andclause(condition))
		return condition == NULL ? conjuncts : lappend(conjuncts, condition);
	foreach(cell, ((BoolExpr *) condition)->args)
		conjuncts = add_conjuncts(conjuncts, lfirst(cell));
	return conjuncts;
}

/* The last entry of the range table that it reads. Tables are there in the order of the joins. */
static int
last_entry(Node *expression)
{
	int last = 1;
	ListCell *cell;

	foreach(cell, pull_var_clause(expression, 0))
		last = Max(last, lfirst_node(Var, cell)->varno);
	return last;
}

static Node *
where_at(const List *conjuncts, int entry)
{
	Node *where = NULL;
	ListCell *cell;

	foreach(cell, conjuncts)
	{
		if (last_entry(lfirst(cell)) == entry)
			where = make_and_qual(where, lfirst(cell));
	}
	return where;
}

int
wm_joined_position(const WmJoins *joins, const Var *column)
{
	ListCell *cell;

	foreach(cell, joins->columns)
	{
		const Var *joined = lfirst(cell);

		if (joined->varno == column->varno && joined->varattno == column->varattno)
			return foreach_current_index(cell);
	}
	return -1;
}

/* NULL unless the condition equates a plain column of that entry with something before it. */
static WmProbe *
as_probe(const WmJoins *joins, const Node *condition, int entry)
{
	const OpExpr *equality = (const OpExpr *) condition;

	if (!IsA(condition, OpExpr) || list_length(equality->args) != 2 ||
		get_mergejoin_opfamilies(equality->opno) == NIL || !op_strict(equality->opno))
		return NULL;
	for (int side = 0; side < 2; side++)
	{
		const Node *bare = list_nth(equality->args, side);
		Node *value = list_nth(equality->args, 1 - side);
		const Var *column;
		WmProbe *probe;

		while (IsA(bare, RelabelType) || IsA(bare, CollateExpr))
			bare = (const Node *) (IsA(bare, RelabelType) ? ((const RelabelType *) bare)->arg
														  : ((const CollateExpr *) bare)->arg);
		column = (const Var *) bare;
		if (!IsA(bare, Var) || column->varno != entry || column->varattno <= 0 ||
			last_entry(value) >= entry)
			continue;
		probe = palloc(sizeof(WmProbe));
		*probe = (WmProbe){equality, side == 0, wm_joined_position(joins, column), value};
		return probe;
	}
	return NULL;
}

static void
add_join(WmJoins *joins, const Query *query, const JoinExpr *clause, const List *named,
		 const List *where)
{
	int entry = castNode(RangeTblRef, clause->rarg)->rtindex;
	const RangeTblEntry *table = rt_fetch(entry, query->rtable);
	WmJoin *join = &joins->all[joins->count++];
	ListCell *cell;

	*join = (WmJoin){.table = table->relid,
					 .has_only = !table->inh,
					 .is_left = clause->jointype == JOIN_LEFT,
					 .first_column = list_length(joins->columns),
					 .on = wm_over_tables(unconstify(Query *, query), clause->quals),
					 .where = where_at(where, entry)};
	foreach(cell, named)
	{
		Var *column = lfirst(cell);

		if (column->varno == entry && column->varattno > 0 && wm_joined_position(joins, column) < 0)
			joins->columns = lappend(joins->columns, column);
	}
	join->column_count = list_length(joins->columns) - join->first_column;

	foreach(cell, add_conjuncts(NIL, join->on))
	{
		WmProbe *probe = as_probe(joins, lfirst(cell), entry);

		if (probe != NULL)
			join->probes = lappend(join->probes, probe);
		else
			join->rest_of_on = make_and_qual(join->rest_of_on, lfirst(cell));
	}
}

WmJoins *
wm_find_joins(const Query *query)
{
	List *clauses = wm_join_clauses(query);
	List *named;
	List *where;
	WmJoins *joins;
	ListCell *cell;

	if (clauses == NIL)
		return NULL;
	named = pull_var_clause((Node *) wm_query_expressions(query), PVC_RECURSE_AGGREGATES);
	where = add_conjuncts(NIL, wm_over_tables(unconstify(Query *, query), query->jointree->quals));
	joins = palloc0(sizeof(WmJoins));
	joins->all = palloc(list_length(clauses) * sizeof(WmJoin));
	joins->own_where = where_at(where, 1);
	foreach(cell, clauses)
		add_join(joins, query, lfirst(cell), named, where);
	return joins;
}

static bool
is_users_code(Oid function, void *unused)
{
	HeapTuple tuple;
	Oid language;

	if (function < FirstNormalObjectId)
		return false;
	tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(function));
	if (HeapTupleIsValid(tuple))
		function = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggtransfn;
	tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	language = HeapTupleIsValid(tuple) ? ((Form_pg_proc) GETSTRUCT(tuple))->prolang : InvalidOid;
	return language != ClanguageId && language != INTERNALlanguageId;
}

static bool
runs_users_code(Node *node, void *unused)
{
	return node != NULL &&
		   (IsA(node, CoerceToDomain) || check_functions_in_node(node, is_users_code, NULL) ||
			expression_tree_walker(node, runs_users_code, NULL));
}

void
wm_bind_joins(WmJoins *joins, const Query *query, const WmRollupRow *row)
{
	joins->result = row->relid;
	joins->name = get_rel_name(row->relid);
	joins->search_path = text_to_cstring(row->search_path);
	joins->runs_users_code = runs_users_code((Node *) wm_query_expressions(query), NULL);
}

static Node *
refer_to_joined_row(Node *node, void *joins)
{
	const Var *column = (Var *) node;
	int position = node != NULL && IsA(node, Var) ? wm_joined_position(joins, column) : -1;

	if (position < 0)
		return expression_tree_mutator(node, refer_to_joined_row, joins);
	return (Node *) makeVar(INNER_VAR, (AttrNumber) (position + 1), column->vartype,
							column->vartypmod, column->varcollid, 0);
}

Node *
wm_refer_to_joined_row(const WmJoins *joins, Node *expression)
{
	return joins == NULL ? expression
						 : refer_to_joined_row(expression, unconstify(WmJoins *, joins));
}

bool
wm_same_equality(Oid a, Oid b)
{
	return a == b || (OidIsValid(a) && OidIsValid(b) && get_collation_isdeterministic(a) &&
					  get_collation_isdeterministic(b));
}

static bool
is_probed(const WmJoins *joins, const WmJoin *join, AttrNumber number, Oid class, Oid collation)
{
	ListCell *cell;

	foreach(cell, join->probes)
	{
		const WmProbe *probe = lfirst(cell);

		if (list_nth_node(Var, joins->columns, probe->column)->varattno == number &&
			list_member_oid(get_mergejoin_opfamilies(probe->equality->opno),
							get_opclass_family(class)) &&
			wm_same_equality(probe->equality->inputcollid, collation))
			return true;
	}
	return false;
}

static bool
is_key_of(const WmJoins *joins, const WmJoin *join, HeapTuple tuple)
{
	Form_pg_index index = (Form_pg_index) GETSTRUCT(tuple);
	bool is_key = index->indisunique && index->indimmediate && index->indisvalid &&
				  heap_attisnull(tuple, Anum_pg_index_indpred, NULL);

	for (int i = 0; is_key && i < index->indnkeyatts; i++)
	{
		Oid class = get_index_column_opclass(index->indexrelid, i + 1);
		Oid type;
		int32 typmod;
		Oid collation;

		get_atttypetypmodcoll(index->indexrelid, (AttrNumber) (i + 1), &type, &typmod, &collation);
		is_key = is_probed(joins, join, index->indkey.values[i], class, collation);
	}
	return is_key;
}

/* Whether the join reads inheritance children, whose rows no index of the parent covers. */
static bool
reads_children(const WmJoin *join)
{
	return !join->has_only && get_rel_relkind(join->table) == RELKIND_RELATION &&
		   find_inheritance_children(join->table, NoLock) != NIL;
}

bool
wm_join_has_key(const WmJoins *joins, const WmJoin *join)
{
	Relation indexes = table_open(IndexRelationId, AccessShareLock);
	bool found = false;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(join->table));
	scan = systable_beginscan(indexes, IndexIndrelidIndexId, true, NULL, 1, &key);
	while (!found && HeapTupleIsValid(tuple = systable_getnext(scan)))
		found = is_key_of(joins, join, tuple);
	systable_endscan(scan);
	table_close(indexes, AccessShareLock);
	return found && !reads_children(join);
}

/* NULL for a table that can be joined. */
static const char *
unfit_kind(const WmJoin *join, Oid stream)
{
	char kind = get_rel_relkind(join->table);

	if (kind == RELKIND_VIEW)
		return "view";
	if (kind == RELKIND_MATVIEW)
		return "materialized view";
	if (kind == RELKIND_FOREIGN_TABLE)
		return "foreign table";
	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
		return "relation";
	if (get_rel_persistence(join->table) == RELPERSISTENCE_TEMP)
		return "temporary table";
	if (IsCatalogRelationOid(join->table))
		return "system catalog";
	return join->table == stream ? "its own stream" : NULL;
}

static void
check_rights(const WmJoins *joins, const WmJoin *join, Oid owner)
{
	if (pg_class_aclcheck(join->table, owner, ACL_SELECT) == ACLCHECK_OK)
		return;
	for (int i = join->first_column; i < join->first_column + join->column_count; i++)
	{
		if (pg_attribute_aclcheck(join->table, list_nth_node(Var, joins->columns, i)->varattno,
								  owner, ACL_SELECT) != ACLCHECK_OK)
			aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(join->table));
	}
}

void
wm_check_joins(const WmJoins *joins, Oid stream, Oid owner)
{
	for (const WmJoin *join = joins->all; join < joins->all + joins->count; join++)
	{
		const char *name = get_rel_name(join->table);
		const char *kind = unfit_kind(join, stream);

		if (kind != NULL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a join to %s \"%s\" cannot be used in a rollup", kind, name),
					errhint("Join an ordinary table, or apply the join when reading the results."));
		if (reads_children(join))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a join to inheritance parent \"%s\" cannot be used in a rollup", name),
					errdetail("Its unique keys do not cover the rows of its children."),
					errhint("Write JOIN ONLY, or join one of the children."));
		if (!wm_join_has_key(joins, join))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a join to \"%s\" that is not by a unique key cannot be used in a rollup",
					   name),
				errdetail("An event could match several rows. A unique index that is partial, "
						  "deferrable or on an expression is no such key."),
				errhint("In ON, compare each column of a primary or unique key with =, and "
						"put any cast on the other side."));
		check_rights(joins, join, owner);
	}
}

bool
wm_joins_table(const WmJoins *joins, Oid relid)
{
	for (int i = 0; joins != NULL && i < joins->count; i++)
	{
		if (joins->all[i].table == relid)
			return true;
	}
	return false;
}

bool
wm_same_joins(const WmJoins *a, const WmJoins *b)
{
	if (a == NULL || b == NULL || a->count != b->count)
		return a == b;
	for (const WmJoin *x = a->all, *y = b->all; x < a->all + a->count; x++, y++)
	{
		if (x->table != y->table || x->has_only != y->has_only || x->is_left != y->is_left ||
			!equal(x->on, y->on))
			return false;
	}
	return true;
}

static Node *
without_relabeling(Node *node)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return node;
}

/* A column that an inner join equates with some value stands for that value. */
static Node *
key_value(const WmJoins *joins, Node *key)
{
	key = without_relabeling(key);
	for (int i = joins->count - 1; i >= 0; i--)
	{
		ListCell *cell;

		foreach(cell, joins->all[i].is_left ? NIL : joins->all[i].probes)
		{
			const WmProbe *probe = lfirst(cell);

			if (IsA(key, Var) && wm_joined_position(joins, (Var *) key) == probe->column &&
				last_entry(probe->value) == 1)
				return without_relabeling(probe->value);
		}
	}
	return key;
}

/* The keys that read a joined row, or else those that the event alone decides. */
static List *
key_values(const WmJoins *joins, const Query *query, bool joined)
{
	List *targets = wm_ungrouped_targets(unconstify(Query *, query));
	List *values = NIL;
	ListCell *cell;

	foreach(cell, joins == NULL ? NIL : query->groupClause)
	{
		Node *value = key_value(joins, get_sortgroupclause_expr(lfirst(cell), targets));

		if ((last_entry(value) > 1) == joined)
			values = lappend(values, value);
	}
	return values;
}

bool
wm_groups_by_joined_rows(const WmJoins *joins, const Query *query)
{
	return key_values(joins, query, true) != NIL;
}

typedef struct ColumnSearch
{
	const List *own_keys;
	const Var *found;
} ColumnSearch;

static bool
find_column_outside_keys(Node *node, void *arg)
{
	ColumnSearch *search = arg;

	if (node == NULL || list_member(search->own_keys, node))
		return false;
	if (!IsA(node, Var) || ((Var *) node)->varno != 1)
		return expression_tree_walker(node, find_column_outside_keys, search);
	search->found = (Var *) node;
	return true;
}

const Var *
wm_column_that_splits_groups(const WmJoins *joins, const Query *query)
{
	ColumnSearch search = {key_values(joins, query, false)};
	List *deciding = key_values(joins, query, true);

	for (int i = 0; deciding != NIL && i < joins->count; i++)
		deciding = lappend(lappend(deciding, joins->all[i].on), joins->all[i].where);
	(void) find_column_outside_keys((Node *) deciding, &search);
	return search.found;
}

void
wm_lock_joined_tables(const WmJoins *joins)
{
	for (int i = 0; joins != NULL && i < joins->count; i++)
	{
		Oid table = joins->all[i].table;

		LockRelationOid(table, AccessShareLock);
		if (get_rel_name(table) == NULL)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
					errmsg("a table that a rollup joins has been dropped"), errhint("Try again."));
		if (!joins->all[i].has_only && has_subclass(table))
			(void) find_all_inheritors(table, AccessShareLock, NULL);
	}
}

/* InvalidOid for a table that the snapshot does not see, or that has no storage. */
static Oid
file_of(Oid relid, Snapshot snapshot)
{
	Relation classes = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	Oid file;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(classes, ClassOidIndexId, true, snapshot, 1, &key);
	tuple = systable_getnext(scan);
	file = HeapTupleIsValid(tuple) ? ((Form_pg_class) GETSTRUCT(tuple))->relfilenode : InvalidOid;
	systable_endscan(scan);
	table_close(classes, AccessShareLock);
	return file;
}

void
wm_check_not_rewritten(const WmJoin *join, Snapshot snapshot)
{
	List *tables = join->has_only ? list_make1_oid(join->table)
								  : find_all_inheritors(join->table, NoLock, NULL);
	ListCell *cell;

	foreach(cell, tables)
	{
		if (file_of(lfirst_oid(cell), snapshot) != file_of(lfirst_oid(cell), NULL))
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("joined table \"%s\" was truncated or rewritten meanwhile",
						   get_rel_name(join->table)),
					errhint("Try again."));
	}
}

/* Has each column printed as its table's, where it was written as one of a join. */
static Node *
name_by_table(Node *node, void *query)
{
	Var *column = (Var *) node;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, name_by_table, query);
	if (rt_fetch(column->varno, ((Query *) query)->rtable)->rtekind == RTE_JOIN)
		return name_by_table(wm_without_join_columns(query, node), query);
	column = copyObject(column);
	column->varnosyn = column->varno;
	column->varattnosyn = column->varattno;
	return (Node *) column;
}

Query *
wm_with_plain_joins(Query *query)
{
	Query *plain = query_tree_mutator(copyObject(query), name_by_table, query, 0);
	ListCell *cell;

	foreach(cell, wm_join_clauses(plain))
	{
		JoinExpr *clause = lfirst(cell);
		RangeTblEntry *table =
			rt_fetch(castNode(RangeTblRef, clause->rarg)->rtindex, plain->rtable);
		RangeTblEntry *join = rt_fetch(clause->rtindex, plain->rtable);

		clause->isNatural = false;
		clause->usingClause = NIL;
		clause->alias = clause->join_using_alias = NULL;
		join->alias = join->join_using_alias = NULL;
		join->eref = makeAlias(join->eref->aliasname, NIL);
		join->joinaliasvars = join->joinleftcols = join->joinrightcols = NIL;
		join->joinmergedcols = 0;
		table->eref = makeAlias(table->eref->aliasname, NIL);
		if (table->alias != NULL)
			table->alias = table->eref;
	}
	return plain;
}
