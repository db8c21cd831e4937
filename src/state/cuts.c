/*
 * The cuts of each rollup. See cuts.h.
 *
 * "own_cuts" is an array of OwnCuts. It is replaced and never changed in place, so a copy of the
 * state row keeps its values.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "state/cuts.h"
#include "storage/arrays.h"

typedef struct OwnCuts
{
	int64 rollup_id;
	WmCuts cuts;
} OwnCuts;

#define NUMBERS_EACH ((int) (sizeof(OwnCuts) / sizeof(int64)))

static const OwnCuts *
unpack(ArrayType *own_cuts, int *count)
{
	const int64 *numbers = wm_array_values(own_cuts, count);

	*count /= NUMBERS_EACH;
	return (const OwnCuts *) numbers;
}

const WmCuts *
wm_find_own_cuts(ArrayType *own_cuts, int32 rollup_id)
{
	int count;
	const OwnCuts *own = unpack(own_cuts, &count);

	for (int i = 0; i < count; i++)
	{
		if (own[i].rollup_id == rollup_id)
			return &own[i].cuts;
	}
	return NULL;
}

bool
wm_any_own_cut_is_held(ArrayType *own_cuts)
{
	int count;
	const OwnCuts *own = unpack(own_cuts, &count);
	bool is_held = false;

	for (int i = 0; i < count; i++)
		is_held |= own[i].cuts.firm_watermark != WM_NO_TIME;
	return is_held;
}

/*
 * A rollup that is just being given a lateness of its own begins with the common cuts. A stacked
 * rollup has those of its base.
 */
WmCuts
wm_cuts(const WmStreamStateRow *state, const WmRollup *rollup)
{
	const WmCuts *own = rollup != NULL && rollup->has_own_lateness
							? wm_find_own_cuts(state->own_cuts, rollup->base_id)
							: NULL;
	WmCuts cuts = own != NULL ? *own : state->common;

	if (cuts.firm_watermark == WM_NO_TIME || cuts.firm_watermark > state->watermark)
		cuts.firm_watermark = state->watermark;
	return cuts;
}

WmCuts *
wm_all_cuts(const WmStreamStateRow *state, const WmStream *stream)
{
	WmCuts *all = palloc((stream->rollup_count + 1) * sizeof(WmCuts));

	for (int i = 0; i <= stream->rollup_count; i++)
		all[i] = wm_cuts(state, i < stream->rollup_count ? &stream->rollups[i] : NULL);
	return all;
}

static WmCuts
as_stored(WmCuts cuts, TimestampTz watermark)
{
	if (cuts.firm_watermark >= watermark)
		cuts.firm_watermark = WM_NO_TIME;
	return cuts;
}

void
wm_set_all_cuts(WmStreamStateRow *state, const WmStream *stream, const WmCuts *all)
{
	OwnCuts *own = palloc(stream->rollup_count * sizeof(OwnCuts));
	int count = 0;

	for (int i = 0; i < stream->rollup_count; i++)
	{
		if (stream->rollups[i].has_own_lateness)
			own[count++] = (OwnCuts){stream->rollups[i].id, as_stored(all[i], state->watermark)};
	}
	state->common = as_stored(all[stream->rollup_count], state->watermark);
	state->own_cuts =
		count == 0 ? NULL : wm_make_array((int64 *) own, count * NUMBERS_EACH, INT8OID);
}

void
wm_begin_cuts(WmStreamStateRow *state, const WmStream *stream, const WmRollup *rollup)
{
	WmCuts *all = wm_all_cuts(state, stream);
	WmCuts *cuts = &all[rollup - stream->rollups];

	cuts->final_cut = wm_final_cut(cuts->firm_watermark, rollup->allowed_lateness);
	cuts->final_before = cuts->epoch_cut = cuts->final_cut;
	wm_set_all_cuts(state, stream, all);
}

bool
wm_finality_lags(const WmStreamStateRow *state, const WmStream *stream)
{
	bool lags = state->common.final_before < state->common.final_cut;

	for (int i = 0; !lags && i < stream->rollup_count; i++)
	{
		WmCuts cuts = wm_cuts(state, &stream->rollups[i]);

		lags = cuts.final_before < cuts.final_cut;
	}
	return lags;
}

bool
wm_finality_waits(const WmStreamStateRow *state)
{
	bool waits = state->common.final_before < state->common.epoch_cut;
	int count;
	const OwnCuts *own = unpack(state->own_cuts, &count);

	for (int i = 0; !waits && i < count; i++)
		waits = own[i].cuts.final_before < own[i].cuts.epoch_cut;
	return waits;
}
