/*
 * SipHash-2-4 with 128 bits of output. The server's own hashes are too short for identities, and
 * differ between machines; its SHA-256 takes several times as long as the rest of a row's scan.
 */
#ifndef WM_BASE_SIPHASH_H
#define WM_BASE_SIPHASH_H

extern void wm_siphash(uint64 key0, uint64 key1, const char *data, Size length, uint64 digest[2]);

#endif
