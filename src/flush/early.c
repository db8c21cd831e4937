/*
 * A rollup's publish_every. See early.h.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "flush/early.h"
#include "flush/methods.h"
#include "storage/arrays.h"

typedef struct Stamp
{
	int64 rollup_id;
	TimestampTz published_at;
} Stamp;

#define NUMBERS_IN_STAMP ((int) (sizeof(Stamp) / sizeof(int64)))

static const Stamp *
all_stamps(const WmFlush *flush, int *count)
{
	const int64 *numbers = wm_array_values(flush->state.published_early, count);

	*count /= NUMBERS_IN_STAMP;
	return (const Stamp *) numbers;
}

TimestampTz
wm_early_due_at(const WmFlush *flush, const WmRollup *rollup)
{
	const Stamp *all;
	int count;

	if (rollup->publish_every == 0 || wm_methods(rollup)->next_end(rollup) == WM_NEVER)
		return WM_NEVER;
	all = all_stamps(flush, &count);
	for (int i = 0; i < count; i++)
	{
		/* A stamp from a clock that has since been put back does not count. */
		if (all[i].rollup_id == rollup->id && all[i].published_at <= flush->clock)
			return wm_time_add(all[i].published_at, rollup->publish_every);
	}
	return flush->clock;
}

void
wm_note_published_early(WmFlush *flush, const WmRollup *rollup)
{
	int count;
	const Stamp *all = all_stamps(flush, &count);
	Stamp *kept = palloc((count + 1) * sizeof(Stamp));
	int kept_count = 0;

	for (int i = 0; i < count; i++)
	{
		if (all[i].rollup_id != rollup->id &&
			wm_stream_rollup(flush->stream, (int32) all[i].rollup_id) != NULL)
			kept[kept_count++] = all[i];
	}
	kept[kept_count++] = (Stamp){rollup->id, flush->clock};
	flush->state.published_early =
		wm_make_array((int64 *) kept, kept_count * NUMBERS_IN_STAMP, INT8OID);
	flush->changed = true;
}
