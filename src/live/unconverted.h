/*
 * Reading a live view that version 0.1.0 made: see catalog/live_view.h.
 */
#ifndef WM_LIVE_UNCONVERTED_H
#define WM_LIVE_UNCONVERTED_H

/* Refuses a reader for whom such a view would have to apply the result table's policies. */
extern void wm_refuse_unconverted_row_security(Oid result);

#endif
