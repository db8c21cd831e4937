/*
 * Packed entries with an index. See indexed.h.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "state/indexed.h"

/* The position of the first of filter->only that is at least "hash". */
static int
first_wanted(const WmHashFilter *filter, int64 hash)
{
	int low = 0;

	for (int high = filter->only_count; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (filter->only[middle] < hash)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool
wm_picks_any(const WmHashFilter *filter, int64 from, int64 to)
{
	int first;

	from = Max(from, filter->from);
	to = Min(to, filter->to);
	if (from > to || filter->only == NULL)
		return from <= to;
	first = first_wanted(filter, from);
	return first < filter->only_count && filter->only[first] <= to;
}

static int
by_hash(const void *a, const void *b)
{
	return (*(const uint32 *) a > *(const uint32 *) b) -
		   (*(const uint32 *) a < *(const uint32 *) b);
}

void
wm_sort_hashes(uint32 *hashes, int count)
{
	qsort(hashes, count, sizeof(uint32), by_hash);
}

WmIndexed
wm_indexed(uint64 signature, const char *entries, WmEntryPlace *places, int count)
{
	uint32 loose = 0;

	for (int i = 1; i < count; i++)
		loose |= places[i - 1].hash > places[i].hash ? places[i - 1].hash ^ places[i].hash : 0;
	return (WmIndexed){signature, entries, places, count,
					   loose == 0 ? 0 : pg_leftmost_one_pos32(loose) + 1};
}

/* A counting sort on the hash's leading bits, which leaves about a hundred groups to a value. */
WmGroup **
wm_in_hash_order(const WmGroups *groups)
{
	int bits = pg_leftmost_one_pos32(groups->count | 64) - 6;
	int *next = palloc0(((1 << bits) + 1) * sizeof(int));
	WmGroup **sorted = palloc_extended(groups->count * sizeof(WmGroup *), MCXT_ALLOC_HUGE);

#define BUCKET(group) (((uint64) (group)->hash << bits) >> 32)
	for (int i = 0; i < groups->count; i++)
		next[BUCKET(groups->all[i]) + 1]++;
	for (int i = 1; i < 1 << bits; i++)
		next[i] += next[i - 1];
	for (int i = 0; i < groups->count; i++)
		sorted[next[BUCKET(groups->all[i])]++] = groups->all[i];
	pfree(next);
	return sorted;
}

/* Groups that are in order of their hashes lie all over memory. */
#define PREFETCH_DISTANCE 8

WmIndexed
wm_pack_entries(const WmLayout *layout, WmGroup *const *groups, int count, int limit,
				StringInfo out)
{
	int start = out->len;
	int capacity = Min(count, 4096);
	WmEntryPlace *places = palloc(capacity * sizeof(WmEntryPlace));
	int packed = 0;

	for (; packed < count && out->len < limit; packed++)
	{
		if (packed == capacity)
		{
			capacity = Min(2 * capacity, count);
			places = repalloc(places, capacity * sizeof(WmEntryPlace));
		}
		if (packed + PREFETCH_DISTANCE < count)
			__builtin_prefetch(groups[packed + PREFETCH_DISTANCE]);
		wm_group_save(layout, groups[packed], out);
		places[packed] = (WmEntryPlace){groups[packed]->hash, out->len - start};
	}
	return wm_indexed(layout->signature, out->data + start, places, packed);
}

/* Hashes that differ only in their loose bits are of one bucket. */
static inline int64
bucket_of(const WmIndexed *indexed, int64 hash)
{
	return hash >> indexed->loose_bits;
}

/* The first place of this bucket or a later one. */
static int
first_place(const WmIndexed *indexed, int64 bucket)
{
	int low = 0;

	for (int high = indexed->count; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (bucket_of(indexed, indexed->places[middle].hash) < bucket)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static WmReader
entries_at(const WmIndexed *indexed, int from, int to)
{
	return (WmReader){indexed->entries + (from == 0 ? 0 : indexed->places[from - 1].end),
					  indexed->entries + (to == 0 ? 0 : indexed->places[to - 1].end)};
}

WmReader
wm_pick_entries(const WmIndexed *indexed, const WmHashFilter *filter)
{
	int at = first_place(indexed, bucket_of(indexed, filter->from));
	int end = first_place(indexed, bucket_of(indexed, filter->to) + 1);
	StringInfoData out;

	if (filter->only == NULL)
	{
		WmReader range = entries_at(indexed, at, end);
		Size bytes = wm_remaining(&range);

		return wm_reader(memcpy(palloc(bytes), range.at, bytes), bytes);
	}

	initStringInfo(&out);
	while (at < end)
	{
		int64 bucket = bucket_of(indexed, indexed->places[at].hash);
		int wanted = first_wanted(filter, bucket << indexed->loose_bits);
		WmHashFilter within = *filter;

		if (wanted == filter->only_count)
			break;
		if (bucket_of(indexed, filter->only[wanted]) > bucket)
		{
			at = first_place(indexed, bucket_of(indexed, filter->only[wanted]));
			continue;
		}
		within.only += wanted;
		within.only_count = first_wanted(filter, (bucket + 1) << indexed->loose_bits) - wanted;
		for (; at < end && bucket_of(indexed, indexed->places[at].hash) == bucket; at++)
		{
			WmReader entry = entries_at(indexed, at, at + 1);

			if (wm_picks_any(&within, indexed->places[at].hash, indexed->places[at].hash))
				wm_put_bytes(&out, entry.at, (int) wm_remaining(&entry));
		}
	}
	return wm_reader(out.data, out.len);
}
