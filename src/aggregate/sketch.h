/*
 * The mergeable sketch behind wm_percentile: within 1% of percentile_disc, in bounded space, with
 * the same result in any order of adding and merging.
 */
#ifndef WM_SKETCH_H
#define WM_SKETCH_H

#include "base/bytes.h"

typedef struct WmSketch WmSketch;

/* The sketch lives and grows in "context". */
extern WmSketch *wm_sketch_create(MemoryContext context);
extern void wm_sketch_add(WmSketch *sketch, double value);
extern void wm_sketch_merge(WmSketch *sketch, const WmSketch *other);
extern void wm_sketch_save(const WmSketch *sketch, StringInfo out);

/* Merges in what wm_sketch_save wrote, reading exactly that much. */
extern void wm_sketch_merge_saved(WmSketch *sketch, WmReader *in);

/* The same for the bytes of a value of type wm_sketch. */
extern void wm_sketch_merge_value(WmSketch *sketch, WmReader value);

/* sketch_type.c: the sketch as a value of type wm_sketch. */
extern Datum wm_sketch_value(const WmSketch *sketch);

/* Raises an error for the user unless the fraction is between 0 and 1. */
extern void wm_sketch_check_fraction(double fraction);

/* False for an empty sketch. */
extern bool wm_sketch_percentile(const WmSketch *sketch, double fraction, double *result);

#endif
