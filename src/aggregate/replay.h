/*
 * Running an aggregate over input that has been kept: sort it, drop repeats if the call says
 * DISTINCT, and hand it to the aggregate's own transition and final functions.
 *
 * Rows that tie in the call's ORDER BY are ordered by its arguments, and then by their stored form.
 * So the result does not depend on the order in which they arrived.
 *
 * A kept row has a value for each of wm_state_inputs: a 0 for NULL, or a 1 and its stored form.
 */
#ifndef WM_REPLAY_H
#define WM_REPLAY_H

#include "aggregate/aggregate.h"
#include "aggregate/value.h"

typedef struct WmReplay WmReplay;

/* Gives the next kept row, or false after the last. */
typedef bool (*WmNextRow)(void *arg, WmReader *row);

/* Whether the argument is the same for every event, and so need not be kept. */
extern bool wm_is_constant_argument(const Expr *argument);

static inline void
wm_put_kept_value(const WmValueType *type, NullableDatum value, StringInfo out)
{
	wm_put_uint(out, !value.isnull);
	if (!value.isnull)
		wm_value_save(type, value.value, out);
}

/* "types" are those of the call's inputs. Refuses a call whose result its input does not decide. */
extern WmReplay *wm_prepare_replay(const Aggref *call, const WmValueType *types);

/* May raise any error. The result is in the current memory context. */
extern NullableDatum wm_replay(const WmReplay *replay, WmNextRow next, void *arg);

#endif
