/*
 * What commands must see to for rollups that join. The live view's dependencies keep the tables and
 * their columns in place. A unique key may go, as it does for a moment in many migrations.
 */
#ifndef WM_COMMAND_JOINED_H
#define WM_COMMAND_JOINED_H

#include "catalog/stream.h"

/* Refuses a rollup if the stream follows changes and it could miss one. */
extern void wm_check_joins_can_follow(const WmStream *stream, const WmRollup *rollup);

/* At the end of a command that may have dropped an index: names each join that has no key. */
extern void wm_warn_of_lost_keys(const Node *statement);

#endif
