/*
 * wm_verify: what its files share. verify.c has the steps.
 *
 * The executor computes the expected rows with the rollup's own query, so nothing here merges
 * states. The live view's rows, the expected rows and the exceptions are each sorted, which spills
 * to disk beyond work_mem, and are then compared in one pass.
 */
#ifndef WM_INSPECT_VERIFY_H
#define WM_INSPECT_VERIFY_H

#include "executor/tuptable.h"
#include "nodes/params.h"
#include "utils/queryenvironment.h"
#include "utils/snapshot.h"
#include "utils/sortsupport.h"
#include "utils/tuplesort.h"

#include "catalog/stream.h"
#include "state/pane_set.h"
#include "time/spans.h"

/* Every sorted row begins with these, and then has the keys. */
#define WM_START_COLUMN 0
#define WM_END_COLUMN 1

typedef struct WmSortedRows
{
	Tuplesortstate *sort;
	TupleTableSlot *in;
	TupleTableSlot *row; /* the next one, with all of its columns fetched; empty after the last */
} WmSortedRows;

typedef struct WmVerification
{
	const WmStream *stream;
	const WmRollup *rollup;
	const struct WmVerifyMethods *methods;
	const WmRollup *beneath; /* if it is stacked; "stream" then has the columns of that table */
	Snapshot snapshot;
	WmWindow range;
	TimestampTz expired;       /* windows that end by then are past retention */
	TimestampTz whole_through; /* those that end later await a concurrent backfill */
	List *deleted;             /* of WmExpired: where retention has deleted results */

	/* The rollup's query, taken apart. */
	Node *expressions; /* all of them */
	Node *where;       /* without the parts that read a joined table; may be NULL */
	List *keys;
	List *aggregates; /* the distinct Aggrefs */
	List *outputs;    /* over a row of window_start, window_end, the keys and the aggregates */
	Node *having;     /* over the same, and never NULL in value; NULL without one */
	List *names;      /* for deparse_expression */

	SortSupport key_order;
} WmVerification;

static inline int
wm_leading_columns(const WmVerification *check)
{
	return WM_WINDOW_COLUMNS + list_length(check->keys);
}

static inline bool
wm_is_verified(const WmVerification *check, WmWindow window)
{
	return window.end > check->expired && window.end <= check->whole_through &&
		   wm_overlap(window, check->range);
}

static inline WmWindow
wm_window_of_row(const TupleTableSlot *row)
{
	return (WmWindow){DatumGetTimestampTz(row->tts_values[WM_START_COLUMN]),
					  DatumGetTimestampTz(row->tts_values[WM_END_COLUMN])};
}

/* A list of windows, or of groups in them, while it is made. */
typedef struct WmLister
{
	const WmVerification *check;
	WmSortedRows rows;
	MemoryContext scratch;
	List *unflushed; /* of WmUnflushed */
	WmSpans *unclean;
} WmLister;

/* How one row's window lies in another's. Sessions of different keys are always apart. */
typedef enum WmFit
{
	WM_APART,
	WM_WITHIN,
	WM_OUTGROWS
} WmFit;

/* SQL that gives events their windows. */
typedef struct WmWindowSql
{
	const char *rows;
	const char *time;
	const char *start; /* the name for a new column */
	const char *end;   /* likewise, unless it is replaced by an expression */
	const char *grouped_by;
} WmWindowSql;

/*
 * verify_panes.c and verify_sessions.c: what differs between the two kinds of store. It is apart
 * from flush/methods.h, so that a fault in the flush cannot hide itself.
 */
typedef struct WmVerifyMethods
{
	/* Rows are sorted from this column to the last key, and then by the columns before it. */
	int first_sort_column;
	int (*compare)(const WmVerification *check, const TupleTableSlot *a, const TupleTableSlot *b);
	WmFit (*fit)(const WmVerification *check, const TupleTableSlot *part,
				 const TupleTableSlot *whole);

	/* Calls wm_read_expected for the times that matter. "shown" is the span of the view's rows. */
	void (*read_expected)(const WmVerification *check, WmWindow shown, const List *measures,
						  WmSortedRows *rows);
	void (*add_windows)(const WmVerification *check, WmWindowSql *sql);
	bool skips_invalid_times; /* add_windows does, so the query need not test for them */

	/* These list what has unstored events, in the state and in the journal. */
	void (*list_stored)(WmLister *lister);
	void (*list_unflushed)(WmLister *lister, const WmLocalPane *pane);

	/* Notes that a change in the journal adds or removes an event. */
	void (*note_change)(WmLister *lister, TimestampTz time, int gain);

	/* The rule of ingest/imports.h, but under our snapshot: no flush has a record of the row. */
	bool (*is_imported)(const WmVerification *check, const TupleTableSlot *result);

	/* The times of the events counted in the row's window. Sets "events", unless that is NULL. */
	WmWindow (*counted)(const WmVerification *check, const TupleTableSlot *result,
						const List *unflushed, int64 *events);
} WmVerifyMethods;

extern const WmVerifyMethods wm_verify_pane_methods;
extern const WmVerifyMethods wm_verify_session_methods;

static inline bool
wm_belongs_to(const WmVerification *check, const TupleTableSlot *part, const TupleTableSlot *whole)
{
	return check->methods->fit(check, part, whole) == WM_WITHIN;
}

/* verify_rows.c: sorting rows, and running queries. */

/* "rest" are expressions with the types of the columns after the keys. */
extern WmSortedRows wm_sorted_rows(const WmVerification *check, const List *rest);
extern void wm_add_sorted_row(WmSortedRows *rows, WmWindow window, const Datum *values,
							  const bool *nulls);
extern void wm_sort_rows(WmSortedRows *rows);
extern void wm_next_sorted_row(WmSortedRows *rows);
extern void wm_rewind_sorted_rows(WmSortedRows *rows);
extern void wm_end_sorted_rows(WmSortedRows *rows);
extern WmKey wm_key_of_sorted_row(const WmVerification *check, const TupleTableSlot *row);

extern void wm_prepare_key_order(WmVerification *check);
extern int wm_compare_row_keys(const WmVerification *check, const TupleTableSlot *a,
							   const TupleTableSlot *b);
extern int wm_compare_row_windows(const TupleTableSlot *a, const TupleTableSlot *b);

typedef struct WmVerifyQuery
{
	StringInfo sql;
	ParamListInfo parameters; /* may be NULL, as may the next */
	QueryEnvironment *relations;
} WmVerifyQuery;

/*
 * Adds the query's rows, whose columns must be those of "rows", but for windows that are not
 * verified and keys that are too long. A NULL window_end is that of the tumbling window. Returns
 * the span of the rows added, or the reverse of all time if there are none.
 */
extern WmWindow wm_add_query_rows(const WmVerification *check, const WmVerifyQuery *query,
								  WmSortedRows *rows);

/* verify_query.c: the two queries. */

extern void wm_take_query_apart(WmVerification *check);

/* An expression of the rollup's query as SQL, for WM_SAFE_SEARCH_PATH. */
extern char *wm_verify_sql(const WmVerification *check, const void *expression);

/* The same for several, each with a comma before it. */
extern char *wm_verify_list_sql(const WmVerification *check, const List *expressions);

/*
 * The rows of the live view or the result table that end by "through". After its keys, a row has
 * each of the query's columns.
 */
extern WmWindow wm_read_results(const WmVerification *check, Oid relation, TimestampTz through,
								WmSortedRows *rows);

/* From the stored rows with a time in "times". A row has the aggregates, and then the measures. */
extern WmWindow wm_read_expected(const WmVerification *check, WmWindow times, const List *measures,
								 WmSortedRows *rows);

/* verify_letters.c: the stored rows, less the dead letters. */

/*
 * Appends a SELECT of the rows that count, with the columns in use under their own names. "time" is
 * the SQL of a row's instant. Sets the query's parameters and relations.
 */
extern void wm_select_counted_rows(const WmVerification *check, WmWindow times, const char *time,
								   WmVerifyQuery *query);
extern void wm_release_letters(WmVerifyQuery *query);

/* A name that begins so, and that no column of the table that the query reads has. */
extern const char *wm_unused_name(const WmVerification *check, const char *name);

/* verify_exceptions.c: what is reported whatever its values. Both are sorted. */

/* A window may be listed many times. Keys matter only for sessions, which may come in pieces. */
extern WmSortedRows wm_unverifiable_windows(const WmVerification *check, WmSortedRows *actual,
											WmSortedRows *expected);
extern WmSortedRows wm_withheld_results(const WmVerification *check);

/* For the methods. */
extern void wm_list_window(WmWindow window, void *arg);
extern void wm_list_group(WmLister *lister, WmWindow window, WmKey key);
extern void wm_list_stored_group(WmLister *lister, WmWindow window, bytea *key, int64 hash);
extern struct WmUnflushed *wm_unflushed_at(WmLister *lister, WmPaneBounds pane);

/* verify_purges.c: the windows that have lost stored rows and kept their results. */

/* If so, the last of an expected row's measures must be its number of stored rows. */
extern bool wm_may_lose_partitions(const WmVerification *check);

/* What no flush has taken in of one pane. */
typedef struct WmUnflushed
{
	WmWindow bounds;
	int64 events;
	int64 gain; /* in events, by followed changes */
} WmUnflushed;

/* Adds them to "purged". "unclean" is the journal's. Reads both lists, and rewinds them. */
extern void wm_list_purged(const WmVerification *check, WmSortedRows *actual,
						   WmSortedRows *expected, const List *unflushed, const WmSpans *unclean,
						   WmSortedRows *purged);

/* verify_values.c: comparing the values of one group. */

typedef struct WmComparer WmComparer;

/* Sets "measures" to the SQL of the float8 aggregates from which it works out rounding errors. */
extern WmComparer *wm_comparer(const WmVerification *check, List **measures);

/* Whether HAVING, up to rounding, gives the expected group a row just if there is an actual one. */
extern bool wm_having_agrees(WmComparer *comparer, const TupleTableSlot *expected,
							 const TupleTableSlot *actual);

/*
 * Computes the query's columns from an expected row, and tells whether they agree with the actual
 * row, which may be NULL. "failed" marks the columns that could not be computed. The values live in
 * the current memory context.
 */
extern bool wm_values_agree(WmComparer *comparer, const TupleTableSlot *expected,
							const TupleTableSlot *actual, Datum *values, bool *nulls, bool *failed);

/* verify_rounding.c: how far two right values of an aggregate can be apart. */

/* The SQL of the measures that this takes. */
extern List *wm_rounding_measures(const WmVerification *check, const Aggref *call);
extern bool wm_is_exact(const Aggref *call);

/* Infinite when rounding may decide the whole result. A NULL value or measure is given as 0. */
extern double wm_rounding_error(const Aggref *call, double value, const double *measures);

#define WM_MAX_MEASURES 5

/* verify_hitters.c: wm_heavy_hitters. Its measures end with "filter", which may be empty. */

extern List *wm_hitters_measures(const WmVerification *check, const Aggref *call,
								 const char *filter);
extern bool wm_hitters_are_exact(const double *measures);
extern bool wm_hitters_agree(const Aggref *call, Datum expected, Datum actual,
							 const double *measures);

/* verify_ties.c: the calls, with ties in an ORDER BY broken as a rollup breaks them. */

extern List *wm_without_ties(const List *calls);

/* verify_functions.c: the functions that the queries call. */

/* The bit of an instant in a bitmap whose size is a power of two. */
extern uint32 wm_letter_bit(TimestampTz time, uint32 bits);

#endif
