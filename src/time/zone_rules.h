/*
 * A zone's rules, as installed and as stored.
 *
 * An update of tzdata can move a window's bounds, and two processes or servers can have different
 * versions of it. So whatever stores times that follow from a zone also stores the zone's rules,
 * and goes by those. It takes up new rules as one deliberate step, from an instant of its choosing:
 * to the window arithmetic, that instant is just another change of the clock.
 *
 * Results live in the current memory context.
 */
#ifndef WM_TIME_ZONE_RULES_H
#define WM_TIME_ZONE_RULES_H

#include "time/zone.h"

/* The installed rules of the zone of that name, or an error that names it. */
extern const WmZoneRules *wm_time_zone(const char *name);

extern bytea *wm_save_zone_rules(const WmZoneRules *rules);

/* The installed rules if "stored" is NULL. */
extern const WmZoneRules *wm_load_zone_rules(const char *name, const bytea *stored);

/* The first instant, from "settled" on, at which tzdata has another offset; or WM_NEVER. */
extern TimestampTz wm_tzdata_differs_at(const WmZoneRules *rules);

/* The old rules before "from", and those of tzdata after. */
extern const WmZoneRules *wm_follow_tzdata(const WmZoneRules *old, TimestampTz from);

/* The old rules, but with this offset in [from, to). */
extern const WmZoneRules *wm_override_offset(const WmZoneRules *old, TimestampTz from,
											 TimestampTz to, int64 offset);

#endif
