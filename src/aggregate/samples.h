/*
 * The state of wm_increase and wm_time_avg: a series of samples.
 *
 * A late sample can fall between any two others, and turn a rise into a reset or cut short the time
 * that a value held. So the state is every sample. Adding and merging only append.
 */
#ifndef WM_SAMPLES_H
#define WM_SAMPLES_H

#include "aggregate/ordinal.h"

typedef struct WmSample
{
	WmOrdinal time;
	WmOrdinal value;
} WmSample;

typedef struct WmSamples
{
	WmOrdinalKind time_kind;
	WmOrdinalKind value_kind;
	Size count; /* at least one, between calls */
	Size capacity;
	WmSample *samples;
} WmSamples;

/* By time and then by value. They are in no particular order before, so this spoils no state. */
extern void wm_sort_samples(WmSamples *series);

/* The transition function, and the base type of its argument event_time. */
extern PGDLLEXPORT Datum wm_increase_add(PG_FUNCTION_ARGS);
extern Oid wm_sample_time_type(FunctionCallInfo fcinfo);

#endif
