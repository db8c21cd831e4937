/*
 * The "match" of wm_erase: a value for each of some columns of a stream.
 *
 * A row matches if each of those columns equals its value, by the column's own type and collation.
 * A JSON null matches NULL.
 */
#ifndef WM_REPAIR_MATCH_H
#define WM_REPAIR_MATCH_H

#include "catalog/stream.h"

typedef struct WmMatchTerm
{
	int column; /* of the stream, from 0 */
	Oid type;   /* its base type */
	Oid collation;
	NullableDatum value;
	Oid equality; /* the operator; InvalidOid if the value is NULL */
	FmgrInfo equals;
} WmMatchTerm;

typedef struct WmMatch
{
	int count;
	WmMatchTerm *terms;

	/* The same as an SQL condition for any search_path, and its parameters. */
	char *condition;
	int parameter_count;
	Oid *parameter_types;
	Datum *parameters;
} WmMatch;

/* Raises errors for the user. Values are read under the session's settings, as literals are. */
extern WmMatch *wm_parse_match(const WmStream *stream, Jsonb *object);

/* Which of the rollup's keys each term is. NULL unless all of them are plain keys, at each level of
 * its stack. */
extern int *wm_match_keys(const WmMatch *match, const WmStream *stream, const WmRollup *rollup);

/* The rest may allocate in the current memory context. */

extern bool wm_term_matches(WmMatchTerm *term, NullableDatum value);

/* For a value of a key, which may be an integer of another width. */
extern bool wm_term_matches_key(WmMatchTerm *term, const WmKeyColumn *key, NullableDatum value);

/* "positions" says which of the key's columns each term is. */
extern bool wm_key_matches(const WmMatch *match, const int *positions, const WmKeyLayout *layout,
						   WmKey key);

#endif
