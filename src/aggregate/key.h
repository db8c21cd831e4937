/*
 * A group's key: its values packed into bytes, compared by their types' equality.
 *
 * Hashes place groups in stored blocks. A column whose equal values have equal bytes is hashed by
 * those, which is part of the stored format. Any other takes its type's hash function, which may
 * change with a locale or a version: see flush/mend.h.
 */
#ifndef WM_KEY_H
#define WM_KEY_H

#include "fmgr.h"

#include "aggregate/value.h"
#include "compat.h"

#define WM_MAX_KEYS 30
#define WM_MAX_KEY_BYTES 2000

typedef struct WmKeyColumn
{
	WmValueType type;
	Oid collation;
	bool bytewise; /* equal values have equal bytes */
	FmgrInfo *compare;
	FmgrInfo *hash; /* NULL when the type has none that survives a restore */
} WmKeyColumn;

typedef struct WmKeyLayout
{
	int count;
	bool bytewise;
	bool lacks_hash; /* a column adds nothing to the hash, which many keys may therefore share */
	bool hash_may_change; /* it depends on a collation, or on a type that is not built in */
	uint64 hash_version;  /* changes when a hash function is added or replaced */
	WmKeyColumn *columns;
} WmKeyLayout;

typedef struct WmKey
{
	const char *data;
	uint32 length;
	uint32 hash;
} WmKey;

extern WmKeyLayout wm_key_layout(int capacity);

/* False when the type cannot be sorted, or its values name objects. */
extern bool wm_key_add_column(WmKeyLayout *layout, Oid type, Oid collation);

extern Size wm_key_pack_any(const WmKeyColumn *column, Datum value, StringInfo out);
extern uint32 wm_key_hash_values(const WmKeyLayout *layout, const char *data, uint32 length);

extern void wm_key_unpack(const WmKeyLayout *layout, WmKey key, Datum *values, bool *nulls);

/* A total order in which keys are level when they are equal by their types. */
extern int wm_key_compare(const WmKeyLayout *layout, WmKey a, WmKey b);

/* Reads past one column of a packed key, and returns its bytes. */
extern WmReader wm_key_next_column(const WmValueType *type, WmReader *key);

/*
 * Compares without calling any function. For integers, times, UUIDs and text this is the order of
 * a result table's index. For other types it is just some order.
 */
extern int wm_key_order(const WmKeyLayout *layout, WmKey a, WmKey b);

/* A number that is in that order too, but may be level for keys that are not. */
static inline uint64
wm_key_abbreviation(const WmKeyLayout *layout, WmKey key)
{
	WmReader in = wm_reader(key.data, key.length);
	const WmValueType *type;
	uint64 first = 0;

	if (layout->count == 0 || wm_get_uint(&in) == 0)
		return PG_UINT64_MAX;
	type = &layout->columns[0].type;
	if (type->form == WM_FORM_WORD)
		return (uint64) wm_get_int(&in) ^ (uint64) PG_INT64_MIN;
	in = type->form == WM_FORM_FIXED ? wm_reader(wm_get_bytes(&in, type->length), type->length)
									 : wm_get_string(&in);
	wm_copy_bytes((char *) &first, in.at, Min(wm_remaining(&in), sizeof(first)));
	return pg_ntoh64(first);
}

/* A short value has at most 127 bytes, and takes at most this many in a key. */
#define WM_SHORT_VALUE_ROOM 129

/* Whether all but the type's long or compressed values are short. */
static inline bool
wm_has_short_values(const WmValueType *type)
{
	return type->form != WM_FORM_ENUM && type->form != WM_FORM_TEXT && type->length < 0x80 &&
		   type->length >= -1;
}

/* Writes a value of such a type, and returns its end; or NULL if it is not short. */
static pg_attribute_always_inline char *
wm_key_write_short(const WmValueType *type, Datum value, bool is_null, char *at)
{
	const char *data = DatumGetPointer(value);
	Size length;

	*at++ = (char) !is_null;
	if (unlikely(is_null))
		return at;
	if (type->form == WM_FORM_VARLENA)
	{
		if (VARATT_IS_1B(data) ? VARATT_IS_1B_E(data)
							   : !VARATT_IS_4B_U(data) || VARSIZE(data) >= VARHDRSZ + 0x80)
			return NULL;
		length = VARSIZE_ANY_EXHDR(data);
		data = VARDATA_ANY(data);
		*at++ = (char) length;
	}
	else if (type->form == WM_FORM_WORD)
		return wm_write_int(at, wm_word_of(value, type->length));
	else
		length = type->length;
	wm_copy_bytes(at, data, length);
	return at + length;
}

/* Appends one column's value to a key. Returns its size as WM_MAX_KEY_BYTES counts it. */
static pg_attribute_always_inline Size
wm_key_pack(const WmKeyColumn *column, Datum value, bool is_null, StringInfo out)
{
	char *at = wm_reserve(out, WM_SHORT_VALUE_ROOM);
	const char *end = is_null || wm_has_short_values(&column->type)
						  ? wm_key_write_short(&column->type, value, is_null, at)
						  : NULL;

	if (end == NULL)
		return wm_key_pack_any(column, value, out);
	out->len += (int) (end - at);
	return is_null ? 0 : column->type.length > 0 ? (Size) column->type.length : (Size) at[1];
}

static inline uint64
wm_hash_step(uint64 hash, uint64 word)
{
	hash = (hash ^ word) * UINT64CONST(0x9E3779B97F4A7C15);
	return hash ^ (hash >> 29);
}

static inline uint64
wm_word_at(const char *data)
{
	uint64 word;

	memcpy(&word, data, sizeof(word));
	return wm_little64(word);
}

/* The last eight bytes, or all of fewer, read in pieces that may overlap. */
static inline uint64
wm_last_word(const char *data, uint32 length)
{
	uint32 low;
	uint32 high;

	if (length >= 8)
		return wm_word_at(data + length - 8);
	if (length < 4)
		return length == 0 ? 0
						   : (uint8) data[0] | (uint8) data[length / 2] << 8 |
								 (uint8) data[length - 1] << 16;
	memcpy(&low, data, sizeof(low));
	memcpy(&high, data + length - 4, sizeof(high));
	return (uint64) wm_little32(high) << 32 | wm_little32(low);
}

static inline uint32
wm_hash_bytes(const char *data, uint32 length)
{
	uint64 hash = length;

	for (uint32 i = 0; i + 8 < length; i += 8)
		hash = wm_hash_step(hash, wm_word_at(data + i));
	return (uint32) (wm_hash_step(wm_hash_step(hash, wm_last_word(data, length)), 0) >> 32);
}

static inline bool
wm_same_bytes(const char *a, const char *b, uint32 length)
{
	for (uint32 i = 0; i + 8 < length; i += 8)
	{
		if (wm_word_at(a + i) != wm_word_at(b + i))
			return false;
	}
	return wm_last_word(a, length) == wm_last_word(b, length);
}

/* This and the rest may allocate in the current memory context. */
static inline WmKey
wm_key(const WmKeyLayout *layout, const char *data, Size length)
{
	return (WmKey){data, (uint32) length,
				   layout->bytewise ? wm_hash_bytes(data, length)
									: wm_key_hash_values(layout, data, length)};
}

/* A key that was kept in a column, beside its hash. */
static inline WmKey
wm_stored_key(const bytea *bytes, int64 hash)
{
	if (bytes == NULL)
		wm_damaged("a group without a key");
	bytes = DatumGetByteaPP(PointerGetDatum(bytes));
	return (WmKey){VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes), (uint32) hash};
}

/* The same, with the hash that it has now. */
static inline WmKey
wm_rehash_key(const WmKeyLayout *layout, const bytea *bytes)
{
	WmKey key = wm_stored_key(bytes, 0);

	return wm_key(layout, key.data, key.length);
}

static inline bool
wm_key_equal(const WmKeyLayout *layout, WmKey a, WmKey b)
{
	if (a.length == b.length && wm_same_bytes(a.data, b.data, a.length))
		return true;
	return !layout->bytewise && wm_key_compare(layout, a, b) == 0;
}

#endif
