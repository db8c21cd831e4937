/*
 * Whether a trigger can be polled. See status.h.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "trigger/anchor.h"
#include "trigger/identity.h"
#include "trigger/status.h"
#include "trigger/windows.h"

bool
wm_may_read_source(Oid relid, Oid role)
{
	bool is_missing = false;

	return pg_class_aclcheck_ext(relid, role, ACL_SELECT, &is_missing) == ACLCHECK_OK ||
		   pg_attribute_aclcheck_all(relid, role, ACL_SELECT, ACLMASK_ALL) == ACLCHECK_OK;
}

char *
wm_trigger_problem(const WmTriggerRow *trigger)
{
	char *problem = wm_anchor_problem(trigger->id);

	if (problem == NULL)
		problem = wm_missing_part(trigger);
	if (problem == NULL)
		problem = wm_rollup_problem(trigger);
	return problem != NULL ? problem
						   : wm_key_problem(trigger, wm_resolve_relation(&trigger->source));
}
