/*
 * Storing a value of any type in a form that survives dump, restore and pg_upgrade.
 *
 * Most types keep their on-disk form, which pg_upgrade preserves. Those whose on-disk form holds
 * OIDs of user objects (enums, composites, reg* types, and containers of them) are stored as text.
 */
#ifndef WM_VALUE_H
#define WM_VALUE_H

#include "base/bytes.h"

typedef enum WmValueForm
{
	WM_FORM_WORD,    /* passed by value */
	WM_FORM_FIXED,   /* fixed length, passed by reference */
	WM_FORM_VARLENA, /* the payload, detoasted, without its header */
	WM_FORM_ENUM,    /* the label */
	WM_FORM_TEXT     /* the type's text form */
} WmValueForm;

typedef struct WmValueType
{
	Oid type; /* the base type */
	int16 length;
	bool by_value;
	WmValueForm form;
} WmValueType;

extern WmValueType wm_value_type(Oid type);

/* Neither takes a NULL. Both may allocate in the current memory context. */
extern void wm_value_save(const WmValueType *type, Datum value, StringInfo out);
extern Datum wm_value_load(const WmValueType *type, WmReader *in);

/* What wm_value_save writes, by itself. */
extern bytea *wm_stored_form(const WmValueType *type, Datum value);

/* Bytes decide where the type has no order (json), or ranks different values alike (1.0, 1.00). */
extern int wm_value_compare(const WmValueType *type, Datum a, Datum b, Oid collation);

/* A state outlives its statement, so the copy does not point into a table's TOAST. */
extern Datum wm_value_copy(const WmValueType *type, Datum value, MemoryContext context);

/* Makes text forms exact and unambiguous. Undo with AtEOXact_GUC(true, the result). */
extern int wm_use_portable_text(void);

/*
 * The same, and also makes a value's text the same in every session. Write text under
 * WM_SAFE_SEARCH_PATH, which qualifies the names in it. It can be read under another path.
 */
extern int wm_use_canonical_text(const char *search_path);

/* The type's output and input functions, under the settings in force. */
extern char *wm_output_value(Oid type, Datum value);
extern Datum wm_input_value(Oid type, int32 typmod, char *text);

/* A Datum's unused bits are arbitrary, and equal values must give equal bytes. */
static inline int64
wm_word_of(Datum value, int16 length)
{
	switch (length)
	{
		case 1:
			return (int8) DatumGetUInt8(value);
		case 2:
			return DatumGetInt16(value);
		case 4:
			return DatumGetInt32(value);
		default:
			return DatumGetInt64(value);
	}
}

/*
 * Whether the test holds for the type, or for any that it is made of, at any depth. The test is
 * given base types. Takes no lock, and passes over a type that has been dropped meanwhile.
 */
typedef bool (*WmTypeTest)(Oid type, Oid collation, void *arg);
extern bool wm_any_part(Oid type, Oid collation, WmTypeTest test, void *arg);

/* Whether values are the names of objects, as those of regclass are. */
extern bool wm_names_objects(Oid type);

/* A value as text that means the same under any settings. */
extern char *wm_to_text_form(Oid type, Datum value);
extern Datum wm_from_text_form(Oid type, char *text);

#endif
