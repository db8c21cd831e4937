/*
 * A state that is a set of packed values: a WmGroups of empty groups, or NULL while it is empty.
 */
#ifndef WM_DISTINCT_H
#define WM_DISTINCT_H

#include "aggregate/groups.h"

/* What the config of such a state is, or begins with. */
typedef struct WmSetConfig
{
	WmLayout layout;
	StringInfoData packed; /* scratch space */
} WmSetConfig;

extern void wm_set_add(const WmSetConfig *config, WmGroups **set, const char *data, Size length,
					   MemoryContext home);
extern void wm_set_save(const WmAggState *state, const void *data, StringInfo out);
extern void wm_set_merge(const WmAggState *state, void *data, WmReader *in, MemoryContext home);

#endif
