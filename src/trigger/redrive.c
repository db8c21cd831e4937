/*
 * Delivering a trigger's dead letter.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "state/letters.h"
#include "storage/letters.h"
#include "storage/triggers.h"
#include "time/clock.h"
#include "trigger/anchor.h"
#include "trigger/deadline.h"
#include "trigger/retry.h"
#include "trigger/status.h"
#include "trigger/trigger.h"

typedef struct Redrive
{
	const WmTriggerRow *trigger;
	Jsonb *image;
	MemoryContext caller;
	const char *error;
} Redrive;

static void
deliver_event(const WmPolled *polled, void *arg)
{
	Redrive *redrive = arg;
	const char *error = wm_deliver(wm_open_target(polled), wm_row_from_image, redrive->image, 1);

	if (error != NULL)
		redrive->error = MemoryContextStrdup(redrive->caller, error);
}

static void
deliver_letter(void *arg)
{
	wm_with_polled(((Redrive *) arg)->trigger, deliver_event, arg);
}

/*
 * In a trigger's letter, "everywhere" means that the row was more than max_skew ahead of the clock.
 */
static void
count_letter(const WmTriggerRow *trigger, const WmLetterRow *letter)
{
	WmProgressRow *progress = wm_load_progress(trigger);
	WmArrival arrival = {.time = letter->event_time, .rejected = letter->everywhere};

	wm_count_delivery(progress, arrival, wm_clock());
	wm_save_progress(progress);
}

/* The letter's trigger, locked, or NULL. Reads the letter again: it may have changed, or gone. */
static WmTriggerRow *
claim(WmLetterRow *letter)
{
	WmTriggerRow *trigger;

	wm_refuse_in_poll("a command on dead letters");
	if (letter->trigger_name == NULL)
		return NULL;
	trigger = wm_trigger_by_name(text_to_cstring(letter->trigger_name));
	if (trigger == NULL || !wm_may_use_trigger(trigger->id))
		return NULL;
	trigger = wm_lock_trigger(trigger);
	return wm_find_letter(letter->id, letter) ? trigger : NULL;
}

bool
wm_trigger_claim_letter(WmLetterRow *letter)
{
	return claim(letter) != NULL;
}

bool
wm_trigger_redrive(WmLetterRow *letter)
{
	WmTriggerRow *trigger = claim(letter);
	Redrive redrive = {.trigger = trigger, .image = letter->exact, .caller = CurrentMemoryContext};
	const char *error;

	if (trigger == NULL || letter->exact == NULL || wm_trigger_problem(trigger) != NULL)
		return false;
	error = wm_try(deliver_letter, &redrive, 0);
	if (error != NULL || redrive.error != NULL)
	{
		wm_note_failed_redrive(letter, error != NULL ? error : redrive.error);
		return false;
	}
	count_letter(trigger, letter);
	return true;
}
