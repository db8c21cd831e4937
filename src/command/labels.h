/*
 * Following the rename of an enum label in dead letters and in rows that are set aside.
 */
#ifndef WM_LABELS_H
#define WM_LABELS_H

/* Refuses the rename if one of them holds the label inside an array, a range or a row. */
extern void wm_follow_label(Oid type, const char *from, const char *to);

#endif
