/*
 * Following what is done to a result table by hand.
 */
#ifndef WM_COMMAND_RESULTS_H
#define WM_COMMAND_RESULTS_H

/* After ENABLE TRIGGER on any table: a result table may have taken rows meanwhile. */
extern void wm_follow_enabled_triggers(Oid relid);

#endif
