/*
 * A rollup's basis: what its stored state takes for granted in the system catalogs.
 *
 * That is its query, the definitions of its users' aggregates, the fields of its composite types
 * and the labels of its enums. The basis is stored with the layout, and compared with the catalogs
 * whenever the rollup is compiled, since event triggers can be turned off.
 *
 * Only a move, a widening or a new query stores a basis again, so it must still fit after renames,
 * dumps and upgrades.
 */
#ifndef WM_BASIS_H
#define WM_BASIS_H

#include "nodes/parsenodes.h"

#include "storage/rows.h"

/* The enums and composite types whose values the state of this query may hold. */
extern List *wm_kept_types(const Query *query);

extern bool wm_calls_aggregate(const Query *query, Oid aggregate);

extern bytea *wm_save_basis(const Query *query);

/* NULL for a rollup that 0.1.0 made, until a flush has described it. */
extern const bytea *wm_stored_basis(const WmRollupRow *row);

/*
 * NULL, or a sentence that says what has changed. A function or type whose name and OID both differ
 * may have been renamed and then restored, and passes unless "strictly" is set.
 */
extern const char *wm_basis_change(const bytea *stored, const Query *query, bool strictly);

/* Whether this enum of the query had the label when the basis was stored. */
extern bool wm_basis_has_label(const bytea *stored, const Query *query, Oid type,
							   const char *label);

#endif
