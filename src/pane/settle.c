/*
 * Which panes and records of windows to bundle. See storage/bundles.h.
 *
 * Changing a bundled row costs as much as writing all of its bundle. So a margin is left loose at
 * both ends: behind the watermark, where most late events fall, and ahead of what is forgotten.
 */
#include "postgres.h"

#include "base/settings.h"
#include "flush/expired.h"
#include "pane/pane.h"
#include "state/cuts.h"
#include "storage/installation.h"
#include "storage/panes.h"
#include "storage/windows.h"

#define BUNDLE_ROWS 32

void
wm_bundle_settled(const WmFlush *flush, const WmRollup *rollup)
{
	const WmStreamStateRow *state = &flush->state;
	WmPaneBounds pane = wm_pane_of(&rollup->window, wm_valid_time(state->watermark));
	int64 margin = (int64) Min(((double) pane.end - (double) pane.start) * wm_loose_panes,
							   (double) (WM_TIME_MAX - WM_TIME_MIN));
	TimestampTz settled = wm_time_add(state->watermark, -margin);
	int size = Min(Max(wm_loose_panes, 2), BUNDLE_ROWS);

	/* The wm_panes of 0.1.0 reads only loose rows. */
	if (settled <= WM_TIME_MIN || !wm_is_updated())
		return;
	wm_bundle_panes(rollup->id,
					(WmWindow){wm_time_add(wm_cuts(state, rollup).final_cut, margin),
							   wm_windows_span(&rollup->window, wm_valid_time(settled)).start},
					size);
	wm_bundle_windows(rollup->id,
					  (WmWindow){wm_time_add(wm_retention_cut(state, rollup), margin), settled},
					  size);
}
