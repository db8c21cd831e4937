/*
 * Checking a rollup's window settings, and laying out the grids that window.c works on.
 */
#include "postgres.h"

#include "time/window.h"

#define MAX_YEARS 1000
#define USECS_PER_WEEK (7 * USECS_PER_DAY)
#define FIRST_MONDAY (WM_UNIX_EPOCH + 4 * USECS_PER_DAY)

#define refuse(...) ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), __VA_ARGS__)

/* An interval as the local clock counts it: every day has 24 hours, and months have no length. */
typedef struct Setting
{
	const char *name;
	const Interval *interval;
	int32 months;
	int64 time;
} Setting;

static char *
text_of(const Setting *setting)
{
	return wm_interval_text(setting->interval);
}

static void
refuse_range(const char *name, const Interval *interval)
{
	refuse(errmsg("%s \"%s\" is out of range", name, wm_interval_text(interval)),
		   errhint("Use an interval of at most %d years.", MAX_YEARS));
}

static void
refuse_not_positive(const char *name, const Interval *interval)
{
	refuse(errmsg("%s \"%s\" is not greater than zero", name, wm_interval_text(interval)),
		   errhint("Use a positive interval, such as '1 minute'."));
}

/* An infinite interval has every field at its limit, so it is out of range. */
static Setting
read_setting(const char *name, const Interval *interval)
{
	Setting setting = {name, interval, interval->month};

	if (pg_mul_s64_overflow(interval->day, USECS_PER_DAY, &setting.time) ||
		pg_add_s64_overflow(setting.time, interval->time, &setting.time) ||
		setting.time < -WM_MAX_WINDOW_LENGTH || setting.time > WM_MAX_WINDOW_LENGTH ||
		setting.months < -MAX_YEARS * MONTHS_PER_YEAR ||
		setting.months > MAX_YEARS * MONTHS_PER_YEAR)
		refuse_range(name, interval);
	return setting;
}

/* In its own unit: a length is months or time, never both. */
static int64
amount_of(const Setting *length)
{
	return length->months != 0 ? length->months : length->time;
}

static Setting
read_length(const char *name, const Interval *interval)
{
	Setting length = read_setting(name, interval);

	if (length.months != 0 && length.time != 0)
		refuse(errmsg("%s \"%s\" mixes months with days or hours", name, text_of(&length)),
			   errdetail("Months differ in length."),
			   errhint("Use whole months, or no months. To move the boundaries, use shift."));
	if (amount_of(&length) <= 0)
		refuse_not_positive(name, interval);
	return length;
}

static void
check_choice(const Interval *size, const Interval *slide, const Interval *step, const Interval *gap)
{
	if (gap != NULL && (size != NULL || slide != NULL || step != NULL))
		refuse(
			errmsg("gap \"%s\" cannot be combined with size, slide or step", wm_interval_text(gap)),
			errhint("Give gap alone for sessions, or leave it out."));
	if (gap == NULL && size == NULL)
		refuse(errmsg("a rollup needs a size or a gap"),
			   errhint("Add size => '1 minute', for example. Both slide and step go with size."));
	if (slide != NULL && step != NULL)
		refuse(errmsg("slide \"%s\" cannot be combined with step \"%s\"", wm_interval_text(slide),
					  wm_interval_text(step)),
			   errhint("Give slide for hopping windows, or step for cumulative ones."));
}

static void
check_same_unit(const Setting *size, const Setting *part, const char *hint)
{
	if ((size->months != 0) != (part->months != 0))
		refuse(errmsg("%s \"%s\" and size \"%s\" mix months with days or hours", part->name,
					  text_of(part), text_of(size)),
			   errdetail("Months differ in length."), errhint("%s", hint));
}

static void
check_window_count(const Setting *size, const Setting *part, int64 count)
{
	if (count > WM_MAX_WINDOWS_PER_EVENT)
		refuse(errmsg("%s \"%s\" is too short for size \"%s\"", part->name, text_of(part),
					  text_of(size)),
			   errdetail("One event would be in %lld windows, and the limit is %d.",
						 (long long) count, WM_MAX_WINDOWS_PER_EVENT),
			   errhint("Use a longer %s or a shorter size.", part->name));
}

static void
check_slide(const Setting *size, const Setting *slide)
{
	check_same_unit(size, slide, "Give both in months, or neither.");
	if (amount_of(slide) > amount_of(size))
		refuse(errmsg("slide \"%s\" is longer than size \"%s\"", text_of(slide), text_of(size)),
			   errdetail("Events between two windows would be in neither."),
			   errhint("Use a slide of at most the size."));
	check_window_count(size, slide, (amount_of(size) - 1) / amount_of(slide) + 1);
}

/* The days of the longest run of that many months, or up to three more. */
static int64
most_days_in(int32 months)
{
	return (int64) months * 146097 / 4800 + 3;
}

static void
check_step(const Setting *size, const Setting *step)
{
	/* A day divides every month. */
	if (size->months != 0 && step->time == USECS_PER_DAY)
	{
		check_window_count(size, step, most_days_in(size->months));
		return;
	}
	check_same_unit(size, step, "With a size in months, use a step of whole months or '1 day'.");
	if (amount_of(size) % amount_of(step) != 0)
		refuse(errmsg("step \"%s\" does not divide size \"%s\"", text_of(step), text_of(size)),
			   errhint("Use a size that is a whole number of steps."));
	check_window_count(size, step, amount_of(size) / amount_of(step));
}

static void
lay_out_sessions(WmWindowSpec *spec, const Interval *gap, const Setting *shift)
{
	Setting length = read_setting("gap", gap);

	if (length.months <= 0 && length.time <= 0)
		refuse_not_positive("gap", gap);
	spec->kind = WM_SESSION;
	spec->gap = wm_interval_length(gap, "gap");
	if (spec->gap == 0)
		refuse_not_positive("gap", gap);
	if (spec->gap > WM_MAX_WINDOW_LENGTH)
		refuse_range("gap", gap);
	if (shift->months != 0 || shift->time != 0)
		refuse(errmsg("shift \"%s\" cannot be combined with gap", text_of(shift)),
			   errdetail("A session starts with its first event."), errhint("Leave shift out."));
}

static void
lay_out_windows(WmWindowSpec *spec, const Setting *size, const Setting *slide, const Setting *shift)
{
	WmGrid grid = {size->months != 0, shift->months, shift->time, amount_of(slide)};

	if (!grid.in_months)
	{
		bool in_weeks = size->time % USECS_PER_WEEK == 0 || slide->time % USECS_PER_WEEK == 0;

		if (shift->months != 0)
			refuse(errmsg("shift \"%s\" and size \"%s\" mix months with days or hours",
						  text_of(shift), text_of(size)),
				   errdetail("Months differ in length."),
				   errhint("Give the shift in days or hours."));
		grid.origin += in_weeks ? FIRST_MONDAY : WM_UNIX_EPOCH;
	}
	spec->starts = grid;
	grid.origin_month += size->months;
	grid.origin += size->time;
	spec->limits = spec->ends = grid;
	spec->kind = amount_of(slide) == amount_of(size) ? WM_TUMBLING : WM_HOPPING;
	spec->repeats = spec->zone.rules != NULL && !grid.in_months && size->time < USECS_PER_DAY;
}

static void
lay_out_steps(WmWindowSpec *spec, const Setting *size, const Setting *step)
{
	if (step->months == size->months && step->time == size->time)
		return;
	spec->kind = WM_CUMULATIVE;
	spec->ends.in_months = step->months != 0;
	spec->ends.period = amount_of(step);
}

void
wm_window_spec(WmWindowSpec *spec, const Interval *size, const Interval *slide,
			   const Interval *step, const Interval *gap, const WmZoneRules *zone,
			   const Interval *shift)
{
	static const Interval no_shift = {0};
	Setting offset;
	Setting length;
	Setting part;

	check_choice(size, slide, step, gap);
	memset(spec, 0, sizeof(*spec));
	spec->zone = wm_zone(zone);
	offset = read_setting("shift", shift != NULL ? shift : &no_shift);
	if (gap != NULL)
	{
		lay_out_sessions(spec, gap, &offset);
		return;
	}

	length = read_length("size", size);
	if (slide != NULL)
	{
		part = read_length("slide", slide);
		check_slide(&length, &part);
	}
	lay_out_windows(spec, &length, slide != NULL ? &part : &length, &offset);
	if (step != NULL)
	{
		part = read_length("step", step);
		check_step(&length, &part);
		lay_out_steps(spec, &length, &part);
	}
}

int64
wm_common_length(const WmWindowSpec *spec)
{
	if ((spec->kind != WM_TUMBLING && spec->kind != WM_HOPPING) || spec->starts.in_months ||
		spec->zone.rules != NULL)
		return 0;
	return spec->limits.origin - spec->starts.origin;
}
