/*
 * What wm_top and wm_heavy_hitters accept, for them and for the creation of a rollup.
 */
#ifndef WM_RANKING_H
#define WM_RANKING_H

#define WM_MAX_TOP 100000
#define WM_MAX_HITTERS 10000

/* wm_heavy_hitters(value, n) is off by at most the events over n times this. */
#define WM_COUNTERS_PER_HITTER 100

/* It is exact while a group has at most n times this many different values. */
#define WM_EXACT_PER_HITTER (2 * WM_COUNTERS_PER_HITTER)

/* Each raises an error for the user. "earlier" is the group's n so far, or 0. */
extern void wm_check_n(const char *aggregate, int n, int earlier, int most);
extern void wm_check_top_types(Oid value, Oid by);
extern void wm_check_hitters_type(Oid value, Oid collation);

#endif
