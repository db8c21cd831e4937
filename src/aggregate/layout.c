/*
 * Layouts, and their stored descriptions. See layout.h.
 *
 * A description is: its version; the signature; the keys and the states, each as a count and then
 * (id, tag, version, type, form, length); for each aggregate, the position of its state; and the
 * basis. Every description but a rollup's first has version 2, and before the basis also has the
 * generation that added each aggregate, and lacking_before.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "utils/builtins.h"

#include "aggregate/layout.h"
#include "compat.h"

#define DESCRIPTION_VERSION 1
#define LATER_DESCRIPTION_VERSION 2
#define KEY_VERSION 1

/* Stands for the OID of a user's type, which changes on restore. */
#define USER_TYPE 1

WmAggState *
wm_layout_add_state(WmLayout *layout, const WmAggState *state)
{
	WmAggState *added = &layout->states[layout->state_count++];

	*added = *state;
	added->column =
		state->argument_count == 1 && state->filter.column < 0 && state->filter.expression < 0
			? state->arguments[0].column
			: -1;
	added->offset = layout->states_size;
	layout->states_size += MAXALIGN(state->kind->size);
	return added;
}

static Oid
lasting_type(Oid type)
{
	return type < FirstGenbkiObjectId ? type : USER_TYPE;
}

void
wm_layout_sign(WmLayout *layout)
{
	uint64 signature = layout->keys.count;

	for (int i = 0; i < layout->keys.count; i++)
		signature = wm_hash_step(signature, lasting_type(layout->keys.columns[i].type.type));
	for (int i = 0; i < layout->state_count; i++)
		signature = wm_hash_step(signature + layout->states[i].kind->tag,
								 lasting_type(layout->states[i].type));
	layout->signature = (uint32) (signature >> 32);
}

static WmLayoutPart
describe_part(int position, char tag, int version, Oid type)
{
	WmValueType value = OidIsValid(type) ? wm_value_type(type) : (WmValueType){0};

	return (WmLayoutPart){
		position + 1, tag, version, {lasting_type(type), value.length, .form = value.form}};
}

static WmStoredLayout
describe(const WmLayout *layout, const WmAggregate *aggregates, int count)
{
	WmStoredLayout stored = {layout->signature,
							 layout->keys.count,
							 palloc(layout->keys.count * sizeof(WmLayoutPart)),
							 layout->state_count,
							 palloc(layout->state_count * sizeof(WmLayoutPart)),
							 count,
							 palloc(count * sizeof(int))};

	for (int i = 0; i < stored.key_count; i++)
		stored.keys[i] = describe_part(i, 0, KEY_VERSION, layout->keys.columns[i].type.type);
	for (int i = 0; i < stored.state_count; i++)
	{
		const WmAggState *state = &layout->states[i];

		stored.states[i] = describe_part(i, state->kind->tag, state->kind->version, state->type);
	}
	for (int i = 0; i < count; i++)
		stored.aggregates[i] =
			aggregates[i].state == NULL ? -1 : (int) (aggregates[i].state - layout->states);
	return stored;
}

static void
save_parts(StringInfo out, const WmLayoutPart *parts, int count)
{
	wm_put_uint(out, count);
	for (const WmLayoutPart *part = parts; part < parts + count; part++)
	{
		wm_put_uint(out, part->id);
		wm_put_uint(out, part->tag);
		wm_put_uint(out, part->version);
		wm_put_uint(out, part->type.type);
		wm_put_uint(out, part->type.form);
		wm_put_int(out, part->type.length);
	}
}

static void
save_description(StringInfo out, int version, const WmStoredLayout *stored)
{
	wm_put_uint(out, version);
	wm_put_uint(out, stored->signature);
	save_parts(out, stored->keys, stored->key_count);
	save_parts(out, stored->states, stored->state_count);
	wm_put_uint(out, stored->aggregate_count);
	for (int i = 0; i < stored->aggregate_count; i++)
		wm_put_int(out, stored->aggregates[i]);
}

static bytea *
end_with_basis(StringInfo out, const bytea *basis)
{
	wm_put_string(out, VARDATA_ANY(basis), (int) VARSIZE_ANY_EXHDR(basis));
	return cstring_to_text_with_len(out->data, out->len);
}

bytea *
wm_save_layout(const WmLayout *layout, const WmAggregate *aggregates, int count, const bytea *basis)
{
	WmStoredLayout stored = describe(layout, aggregates, count);
	StringInfo out = makeStringInfo();

	save_description(out, DESCRIPTION_VERSION, &stored);
	return end_with_basis(out, basis);
}

bytea *
wm_append_layout(const bytea *earlier, const WmLayout *layout, const WmAggregate *aggregates,
				 int count, const bytea *basis, WmLineage lineage)
{
	List *layouts = wm_load_layouts(earlier);
	const WmStoredLayout *last = llast(layouts);
	WmStoredLayout next = describe(layout, aggregates, count);
	uint64 generation = list_length(layouts);
	StringInfo out = makeStringInfo();

	/* No earlier layout has these ids, or this signature. */
	next.signature = (uint32) (last->signature + 1);
	for (int i = 0; i < next.key_count; i++)
		next.keys[i].id =
			lineage.keys[i] >= 0 ? last->keys[lineage.keys[i]].id : generation << 32 | i;
	for (int i = 0; i < next.state_count; i++)
		next.states[i].id =
			next.states[i].tag == wm_span_kind.tag ? last->states[0].id : generation << 32 | i;
	for (int i = 0; i < count; i++)
	{
		if (lineage.aggregates[i] >= 0 && next.aggregates[i] >= 0)
			next.states[next.aggregates[i]].id =
				last->states[last->aggregates[lineage.aggregates[i]]].id;
	}

	wm_put_bytes(out, VARDATA_ANY(earlier), (int) VARSIZE_ANY_EXHDR(earlier));
	save_description(out, LATER_DESCRIPTION_VERSION, &next);
	for (int i = 0; i < count; i++)
		wm_put_uint(out, lineage.aggregates[i] >= 0 ? (uint64) last->added_in[lineage.aggregates[i]]
													: generation);
	wm_put_int(out, Max(last->lacking_before, lineage.lacking_before));
	return end_with_basis(out, basis);
}

bool
wm_key_has_unsplit_events(const WmLayout *layout, int key)
{
	uint64 added_in;

	if (layout->generation == 0)
		return false;
	added_in = (uint64) ((WmStoredLayout *) llast(layout->stored))->keys[key].id >> 32;
	if (added_in > (uint64) layout->generation)
		wm_damaged("a key of an unknown generation");
	return ((WmStoredLayout *) list_nth(layout->stored, (int) added_in))->lacking_before !=
		   PG_INT64_MIN;
}

/* NULL for an unknown tag. */
static const WmAggStateKind *
kind_of(char tag)
{
	const WmAggStateKind *const others[] = {&wm_span_kind,    &wm_distinct_kind, &wm_sketched_kind,
											&wm_generic_kind, &wm_kept_kind,     &wm_kept_set_kind};

	for (size_t i = 0; i < lengthof(others); i++)
	{
		if (others[i]->tag == tag)
			return others[i];
	}
	return wm_native_kind(tag);
}

static int
load_count(WmReader *in)
{
	uint64 count = wm_get_uint(in);

	if (count > Min(wm_remaining(in), MaxTupleAttributeNumber * 16))
		wm_damaged("a layout with an impossible number of parts");
	return (int) count;
}

static WmLayoutPart *
load_parts(WmReader *in, int *count, bool are_keys)
{
	WmLayoutPart *parts = palloc0((*count = load_count(in)) * sizeof(WmLayoutPart));

	for (WmLayoutPart *part = parts; part < parts + *count; part++)
	{
		const WmAggStateKind *kind;

		part->id = wm_get_uint(in);
		part->tag = (char) wm_get_uint(in);
		part->version = wm_get_uint(in);
		part->type.type = (Oid) wm_get_uint(in);
		part->type.form = (WmValueForm) (wm_get_uint(in) & 7);
		part->type.length = (int16) wm_get_int(in);
		kind = kind_of(part->tag);
		if (are_keys ? part->version != KEY_VERSION
					 : kind == NULL || part->version != (uint64) kind->version)
			wm_damaged("a key or an aggregate's state that only a later release can read");
	}
	return parts;
}

List *
wm_load_layouts(const bytea *stored)
{
	WmReader in = wm_reader(VARDATA_ANY(stored), VARSIZE_ANY_EXHDR(stored));
	List *layouts = NIL;

	do
	{
		WmStoredLayout *layout = palloc(sizeof(WmStoredLayout));
		bool is_first = layouts == NIL;
		WmReader basis;

		if (wm_get_uint(&in) != (is_first ? DESCRIPTION_VERSION : LATER_DESCRIPTION_VERSION))
			wm_damaged("a layout of an unknown version");
		layout->signature = wm_get_uint(&in);
		layout->keys = load_parts(&in, &layout->key_count, true);
		layout->states = load_parts(&in, &layout->state_count, false);
		layout->aggregate_count = load_count(&in);
		layout->aggregates = palloc(layout->aggregate_count * sizeof(int));
		for (int i = 0; i < layout->aggregate_count; i++)
		{
			int64 position = wm_get_int(&in);

			if (position < -1 || position >= layout->state_count)
				wm_damaged("a layout with an aggregate that has no state");
			layout->aggregates[i] = (int) position;
		}

		layout->generation = list_length(layouts);
		layout->added_in = palloc(layout->aggregate_count * sizeof(int));
		for (int i = 0; i < layout->aggregate_count; i++)
		{
			uint64 added_in = is_first ? 0 : wm_get_uint(&in);

			if (added_in > (uint64) layout->generation)
				wm_damaged("an aggregate of an unknown generation");
			layout->added_in[i] = (int) added_in;
		}
		layout->lacking_before = is_first ? PG_INT64_MIN : wm_get_int(&in);
		basis = wm_get_string(&in);
		layout->basis = cstring_to_text_with_len(basis.at, (int) wm_remaining(&basis));
		layouts = lappend(layouts, layout);
	} while (wm_remaining(&in) > 0);
	return layouts;
}

/*
 * Gives the parts their wider types, and returns whether all are still saved alike. For a type that
 * is passed by value, the length makes no difference.
 */
static bool
take_types(WmLayoutPart *parts, int count, const WmLayoutPart *last, const WmLayoutPart *wider,
		   int last_count)
{
	bool fits = true;

	for (WmLayoutPart *part = parts; part < parts + count; part++)
	{
		for (int i = 0; i < last_count; i++)
		{
			if (part->id != last[i].id)
				continue;
			fits &= part->tag == wider[i].tag && part->version == wider[i].version &&
					part->type.form == wider[i].type.form &&
					(part->type.length == wider[i].type.length || part->type.form == WM_FORM_WORD);
			part->type = wider[i].type;
		}
	}
	return fits;
}

bytea *
wm_retype_layouts(const bytea *stored, const WmLayout *layout, const WmAggregate *aggregates,
				  int count, const bytea *basis)
{
	List *layouts = wm_load_layouts(stored);
	WmStoredLayout *last = llast(layouts);
	WmStoredLayout wider = describe(layout, aggregates, count);
	StringInfo out = makeStringInfo();
	ListCell *cell;

	if (wider.key_count != last->key_count || wider.state_count != last->state_count ||
		count != last->aggregate_count ||
		memcmp(wider.aggregates, last->aggregates, count * sizeof(int)) != 0)
		return NULL;
	last->basis = basis;
	foreach(cell, layouts)
	{
		WmStoredLayout *each = lfirst(cell);
		bool is_later = each->generation > 0;

		if (!take_types(each->keys, each->key_count, last->keys, wider.keys, last->key_count) ||
			!take_types(each->states, each->state_count, last->states, wider.states,
						last->state_count))
			return NULL;
		save_description(out, is_later ? LATER_DESCRIPTION_VERSION : DESCRIPTION_VERSION, each);
		for (int i = 0; is_later && i < each->aggregate_count; i++)
			wm_put_uint(out, each->added_in[i]);
		if (is_later)
			wm_put_int(out, each->lacking_before);
		wm_put_string(out, VARDATA_ANY(each->basis), (int) VARSIZE_ANY_EXHDR(each->basis));
	}
	return cstring_to_text_with_len(out->data, out->len);
}

/* Whether they are saved in the same form, whatever their ids. */
static bool
same_form(const WmLayoutPart *a, const WmLayoutPart *b)
{
	return a->tag == b->tag && a->version == b->version && a->type.type == b->type.type &&
		   a->type.form == b->type.form && a->type.length == b->type.length;
}

static bool
same_parts(const WmLayoutPart *a, int a_count, const WmLayoutPart *b, int b_count, bool same_ids)
{
	bool same = a_count == b_count;

	for (int i = 0; same && i < a_count; i++)
		same = same_form(&a[i], &b[i]) && (!same_ids || a[i].id == b[i].id);
	return same;
}

bool
wm_adopt_layouts(WmLayout *layout, const WmAggregate *aggregates, int count, List *stored)
{
	const WmStoredLayout *last = llast(stored);
	WmStoredLayout own = describe(layout, aggregates, count);
	ListCell *cell;

	layout->stored = stored;
	layout->signature = (uint32) last->signature;
	layout->generation = last->generation;
	if (layout->generation > 0)
		layout->states_size += MAXALIGN(sizeof(uint32));

	/* A key that is translated has another hash than it was stored under. */
	foreach(cell, stored)
	{
		const WmStoredLayout *older = lfirst(cell);

		layout->keys.hash_may_change |=
			!same_parts(older->keys, older->key_count, last->keys, last->key_count, true);
	}
	return same_parts(own.keys, own.key_count, last->keys, last->key_count, false) &&
		   same_parts(own.states, own.state_count, last->states, last->state_count, false) &&
		   count == last->aggregate_count &&
		   memcmp(own.aggregates, last->aggregates, count * sizeof(int)) == 0;
}

const WmStoredLayout *
wm_layout_of(const WmLayout *layout, uint64 signature)
{
	ListCell *cell;

	if (likely(signature == layout->signature))
		return NULL;
	foreach(cell, layout->stored)
	{
		if (((WmStoredLayout *) lfirst(cell))->signature == signature)
			return lfirst(cell);
	}
	wm_damaged("other keys or aggregates than its rollup's query");
}

/* Appends the bytes that the part had in the older layout. False if it was not there. */
static bool
copy_part(const WmLayoutPart *part, const WmLayoutPart *older, const WmReader *saved, int count,
		  StringInfo out)
{
	for (int i = 0; i < count; i++)
	{
		if (older[i].id != part->id)
			continue;
		if (!same_form(&older[i], part))
			wm_damaged("a key or an aggregate's state that has changed its form");
		wm_put_bytes(out, saved[i].at, (int) wm_remaining(&saved[i]));
		return true;
	}
	return false;
}

WmReader
wm_translate_key(const WmLayout *layout, const WmStoredLayout *from, WmReader key)
{
	const WmStoredLayout *to = llast(layout->stored);
	WmReader *saved = palloc(from->key_count * sizeof(WmReader));
	StringInfo out = makeStringInfo();

	for (int i = 0; i < from->key_count; i++)
		saved[i] = wm_key_next_column(&from->keys[i].type, &key);
	for (int i = 0; i < to->key_count; i++)
	{
		if (!copy_part(&to->keys[i], from->keys, saved, from->key_count, out))
			(void) wm_key_pack(&layout->keys.columns[i], (Datum) 0, true, out);
	}
	return wm_reader(out->data, out->len);
}

WmReader
wm_translate_states(const WmLayout *layout, const WmStoredLayout *from, WmReader states)
{
	const WmStoredLayout *to = llast(layout->stored);
	WmReader *saved = palloc(from->state_count * sizeof(WmReader));
	StringInfo out = makeStringInfo();
	uint64 marks;

	/* A saved state has no length before it, so find its end by merging it into a dummy. */
	for (int i = 0; i < from->state_count; i++)
	{
		WmAggState state = {kind_of(from->states[i].tag), from->states[i].type.type};

		saved[i].at = states.at;
		state.kind->merge(&state, palloc0(state.kind->size), &states, CurrentMemoryContext);
		saved[i].end = states.at;
	}
	for (int i = 0; i < to->state_count; i++)
	{
		const WmAggState *state = &layout->states[i];

		if (!copy_part(&to->states[i], from->states, saved, from->state_count, out))
			state->kind->save(state, palloc0(state->kind->size), out);
	}

	/* What follows the states says something of the group as a whole. */
	marks = wm_remaining(&states) > 0 ? wm_get_uint(&states) : 0;
	wm_put_uint(out, (marks & WM_OVERSIZED) |
						 (uint64) wm_earlier_lack((uint32) (marks >> 1), from->generation + 1)
							 << 1);
	return wm_reader(out->data, out->len);
}
