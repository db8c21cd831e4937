/*
 * A trigger's anchor is an empty materialized view, wm_catalog.trigger_<id>, that belongs to its
 * creator. It does two things that a column of ours could not:
 *
 * - No event trigger fires for roles, and their OIDs change on restore. As an owner, the creator is
 *   followed through a rename, REASSIGN OWNED, dump and upgrade, and cannot be dropped unnoticed.
 * - A restore, parallel or not, refreshes materialized views last of all: after every table's rows,
 *   sequences, indexes and grants. So a populated anchor means that a handler is safe to run.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/owner.h"
#include "storage/installation.h"
#include "storage/triggers.h"
#include "trigger/anchor.h"
#include "trigger/trigger.h"

static Oid
anchor_relid(int32 id)
{
	char name[NAMEDATALEN];

	snprintf(name, sizeof(name), "trigger_%d", id);
	return get_relname_relid(name, wm_catalog_namespace());
}

/*
 * As ALTER ... DEPENDS ON EXTENSION, whose lock on the extension would wait for every worker's task
 * and keep the next from beginning. Under this one, only creations of triggers take turns.
 */
static void
depend_on_extension(Oid relid)
{
	ObjectAddress anchor = {RelationRelationId, relid};
	ObjectAddress extension = {ExtensionRelationId, get_extension_oid("watermark", false)};

	LockDatabaseObject(extension.classId, extension.objectId, 0, ShareUpdateExclusiveLock);
	recordDependencyOn(&anchor, &extension, DEPENDENCY_AUTO_EXTENSION);
	CommandCounterIncrement();
}

void
wm_create_anchor(int32 id, Oid creator)
{
	WmSavedRole saved;

	/* A schema-only dump leaves anchors without triggers. */
	wm_drop_anchor(id);

	saved = wm_enter_catalog_role();
	wm_execute_sql(
		"CREATE MATERIALIZED VIEW wm_catalog.trigger_%d USING heap AS SELECT WHERE false", id);
	depend_on_extension(anchor_relid(id));
	wm_execute_sql("ALTER MATERIALIZED VIEW wm_catalog.trigger_%d OWNER TO %s", id,
				   quote_identifier(GetUserNameFromId(creator, false)));
	wm_leave_role(saved);
}

void
wm_drop_anchor(int32 id)
{
	WmSavedRole saved;

	if (!OidIsValid(anchor_relid(id)))
		return;
	saved = wm_enter_catalog_role();
	wm_execute_sql("DROP MATERIALIZED VIEW wm_catalog.trigger_%d", id);
	wm_leave_role(saved);
}

Oid
wm_trigger_creator(int32 id)
{
	return wm_relation_owner(anchor_relid(id));
}

bool
wm_trigger_ready(int32 id)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(anchor_relid(id)));
	bool populated;

	if (!HeapTupleIsValid(tuple))
		return false;
	populated = ((Form_pg_class) GETSTRUCT(tuple))->relispopulated;
	ReleaseSysCache(tuple);
	return populated;
}

char *
wm_anchor_problem(int32 id)
{
	if (wm_trigger_ready(id))
		return NULL;
	if (OidIsValid(anchor_relid(id)))
		return psprintf("A restore has not finished. If none is running, run REFRESH MATERIALIZED "
						"VIEW wm_catalog.trigger_%d.",
						id);
	return psprintf("Its creator is unknown, because wm_catalog.trigger_%d is missing. As a "
					"superuser, drop the trigger; then create it again.",
					id);
}

bool
wm_may_use_trigger(int32 id)
{
	Oid creator = wm_trigger_creator(id);

	return OidIsValid(creator) ? has_privs_of_role(GetUserId(), creator) : superuser();
}

WmTriggerRow *
wm_own_trigger(const char *name)
{
	WmTriggerRow *trigger = wm_trigger_by_name(name);

	if (trigger == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("polling trigger \"%s\" does not exist", name),
				errhint("Look in the view wm_triggers for its name."));
	if (!wm_may_use_trigger(trigger->id))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be the creator of polling trigger \"%s\"", name));
	return trigger;
}
