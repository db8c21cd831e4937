/*
 * A worker: the process that flushes one database's streams and polls its triggers.
 */
#ifndef WM_WORKER_H
#define WM_WORKER_H

extern PGDLLEXPORT void wm_worker_main(Datum arg);

#endif
