/*
 * How the named stores of this folder read and write their tables. Nothing else includes this.
 *
 * A table is described once, in schema.c, and its columns are found by name and checked by type. So
 * their order does not matter, and a column that is not described is left alone. No rights are
 * checked. A row written in this command can be changed again only after CommandCounterIncrement.
 */
#ifndef WM_STORAGE_TABLE_H
#define WM_STORAGE_TABLE_H

#include "access/stratnum.h"
#include "utils/rel.h"

#include "storage/scan.h"

#define WM_MAX_COLUMNS 40

/* How a column's value is held in its field. */
typedef enum WmFieldForm
{
	WM_PLAIN,    /* as it is; NULL reads as zero */
	WM_OPTIONAL, /* the same, but WM_NO_TIME or InvalidOid stands for NULL */
	WM_STRING,   /* text or name, as a C string */
	WM_NAMES     /* name[], as a list of C strings */
} WmFieldForm;

typedef struct WmColumn
{
	const char *name;
	Oid type;
	Size field; /* its offset in the row's struct */
	WmFieldForm form;
	bool added; /* after 0.1.0, and so missing until the extension is updated */
} WmColumn;

/* Where a table's columns are in this database. It holds while the table is locked. */
typedef struct WmBinding
{
	Oid relid;
	bool valid;
	uint64 serial;                      /* changes each time that the table is bound */
	AttrNumber numbers[WM_MAX_COLUMNS]; /* by described column; 0 for one that is missing */
	bool complete;                      /* none is missing */
	bool has_other_columns;
	bool has_other_triggers; /* row triggers that are not the extension's own */
} WmBinding;

typedef struct WmTable
{
	const char *name;
	Size row_size;
	const WmColumn *columns;
	int column_count;
	WmBinding binding;
	struct WmTable *next_bound;
} WmTable;

/* A condition on a column of an index. The column is an integer, an OID, a time or text. */
typedef struct WmBound
{
	const char *column;
	StrategyNumber strategy;
	Datum value;
} WmBound;

/* clang-format off */
#define WM_EQ(column, value) {(column), BTEqualStrategyNumber, (Datum) (value)}
#define WM_LT(column, value) {(column), BTLessStrategyNumber, (Datum) (value)}
#define WM_LE(column, value) {(column), BTLessEqualStrategyNumber, (Datum) (value)}
#define WM_GE(column, value) {(column), BTGreaterEqualStrategyNumber, (Datum) (value)}
#define WM_GT(column, value) {(column), BTGreaterStrategyNumber, (Datum) (value)}
#define WM_WHERE(...) ((const WmBound[]){__VA_ARGS__, {0}})
/* clang-format on */

/* table.c */

/* Locks the table until the transaction ends, and brings its binding up to date. */
extern Relation wm_open_table(WmTable *table, LOCKMODE mode);

/* Unless "keep", the row's pointers lead into the tuple. */
extern void wm_tuple_to_row(const WmTable *table, Relation heap, HeapTuple tuple, void *row,
							bool keep);

/* Sets the values of the described columns, and leaves the others as they are. */
extern void wm_row_to_values(const WmTable *table, Relation heap, const void *row, Datum *values,
							 bool *nulls);

/* A row in which each field is zero, or stands for NULL. */
extern void *wm_empty_row(const WmTable *table);

/* scan.c */

/* The bounds are in the order of the index's columns. NULL is none. */
extern WmScan *wm_scan_table(WmTable *table, const char *index, Snapshot snapshot,
							 const WmBound *where);

/* The row at row->tid, which a scan under a snapshot still held has returned. Kept. */
extern void wm_fetch_row(WmTable *table, void *row);

/* write.c. These keep up whatever indexes, constraints and row triggers the table has. */

/* Both set the row's tid. Saving inserts a row that has none, and updates any other. */
extern void wm_insert_row(WmTable *table, void *row);
extern void wm_save_row(WmTable *table, void *row);

/* Inserts as if by the transaction's first command, so that its open snapshots see the row. */
extern void wm_insert_backdated_row(WmTable *table, void *row);

extern void wm_delete_row(WmTable *table, const void *row);

#endif
