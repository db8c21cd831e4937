/*
 * Reading one joined table through SPI, as the rollup's owner. lookup.c decides when.
 */
#ifndef WM_INGEST_JOIN_READER_H
#define WM_INGEST_JOIN_READER_H

#include "executor/spi.h"

#include "catalog/joins.h"

typedef struct WmJoinReader
{
	const WmJoins *joins;
	const WmJoin *join;
	Oid *types;           /* of the probes' values */
	ParamListInfo values; /* the caller sets each before it reads matches */
	SPIPlanPtr plan;      /* NULL until needed */
	MemoryContextCallback at_end;
} WmJoinReader;

/* It lasts as long as the current memory context. */
extern WmJoinReader *wm_join_reader(const WmJoins *joins, const WmJoin *join);

/* Gets the join's columns of one row, and returns false to stop. */
typedef bool (*WmJoinedRowVisitor)(const TupleTableSlot *row, void *arg);

typedef struct WmJoinRead
{
	bool whole_table; /* or only the rows that match "values" */
	Snapshot fixed;   /* see WmLookup */
	bool is_first;    /* under that snapshot, which must then be checked against a rewrite */
	WmJoinedRowVisitor visit;
	void *arg;
} WmJoinRead;

extern void wm_read_joined_rows(WmJoinReader *reader, WmJoinRead read);

#endif
