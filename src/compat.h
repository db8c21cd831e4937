/*
 * Every difference between the supported PostgreSQL versions, 15 to 18.
 */
#ifndef WM_COMPAT_H
#define WM_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "watermark needs PostgreSQL 15 or later"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#if PG_VERSION_NUM >= 160000
#define wm_insert_index_tuples(target, row, executor)                                              \
	ExecInsertIndexTuples(target, row, executor, false, false, NULL, NIL, false)
#define wm_set_trigger_firing(table, name, firing, lock)                                           \
	EnableDisableTrigger(table, name, InvalidOid, firing, false, false, lock)
#define wm_columns_by_name(from, to) build_attrmap_by_name(from, to, false)
#define wm_guc_malloc(size) guc_malloc(LOG, size)
#define wm_decode_date_time(...) DecodeDateTime(__VA_ARGS__, &(DateTimeErrorExtra){0})
#define wm_function_aclcheck(function, role)                                                       \
	object_aclcheck(ProcedureRelationId, function, role, ACL_EXECUTE)
#define wm_init_recheck(state, executor) EvalPlanQualInit(state, executor, NULL, NIL, -1, NIL)
#else
#define wm_insert_index_tuples(target, row, executor)                                              \
	ExecInsertIndexTuples(target, row, executor, false, false, NULL, NIL)
#define wm_set_trigger_firing(table, name, firing, lock)                                           \
	EnableDisableTrigger(table, name, firing, false, lock)
#define wm_columns_by_name(from, to) build_attrmap_by_name(from, to)
#define wm_guc_malloc(size) malloc(size)
#define wm_decode_date_time(...) DecodeDateTime(__VA_ARGS__)
#define wm_function_aclcheck(function, role) pg_proc_aclcheck(function, role, ACL_EXECUTE)
#define wm_init_recheck(state, executor) EvalPlanQualInit(state, executor, NULL, NIL, -1)
#endif

#if PG_VERSION_NUM >= 170000
#define WM_DSHASH_COPY_FUNCTION .copy_function = dshash_memcpy
#else
#define WM_DSHASH_COPY_FUNCTION
#endif

#if PG_VERSION_NUM >= 170000
#define wm_transaction_variables TransamVariables
#else
#define wm_transaction_variables ShmemVariableCache
#endif

#if PG_VERSION_NUM >= 170000
#define wm_interval_is_infinite(interval) INTERVAL_NOT_FINITE(interval)
#define WM_LOCAL_TRANSACTION_ID (MyProc->vxid.lxid)
#define wm_lock_held_by_me(tag, mode) LockHeldByMe(tag, mode, false)
#else
#define wm_interval_is_infinite(interval) false
#define WM_LOCAL_TRANSACTION_ID (MyProc->lxid)
#define wm_lock_held_by_me(tag, mode) LockHeldByMe(tag, mode)
#endif

/*
 * Until the minor releases of November 2024, SetSessionAuthorization raised an error unless a
 * superuser had logged in. A worker always counts as one. It also raised one in a parallel plan.
 */
#if PG_VERSION_NUM >= 170001 || (PG_VERSION_NUM >= 160005 && PG_VERSION_NUM < 170000) ||           \
	(PG_VERSION_NUM >= 150009 && PG_VERSION_NUM < 160000)
#define wm_can_set_session_user() true
#define WM_CAN_CHANGE_USER_IN_PARALLEL true
#else
#define wm_can_set_session_user() superuser_arg(GetAuthenticatedUserId())
#define WM_CAN_CHANGE_USER_IN_PARALLEL false
#endif

#if PG_VERSION_NUM >= 180000
#define wm_run_to_end(query) ExecutorRun(query, ForwardScanDirection, 0)
#else
#define wm_run_to_end(query) ExecutorRun(query, ForwardScanDirection, 0, true)
#endif

/* From 16, the privileges that a query needs are kept apart from its range table. */
#if PG_VERSION_NUM >= 160000
#define wm_first_table_rights(query)                                                               \
	getRTEPermissionInfo((query)->rteperminfos, linitial((query)->rtable))
#define wm_table_rights(query, table) getRTEPermissionInfo((query)->rteperminfos, table)
#define wm_take_range_table(query, parser)                                                         \
	((query)->rtable = (parser)->p_rtable, (query)->rteperminfos = (parser)->p_rteperminfos)
#else
#define wm_first_table_rights(query) linitial_node(RangeTblEntry, (query)->rtable)
#define wm_table_rights(query, table) (table)
#define wm_take_range_table(query, parser) ((query)->rtable = (parser)->p_rtable)
#endif

#if PG_VERSION_NUM >= 170000
#define wm_plan_subquery(root, query) subquery_planner((root)->glob, query, root, false, 0, NULL)
#define wm_note_subplan_path(glob, path) ((glob)->subpaths = lappend((glob)->subpaths, path))
#else
#define wm_plan_subquery(root, query) subquery_planner((root)->glob, query, root, false, 0)
#define wm_note_subplan_path(glob, path) ((void) 0)
#endif

/* The header that declares ExplainPropertyText and its like. */
#if PG_VERSION_NUM >= 180000
#define WM_EXPLAIN_FORMAT_H "commands/explain_format.h"
#else
#define WM_EXPLAIN_FORMAT_H "commands/explain.h"
#endif

#if PG_VERSION_NUM >= 170000
#define wm_sets_expression(command) ((command)->subtype == AT_SetExpression)
#else
#define wm_sets_expression(command) false
#endif

/* From 18, a grouped query's targets refer to its keys through a range table entry. */
#if PG_VERSION_NUM >= 180000
#define wm_without_group_columns(query, node) flatten_group_exprs(NULL, query, node)
#else
#define wm_without_group_columns(query, node) (node)
#endif

#if PG_VERSION_NUM >= 160000
#define wm_without_join_columns(query, node) flatten_join_alias_vars(NULL, query, node)
#else
#define wm_without_join_columns(query, node) flatten_join_alias_vars(query, node)
#endif

/* A part of a query, in terms of its tables' own columns. */
#define wm_over_tables(query, node)                                                                \
	wm_without_join_columns(query, wm_without_group_columns(query, (Node *) (node)))
#define wm_ungrouped_targets(query) ((List *) wm_over_tables(query, (query)->targetList))

/* The serial forms of PostgreSQL's aggregates may change with each major version. 15 to 18 agree.
 */
#define wm_can_deserialize(major)                                                                  \
	((major) == PG_MAJORVERSION_NUM ||                                                             \
	 (PG_MAJORVERSION_NUM <= 18 && (major) >= 15 && (major) <= 18))

#endif
