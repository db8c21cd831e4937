/*
 * The store of panes: what its files share. Everything else goes through flush/methods.h.
 */
#ifndef WM_PANE_PANE_H
#define WM_PANE_PANE_H

#include "flush/result.h"
#include "merge/changes.h"
#include "merge/survey.h"
#include "merge/unpublished.h"
#include "repair/erase.h"
#include "repair/history.h"
#include "repair/rescan.h"

/* publish.c */
extern void wm_publish_panes(WmFlush *flush, const WmStore *store, WmResults *results,
							 TimestampTz horizon, bool force);
extern void wm_retry_window(const WmStore *store, WmResults *results, const WmLetterRow *letter);

/* Makes each pane due for all of its own windows again, so that any other can be dropped. */
extern void wm_recall_panes(const WmRollup *rollup);

/* Says whether to publish a changed window now. It may change what is wanted of the window. */
typedef bool (*WmChooser)(WmSurveyedWindow *window, void *arg);
extern void wm_publish_chosen(WmFlush *flush, const WmRollup *rollup, WmChooser choose, void *arg);

/* settle.c */
extern void wm_bundle_settled(const WmFlush *flush, const WmRollup *rollup);

/* read.c */
extern const WmReadMethods wm_pane_read_methods;

/* history.c */
extern void wm_judge_panes(WmChange *change, WmRescan *rescan);
extern void wm_change_panes(WmChange *change, WmRescan *rescan);

/* refresh.c */
extern void wm_discard_panes(WmRescan *rescan, WmWindow range);
extern void wm_refresh_panes(WmRescan *rescan, WmWindow range);

/* changes.c */
extern void wm_follow_in_panes(WmFlush *flush, WmFollower *follower);

/* erase.c */
extern void wm_erase_from_panes(WmErasure *erasure);

/* rezone.c */
extern void wm_rezone_panes(WmFlush *flush, int32 rollup_id);

#endif
