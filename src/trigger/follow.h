/*
 * Keeping the definitions of polling triggers in step with DDL. The event trigger calls these.
 */
#ifndef WM_TRIGGER_FOLLOW_H
#define WM_TRIGGER_FOLLOW_H

#include "catalog/shape.h"

extern void wm_triggers_before_ddl(const Node *statement);

/* For the drops of a command, and again at its end. */
extern void wm_triggers_follow_ddl(const WmDdl *ddl);

#endif
