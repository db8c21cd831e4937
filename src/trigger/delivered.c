/*
 * The record of which rows a trigger has taken. See delivered.h.
 *
 * A block is a format version; for each identity, its time as a difference from the one before, and
 * its digest; and a checksum. Unlike a stream's state, it holds nothing that depends on the
 * machine. Blocks are never changed, and their spans of time may overlap.
 *
 * The record is never loaded whole. A chunk of the source's rows goes into a hash table, and the
 * blocks that overlap it stream past. So memory does not depend on the number of rows or of ties,
 * except that counting repeats takes a bit for each row of the blocks that span the current time.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "port/pg_crc32c.h"
#include "utils/memutils.h"

#include "base/bytes.h"
#include "base/hash_table.h"
#include "compat.h"
#include "storage/triggers.h"
#include "trigger/delivered.h"
#include "trigger/ranges.h"
#include "trigger/ties.h"

#define FORMAT_VERSION 1
#define DIGEST_BYTES (2 * sizeof(uint64))
#define BLOCK_BYTES 7900 /* with one more entry, still a single page */
#define MAX_ENTRIES 512
#define NO_ROW (-1)

/* Which of a block's entries have been matched with a row in this scan. */
typedef struct UsedEntries
{
	int64 block_id;
	TimestampTz last_time;
	uint8 bits[MAX_ENTRIES / BITS_PER_BYTE];
} UsedEntries;

struct WmSieve
{
	const WmPolled *polled;
	WmMatching matching;
	int64 last_block_id;
	HTAB *used;
	MemoryContext memory;
	int64 last_match; /* the id of the block that last matched a row, or 0 */
};

/* The rows of a chunk that share an identity. */
typedef struct Bucket
{
	int32 first;
	int32 unmatched; /* the first that no entry has matched yet */
} Bucket;

typedef struct Chunk
{
	WmFoundRow *rows;
	TimestampTz first_time;
	TimestampTz last_time;
	Bucket *buckets;
	uint32 mask;
	int32 *next_twin;
	int unmatched;
} Chunk;

struct WmRecorder
{
	WmProgressRow *progress;
	WmDeliveredRow block;
	int kind;
	TimestampTz previous;
	StringInfoData data;
};

WmSieve *
wm_make_sieve(const WmPolled *polled, const WmProgressRow *progress, WmMatching matching,
			  bool sees_own)
{
	WmSieve *sieve = palloc(sizeof(WmSieve));

	*sieve = (WmSieve){polled, matching, sees_own ? PG_INT64_MAX : progress->version, NULL,
					   CurrentMemoryContext};
	return sieve;
}

static inline Bucket *
find_bucket(const Chunk *chunk, const WmIdentity *identity)
{
	uint32 at = (uint32) ((identity->digest[0] + (uint64) identity->time) *
							  UINT64CONST(0x9E3779B97F4A7C15) >>
						  32);

	for (;; at++)
	{
		Bucket *bucket = &chunk->buckets[at & chunk->mask];

		if (bucket->first == NO_ROW ||
			memcmp(&chunk->rows[bucket->first].identity, identity, sizeof(WmIdentity)) == 0)
			return bucket;
	}
}

static Chunk
index_chunk(const WmSieve *sieve, WmFoundRow *rows, int count)
{
	uint32 buckets = pg_nextpower2_32(4 * count);
	Chunk chunk = {rows,        WM_NEVER,
				   WM_NO_TIME,  palloc(buckets * sizeof(Bucket)),
				   buckets - 1, palloc(count * sizeof(int32)),
				   count};

	memset(chunk.buckets, 0xFF, buckets * sizeof(Bucket));
	for (int i = count - 1; i >= 0; i--)
	{
		Bucket *bucket = find_bucket(&chunk, &rows[i].identity);

		if (bucket->first != NO_ROW && sieve->matching == WM_MATCH_KEYS)
			rows[bucket->first].novelty = WM_DUPLICATE_ROW;
		rows[i].novelty = WM_NEW_ROW;
		chunk.next_twin[i] = bucket->first;
		bucket->first = bucket->unmatched = i;
		chunk.first_time = Min(chunk.first_time, rows[i].identity.time);
		chunk.last_time = Max(chunk.last_time, rows[i].identity.time);
	}
	return chunk;
}

static uint8 *
used_entries(WmSieve *sieve, const WmDeliveredRow *block)
{
	UsedEntries *used;
	bool found;

	if (sieve->used == NULL)
		sieve->used =
			wm_hash_table("watermark repeats", sizeof(int64), sizeof(UsedEntries), sieve->memory);
	used = hash_search(sieve->used, &block->id, HASH_ENTER, &found);
	if (!found)
		*used = (UsedEntries){block->id, block->last_time};
	return used->bits;
}

static void
forget_used_entries(WmSieve *sieve, TimestampTz before)
{
	HASH_SEQ_STATUS scan;
	UsedEntries *used;

	if (sieve->used == NULL)
		return;
	hash_seq_init(&scan, sieve->used);
	while ((used = hash_seq_search(&scan)) != NULL)
	{
		if (used->last_time < before)
			(void) hash_search(sieve->used, &used->block_id, HASH_REMOVE, NULL);
	}
}

/* Marks one row with that identity as taken, or all of them. False if none was left. */
static inline bool
match_entry(Chunk *chunk, const WmIdentity *identity, bool all)
{
	Bucket *bucket = find_bucket(chunk, identity);

	if (bucket->unmatched == NO_ROW)
		return false;
	do
	{
		chunk->rows[bucket->unmatched].novelty = WM_TAKEN_ROW;
		bucket->unmatched = chunk->next_twin[bucket->unmatched];
		chunk->unmatched--;
	} while (all && bucket->unmatched != NO_ROW);
	return true;
}

static uint64
checksum_of(const char *data, Size length)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, data, length);
	FIN_CRC32C(crc);
	return crc;
}

/* Fills in at most MAX_ENTRIES. False unless the bytes are exactly the block's entries. */
static bool
decode_block(const WmDeliveredRow *block, WmIdentity *entries)
{
	Size length = VARSIZE(block->data) - VARHDRSZ;
	const char *data = VARDATA(block->data);
	WmReader in;
	WmReader checksum;
	uint64 time = 0;
	int count = 0;

	if (length <= sizeof(uint64))
		return false;
	in = wm_reader(data, length - sizeof(uint64));
	checksum = wm_reader(in.end, sizeof(uint64));
	if (wm_get_fixed64(&checksum) != checksum_of(data, wm_remaining(&in)) ||
		wm_get_uint(&in) != FORMAT_VERSION)
		return false;
	for (; wm_remaining(&in) > DIGEST_BYTES && count < MAX_ENTRIES; count++)
	{
		time += (uint64) wm_get_int(&in);
		entries[count].time = (TimestampTz) time;
		entries[count].digest[0] = wm_get_fixed64(&in);
		entries[count].digest[1] = wm_get_fixed64(&in);
	}
	return wm_remaining(&in) == 0 && count == block->entries;
}

static void
read_block(const WmTriggerRow *trigger, const WmDeliveredRow *block, WmIdentity *entries)
{
	if (!decode_block(block, entries))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("record of the rows delivered by trigger \"%s\" is damaged", trigger->name),
				errdetail("A block has the wrong checksum, format or length."),
				errhint("Restore from a backup, or run DELETE FROM wm_catalog.trigger_delivered "
						"WHERE trigger_id = %d AND id = " INT64_FORMAT
						". Up to %d rows are then delivered again.",
						block->trigger_id, block->id, block->entries));
}

static void
match_block(WmSieve *sieve, Chunk *chunk, const WmDeliveredRow *block)
{
	uint8 *used = sieve->matching == WM_MATCH_KEYS ? NULL : used_entries(sieve, block);
	WmIdentity entries[MAX_ENTRIES];

	read_block(sieve->polled->trigger, block, entries);
	for (int i = 0; i < block->entries; i++)
	{
		uint8 bit = 1 << (i % BITS_PER_BYTE);
		WmIdentity *identity = &entries[i];

		if (identity->time < chunk->first_time || identity->time > chunk->last_time ||
			(used != NULL && (used[i / BITS_PER_BYTE] & bit)))
			continue;
		if (sieve->matching == WM_MATCH_TIMES)
			identity->digest[0] = identity->digest[1] = 0;
		if (!match_entry(chunk, identity, used == NULL))
			continue;
		sieve->last_match = block->id;
		if (used != NULL)
			used[i / BITS_PER_BYTE] |= bit;
	}
}

static void
match_blocks(WmSieve *sieve, Chunk *chunk, WmScan *scan)
{
	WmDeliveredRow block;

	while (chunk->unmatched > 0 && wm_scan_next_kept(scan, &block))
	{
		if (block.id <= sieve->last_block_id)
			match_block(sieve, chunk, &block);
		pfree(block.data);
	}
	wm_scan_end(scan);
}

static int64
entries_after(const WmTriggerRow *trigger, TimestampTz time, int64 last_block)
{
	WmScan *scan = wm_scan_delivered_after(trigger->id, time, last_block);
	WmDeliveredRow block;
	int64 entries = 0;

	while (wm_scan_next(scan, &block))
		entries += block.entries;
	wm_scan_end(scan);
	return entries;
}

/* Brings the fingerprints up to date with the record of that time. False if it is too large. */
static bool
take_fingerprints(const WmTriggerRow *trigger, WmTies *ties, TimestampTz time)
{
	bool are_good = wm_fingerprints_are_of(ties, time);
	int64 count = are_good ? ties->entries + entries_after(trigger, time, ties->last_block)
						   : entries_after(trigger, time, 0);
	WmIdentity entries[MAX_ENTRIES];
	WmDeliveredRow block;
	WmScan *scan;

	if (count >= WM_MOST_AIDED_TIES)
		return false;
	if (!are_good || 2 * count >= ties->slots)
		wm_clear_fingerprints(ties, count);

	/* After an error in this loop, the table is made afresh. */
	ties->fingerprinted_time = WM_NO_TIME;
	scan = wm_scan_delivered_after(trigger->id, time, ties->last_block);
	for (; wm_scan_next_kept(scan, &block); pfree(block.data))
	{
		read_block(trigger, &block, entries);
		wm_add_fingerprints(ties, entries, block.entries);
		ties->last_block = Max(ties->last_block, block.id);
	}
	wm_scan_end(scan);
	wm_finish_fingerprints(ties, time);
	return true;
}

/* A row without a fingerprint is new, so the search can end once all the others are matched. */
static void
discount_new_rows(const WmSieve *sieve, Chunk *chunk, int count)
{
	WmTies *ties = wm_aided_ties(wm_memo(sieve->polled->trigger));

	if (ties != NULL && sieve->matching != WM_MATCH_TIMES &&
		take_fingerprints(sieve->polled->trigger, ties, chunk->first_time))
		chunk->unmatched -= wm_count_without_fingerprint(ties, chunk->rows, count);
}

void
wm_sift(WmSieve *sieve, WmFoundRow *rows, int count)
{
	Chunk chunk = index_chunk(sieve, rows, count);
	int32 id = sieve->polled->trigger->id;

	if (chunk.first_time == chunk.last_time)
		discount_new_rows(sieve, &chunk, count);

	/* Ties mostly come in the order in which they were recorded, so look there first. */
	if (chunk.first_time == chunk.last_time && sieve->last_match != 0)
		match_blocks(sieve, &chunk,
					 wm_scan_delivered_ties(id, chunk.first_time, sieve->last_match));
	match_blocks(sieve, &chunk, wm_scan_delivered(id, chunk.first_time, WM_NEVER, chunk.last_time));
	forget_used_entries(sieve, wm_earliest_after(&sieve->polled->reader, chunk.last_time));
	pfree(chunk.buckets);
	pfree(chunk.next_twin);
}

static int
by_key_and_time(const void *a, const void *b)
{
	const WmIdentity *x = &(*(WmFoundRow *const *) a)->identity;
	const WmIdentity *y = &(*(WmFoundRow *const *) b)->identity;

	if (x->digest[0] != y->digest[0])
		return x->digest[0] < y->digest[0] ? -1 : 1;
	return (x->time > y->time) - (x->time < y->time);
}

static void
match_stretch(WmFoundRow **sorted, int count, const WmIdentity *stretch)
{
	WmFoundRow start = {.identity = {(TimestampTz) stretch->digest[1], {stretch->digest[0]}}};
	int at = 0;

	for (int high = count; at < high;)
	{
		int middle = at + (high - at) / 2;

		if (by_key_and_time(&sorted[middle], &(WmFoundRow *){&start}) <= 0)
			at = middle + 1;
		else
			high = middle;
	}
	for (; at < count && sorted[at]->identity.digest[0] == stretch->digest[0] &&
		   (TimestampTz) sorted[at]->identity.digest[1] < stretch->time;
		 at++)
		sorted[at]->novelty = WM_TAKEN_ROW;
}

void
wm_sift_stretches(WmSieve *sieve, WmFoundRow *rows, int count)
{
	WmFoundRow **sorted = palloc(count * sizeof(WmFoundRow *));
	TimestampTz first_start = WM_NEVER;
	WmIdentity entries[MAX_ENTRIES];
	WmDeliveredRow block;
	WmScan *scan;

	for (int i = 0; i < count; i++)
	{
		sorted[i] = &rows[i];
		rows[i].novelty = WM_NEW_ROW;
		first_start = Min(first_start, (TimestampTz) rows[i].identity.digest[1]);
	}
	qsort(sorted, count, sizeof(WmFoundRow *), by_key_and_time);

	scan = wm_scan_delivered(sieve->polled->trigger->id, first_start, WM_NEVER, WM_NEVER);
	for (; wm_scan_next_kept(scan, &block); pfree(block.data))
	{
		read_block(sieve->polled->trigger, &block, entries);
		for (int i = 0; i < block.entries; i++)
			match_stretch(sorted, count, &entries[i]);
	}
	wm_scan_end(scan);
	pfree(sorted);
}

WmRecorder *
wm_make_recorder(WmProgressRow *progress)
{
	WmRecorder *recorder = palloc0(sizeof(WmRecorder));

	StaticAssertStmt(BLOCK_BYTES / DIGEST_BYTES < MAX_ENTRIES, "a block has too many entries");
	recorder->progress = progress;
	initStringInfo(&recorder->data);
	return recorder;
}

void
wm_flush_recorder(WmRecorder *recorder)
{
	WmDeliveredRow *block = &recorder->block;

	if (block->entries == 0)
		return;
	block->trigger_id = recorder->progress->trigger_id;
	block->id = ++recorder->progress->version;
	wm_put_fixed64(&recorder->data,
				   checksum_of(recorder->data.data + VARHDRSZ, recorder->data.len - VARHDRSZ));
	block->data = (bytea *) recorder->data.data;
	SET_VARSIZE(block->data, recorder->data.len);
	wm_insert_delivered(block);
	recorder->progress->remembered += block->entries;
	recorder->progress->unswept += block->entries;
	block->entries = 0;
}

void
wm_record(WmRecorder *recorder, const WmIdentity *identity, int kind)
{
	WmDeliveredRow *block = &recorder->block;

	if (recorder->data.len > BLOCK_BYTES || kind != recorder->kind)
		wm_flush_recorder(recorder);
	if (block->entries++ == 0)
	{
		recorder->kind = kind;
		recorder->previous = 0;
		recorder->data.len = VARHDRSZ;
		wm_put_uint(&recorder->data, FORMAT_VERSION);
		block->first_time = block->last_time = identity->time;
	}
	wm_put_int(&recorder->data, identity->time - recorder->previous);
	wm_put_fixed64(&recorder->data, identity->digest[0]);
	wm_put_fixed64(&recorder->data, identity->digest[1]);
	recorder->previous = identity->time;
	block->first_time = Min(block->first_time, identity->time);
	block->last_time = Max(block->last_time, identity->time);
}

void
wm_forget_delivered(WmProgressRow *progress, TimestampTz from, TimestampTz before, int64 last_id)
{
	WmScan *scan;
	WmDeliveredRow block;

	if (from >= before)
		return;
	scan = wm_scan_delivered(progress->trigger_id, from, before - 1, WM_NEVER);
	while (wm_scan_next(scan, &block))
	{
		if (block.id > last_id)
			continue;
		wm_delete_delivered(&block);
		progress->remembered -= block.entries;
	}
	wm_scan_end(scan);
}

void
wm_move_delivered(const WmTriggerRow *trigger, WmProgressRow *progress, TimestampTz from,
				  WmTimeMover move, void *arg)
{
	int64 last_old_block = progress->version;
	WmRecorder *recorder = wm_make_recorder(progress);
	WmScan *scan = wm_scan_delivered(trigger->id, from, WM_NEVER, WM_NEVER);
	WmIdentity entries[MAX_ENTRIES];
	WmDeliveredRow block;

	while (wm_scan_next_kept(scan, &block))
	{
		int count = block.id <= last_old_block ? block.entries : 0;

		read_block(trigger, &block, entries);
		for (WmIdentity *entry = entries; entry < entries + count; entry++)
		{
			TimestampTz times[2];

			for (int i = move(entry->time, times, arg); i > 0; i--)
			{
				entry->time = times[i - 1];
				wm_record(recorder, entry, 0);
			}
		}
		wm_flush_recorder(recorder);
		pfree(block.data);
	}
	wm_scan_end(scan);
	wm_forget_delivered(progress, from, WM_NEVER, last_old_block);

	/* Polls only delete blocks as the floor passes them. */
	wm_forget_delivered(progress, WM_NO_TIME, progress->floor.time, PG_INT64_MAX);
}
