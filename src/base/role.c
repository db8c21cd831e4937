/*
 * Running code as another role. See role.h.
 *
 * The session user changes along with the current user. Otherwise a policy or a SECURITY DEFINER
 * function that goes by session_user would grant the role's code whatever it grants the worker's
 * superuser, or whoever called wm_poll or wm_flush. The code cannot change either of them back: a
 * security-restricted operation may not set "role" or "session_authorization".
 *
 * On an abort the server restores the current user, and the callbacks here the session user.
 * Setting "session_authorization" would not do, since only a superuser's session may.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/role.h"
#include "compat.h"

/* Who the session is. The flags are kept because an abort cannot read the catalogs. */
typedef struct Login
{
	Oid user;
	bool user_is_superuser;
	Oid role; /* of SET ROLE, or InvalidOid */
	bool role_is_superuser;
	SubTransactionId replaced_in;
} Login;

/* The Logins to go back to, the latest last. In TopMemoryContext. */
static List *replaced_logins;

static void
set_login(const Login *login)
{
	Oid current_user;
	int security_context;

	/* These two expect no security context, and overwrite the current user. */
	GetUserIdAndSecContext(&current_user, &security_context);
	SetUserIdAndSecContext(current_user, 0);
	SetSessionAuthorization(login->user, login->user_is_superuser);
	SetCurrentRoleId(login->role, login->role_is_superuser);
	SetUserIdAndSecContext(current_user, security_context);
}

static void
restore_logins(int depth)
{
	while (list_length(replaced_logins) > depth)
	{
		Login *login = llast(replaced_logins);

		set_login(login);
		replaced_logins = list_delete_last(replaced_logins);
		pfree(login);
	}
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT || event == XACT_EVENT_PARALLEL_ABORT)
		restore_logins(0);
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && replaced_logins != NIL &&
		   ((Login *) llast(replaced_logins))->replaced_in >= id)
		restore_logins(list_length(replaced_logins) - 1);
}

static void
replace_login(Oid user)
{
	static bool has_callbacks;
	Oid role = GetCurrentRoleId();
	Login old = {GetSessionUserId(), superuser_arg(GetSessionUserId()), role,
				 OidIsValid(role) && superuser_arg(role), GetCurrentSubTransactionId()};
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	if (!has_callbacks)
	{
		RegisterXactCallback(at_transaction_end, NULL);
		RegisterSubXactCallback(at_subtransaction_end, NULL);
		has_callbacks = true;
	}
	replaced_logins = lappend(replaced_logins, memcpy(palloc(sizeof(old)), &old, sizeof(old)));
	MemoryContextSwitchTo(caller);
	set_login(&(Login){user});
}

void
wm_set_for_now(const char *setting, const char *value)
{
	(void) set_config_option(setting, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
							 false);
}

WmSavedRole
wm_enter_role(Oid role, const char *search_path)
{
	WmSavedRole saved;

	if (!OidIsValid(role))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("the object or its owner no longer exists"));

	/* A superuser's code has no rights to gain, and no session should turn into a superuser's. */
	saved.login_depth = list_length(replaced_logins);
	if (role != GetSessionUserId() && !superuser_arg(role) && wm_can_set_session_user())
		replace_login(role);

	GetUserIdAndSecContext(&saved.user, &saved.security_context);
	SetUserIdAndSecContext(role, saved.security_context | SECURITY_LOCAL_USERID_CHANGE |
									 SECURITY_RESTRICTED_OPERATION);
	saved.settings_level = NewGUCNestLevel();
	wm_set_for_now("search_path", search_path);
	return saved;
}

void
wm_leave_role(WmSavedRole saved)
{
	AtEOXact_GUC(false, saved.settings_level);
	SetUserIdAndSecContext(saved.user, saved.security_context);
	restore_logins(saved.login_depth);
}

char *
wm_current_search_path(void)
{
	List *schemas = fetch_search_path(false);
	StringInfoData path;
	ListCell *cell;

	initStringInfo(&path);
	foreach(cell, schemas)
	{
		const char *name = get_namespace_name(lfirst_oid(cell));

		if (name != NULL && !isAnyTempNamespace(lfirst_oid(cell)))
			appendStringInfo(&path, "%s, ", quote_identifier(name));
	}
	appendStringInfoString(&path, "pg_temp");
	return path.data;
}
