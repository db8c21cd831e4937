/*
 * Imported history: rows that were put into a result table by hand, in a closed window without
 * state.
 *
 * Such a window is final, or the next late event would replace the row with a count of one. A
 * trigger on the result table notes the watermark of each hand's INSERT as the rollup's
 * "imported_before". For an event before that, the writer looks for a result row that no flush has
 * a record of. So restored rows, which have their records, are no imports, and a rollup without
 * imports pays nothing.
 */
#ifndef WM_INGEST_IMPORTS_H
#define WM_INGEST_IMPORTS_H

#include "ingest/accumulate.h"

/* Whether the event, whose key has just been packed, is in a window of imported history. */
extern bool wm_meets_import(WmAccumulator *accumulator, WmLocalPane *pane, TimestampTz time);

/* Whether the window has imported rows. Not for sessions. */
extern bool wm_is_imported(const WmRollup *rollup, WmWindow window);

/* Notes in the row that imports may have arrived, of up to that length. False if it knew. */
extern bool wm_note_imports(WmRollupRow *row, TimestampTz watermark, int64 longest);

#endif
