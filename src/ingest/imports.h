/*
 * Imported history: rows that were put into a result table by hand, in a closed window without
 * state.
 *
 * Such a window is final, or the next late event would replace the row with a count of one. A
 * trigger on the result table notes the watermark at each such INSERT as the rollup's
 * "imported_before". For an event before that, the writer looks for a result row that no flush has
 * a record of. So restored rows, which have their records, are no imports, and a rollup without
 * imports pays nothing.
 */
#ifndef WM_INGEST_IMPORTS_H
#define WM_INGEST_IMPORTS_H

#include "ingest/accumulate.h"

/* Stands in for "imported_before" while a rollup of 0.1.0 has not been searched for imports. */
extern TimestampTz wm_assumed_imports_before(const WmRollup *rollup, TimestampTz watermark);

/* Whether the event, with its key just packed, is in an imported window that ends by "before". */
extern bool wm_meets_import(WmAccumulator *accumulator, WmLocalPane *pane, TimestampTz time,
							TimestampTz before);

/* The WmWindows of a key's imported sessions that overlap the range. */
extern List *wm_imported_sessions(const WmRollup *rollup, WmKey key, WmWindow range);

/*
 * Whether a stored session of the key overlaps the window. A NULL snapshot sees what is committed.
 */
extern bool wm_has_session(const WmRollup *rollup, Snapshot snapshot, WmKey key, WmWindow window);

/* Notes in the row that imports may have arrived, of up to that length. False if it knew. */
extern bool wm_note_imports(WmRollupRow *row, TimestampTz watermark, int64 longest);

/* The same for any that the table holds, when no trigger was there to tell. Reads all of it. */
extern bool wm_find_imports(const WmRollup *rollup, WmRollupRow *row, TimestampTz watermark);

#endif
