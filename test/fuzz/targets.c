/*
 * A target for each decoder of stored state. See fuzz.h.
 *
 * All but the envelope's own get a right checksum, so that what lies behind it is reached.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "port/pg_crc32c.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "aggregate/sketch.h"
#include "catalog/query.h"
#include "flush/methods.h"
#include "fuzz.h"
#include "merge/changes.h"
#include "merge/finish.h"
#include "merge/fold.h"
#include "merge/join.h"
#include "state/envelope.h"
#include "state/marks.h"
#include "storage/journal.h"
#include "storage/packed_rows.h"
#include "storage/panes.h"
#include "storage/schema.h"
#include "storage/sessions.h"
#include "storage/streams.h"
#include "storage/triggers.h"
#include "storage/windows.h"
#include "time/zone_rules.h"
#include "trigger/delivered.h"

#define SOURCE_ROWS 8

static const WmStream *stream;
static WmPolled *source;
static WmProgressRow *progress;

static void
use_stream(const char *name)
{
	stream = wm_get_stream(RelnameGetRelid(name));
}

static const WmRollup *
rollup_of(int variant)
{
	return &stream->rollups[variant % stream->rollup_count];
}

static WmReader
bytes_of(const bytea *value)
{
	return wm_reader(VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value));
}

static bytea *
as_bytea(WmReader bytes)
{
	return cstring_to_text_with_len(bytes.at, (int) wm_remaining(&bytes));
}

static bytea *
wrap(WmReader contents)
{
	StringInfo out = makeStringInfo();

	wm_envelope_begin(out);
	wm_put_bytes(out, contents.at, (int) wm_remaining(&contents));
	return wm_envelope_close(out);
}

static void
require_same(WmReader a, WmReader b, const char *what)
{
	fuzz_require(wm_remaining(&a) == wm_remaining(&b) && memcmp(a.at, b.at, wm_remaining(&a)) == 0,
				 what);
}

static List *
journal_rows(void)
{
	return wm_scan_all(wm_scan_journal(stream->id, NULL, PG_INT64_MIN, PG_INT64_MAX));
}

static List *
block_rows(int variant)
{
	return wm_scan_all(wm_scan_blocks(rollup_of(variant)->id, NULL, WM_NO_TIME, WM_NEVER));
}

static WmGroups *
merge_blocks(int variant, const List *blocks)
{
	WmStore store = {.stream = stream, .rollup = rollup_of(variant), .closed = WM_NEVER};
	WmGroups *groups = wm_groups_create(&store.rollup->plan.layout, CurrentMemoryContext, 0);

	wm_merge_blocks(&store, blocks, WM_ALL_HASHES, groups);
	return groups;
}

/* What was accepted is then saved, and made into a result row. */
static void
use_groups(const WmRollup *rollup, WmGroup *const *groups, int count)
{
	WmFinisher *finisher = wm_finisher_open(rollup, AccessShareLock);

	for (int i = 0; i < count; i++)
	{
		wm_group_save(&rollup->plan.layout, groups[i], makeStringInfo());
		wm_begin_row(finisher, (WmWindow){0, 1}, wm_group_key(&rollup->plan.layout, groups[i]));
		(void) wm_finish_row(finisher, groups[i], CurrentMemoryContext);
	}
	wm_finisher_close(finisher);
}

/* envelope */

static void
prepare_envelope(void)
{
	ListCell *cell;

	use_stream("events");
	fuzz_seed(0, bytes_of(wrap(wm_reader("", 0))));
	foreach(cell, journal_rows())
		fuzz_seed(0, bytes_of(((WmJournalRow *) lfirst(cell))->data));
}

static void
decode_envelope(int variant, WmReader input)
{
	WmReader contents = wm_envelope_open(as_bytea(input));

	fuzz_expect_no_error();
	require_same(wm_envelope_open(wrap(contents)), contents,
				 "contents change when they are wrapped again");
	fuzz_require(wm_remaining(&input) == VARSIZE(wrap(contents)) - VARHDRSZ,
				 "an envelope of the wrong length was accepted");
}

/* journal */

static void
prepare_journal(void)
{
	ListCell *cell;

	use_stream("events");
	for (int variant = 0; variant < stream->rollup_count; variant++)
	{
		foreach(cell, journal_rows())
			fuzz_seed(variant, wm_envelope_open(((WmJournalRow *) lfirst(cell))->data));
	}
}

static void
use_panes(const WmPaneSet *set, void *arg)
{
	ListCell *cell;

	foreach(cell, set->panes)
	{
		const WmGroups *groups = ((WmLocalPane *) lfirst(cell))->groups;

		if (groups != NULL)
			use_groups(set->rollup, groups->all, groups->count);
	}
}

static void
read_rows(const WmRowChange *change, void *unused)
{
	Datum *values = palloc(stream->columns->natts * sizeof(Datum));
	bool *nulls = palloc(stream->columns->natts * sizeof(bool));

	for (WmSide side = WM_OLD; side < WM_SIDES; side++)
	{
		if (wm_has_side(change, side))
			wm_changed_row(change, side, false, values, nulls);
	}
}

static void
use_recounted(const WmLocalPane *pane, void *rollup)
{
	use_groups(rollup, pane->groups->all, pane->groups->count);
}

static void
ignore_island(const WmIsland *island, void *unused)
{
}

/* As a live read does, against the stored rows and state of setup.sql. */
static void
follow_changes(const WmStream *as_read, const WmStreamStateRow *state, WmPendingChanges *pending)
{
	WmSettlement settlement = {as_read, state, GetActiveSnapshot(), pending};
	WmStore store = {as_read, as_read->rollups, settlement.snapshot, state->watermark};
	WmFollower follower = {&settlement, &store,        NIL,          as_read->rollups,
						   use_panes,   use_recounted, ignore_island};

	wm_settle_changes(&settlement);
	wm_begin_following(&follower);
	wm_methods(store.rollup)->read->follow(&follower);
	wm_visit_changes(pending, read_rows, NULL);
}

static void
decode_journal(int variant, WmReader input)
{
	WmStream as_read = *stream;
	WmStreamStateRow state = wm_load_state(stream->id);
	WmFold fold = {.state = &state, .spill = use_panes, .changes = wm_open_changes(&as_read)};

	as_read.rollups += variant % stream->rollup_count;
	as_read.rollup_count = 1;
	wm_fold_begin(&fold, &as_read);
	wm_fold_records(input, &fold);
	wm_fold_end(&fold);
	if (wm_any_changes(fold.changes))
		follow_changes(&as_read, &state, fold.changes);
	wm_close_changes(fold.changes);
}

/* block */

static void
prepare_block(void)
{
	ListCell *cell;

	use_stream("events");
	for (int variant = 0; variant < stream->rollup_count; variant++)
	{
		foreach(cell, block_rows(variant))
			fuzz_seed(variant, wm_envelope_open(((WmBlockRow *) lfirst(cell))->data));
	}
}

static void
decode_block(int variant, WmReader input)
{
	WmBlockRow block = {.hash_to = PG_UINT32_MAX, .data = wrap(input)};
	const WmGroups *groups = merge_blocks(variant, list_make2(&block, &block));

	use_groups(rollup_of(variant), groups->all, groups->count);
}

/* session */

static void
prepare_session(void)
{
	ListCell *cell;

	use_stream("events");
	for (int variant = 0; variant < stream->rollup_count; variant++)
	{
		foreach(cell,
				wm_scan_all(wm_scan_sessions_with_state(rollup_of(variant)->id, NULL, WM_NEVER)))
			fuzz_seed(variant, wm_envelope_open(((WmSessionRow *) lfirst(cell))->data));
	}
}

static void
decode_session(int variant, WmReader input)
{
	WmGroup *group = wm_session_group(rollup_of(variant), &(WmSessionRow){.data = wrap(input)});

	use_groups(rollup_of(variant), &group, 1);
}

/* key */

static void
prepare_key(void)
{
	use_stream("events");
	for (int variant = 0; variant < stream->rollup_count; variant++)
	{
		const WmGroups *groups = merge_blocks(variant, block_rows(variant));

		for (int i = 0; i < groups->count; i++)
		{
			WmKey key = wm_group_key(groups->layout, groups->all[i]);

			fuzz_seed(variant, wm_reader(key.data, key.length));
		}
	}
}

static WmKey
pack_again(const WmKeyLayout *layout, WmKey key)
{
	StringInfo packed = makeStringInfo();
	Datum values[WM_MAX_KEYS];
	bool nulls[WM_MAX_KEYS];

	wm_key_unpack(layout, key, values, nulls);
	fuzz_expect_no_error();
	for (int i = 0; i < layout->count; i++)
		(void) wm_key_pack(&layout->columns[i], values[i], nulls[i], packed);
	return wm_key(layout, packed->data, packed->len);
}

/* The input may spell a row in a way that packing never would, so it is packed once first. */
static void
decode_key(int variant, WmReader input)
{
	const WmKeyLayout *layout = &rollup_of(variant)->plan.layout.keys;
	WmKey key = pack_again(layout, wm_key(layout, input.at, wm_remaining(&input)));

	fuzz_require(wm_key_compare(layout, key, pack_again(layout, key)) == 0,
				 "a key differs from itself packed again");
}

/* state: the variant is an aggregate of the one rollup that has them all */

static const WmAggregate *
aggregate_of(int variant)
{
	const WmPlan *plan = &rollup_of(0)->plan;

	return &plan->aggregates[variant % plan->aggregate_count];
}

static WmReader
save_state(const WmAggState *state, const void *data)
{
	StringInfo out = makeStringInfo();

	state->kind->save(state, data, out);
	return wm_reader(out->data, out->len);
}

static void *
merge_state(const WmAggState *state, WmReader saved, int times)
{
	void *data = palloc0(state->kind->size);

	for (int i = 0; i < times; i++)
	{
		WmReader in = saved;

		state->kind->merge(state, data, &in, CurrentMemoryContext);
	}
	return data;
}

static void
prepare_state(void)
{
	const WmGroups *groups;

	use_stream("kinds");
	groups = merge_blocks(0, block_rows(0));
	for (int variant = 0; variant < rollup_of(0)->plan.aggregate_count; variant++)
	{
		const WmAggState *state = aggregate_of(variant)->state;

		for (int i = 0; i < groups->count; i++)
			fuzz_seed(variant, save_state(state, groups->all[i]->data + state->offset));
	}
}

static void
decode_state(int variant, WmReader input)
{
	const WmAggregate *aggregate = aggregate_of(variant);
	const WmAggState *state = aggregate->state;
	void *data = merge_state(state, input, 1 + variant / 128);
	WmReader saved = save_state(state, data);

	if (!aggregate->may_raise)
		fuzz_expect_no_error();
	(void) aggregate->finish(aggregate, data, &(NullableDatum){0, true}, CurrentMemoryContext);
	fuzz_expect_no_error();
	require_same(save_state(state, merge_state(state, saved, 1)), saved,
				 "a state changes when it is saved and loaded");
}

/* sketch: the variant is the fraction */

static void
prepare_sketch(void)
{
	const double values[] = {1.5, 0, -3e9, 1.5, 5e-324, 1e308, -HUGE_VAL, HUGE_VAL, NAN};
	WmSketch *sketch = wm_sketch_create(CurrentMemoryContext);

	for (size_t i = 0; i < lengthof(values); i++)
	{
		StringInfo out = makeStringInfo();

		wm_sketch_add(sketch, values[i]);
		wm_sketch_save(sketch, out);
		fuzz_seed(128, wm_reader(out->data, out->len));
	}
}

static void
decode_sketch(int variant, WmReader input)
{
	WmSketch *sketch = wm_sketch_create(CurrentMemoryContext);
	WmSketch *copy = wm_sketch_create(CurrentMemoryContext);
	double results[2] = {0};

	do
		wm_sketch_merge_saved(sketch, &input);
	while (wm_remaining(&input) > 0);
	fuzz_expect_no_error();
	wm_sketch_merge(copy, sketch);
	(void) wm_sketch_percentile(sketch, variant / 255.0, &results[0]);
	(void) wm_sketch_percentile(copy, variant / 255.0, &results[1]);
	fuzz_require(float8_eq(results[0], results[1]), "a sketch and its copy disagree");
}

/* value: what a client sends as a wm_sketch. The variant picks its text or its binary form. */

static Oid sketch_type;

static void
prepare_value(void)
{
	WmSketch *sketch = wm_sketch_create(CurrentMemoryContext);
	StringInfo saved = makeStringInfo();
	const char *text;

	sketch_type = TypenameGetTypid("wm_sketch");
	prepare_sketch();
	wm_sketch_add(sketch, 3);
	wm_sketch_save(sketch, saved);
	text =
		wm_output_value(sketch_type, PointerGetDatum(as_bytea(wm_reader(saved->data, saved->len))));
	fuzz_seed(1, wm_reader(text, strlen(text)));
}

static void
decode_value(int variant, WmReader input)
{
	StringInfo message = makeStringInfo();
	Datum value;
	Oid receive;
	Oid parameter;

	appendBinaryStringInfo(message, input.at, (int) wm_remaining(&input));
	getTypeBinaryInputInfo(sketch_type, &receive, &parameter);
	value = variant % 2 == 1 ? wm_input_value(sketch_type, -1, message->data)
							 : OidReceiveFunctionCall(receive, message, parameter, -1);
	fuzz_expect_no_error();
	require_same(bytes_of(DatumGetByteaPP(
					 wm_input_value(sketch_type, -1, wm_output_value(sketch_type, value)))),
				 bytes_of(DatumGetByteaPP(value)), "a sketch changes when it is written and read");
}

/* delivered: the variant gives the way of matching, and the number of entries that the row claims
 */

#define MATCHINGS (WM_MATCH_TIMES + 1)

static WmReader
without_checksum(const bytea *data)
{
	return wm_reader(VARDATA_ANY(data), VARSIZE_ANY_EXHDR(data) - sizeof(uint64));
}

static bytea *
with_checksum(WmReader contents)
{
	StringInfo out = makeStringInfo();
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, contents.at, wm_remaining(&contents));
	FIN_CRC32C(crc);
	wm_put_bytes(out, contents.at, (int) wm_remaining(&contents));
	wm_put_fixed64(out, crc);
	return as_bytea(wm_reader(out->data, out->len));
}

static void
prepare_delivered(void)
{
	WmTriggerRow *trigger = wm_lock_trigger(wm_trigger_by_name("follow"));
	WmScan *scan = wm_scan_delivered(trigger->id, WM_NO_TIME, WM_NEVER, WM_NEVER);
	WmDeliveredRow block;

	source = wm_open_polled(trigger);
	progress = wm_load_progress(trigger);
	while (wm_scan_next_kept(scan, &block))
	{
		for (int matching = 0; matching < MATCHINGS; matching++)
			fuzz_seed(block.entries * MATCHINGS + matching, without_checksum(block.data));
	}
	wm_scan_end(scan);
}

static void
decode_delivered(int variant, WmReader input)
{
	WmDeliveredRow block = {.trigger_id = progress->trigger_id,
							.last_time = SOURCE_ROWS,
							.id = -(++progress->version),
							.entries = variant / MATCHINGS,
							.data = with_checksum(input)};
	WmSieve *sieve = wm_make_sieve(source, progress, variant % MATCHINGS, true);
	WmFoundRow rows[SOURCE_ROWS];

	for (int i = 0; i < SOURCE_ROWS; i++)
		rows[i] = (WmFoundRow){.identity.time = i / 2};
	wm_insert_delivered(&block);
	wm_sift(sieve, rows, SOURCE_ROWS);
}

/* bundle */

static WmTable *const bundled_tables[] = {&wm_pane_table, &wm_block_table, &wm_window_table};

static void
prepare_bundle(void)
{
	use_stream("events");
	for (int i = 0; i < stream->rollup_count; i++)
	{
		int32 id = stream->rollups[i].id;
		List *rows[] = {wm_scan_all(wm_scan_panes(id, NULL, WM_NO_TIME, WM_NEVER)), block_rows(i),
						wm_scan_all(wm_scan_windows(id, NULL, WM_NO_TIME, WM_NEVER))};

		for (size_t variant = 0; variant < lengthof(rows); variant++)
		{
			WmReader packed = bytes_of(wm_pack_rows(bundled_tables[variant], rows[variant]));

			(void) wm_get_bytes(&packed, sizeof(pg_crc32c));
			fuzz_seed((int) variant, packed);
		}
	}
}

static void
decode_bundle(int variant, WmReader input)
{
	const WmTable *table = bundled_tables[variant % lengthof(bundled_tables)];
	StringInfo out = makeStringInfo();
	const bytea *saved;
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, input.at, wm_remaining(&input));
	FIN_CRC32C(crc);
	crc = wm_little32(crc);
	wm_put_bytes(out, &crc, sizeof(crc));
	wm_put_bytes(out, input.at, (int) wm_remaining(&input));
	saved = wm_pack_rows(table, wm_unpack_rows(table, as_bytea(wm_reader(out->data, out->len))));

	fuzz_expect_no_error();
	require_same(bytes_of(wm_pack_rows(table, wm_unpack_rows(table, saved))), bytes_of(saved),
				 "rows change when they are packed and unpacked");
}

/* layout: all of a rollup's stored layouts, through which its real blocks are then read */

static WmRollupRow changed_row;

static void
prepare_layout(void)
{
	use_stream("changed");
	(void) wm_find_rollup_row_by_id(rollup_of(0)->id, &changed_row);
	fuzz_seed(0, bytes_of(changed_row.layouts));
}

static void
decode_layout(int variant, WmReader input)
{
	WmRollup rollup = *rollup_of(0);
	WmRollupRow row = changed_row;
	WmStore store = {.stream = stream, .rollup = &rollup, .closed = WM_NEVER};
	const WmLayout *layout = &rollup.plan.layout;
	const WmStoredLayout *last;
	WmGroups *groups;

	row.layouts = as_bytea(input);
	memset(&rollup.plan, 0, sizeof(WmPlan));
	wm_plan_stored_query(&rollup.plan, wm_rollup_query(row.live_view), &row);
	last = llast(layout->stored);
	for (int i = 0; i < last->aggregate_count; i++)
		fuzz_require(last->added_in[i] >= 0 && last->added_in[i] <= last->generation,
					 "an aggregate was added in a layout that does not exist");
	for (int i = 0; i < layout->keys.count; i++)
		(void) wm_key_has_unsplit_events(layout, i);

	groups = wm_groups_create(layout, CurrentMemoryContext, 0);
	wm_merge_blocks(&store, block_rows(0), WM_ALL_HASHES, groups);
	use_groups(&rollup, groups->all, groups->count);
}

/* zone */

#define ZONE "Asia/Almaty"

static void
prepare_zone(void)
{
	fuzz_seed(0, bytes_of(wm_save_zone_rules(wm_time_zone(ZONE))));
}

static void
decode_zone(int variant, WmReader input)
{
	const WmZoneRules *rules = wm_load_zone_rules(ZONE, as_bytea(input));
	const bytea *saved;

	fuzz_expect_no_error();
	(void) wm_tzdata_differs_at(rules);
	saved = wm_save_zone_rules(rules);
	require_same(bytes_of(wm_save_zone_rules(wm_load_zone_rules(ZONE, saved))), bytes_of(saved),
				 "zone rules change when they are saved and loaded");
}

#define TARGET(name)                                                                               \
	{                                                                                              \
#name, prepare_##name, decode_##name                                                       \
	}

const FuzzTarget fuzz_targets[] = {TARGET(envelope),
								   TARGET(journal),
								   TARGET(block),
								   TARGET(session),
								   TARGET(key),
								   TARGET(state),
								   TARGET(sketch),
								   TARGET(value),
								   TARGET(delivered),
								   TARGET(bundle),
								   TARGET(layout),
								   TARGET(zone),
								   {0}};
