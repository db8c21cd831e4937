/*
 * Writing a session's state so that the cost follows what changed, and not what it already holds.
 *
 * The state is the merge of the entry in the session's row, its head, and of the layers that the
 * row lists. A flush merges new events into the head alone. A head that has grown large becomes a
 * layer, and leaves only the session's span and counts behind. It takes along those layers that are
 * not much larger than itself, so there are few, and a byte is written a logarithmic number of
 * times.
 */
#include "postgres.h"

#include "session/session.h"
#include "state/envelope.h"
#include "storage/installation.h"
#include "storage/layers.h"

/* With this much beside its key, a row still fits in its page without TOAST. */
#define LARGEST_HEAD 1024

/* A layer stays apart while it is more than this many times as large as all the smaller ones. */
#define GROWTH 2

typedef struct Layer
{
	int64 id;
	int64 bytes;
} Layer;

static bytea *
pack(const WmLayout *layout, const WmGroup *group)
{
	StringInfoData data;

	initStringInfo(&data);
	wm_envelope_begin(&data);
	wm_put_uint(&data, layout->signature);
	wm_group_save(layout, group, &data);
	return wm_envelope_close(&data);
}

static int
largest_first(const void *a, const void *b)
{
	int64 x = ((const Layer *) a)->bytes;
	int64 y = ((const Layer *) b)->bytes;

	return (x < y) - (x > y);
}

/* Sorts the ids, and returns how many of the first stay apart from a new layer of that size. */
static int
choose_layers(int64 *ids, int count, int64 bytes)
{
	Layer *layers = palloc(count * sizeof(Layer));
	int apart = count;

	for (int i = 0; i < count; i++)
		layers[i] = (Layer){ids[i], wm_layer_bytes(ids[i])};
	qsort(layers, count, sizeof(Layer), largest_first);
	for (int i = count - 1; i >= 0; i--)
	{
		ids[i] = layers[i].id;
		if (layers[i].bytes <= GROWTH * bytes)
			apart = i;
		bytes += layers[i].bytes;
	}
	return apart;
}

/* What is left of a head once it has become a layer. */
static WmGroup *
bare_head(const WmLayout *layout, const WmGroup *group)
{
	WmGroup *head = wm_group_create(layout, wm_group_key(layout, group), CurrentMemoryContext);

	head->events = group->events;
	head->changed_by = group->changed_by;
	head->unstored = group->unstored;
	memcpy(head->data, wm_span_of(group), sizeof(WmSpan));
	return head;
}

void
wm_set_session_state(WmSessionRow *row, const WmLayout *layout, const WmSession *session)
{
	StringInfoData inherited;
	int sources = 0;
	int64 *ids;
	int count;
	ListCell *cell;

	initStringInfo(&inherited);
	foreach(cell, session->stored)
	{
		WmSessionRow *old = lfirst(cell);

		ids = wm_array_values(old->layers, &count);
		wm_put_bytes(&inherited, ids, count * (int) sizeof(int64));
		sources += count > 0;
		old->layers = NULL;
	}
	count = inherited.len / (int) sizeof(int64);
	ids = (int64 *) wm_reserve(&inherited, sizeof(int64)) - count;

	row->data = pack(layout, session->group);
	if (sources > 1 ||
		(VARSIZE(row->data) > LARGEST_HEAD + (Size) session->group->key_length && wm_is_updated()))
	{
		int apart = choose_layers(ids, count, VARSIZE(row->data));

		for (int i = apart; i < count; i++)
		{
			wm_merge_layer(layout, session->group, ids[i], CurrentMemoryContext);
			wm_delete_layer(ids[i]);
		}
		ids[apart] = wm_insert_layer(apart == count ? row->data : pack(layout, session->group));
		count = apart + 1;
		row->data = pack(layout, bare_head(layout, session->group));
	}
	row->layers = count == 0 ? NULL : wm_make_array(ids, count, INT8OID);
}
