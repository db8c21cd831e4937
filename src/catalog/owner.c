/*
 * Owners and their rights. See owner.h.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/sequence.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/arguments.h"
#include "catalog/owner.h"
#include "catalog/parts.h"
#include "storage/installation.h"

WmSavedRole
wm_enter_catalog_role(void)
{
	return wm_enter_role(wm_relation_owner(wm_catalog_relid("stream")), WM_SAFE_SEARCH_PATH);
}

Oid
wm_relation_owner(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}

bool
wm_owns_relation(Oid relid)
{
	Oid owner = wm_relation_owner(relid);

	return OidIsValid(owner) && has_privs_of_role(GetUserId(), owner);
}

static char *
existing_name(Oid relid)
{
	char *name = get_rel_name(relid);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	return name;
}

void
wm_require_owner(Oid relid)
{
	if (!wm_owns_relation(relid))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)),
					   existing_name(relid));
}

void
wm_require_read_committed(const char *function)
{
	wm_begin_command(function);
	if (IsolationUsesXactSnapshot())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s needs the READ COMMITTED isolation level", function),
				errdetail("It must see everything that has been committed."),
				errhint("Call it after BEGIN ISOLATION LEVEL READ COMMITTED."));
}

char *
wm_qualified_name(Oid relid)
{
	const char *name = existing_name(relid);

	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)), name);
}

uint64
wm_execute_sql(const char *format, ...)
{
	StringInfoData sql;
	uint64 rows;
	int status;

	initStringInfo(&sql);
	for (;;)
	{
		va_list arguments;
		int needed;

		va_start(arguments, format);
		needed = appendStringInfoVA(&sql, format, arguments);
		va_end(arguments);
		if (needed == 0)
			break;
		enlargeStringInfo(&sql, needed);
	}

	SPI_connect();
	status = SPI_execute(sql.data, false, 0);
	if (status < 0)
		elog(ERROR, "could not run \"%s\": %s", sql.data, SPI_result_code_string(status));
	rows = SPI_processed;
	SPI_finish();
	pfree(sql.data);
	return rows;
}

char *
wm_stream_table_sql(Oid relid)
{
	bool only = get_rel_relkind(relid) == RELKIND_RELATION && wm_stream_children(relid) == NIL;

	return psprintf("%s%s", only ? "ONLY " : "", wm_qualified_name(relid));
}

char *
wm_stream_rows_sql(Oid relid)
{
	List *children = wm_stream_children(relid);
	StringInfoData sql;
	ListCell *cell;

	if (children == NIL ||
		list_length(children) + 1 == list_length(find_all_inheritors(relid, NoLock, NULL)))
		return pstrdup("true");
	initStringInfo(&sql);
	appendStringInfo(&sql, "tableoid OPERATOR(pg_catalog.=) ANY ('{%u", relid);
	foreach(cell, children)
		appendStringInfo(&sql, ",%u", lfirst_oid(cell));
	appendStringInfoString(&sql, "}'::pg_catalog.oid[])");
	return sql.data;
}
