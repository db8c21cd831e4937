/*
 * Telling the user that a definition will be slow.
 */
#ifndef WM_COMMAND_ADVICE_H
#define WM_COMMAND_ADVICE_H

#include "catalog/stream.h"

/* A NOTICE, if each change would have the rollup read the stream's whole table. */
extern void wm_advise_on_index(const WmStream *stream, const WmRollup *rollup);

#endif
