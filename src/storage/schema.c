/*
 * Each table of wm_catalog, described once: its columns, and their fields in its struct.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "storage/rows.h"
#include "storage/schema.h"
#include "storage/trigger_rows.h"
#include "time/rules.h"

/* clang-format off */
#define FIELD(name, type, field, form) {#name, type##OID, offsetof(ROW, field), form}
#define COLUMN(name, type) FIELD(name, type, name, WM_PLAIN)
#define ADDED(name, type) {#name, type##OID, offsetof(ROW, name), WM_PLAIN, true}
#define ADDED_TIME(name) {#name, TIMESTAMPTZOID, offsetof(ROW, name), WM_OPTIONAL, true}
#define ADDED_NAMES(name) {#name, NAMEARRAYOID, offsetof(ROW, name), WM_NAMES, true}
#define TABLE(variable, name, ...) \
	static const WmColumn name##_columns[] = {__VA_ARGS__}; \
	StaticAssertDecl(lengthof(name##_columns) <= WM_MAX_COLUMNS, "too many columns"); \
	WmTable variable = {#name, sizeof(ROW), name##_columns, lengthof(name##_columns)}

#define ROW WmStreamRow
TABLE(wm_stream_table, stream,
	COLUMN(id, INT4),
	COLUMN(relid, REGCLASS),
	COLUMN(time_column, NAME),
	COLUMN(delay, INTERVAL),
	COLUMN(allowed_lateness, INTERVAL),
	COLUMN(max_skew, INTERVAL),
	COLUMN(idle_timeout, INTERVAL),
	COLUMN(flush_interval, INTERVAL),
	COLUMN(time_unit, TEXT),
	COLUMN(time_zone, TEXT),
	COLUMN(on_insert, TEXT),
	COLUMN(on_bad_event, TEXT),
	COLUMN(dead_letter_retention, INTERVAL),
	COLUMN(source_column, NAME),
	COLUMN(source_timeout, INTERVAL),
	COLUMN(max_jump, INTERVAL),
	COLUMN(jump_quorum, INT4),
	ADDED(on_error, TEXT),
	ADDED_NAMES(id_columns),
	ADDED_NAMES(id_types),
	ADDED(on_change, TEXT),
	ADDED(max_lag, INTERVAL));
#undef ROW

#define ROW WmStreamStateRow
TABLE(wm_stream_state_table, stream_state,
	COLUMN(stream_id, INT4),
	COLUMN(flush_id, INT8),
	COLUMN(version, INT8),
	COLUMN(watermark, TIMESTAMPTZ),
	FIELD(final_cut, TIMESTAMPTZ, common.final_cut, WM_PLAIN),
	COLUMN(next_close, TIMESTAMPTZ),
	COLUMN(writer_epoch, INT8),
	FIELD(epoch_cut, TIMESTAMPTZ, common.epoch_cut, WM_PLAIN),
	FIELD(final_before, TIMESTAMPTZ, common.final_before, WM_PLAIN),
	COLUMN(due_at, TIMESTAMPTZ),
	COLUMN(newest, TIMESTAMPTZARRAY),
	FIELD(on_time_total, INT8, totals[WM_ON_TIME], WM_PLAIN),
	FIELD(late_total, INT8, totals[WM_LATE], WM_PLAIN),
	FIELD(too_late_total, INT8, totals[WM_TOO_LATE], WM_PLAIN),
	FIELD(future_total, INT8, totals[WM_FUTURE], WM_PLAIN),
	FIELD(invalid_total, INT8, totals[WM_INVALID], WM_PLAIN),
	COLUMN(clamped_total, INT8),
	COLUMN(recent, INT8ARRAY),
	COLUMN(last_event_at, TIMESTAMPTZ),
	COLUMN(last_flush_at, TIMESTAMPTZ),
	COLUMN(unread, INT8ARRAY),
	{"firm_watermark", TIMESTAMPTZOID, offsetof(ROW, common.firm_watermark), WM_OPTIONAL, true},
	ADDED(expired, INT8ARRAY),
	ADDED(ignored_changes_total, INT8),
	ADDED(duplicate_total, INT8),
	ADDED(forgotten_ids, INT8ARRAY),
	ADDED(changes_total, INT8),
	ADDED(backfills, INT8ARRAY),
	ADDED(awaited_writers, INT8ARRAY),
	ADDED(own_cuts, INT8ARRAY),
	ADDED(published_early, INT8ARRAY),
	ADDED(dormant_sources, INT8ARRAY),
	ADDED(fronts, INT8ARRAY));
#undef ROW

#define ROW WmRollupRow
TABLE(wm_rollup_table, rollup,
	COLUMN(id, INT4),
	COLUMN(stream_id, INT4),
	COLUMN(relid, REGCLASS),
	COLUMN(live_view, REGCLASS),
	COLUMN(size, INTERVAL),
	COLUMN(slide, INTERVAL),
	COLUMN(step, INTERVAL),
	COLUMN(gap, INTERVAL),
	COLUMN(time_zone, TEXT),
	COLUMN(shift, INTERVAL),
	COLUMN(retention, INTERVAL),
	COLUMN(sealed_before, TIMESTAMPTZ),
	COLUMN(sealed_from, TIMESTAMPTZ),
	COLUMN(sealed_to, TIMESTAMPTZ),
	COLUMN(search_path, TEXT),
	ADDED(layouts, BYTEA),
	ADDED(zone_rules, BYTEA),
	ADDED_TIME(imported_before),
	ADDED(longest_import, INT8),
	ADDED(publish_every, INTERVAL),
	ADDED(allowed_lateness, INTERVAL),
	ADDED(count_partly_late, BOOL));
#undef ROW

#define ROW WmJournalRow
TABLE(wm_journal_table, journal,
	COLUMN(stream_id, INT4),
	COLUMN(writer, INT8),
	COLUMN(written_at, TIMESTAMPTZ),
	COLUMN(data, BYTEA));
#undef ROW

#define ROW WmPaneRow
TABLE(wm_pane_table, pane,
	COLUMN(rollup_id, INT4),
	FIELD(pane_start, TIMESTAMPTZ, start, WM_PLAIN),
	FIELD(pane_end, TIMESTAMPTZ, end, WM_PLAIN),
	COLUMN(last_end, TIMESTAMPTZ),
	COLUMN(next_end, TIMESTAMPTZ),
	COLUMN(events, INT8),
	COLUMN(unstored, BOOL),
	COLUMN(changed_by, INT8),
	COLUMN(changed_at, TIMESTAMPTZ));
#undef ROW

#define ROW WmBlockRow
TABLE(wm_block_table, block,
	COLUMN(rollup_id, INT4),
	COLUMN(pane_start, TIMESTAMPTZ),
	COLUMN(run, INT8),
	COLUMN(id, INT8),
	COLUMN(hash_from, INT8),
	COLUMN(hash_to, INT8),
	COLUMN(changed_by, INT8),
	COLUMN(groups, INT4),
	COLUMN(bytes, INT4),
	COLUMN(data, BYTEA));
#undef ROW

#define ROW WmWindowRow
TABLE(wm_window_table, published_window,
	COLUMN(rollup_id, INT4),
	FIELD(window_end, TIMESTAMPTZ, end, WM_PLAIN),
	FIELD(window_start, TIMESTAMPTZ, start, WM_PLAIN),
	COLUMN(published_by, INT8),
	COLUMN(events, INT8),
	COLUMN(unstored, BOOL));
#undef ROW

#define ROW WmSessionRow
TABLE(wm_session_table, session,
	COLUMN(rollup_id, INT4),
	COLUMN(hash, INT8),
	FIELD(session_start, TIMESTAMPTZ, start, WM_PLAIN),
	FIELD(session_end, TIMESTAMPTZ, end, WM_PLAIN),
	COLUMN(next_end, TIMESTAMPTZ),
	COLUMN(forget_at, TIMESTAMPTZ),
	COLUMN(events, INT8),
	COLUMN(unstored, BOOL),
	COLUMN(changed_at, TIMESTAMPTZ),
	COLUMN(published, TIMESTAMPTZARRAY),
	COLUMN(key, BYTEA),
	COLUMN(data, BYTEA),
	ADDED(layers, INT8ARRAY));
#undef ROW

#define ROW WmCaveatRow
TABLE(wm_caveat_table, caveat,
	COLUMN(rollup_id, INT4),
	COLUMN(kind, INT4),
	FIELD(span_end, TIMESTAMPTZ, end, WM_PLAIN),
	FIELD(span_start, TIMESTAMPTZ, start, WM_PLAIN));
#undef ROW

#define ROW WmIdRow
TABLE(wm_id_table, counted_id,
	COLUMN(stream_id, INT4),
	COLUMN(id, BYTEA),
	COLUMN(event_time, TIMESTAMPTZ));
#undef ROW

#define ROW WmSourceRow
TABLE(wm_source_table, source,
	COLUMN(stream_id, INT4),
	COLUMN(key, BYTEA),
	COLUMN(label, TEXT),
	COLUMN(newest, TIMESTAMPTZARRAY),
	COLUMN(seen_at, TIMESTAMPTZ),
	ADDED(dormant, INT8));
#undef ROW

#define ROW WmLetterRow
TABLE(wm_letter_table, dead_letter,
	COLUMN(id, INT8),
	COLUMN(stream_id, INT4),
	COLUMN(trigger_name, TEXT),
	COLUMN(rollup_ids, INT4ARRAY),
	COLUMN(reason, TEXT),
	COLUMN(event_time, TIMESTAMPTZ),
	COLUMN(event, JSONB),
	COLUMN(detail, TEXT),
	COLUMN(recorded_at, TIMESTAMPTZ),
	COLUMN(stored, BOOL),
	COLUMN(everywhere, BOOL),
	COLUMN(counted_in, INT4ARRAY),
	COLUMN(withheld_by, INT4),
	COLUMN(window_end, TIMESTAMPTZ),
	COLUMN(group_hash, INT8),
	COLUMN(group_key, BYTEA),
	COLUMN(exact, JSONB),
	ADDED(holds_id, BOOL),
	ADDED(shrinks, INT4ARRAY),
	ADDED(time_reading, INT8));
#undef ROW

#define ROW WmTriggerRow
TABLE(wm_trigger_table, trigger,
	COLUMN(id, INT4),
	FIELD(name, TEXT, name, WM_STRING),
	FIELD(source, REGCLASS, source.relid, WM_OPTIONAL),
	FIELD(source_schema, NAME, source.schema, WM_STRING),
	FIELD(source_name, NAME, source.name, WM_STRING),
	FIELD(time_column, NAME, time_column, WM_STRING),
	FIELD(handler_schema, NAME, handler_schema, WM_STRING),
	FIELD(handler_name, NAME, handler_name, WM_STRING),
	FIELD(stream, REGCLASS, stream.relid, WM_OPTIONAL),
	FIELD(stream_schema, NAME, stream.schema, WM_STRING),
	FIELD(stream_name, NAME, stream.name, WM_STRING),
	FIELD(fed_columns, NAMEARRAY, fed_columns, WM_NAMES),
	COLUMN(lookback, INTERVAL),
	COLUMN(max_skew, INTERVAL),
	COLUMN(poll_interval, INTERVAL),
	COLUMN(poll_limit, INT4),
	FIELD(key_columns, NAMEARRAY, key_columns, WM_NAMES),
	FIELD(start_at, TIMESTAMPTZ, start_at, WM_OPTIONAL),
	COLUMN(handler_timeout, INTERVAL),
	FIELD(time_unit, TEXT, time_unit, WM_STRING),
	FIELD(time_zone, TEXT, time_zone, WM_STRING),
	FIELD(search_path, TEXT, search_path, WM_STRING),
	FIELD(identity_columns, NAMEARRAY, identity_columns, WM_NAMES),
	FIELD(identity_types, NAMEARRAY, identity_types, WM_NAMES),
	COLUMN(counts_repeats, BOOL),
	COLUMN(salt, INT8),
	ADDED(zone_rules, BYTEA),
	ADDED(fire_on, TEXT));
#undef ROW

#define ROW WmProgressRow
TABLE(wm_progress_table, trigger_watermark,
	COLUMN(trigger_id, INT4),
	FIELD(trigger_name, TEXT, trigger_name, WM_STRING),
	FIELD(watermark, TIMESTAMPTZ, watermark, WM_OPTIONAL),
	COLUMN(delivered_total, INT8),
	COLUMN(below_watermark_total, INT8),
	FIELD(event_time_rejected_total, INT8, rejected_total, WM_PLAIN),
	COLUMN(clamped_total, INT8),
	FIELD(last_event_at, TIMESTAMPTZ, last_event_at, WM_OPTIONAL),
	COLUMN(recent, INT8ARRAY),
	COLUMN(version, INT8),
	FIELD(reached, TIMESTAMPTZ, reached, WM_OPTIONAL),
	FIELD(reached_before, TIMESTAMPTZ, reached_before, WM_OPTIONAL),
	FIELD(floor, TIMESTAMPTZ, floor.time, WM_OPTIONAL),
	FIELD(next_floor, TIMESTAMPTZ, floor.next, WM_OPTIONAL),
	FIELD(writers, INT8ARRAY, floor.writers, WM_PLAIN),
	FIELD(resume_at, TIMESTAMPTZ, resume_at, WM_OPTIONAL),
	COLUMN(resume_ties, INT8),
	FIELD(backlog_since, TIMESTAMPTZ, backlog_since, WM_OPTIONAL),
	COLUMN(remembered, INT8),
	COLUMN(unswept, INT8));
#undef ROW

#define ROW WmDeliveredRow
TABLE(wm_delivered_table, trigger_delivered,
	COLUMN(trigger_id, INT4),
	FIELD(last_time, TIMESTAMPTZ, last_time, WM_OPTIONAL),
	FIELD(first_time, TIMESTAMPTZ, first_time, WM_OPTIONAL),
	COLUMN(id, INT8),
	COLUMN(entries, INT4),
	COLUMN(data, BYTEA));
#undef ROW

#define ROW WmRetryRow
TABLE(wm_retry_table, trigger_retry,
	COLUMN(trigger_id, INT4),
	FIELD(retry_at, TIMESTAMPTZ, retry_at, WM_OPTIONAL),
	FIELD(event_time, TIMESTAMPTZ, event_time, WM_OPTIONAL),
	COLUMN(id, INT8),
	COLUMN(failures, INT4),
	COLUMN(delivered_then, INT8),
	COLUMN(below_watermark, BOOL),
	COLUMN(rejected, BOOL),
	FIELD(error, TEXT, error, WM_STRING),
	COLUMN(image, JSONB));
#undef ROW

#define ROW WmDueRow
TABLE(wm_due_table, trigger_due,
	COLUMN(trigger_id, INT4),
	COLUMN(kind, INT4),
	COLUMN(first_start, TIMESTAMPTZ),
	COLUMN(first_end, TIMESTAMPTZ),
	COLUMN(last_end, TIMESTAMPTZ),
	COLUMN(since, INT8));
#undef ROW
/* clang-format on */
