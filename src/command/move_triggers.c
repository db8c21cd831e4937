/*
 * The polling triggers that feed a stream which moves. See move.h.
 *
 * Most only need to learn the stream's new table. One that feeds the stream its own stored rows
 * (see trigger/loop.c) must read the target from now on, whose rows count as counted. So it first
 * delivers all that waits in the old table, and must then find nothing new in the target.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "catalog/locks.h"
#include "catalog/owner.h"
#include "command/move.h"
#include "storage/triggers.h"
#include "trigger/identity.h"
#include "trigger/status.h"
#include "trigger/target.h"

static bool
reads_any_of(Oid source, const List *tables)
{
	ListCell *cell;

	foreach(cell, OidIsValid(source) ? wm_lock_row_origins(source) : NIL)
	{
		if (list_member_oid(tables, lfirst_oid(cell)))
			return true;
	}
	return false;
}

static void
refuse_trigger(const WmTriggerRow *trigger, Oid target, const char *detail, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("trigger \"%s\" cannot follow its stream to \"%s\"", trigger->name,
				   get_rel_name(target)),
			errdetail("%s", detail), errhint("%s", hint));
}

/* Whether the table's rows, as a poll reads them, are those that a backfill reads. */
static bool
has_only_own_rows(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE ||
		   find_inheritance_children(relid, NoLock) == NIL;
}

static void
check_source(const WmTriggerRow *trigger, Oid from, Oid target)
{
	Oid source = wm_resolve_relation(&trigger->source);
	const char *problem;

	if (source == from && has_only_own_rows(from) && has_only_own_rows(target))
	{
		wm_require_read_committed("wm_move_stream()");
		if ((problem = wm_trigger_problem(trigger)) != NULL)
			refuse_trigger(trigger, target, "It cannot deliver the rows that are waiting.",
						   problem);
		if (wm_key_problem(trigger, target) != NULL)
			refuse_trigger(trigger, target,
						   "That table lacks a column by which it tells rows apart, or has it with "
						   "another type.",
						   "Make the columns agree, or call wm_alter_trigger() with key_columns.");
	}
	else if (reads_any_of(source, list_concat(find_all_inheritors(from, NoLock, NULL),
											  find_all_inheritors(target, NoLock, NULL))))
		refuse_trigger(trigger, target,
					   "Its source shares rows with the stream's old or new table, so they could "
					   "count twice.",
					   "Stop the writers, call wm_poll(), and drop the trigger. After the move, "
					   "create it again with a start_at after the stored rows.");
}

static bool
feeds(const WmTriggerRow *trigger, Oid from, Oid target)
{
	Oid stream = wm_resolve_relation(&trigger->stream);

	/* A trigger whose stream was dropped waits for its name, which may be the target's. */
	return stream == from || stream == target;
}

List *
wm_hold_feeding_triggers(Oid from, Oid target)
{
	List *triggers = NIL;
	ListCell *cell;

	foreach(cell, wm_all_triggers())
	{
		WmTriggerRow *trigger = lfirst(cell);

		if (!feeds(trigger, from, target) || wm_lock_trigger(trigger) == NULL)
			continue;
		wm_lock_trigger_definition(trigger->id);
		trigger = wm_trigger_by_id(trigger->id);
		if (!feeds(trigger, from, target))
			continue;
		check_source(trigger, from, target);
		triggers = lappend(triggers, trigger);
	}
	wm_triggers_catch_up(from);
	return triggers;
}

static void
open_target(const WmPolled *polled, void *unused)
{
	(void) wm_open_target(polled);
}

static void
try_target(void *trigger)
{
	wm_with_polled(trigger, open_target, NULL);
}

/* No row is lost meanwhile, and the migration may be about to grant what is missing. */
static void
warn_if_stopped(WmTriggerRow *trigger, Oid target)
{
	const char *problem = wm_trigger_problem(trigger);
	const ErrorData *error =
		problem == NULL ? wm_attempt_catching(try_target, trigger, wm_is_not_interrupt) : NULL;

	if (problem != NULL || error != NULL)
		ereport(WARNING,
				errmsg("trigger \"%s\" cannot deliver to \"%s\", and its rows will wait",
					   trigger->name, get_rel_name(target)),
				error != NULL ? errdetail("A poll fails with: %s.", error->message) : 0,
				errhint("%s", problem != NULL ? problem
											  : "Give that table the grants and the columns that "
												"the stream's old table has."));
}

/* The triggers were caught up at the old table, so whatever they deliver now was not there. */
static void
refuse_new_rows(const List *triggers, Oid target)
{
	int64 *delivered = palloc(list_length(triggers) * sizeof(int64));
	ListCell *cell;

	foreach(cell, triggers)
		delivered[foreach_current_index(cell)] = wm_load_progress(lfirst(cell))->delivered_total;
	wm_triggers_catch_up(target);
	foreach(cell, triggers)
	{
		if (wm_load_progress(lfirst(cell))->delivered_total !=
			delivered[foreach_current_index(cell)])
			refuse_trigger(lfirst(cell), target,
						   "That table has rows that it has not delivered. It would count them, "
						   "although they are taken to be counted already.",
						   "Copy the rows with their keys unchanged, and insert any others after "
						   "the move.");
	}
}

void
wm_move_feeding_triggers(const List *triggers, Oid from, Oid target)
{
	List *moved = NIL;
	ListCell *cell;

	foreach(cell, triggers)
	{
		WmTriggerRow *trigger = wm_trigger_by_id(((WmTriggerRow *) lfirst(cell))->id);

		trigger->stream = wm_relation_ref(target);
		if (wm_resolve_relation(&trigger->source) == from)
			trigger->source = trigger->stream;
		(void) wm_note_fed_columns(trigger);
		wm_save_trigger(trigger);

		/* A new version makes other processes forget what they remember of the old source. */
		wm_save_progress(wm_load_progress(trigger));
		warn_if_stopped(trigger, target);
		moved = lappend(moved, trigger);
	}
	refuse_new_rows(moved, target);
}
