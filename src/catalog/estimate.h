/*
 * The planner's estimate of a table's size, with its partitions and children.
 */
#ifndef WM_CATALOG_ESTIMATE_H
#define WM_CATALOG_ESTIMATE_H

typedef struct WmEstimate
{
	double rows;
	double pages;
	double unindexed_pages; /* of the tables in which no B-tree index begins with the column */
} WmEstimate;

/* Locks them all. "column" may be NULL. */
extern WmEstimate wm_estimate_table(Oid relid, const char *column);

#endif
