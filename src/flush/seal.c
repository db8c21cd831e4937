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
#include "flush/methods.h"
#include "flush/seal.h"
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

static WmSeal
new_seal(const WmFlush *flush, const WmRollup *rollup, const WmStreamStateRow *before)
{
	Sealer sealer = {{WM_NO_TIME, WM_NO_TIME, WM_NO_TIME},
					 flush->state.watermark,
					 .cut = flush->state.final_cut,
					 .expired = wm_expired_spans(before, rollup)};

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
		WmSeal seal = new_seal(flush, wm_stream_rollup(flush->stream, row->id), before);

		row->sealed_before = seal.before;
		row->sealed_from = seal.from;
		row->sealed_to = seal.to;
		wm_save_rollup_row(row);
	}
	wm_flush_redefined(flush);
}
