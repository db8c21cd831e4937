/*
 * Giving the streams and rollups that 0.1.0 made the SQL objects that they lack.
 *
 * The update script does this. After the restore of a dump of 0.1.0, where none runs, a flush does.
 */
#ifndef WM_FLUSH_CONVERT_H
#define WM_FLUSH_CONVERT_H

#include "flush/frame.h"

/* What cannot be locked at once is left for the next flush. */
extern void wm_convert_objects(WmFlush *flush);

#endif
