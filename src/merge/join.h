/*
 * Reading stored sessions, and joining new pieces of sessions with them.
 *
 * A session is one stored row, found by its group's hash and its end. A large one also has layers
 * (session/layers.c).
 */
#ifndef WM_MERGE_JOIN_H
#define WM_MERGE_JOIN_H

#include "state/blocks.h"

/* A session as it is once some pieces have joined it. */
typedef struct WmSession
{
	WmWindow bounds;
	WmGroup *group;
	List *stored; /* the WmSessionRows that it has absorbed */
} WmSession;

/* Runs in a memory context that holds the group, and is then reset. */
typedef void (*WmSessionVisitor)(const WmSession *session, void *arg);

/* Joins pieces of sessions with each other and with the stored sessions that they overlap. */
extern void wm_join_sessions(const WmStore *store, const WmGroups *pieces, WmSessionVisitor visit,
							 void *arg);

/* The same without reading layers. Bounds and counts are whole, and other states are not. */
extern void wm_join_session_heads(const WmStore *store, const WmGroups *pieces,
								  WmSessionVisitor visit, void *arg);

extern void wm_merge_layer(const WmLayout *layout, WmGroup *group, int64 id, MemoryContext home);

/* The row's group, in the current memory context. */
extern WmGroup *wm_session_group(const WmRollup *rollup, const WmSessionRow *row);

/* The windows of the result rows that stand for a WmSessionRow, and for all of a list of them. */
extern WmWindow *wm_session_results(const WmSessionRow *row, int *count);
extern WmWindow *wm_results_of_sessions(const List *rows, int *count);

#endif
