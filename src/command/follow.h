/*
 * Following a change to a stream's columns, for commands that make one without DDL.
 */
#ifndef WM_COMMAND_FOLLOW_H
#define WM_COMMAND_FOLLOW_H

/* In all of the stream's dead letters. "to" is NULL for a column that was dropped. */
extern void wm_rename_in_letters(int32 stream_id, const char *from, const char *to);

#endif
