/*
 * What this server has found out, since it started, about the surroundings of a rollup's state.
 *
 * A restore, an upgrade, a failover and a new C library or ICU all come with a new start or a new
 * installation, and either forgets what is noted here.
 */
#ifndef WM_STATE_CHECKS_H
#define WM_STATE_CHECKS_H

#include "catalog/stream.h"

/*
 * Whether the rollup's groups are known to be stored under their keys' present hashes, as seen by
 * a snapshot in which this is the stream's last flush.
 */
extern bool wm_hashes_are_checked(const WmRollup *rollup, int64 flush_id);

/* "committed" is false when the check has seen this transaction's own writes. */
extern void wm_note_hashes_checked(const WmRollup *rollup, int64 flush_id, bool committed);
extern void wm_doubt_hashes(const WmRollup *rollup);

/*
 * A process reads a zone's file once, so after an update of tzdata the older processes have the
 * older rules. These keep them from undoing what a newer one has stored for a rollup or trigger.
 */
extern void wm_note_tzdata_taken(int32 id);
extern bool wm_tzdata_may_be_stale(int32 id);

#endif
