/*
 * Rights that name a function by its old arguments. See grants.h.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "nodes/makefuncs.h"
#include "parser/parse_func.h"
#include "utils/memutils.h"

#include "command/grants.h"

/* The functions of sql/update/15_functions.sql, with the number of arguments that each had. */
static const struct
{
	const char *name;
	int count;
} old_signatures[] = {{"wm_create_stream", 17},
					  {"wm_alter_stream", 14},
					  {"wm_create_rollup", 11},
					  {"wm_alter_rollup", 2},
					  {"wm_create_trigger", 15}};

static bool
may_be_old(const ObjectWithArgs *function)
{
	for (size_t i = 0; i < lengthof(old_signatures); i++)
	{
		if (strcmp(strVal(llast(function->objname)), old_signatures[i].name) == 0)
			return list_length(function->objargs) == old_signatures[i].count;
	}
	return false;
}

/* NULL if that name finds no function of the extension. */
static FuncCandidateList
our_function(List *name)
{
	FuncCandidateList found = FuncnameGetCandidates(name, -1, NIL, false, false, false, true);
	Oid extension = get_extension_oid("watermark", false);

	while (found != NULL && getExtensionOfObject(ProcedureRelationId, found->oid) != extension)
		found = found->next;
	return found;
}

/* A name that finds a function as it stands, such as a user's own, is left alone. */
static void
complete(ObjectType kind, ObjectWithArgs *function)
{
	ObjectWithArgs *completed;
	FuncCandidateList ours;

	if (!may_be_old(function) || OidIsValid(LookupFuncWithArgs(kind, function, true)) ||
		(ours = our_function(function->objname)) == NULL)
		return;
	completed = copyObjectImpl(function);
	completed->objfuncargs = NIL;
	for (int i = list_length(function->objargs); i < ours->nargs; i++)
		completed->objargs = lappend(completed->objargs, makeTypeNameFromOid(ours->args[i], -1));
	if (LookupFuncWithArgs(kind, completed, true) == ours->oid)
		*function = *completed;
}

/* PostgreSQL runs a copy of a cached statement, so the change lasts for this run only. */
void
wm_complete_old_signatures(Node *statement)
{
	const GrantStmt *grant = (GrantStmt *) statement;
	MemoryContext caller;
	ListCell *cell;

	if (!IsA(statement, GrantStmt) || grant->targtype != ACL_TARGET_OBJECT ||
		(grant->objtype != OBJECT_FUNCTION && grant->objtype != OBJECT_ROUTINE))
		return;

	/* The event trigger's own memory is gone by the time that the statement runs. */
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(statement));
	foreach(cell, grant->objects)
		complete(grant->objtype, lfirst_node(ObjectWithArgs, cell));
	MemoryContextSwitchTo(caller);
}
