/*
 * What the commands on streams share with the rest.
 */
#ifndef WM_COMMAND_STREAMS_H
#define WM_COMMAND_STREAMS_H

/* Does what wm_reset() does, with its checks. */
extern void wm_reset_stream(Oid relid);

#endif
