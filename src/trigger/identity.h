/*
 * A row's identity: its time, and a digest of its key.
 */
#ifndef WM_TRIGGER_IDENTITY_H
#define WM_TRIGGER_IDENTITY_H

#include "storage/trigger_rows.h"
#include "trigger/polled.h"

typedef struct WmIdentity
{
	TimestampTz time;
	uint64 digest[2];
} WmIdentity;

typedef enum WmNovelty
{
	WM_NEW_ROW,
	WM_TAKEN_ROW,    /* delivered or set aside before */
	WM_DUPLICATE_ROW /* an earlier new row of the same chunk has its key and time */
} WmNovelty;

typedef struct WmFoundRow
{
	HeapTuple tuple;
	WmIdentity identity;
	WmNovelty novelty;
	int64 ties; /* how many rows of its time came before it in the scan */
} WmFoundRow;

typedef struct WmIdentityKey WmIdentityKey;

/* Sets the identity_* and counts_repeats of the source's trigger, from its key_columns, or the keys
 * of the rollup on whose windows it fires. */
extern void wm_choose_key(const WmPolled *polled, WmTriggerRow *trigger);

/* NULL if the key's columns are as they were when it was chosen. Else a sentence. No locks. */
extern char *wm_key_problem(const WmTriggerRow *trigger, Oid source);

/* The key must have no problem. */
extern WmIdentityKey *wm_bind_key(const WmPolled *polled);

/* Sets the digests of rows whose tuple and time are set. */
extern void wm_identify(WmIdentityKey *key, WmFoundRow *rows, int count);

#endif
