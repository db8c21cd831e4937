/*
 * Changing a rollup's query.
 *
 * Writers are locked out throughout. One flush, under the old query, finds the complete windows.
 * Then the result table, the live view and the layout change. A second flush computes the complete
 * windows from the stored rows. The others keep their state, which is read through the older layout
 * and so lacks the new aggregates: see aggregate/layout.h.
 */
#ifndef WM_COMMAND_ALTER_H
#define WM_COMMAND_ALTER_H

#include "repair/history.h"

/* alter.c. The caller holds WM_DEFINE_LOCK, and has checked the query as for a new rollup. */
extern void wm_change_query(const WmStreamRow *stream, int32 rollup_id, Query *query);

/* alter_relations.c. Changes the result table and the live view, which may get another OID. */
extern void wm_change_relations(const WmChange *change, WmRollupRow *row);

/* Runs a statement on a result table, and fails if a policy would hide a row from it. */
extern void wm_change_every_row(const char *sql);

#endif
