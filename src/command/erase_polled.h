/*
 * Erasing the rows that polling triggers have failed to deliver to a stream, or from its rollups.
 */
#ifndef WM_COMMAND_ERASE_POLLED_H
#define WM_COMMAND_ERASE_POLLED_H

#include "repair/match.h"

/* Those set aside, and those that are dead letters. The caller holds WM_DEFINE_LOCK. */
extern void wm_erase_undelivered(const WmStream *stream, const WmMatch *match);

#endif
