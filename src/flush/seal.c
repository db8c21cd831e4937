/*
 * Keeping forgotten windows final. See seal.h, and WmSeal in time/rules.h.
 *
 * Sealing every window up to the last forgotten one would be safe, but could halt the stream. After
 * a stray event has made the watermark jump a year, the stray's own window may be forgotten too,
 * and a rewind would then refuse all events for that year. So the widest stretch without results
 * ahead of the watermark is left open, and the windows on either side of it are sealed.
 */
#include "postgres.h"

#include "access/xact.h"

#include "flush/expired.h"
#include "flush/ids.h"
#include "flush/methods.h"
#include "flush/seal.h"
#include "flush/stack.h"
#include "state/cuts.h"
#include "storage/streams.h"

typedef struct Sealer
{
	WmSeal seal;
	TimestampTz watermark;
	uint64 widest;
	TimestampTz cut; /* what ends by then stays final, and needs no seal */
	List *expired;   /* the WmExpired that have yet to be sealed */
} Sealer;

/* Takes the forgotten windows in the order of their ends. */
static void
seal_window(Sealer *sealer, WmWindow window)
{
	TimestampTz start = window.start;
	TimestampTz end = window.end;
	WmSeal *seal = &sealer->seal;
	TimestampTz reach = Max(seal->before, seal->to);
	TimestampTz open_from = Max(reach, sealer->watermark);

	if (start > open_from && (uint64) start - (uint64) open_from > sealer->widest)
	{
		sealer->widest = (uint64) start - (uint64) open_from;
		*seal = (WmSeal){reach, start, end};
	}
	else if (seal->to == WM_NO_TIME)
		seal->before = Max(seal->before, end);
	else
		*seal = (WmSeal){seal->before, Min(seal->from, start), Max(seal->to, end)};
}

static void
seal_expired(Sealer *sealer, TimestampTz after, TimestampTz through)
{
	for (; sealer->expired != NIL; sealer->expired = list_delete_first(sealer->expired))
	{
		const WmExpired *expired = linitial(sealer->expired);

		if (expired->span.start >= through)
			return;
		if (expired->span.end > after)
			seal_window(sealer, expired->span);
	}
}

static void
seal_forgotten(WmWindow window, void *arg)
{
	Sealer *sealer = arg;

	seal_expired(sealer, sealer->cut, window.end);
	seal_window(sealer, window);
}

static int
by_start(const ListCell *a, const ListCell *b)
{
	TimestampTz x = ((const WmExpired *) lfirst(a))->span.start;
	TimestampTz y = ((const WmExpired *) lfirst(b))->span.start;

	return (x > y) - (x < y);
}

/*
 * Adds the stretches in which ids were forgotten, each up to where its last event is too late.
 * A rollup that was made since may have an open window there, which never counted those
 * events, and stays open.
 */
static List *
add_forgotten_ids(List *expired, const WmRollup *rollup, const WmStreamStateRow *before)
{
	TimestampTz was_final =
		Max(wm_final_before(before, rollup), Max(rollup->seal.before, rollup->seal.to));
	int count;
	const WmWindow *spans = wm_forgotten_id_spans(before, &count);

	for (int i = 0; i < count && spans[i].start < was_final; i++)
	{
		WmExpired *more = palloc0(sizeof(WmExpired));
		TimestampTz end =
			wm_too_late_at(&rollup->window, rollup->counts_partly_late, spans[i].end - 1);

		more->span = (WmWindow){spans[i].start, Min(end, was_final)};
		expired = lappend(expired, more);
	}
	return expired;
}

static WmSeal
new_seal(const WmFlush *flush, const WmRollup *rollup, const WmStreamStateRow *before)
{
	Sealer sealer = {{WM_NO_TIME, WM_NO_TIME, WM_NO_TIME},
					 flush->state.watermark,
					 .cut = wm_cuts(&flush->state, rollup).final_cut,
					 .expired =
						 add_forgotten_ids(wm_expired_spans(before, rollup), rollup, before)};

	/* A window above that has lost rows to retention can take no other. */
	sealer.expired = wm_add_purged_above(sealer.expired, flush->stream, rollup);
	list_sort(sealer.expired, by_start);
	wm_methods(rollup)->visit_forgotten(flush, rollup, sealer.cut, seal_forgotten, &sealer);
	seal_expired(&sealer, sealer.cut, WM_NEVER);
	return sealer.seal;
}

void
wm_seal_forgotten_windows(WmFlush *flush, const WmStreamStateRow *before)
{
	ListCell *cell;

	CommandCounterIncrement();
	foreach(cell, wm_rollup_rows(flush->stream->id))
	{
		WmRollupRow *row = lfirst(cell);
		const WmRollup *rollup = wm_stream_rollup(flush->stream, row->id);
		WmCuts cuts = wm_cuts(&flush->state, rollup);
		WmSeal seal;

		if (cuts.final_cut >= cuts.final_before)
			continue;
		seal = new_seal(flush, wm_stream_rollup(flush->stream, rollup->base_id), before);
		row->sealed_before = seal.before;
		row->sealed_from = seal.from;
		row->sealed_to = seal.to;
		wm_save_rollup_row(row);
	}
	wm_flush_redefined(flush);
}
