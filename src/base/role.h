/*
 * Running code as another role.
 */
#ifndef WM_BASE_ROLE_H
#define WM_BASE_ROLE_H

#define WM_SAFE_SEARCH_PATH "pg_catalog, pg_temp"

typedef struct WmSavedRole
{
	Oid user;
	int security_context;
	int settings_level;
	int login_depth;
} WmSavedRole;

/*
 * Runs what follows as "role", in a security-restricted operation with its own settings, until
 * wm_leave_role or the (sub)transaction's abort. Unless it is a superuser, it is the session user
 * too.
 */
extern WmSavedRole wm_enter_role(Oid role, const char *search_path);
extern void wm_leave_role(WmSavedRole saved);

/* Changes a setting until wm_leave_role, or until AtEOXact_GUC ends the caller's nest level. */
extern void wm_set_for_now(const char *setting, const char *value);

/* The schemas that are searched now, spelled out for wm_enter_role, with pg_temp last. */
extern char *wm_current_search_path(void);

#endif
