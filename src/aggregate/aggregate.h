/*
 * The interface through which every aggregate runs: add, save, merge what was saved, finish.
 *
 * A state is a few bytes inside its group, all zero when empty. Whatever it points to lives in the
 * group's memory context, the "home". The current memory context is scratch space.
 */
#ifndef WM_AGGREGATE_H
#define WM_AGGREGATE_H

#include "nodes/primnodes.h"

#include "base/bytes.h"

/* A column of the row at hand, or one of the rollup's expressions over it. */
typedef struct WmInput
{
	int16 column;     /* from 0; else -1 */
	int16 expression; /* from 0; else -1 */
} WmInput;

#define WM_NO_INPUT ((WmInput){-1, -1})

/* The most that the saved states of one group may take. PostgreSQL's limit for a value is 1 GB. */
#define WM_MAX_STATE_MB 512

/* For saving a string of any length. One that passes the limit is left out, and sets out->cursor.
 */
static inline void
wm_put_state_string(StringInfo out, const void *data, int length)
{
	if (unlikely(length > WM_MAX_STATE_MB * 1024 * 1024 - out->len))
		out->cursor = 1;
	else
		wm_put_string(out, data, length);
}

typedef struct WmAggState WmAggState;
typedef struct WmAggregate WmAggregate;

typedef struct WmAggStateKind
{
	char tag;    /* names the kind in a stored layout */
	int version; /* of its saved form */
	Size size;
	bool takes_nulls; /* else an event whose first argument is NULL is skipped */
	void (*add)(const WmAggState *state, void *data, const NullableDatum *arguments,
				MemoryContext home);
	void (*save)(const WmAggState *state, const void *data, StringInfo out);

	/*
	 * Raises an error only for damage: any other failure shows in "finish". Given a state without
	 * its config, it must still read past the saved form.
	 */
	void (*merge)(const WmAggState *state, void *data, WmReader *in, MemoryContext home);

	/*
	 * Makes it the state that takes its events away again when merged, and back. Returns false if
	 * that cannot undo them, as for a NaN. NULL for a kind that cannot subtract.
	 */
	bool (*negate)(void *data, MemoryContext home);

	/* Only for a native kind: "add" for each argument but the NULLs, to its own group's states. */
	void (*add_many)(const WmAggState *state, char *const *states, const NullableDatum *arguments,
					 int count, MemoryContext home);
} WmAggStateKind;

/* Several aggregates may finish from one state, as sum and avg do. */
struct WmAggState
{
	const WmAggStateKind *kind;
	Oid type;     /* of the first argument; for a generic state, of the state */
	void *config; /* the kind's own */
	Size offset;  /* within the group's states */
	int column;   /* its one argument, if that is a plain column and it has no filter; else -1 */
	WmInput filter;
	int argument_count;
	WmInput *arguments;
};

struct WmAggregate
{
	const WmAggState *state; /* NULL for a plain count(*): the group counts its events */
	bool may_raise;          /* whether "finish" might raise an error rather than return it */
	double fraction;
	void *config; /* the finish function's own */

	/* Returns NULL, or why there is no result. May spoil the state. */
	const char *(*finish)(const WmAggregate *aggregate, void *data, NullableDatum *result,
						  MemoryContext home);
};

/*
 * Each takes on the calls that it can run, filling in the state's kind, type and config, and the
 * aggregate's other fields. The generic one takes the rest, or refuses with an error for the user.
 */
extern bool wm_choose_native(const Aggref *call, bool as_first_release, WmAggState *state,
							 WmAggregate *aggregate);
extern bool wm_choose_distinct(const Aggref *call, WmAggState *state, WmAggregate *aggregate);
extern bool wm_choose_sketch(const Aggref *call, WmAggState *state, WmAggregate *aggregate);
extern bool wm_choose_kept(const Aggref *call, WmAggState *state, WmAggregate *aggregate);
extern void wm_choose_generic(const Aggref *call, WmAggState *state, WmAggregate *aggregate);

/* A session's first and last event time: the first state of each of its groups. */
typedef struct WmSpan
{
	int64 first;
	int64 last;
	bool is_set;
} WmSpan;

extern const WmAggStateKind wm_span_kind;
extern const WmAggStateKind wm_distinct_kind;
extern const WmAggStateKind wm_sketched_kind;
extern const WmAggStateKind wm_generic_kind;
extern const WmAggStateKind wm_kept_kind;
extern const WmAggStateKind wm_kept_set_kind;

/* NULL unless a native kind has that tag. */
extern const WmAggStateKind *wm_native_kind(char tag);

/* kept.c: whether the call's state is its input, as with DISTINCT or ORDER BY. */
extern bool wm_keeps_input(const Aggref *call);

/* The expressions whose values an event gives to the call's state, which may take only the first.
 */
extern List *wm_state_inputs(const Aggref *call);

/* replay.c: a copy whose ORDER BY goes on with those of its arguments that can be sorted. */
extern Aggref *wm_order_ties(const Aggref *call);

/* own.c: whether the call is of the extension's aggregate of that name. */
extern bool wm_is_own_aggregate(const Aggref *call, const char *name);

/* Refuses a call of one of ours that would fail on every event. */
extern void wm_check_own_call(const Aggref *call);

/* Likewise for our plain functions, anywhere in an expression whose constants are folded. */
extern void wm_check_own_functions(Node *planned);

/* Of a call of wm_percentile. Refuses one that is no constant. */
extern double wm_constant_fraction(const Aggref *call);

/* Raises the error for an aggregate that a rollup cannot use. */
extern void wm_refuse_aggregate(const Aggref *call, const char *detail, const char *hint)
	__attribute__((noreturn));

#endif
