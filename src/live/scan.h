/*
 * The scan of a live view. It gives the stored rows that nothing replaces, and then the unpublished
 * ones. The stored rows come from a subplan, in which PostgreSQL applies the policies and the
 * reader's conditions. The scan applies both to each unpublished row, the policies first.
 */
#ifndef WM_LIVE_SCAN_H
#define WM_LIVE_SCAN_H

#include "nodes/extensible.h"

/*
 * custom_scan_tlist has the view's columns, and then the whole row if the query uses it. The plan's
 * own qual has the conditions that the subplan could not take.
 */
typedef enum WmLiveExpressions /* custom_exprs */
{
	WM_LIVE_STORED,     /* a SubPlan that gives the view's columns and then ctid */
	WM_LIVE_POLICIES,   /* a list */
	WM_LIVE_CONDITIONS, /* a list: those that the subplan applies */
} WmLiveExpressions;

typedef enum WmLivePrivate /* custom_private */
{
	WM_LIVE_OIDS,         /* the result table, and the caller: see plan.c */
	WM_LIVE_USED_COLUMNS, /* their numbers */
} WmLivePrivate;

extern const CustomScanMethods wm_live_scan_methods;

#endif
