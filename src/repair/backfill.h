/*
 * The concurrent backfill: counting a new rollup's stored rows a step in each flush, oldest first.
 *
 * The times that it has yet to read are "pending". A flush drops the journal's stored events of
 * those times, and then reads the first stretch of them with the snapshot that took in the journal.
 * So a row is counted by the step if that snapshot sees it, and otherwise by a later flush. Writers
 * cannot know where the steps will be when they commit. They keep this rollup's events apart by the
 * second, and stored ones apart from unstored ones, and a step always ends on a second.
 *
 * Nothing here depends on a row's place or on a snapshot that outlives a flush, so the work carries
 * on after a crash, a failover, a restore or a rewrite of the table.
 *
 * The rollup is made without locking writers out, and one that was open then may not know of it.
 * All of time is pending until those have ended.
 */
#ifndef WM_REPAIR_BACKFILL_H
#define WM_REPAIR_BACKFILL_H

#include "flush/flush.h"

/* For a rollup that this flush has just made. */
extern void wm_begin_backfill(WmFlush *flush, const WmRollup *rollup);

/* Stands in for wm_flush_take_in, and adds a step of each backfill. See WmFlushOptions. */
extern void wm_take_in_and_backfill(WmFlush *flush, WmFlushOptions options);

#endif
