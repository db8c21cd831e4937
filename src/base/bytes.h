/*
 * Writing and reading the integers and byte strings that stored formats are made of.
 *
 * Integers are little-endian whatever the machine. A reader never passes its end: whatever does
 * not fit raises the "damaged" error, to which callers add the stream's name as context.
 */
#ifndef WM_BYTES_H
#define WM_BYTES_H

#include "common/int.h"
#include "lib/stringinfo.h"
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

#include "compat.h"

#define WM_VARINT_MAX 10

#ifdef WORDS_BIGENDIAN
#define wm_little32(x) pg_bswap32(x)
#define wm_little64(x) pg_bswap64(x)
#else
#define wm_little32(x) (x)
#define wm_little64(x) (x)
#endif

typedef struct WmReader
{
	const char *at;
	const char *end;
} WmReader;

/* Raises ERRCODE_DATA_CORRUPTED. "what" completes "The stored state has ...". */
extern void wm_damaged(const char *what) __attribute__((noreturn));

/* Names the stream whose state is being read, for that error. Returns the name it replaces. */
extern Oid wm_reading_state_of(Oid stream);

static inline char *
wm_reserve(StringInfo out, int length)
{
	if (unlikely(out->maxlen - out->len <= length))
		enlargeStringInfo(out, length);
	return out->data + out->len;
}

/* memcpy without the call, for the short strings that most keys are. */
static inline void
wm_copy_bytes(char *to, const char *from, Size length)
{
	if (length > 16)
		memcpy(to, from, length);
	else if (length >= 8)
	{
		memcpy(to, from, 8);
		memcpy(to + length - 8, from + length - 8, 8);
	}
	else if (length >= 4)
	{
		memcpy(to, from, 4);
		memcpy(to + length - 4, from + length - 4, 4);
	}
	else if (length > 0)
	{
		to[0] = from[0];
		to[length / 2] = from[length / 2];
		to[length - 1] = from[length - 1];
	}
}

static inline void
wm_put_bytes(StringInfo out, const void *data, int length)
{
	wm_copy_bytes(wm_reserve(out, length), data, length);
	out->len += length;
}

/* These two need room for WM_VARINT_MAX bytes, and return the end of what they wrote. */
static inline char *
wm_write_uint(char *at, uint64 value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (char) (value | 0x80);
	*at++ = (char) value;
	return at;
}

static inline char *
wm_write_int(char *at, int64 value)
{
	return wm_write_uint(at, value < 0 ? ~((uint64) value << 1) : (uint64) value << 1);
}

static inline void
wm_put_uint(StringInfo out, uint64 value)
{
	const char *end = wm_write_uint(wm_reserve(out, WM_VARINT_MAX), value);

	out->len = (int) (end - out->data);
}

static inline void
wm_put_int(StringInfo out, int64 value)
{
	const char *end = wm_write_int(wm_reserve(out, WM_VARINT_MAX), value);

	out->len = (int) (end - out->data);
}

static inline void
wm_put_fixed64(StringInfo out, uint64 value)
{
	value = wm_little64(value);
	wm_put_bytes(out, &value, sizeof(value));
}

/* The number of bytes, and then the leading bytes: a round number ends in zeros, which go. */
static inline void
wm_put_double(StringInfo out, double value)
{
	char *at = wm_reserve(out, 1 + sizeof(double));
	uint64 bits;
	int length;

	memcpy(&bits, &value, sizeof(bits));
	length = bits == 0 ? 0 : 8 - pg_rightmost_one_pos64(bits) / 8;
	bits = pg_hton64(bits);
	at[0] = (char) length;
	memcpy(at + 1, &bits, sizeof(bits));
	out->len += 1 + length;
}

static inline void
wm_put_string(StringInfo out, const void *data, int length)
{
	wm_put_uint(out, length);
	wm_put_bytes(out, data, length);
}

/* For a string whose length is known only after it has been written. */
static inline int
wm_begin_string(StringInfo out)
{
	wm_put_uint(out, 0);
	return out->len - 1;
}

static inline void
wm_end_string(StringInfo out, int start)
{
	int length = out->len - start - 1;
	int extra = 0;

	if (likely(length < 0x80))
	{
		out->data[start] = (char) length;
		return;
	}
	for (int rest = length >> 7; rest != 0; rest >>= 7)
		extra++;
	(void) wm_reserve(out, extra + WM_VARINT_MAX);
	memmove(out->data + start + 1 + extra, out->data + start + 1, length);
	out->len = start;
	wm_put_uint(out, length);
	out->len += length;
}

static inline WmReader
wm_reader(const void *data, Size length)
{
	return (WmReader){data, (const char *) data + length};
}

static inline Size
wm_remaining(const WmReader *in)
{
	return in->end - in->at;
}

static inline const char *
wm_get_bytes(WmReader *in, uint64 length)
{
	const char *data = in->at;

	if (unlikely(length > wm_remaining(in)))
		wm_damaged("a value that runs past its end");
	in->at += length;
	return data;
}

static inline uint64
wm_get_uint(WmReader *in)
{
	uint64 value = 0;

	for (int shift = 0; shift < 64; shift += 7)
	{
		uint8 byte = *wm_get_bytes(in, 1);

		value |= (uint64) (byte & 0x7F) << shift;
		if (byte < 0x80)
			return value;
	}
	wm_damaged("an overlong number");
}

static inline int64
wm_get_int(WmReader *in)
{
	uint64 value = wm_get_uint(in);

	return (int64) ((value & 1) ? ~(value >> 1) : value >> 1);
}

/* The same as the next, for a count that a followed change may have made negative. */
static inline int64
wm_get_signed_count(WmReader *in, int64 total)
{
	if (unlikely(pg_add_s64_overflow(total, (int64) wm_get_uint(in), &total)))
		wm_damaged("an impossible count");
	return total;
}

/* Adds a stored count to a total. */
static inline int64
wm_get_count(WmReader *in, int64 total)
{
	uint64 count = wm_get_uint(in);

	if (unlikely(count > (uint64) (PG_INT64_MAX - total)))
		wm_damaged("an impossible count");
	return total + (int64) count;
}

static inline uint64
wm_get_fixed64(WmReader *in)
{
	uint64 value;

	memcpy(&value, wm_get_bytes(in, sizeof(value)), sizeof(value));
	return wm_little64(value);
}

static inline double
wm_get_double(WmReader *in)
{
	uint8 length = *wm_get_bytes(in, 1);
	uint64 bits = 0;
	double value;

	if (unlikely(length > sizeof(bits)))
		wm_damaged("an overlong number");
	if (likely(wm_remaining(in) >= sizeof(bits)))
		memcpy(&bits, in->at, sizeof(bits));
	else
		wm_copy_bytes((char *) &bits, in->at, wm_remaining(in));
	(void) wm_get_bytes(in, length);
	bits = length == 0 ? 0 : pg_ntoh64(bits) & PG_UINT64_MAX << (64 - 8 * length);
	memcpy(&value, &bits, sizeof(value));
	return value;
}

static inline WmReader
wm_get_string(WmReader *in)
{
	uint64 length = wm_get_uint(in);

	return wm_reader(wm_get_bytes(in, length), length);
}

#endif
