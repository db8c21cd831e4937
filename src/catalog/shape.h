/*
 * What a DDL command did, worked out once for streams and for polling triggers.
 */
#ifndef WM_SHAPE_H
#define WM_SHAPE_H

#include "commands/event_trigger.h"
#include "nodes/pg_list.h"

/* A relation that was dropped, or a column that was dropped from a relation that stays. */
typedef struct WmDropped
{
	Oid relid;
	char *schema;
	char *name;   /* the relation's */
	char *column; /* or NULL */
} WmDropped;

typedef struct WmDdl
{
	const Node *statement;

	/* At the end of a command that renames a column; else NIL and NULL. */
	List *renamed_in; /* the OIDs of the relations that the rename reaches */
	char *old_column;
	char *new_column;

	/* In the sql_drop event; else NIL. Both hold WmDropped. */
	List *dropped_relations;
	List *dropped_columns;
} WmDdl;

extern WmDdl wm_describe_ddl(const EventTriggerData *event);

/* Whether the statement is an ALTER TABLE with such a subcommand. */
extern bool wm_alters_table(const Node *statement, AlterTableType how);

/* The first in the list that is of this relation, or NULL. */
extern const WmDropped *wm_find_dropped(const List *dropped, Oid relid);

/* The relation, the tables that are OF it if it is a type, and all their heirs. Takes no lock. */
extern List *wm_shaped_by(Oid relid);

/* Whether this transaction holds the lock that every change to the relation's columns takes. */
extern bool wm_may_have_altered(Oid relid);

#endif
