/*
 * Keeping stored state right when its surroundings change. A flush does this before anything else.
 *
 * The hash of some keys, such as citext, depends on the locale, on ICU or on an extension's
 * version. Stored hashes of such keys are only trusted once a flush on this server has read and
 * checked them all, and moved the groups that are in the wrong place. Until then, readers ignore
 * them.
 *
 * A rollup goes by its stored zone rules, and a flush takes up those of a newer tzdata. One that
 * 0.1.0 made has neither its rules nor its layout stored, until its first flush after the update.
 */
#ifndef WM_FLUSH_MEND_H
#define WM_FLUSH_MEND_H

#include "flush/frame.h"

/* May reload flush->stream. */
extern void wm_mend_state(WmFlush *flush);

#endif
