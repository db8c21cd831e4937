/*
 * The tables of wm_catalog, for the named stores of this folder.
 */
#ifndef WM_STORAGE_SCHEMA_H
#define WM_STORAGE_SCHEMA_H

#include "storage/table.h"

extern WmTable wm_stream_table;
extern WmTable wm_stream_state_table;
extern WmTable wm_rollup_table;
extern WmTable wm_journal_table;
extern WmTable wm_pane_table;
extern WmTable wm_block_table;
extern WmTable wm_window_table;
extern WmTable wm_session_table;
extern WmTable wm_source_table;
extern WmTable wm_letter_table;
extern WmTable wm_trigger_table;
extern WmTable wm_progress_table;
extern WmTable wm_delivered_table;
extern WmTable wm_retry_table;

/* Missing until the extension is updated. */
extern WmTable wm_caveat_table;
extern WmTable wm_id_table;
extern WmTable wm_due_table;

#endif
