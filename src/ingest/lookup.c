/*
 * Looking up joined rows. See lookup.h.
 *
 * Answers are remembered by the bytes of the values that were asked for. Equal bytes have equal
 * answers under any type and collation, and equal values in other bytes only cost another query.
 *
 * Once a statement's queries have cost as much as reading the whole table would, that is done, and
 * each row is remembered under its own key. So a bulk load runs as a hash join, and a single event
 * as one index scan.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/columns.h"
#include "catalog/estimate.h"
#include "compat.h"
#include "ingest/join_reader.h"
#include "ingest/lookup.h"

/* One query costs about as much as reading so many rows. */
#define ROWS_PER_QUERY 40

/* The table's size is not asked for before so many queries. */
#define FEW_QUERIES 16

/* The bytes of the probes' values. */
typedef struct Question
{
	const char *data;
	uint32 length;
	uint32 hash;
} Question;

typedef struct Answer
{
	Question question;
	int matches;
	NullableDatum values[FLEXIBLE_ARRAY_MEMBER]; /* of the first match */
} Answer;

typedef struct Bucket
{
	const Question *question; /* the start of an Answer */
	uint32 hash;
	char status;
} Bucket;

#define SH_PREFIX answers
#define SH_ELEMENT_TYPE Bucket
#define SH_KEY_TYPE const Question *
#define SH_KEY question
#define SH_HASH_KEY(table, key) ((key)->hash)
#define SH_EQUAL(table, a, b)                                                                      \
	((a)->length == (b)->length && memcmp((a)->data, (b)->data, (a)->length) == 0)
#define SH_STORE_HASH
#define SH_GET_HASH(table, bucket) ((bucket)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct Form
{
	int16 length;
	bool by_value;
} Form;

/* One join's table. */
typedef struct Table
{
	const WmJoin *join;
	WmJoinReader *reader;
	Form *forms;        /* of the probes' values */
	bool has_like_keys; /* a value in the bytes of a row's key matches that row */

	/* In "memory". */
	answers_hash *answers;
	int64 queries;
	double read_all_at; /* that many queries */
} Table;

/* While all of this stays the same, so do the answers. */
typedef struct Moment
{
	TimestampTz statement;
	uint64 rollbacks;
	TransactionId xmax; /* with the next, tells apart the snapshots of one session */
	uint32 running;
	CommandId command;
	bool is_fixed;
} Moment;

/* Lives as long as the plan. */
typedef struct WmLookups
{
	const WmJoins *joins;
	TupleTableSlot *row;
	StringInfoData question;

	LocalTransactionId transaction;
	MemoryContext memory; /* ends with that transaction */
	bool is_full;
	Moment moment;
	Table tables[FLEXIBLE_ARRAY_MEMBER];
} WmLookups;

typedef struct Asker
{
	WmLookups *lookups;
	Table *table;
	Answer *answer; /* NULL when the whole table is read */
} Asker;

static uint64 rollbacks;

static void
count_rollback(SubXactEvent event, SubTransactionId self, SubTransactionId parent, void *arg)
{
	rollbacks += event == SUBXACT_EVENT_ABORT_SUB;
}

static Oid
column_type(const WmProbe *probe)
{
	return exprType(list_nth(probe->equality->args, probe->column_is_left ? 0 : 1));
}

static Table
describe_table(const WmJoins *joins, const WmJoin *join)
{
	int count = list_length(join->probes);
	Table table = {join, wm_join_reader(joins, join), palloc(count * sizeof(Form)), true};

	for (int i = 0; i < count; i++)
	{
		const WmProbe *probe = list_nth(join->probes, i);
		Oid type = table.reader->types[i];

		get_typlenbyval(type, &table.forms[i].length, &table.forms[i].by_value);
		table.has_like_keys &= type == column_type(probe) ||
							   (wm_is_integer_type(type) && wm_is_integer_type(column_type(probe)));
	}
	return table;
}

static pg_noinline WmLookups *
make_lookups(WmJoins *joins)
{
	static bool counts_rollbacks;
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(joins));
	WmLookups *lookups = palloc0(sizeof(WmLookups) + joins->count * sizeof(Table));

	if (!counts_rollbacks)
		RegisterSubXactCallback(count_rollback, NULL);
	counts_rollbacks = true;

	lookups->joins = joins;
	lookups->row = ExecStoreAllNullTuple(
		MakeSingleTupleTableSlot(ExecTypeFromExprList(joins->columns), &TTSOpsVirtual));
	initStringInfo(&lookups->question);
	for (int i = 0; i < joins->count; i++)
		lookups->tables[i] = describe_table(joins, &joins->all[i]);
	MemoryContextSwitchTo(caller);
	return joins->lookups = lookups;
}

static inline Moment
present_moment(Snapshot fixed)
{
	Snapshot snapshot = fixed != NULL         ? fixed
						: ActiveSnapshotSet() ? GetActiveSnapshot()
											  : GetTransactionSnapshot();

	return (Moment){GetCurrentStatementStartTimestamp(),
					rollbacks,
					snapshot->xmax,
					snapshot->xcnt,
					fixed != NULL ? fixed->curcid : GetCurrentCommandId(false),
					fixed != NULL};
}

static inline bool
same_moment(const Moment *a, const Moment *b)
{
	return a->statement == b->statement && a->rollbacks == b->rollbacks && a->xmax == b->xmax &&
		   a->running == b->running && a->command == b->command && a->is_fixed == b->is_fixed;
}

static pg_noinline void
forget_answers(WmLookups *lookups, const Moment *moment)
{
	bool is_same =
		lookups->transaction == WM_LOCAL_TRANSACTION_ID && same_moment(moment, &lookups->moment);

	if (lookups->transaction != WM_LOCAL_TRANSACTION_ID)
		lookups->memory = AllocSetContextCreate(TopTransactionContext, "watermark lookups",
												ALLOCSET_DEFAULT_SIZES);
	lookups->transaction = WM_LOCAL_TRANSACTION_ID;
	lookups->is_full = true; /* in case of an error */
	MemoryContextReset(lookups->memory);
	for (Table *table = lookups->tables; table < lookups->tables + lookups->joins->count; table++)
	{
		table->answers = answers_create(lookups->memory, 4, NULL);
		table->queries = 0;
		if (!is_same)
			table->read_all_at = 0;
	}
	lookups->moment = *moment;
	lookups->is_full = false;
}

/* Integers of all widths are written alike. */
static inline void
put_value(StringInfo out, Datum value, Form form)
{
	if (form.by_value)
	{
		int64 number = form.length == 8   ? DatumGetInt64(value)
					   : form.length == 4 ? DatumGetInt32(value)
					   : form.length == 2 ? DatumGetInt16(value)
										  : DatumGetChar(value);

		wm_put_bytes(out, &number, sizeof(number));
	}
	else if (form.length == -1)
	{
		struct varlena *whole = PG_DETOAST_DATUM_PACKED(value);

		wm_put_string(out, VARDATA_ANY(whole), (int) VARSIZE_ANY_EXHDR(whole));
		if (PointerGetDatum(whole) != value)
			pfree(whole);
	}
	else
		wm_put_string(out, DatumGetPointer(value), (int) datumGetSize(value, false, form.length));
}

static inline Question
question_of(const StringInfoData *bytes)
{
	uint64 word;

	if (bytes->len != sizeof(word))
		return (Question){bytes->data, bytes->len,
						  hash_bytes((const unsigned char *) bytes->data, bytes->len)};
	memcpy(&word, bytes->data, sizeof(word));
	return (Question){bytes->data, sizeof(word),
					  murmurhash32((uint32) word ^ murmurhash32(word >> 32))};
}

static Answer *
new_answer(const WmLookups *lookups, const Table *table, Question question)
{
	Size size = sizeof(Answer) + table->join->column_count * sizeof(NullableDatum);
	Answer *answer = MemoryContextAlloc(lookups->memory, size + question.length);

	question.data = memcpy((char *) answer + size, question.data, question.length);
	*answer = (Answer){question};
	return answer;
}

static void
add_match(const WmLookups *lookups, Answer *answer, const TupleTableSlot *row)
{
	MemoryContext caller = MemoryContextSwitchTo(lookups->memory);

	for (int i = 0; answer->matches == 0 && i < row->tts_nvalid; i++)
	{
		Form_pg_attribute column = TupleDescAttr(row->tts_tupleDescriptor, i);
		Datum value = row->tts_values[i];

		if (!row->tts_isnull[i] && !column->attbyval)
			value = column->attlen == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value))
										 : datumCopy(value, false, column->attlen);
		answer->values[i] = (NullableDatum){value, row->tts_isnull[i]};
	}
	answer->matches++;
	MemoryContextSwitchTo(caller);
}

static bool
takes_more_than(const WmLookups *lookups, double share)
{
	return (double) MemoryContextMemAllocated(lookups->memory, false) >
		   share * (double) get_hash_memory_limit();
}

static void
remember_under_own_key(WmLookups *lookups, const Table *table, const TupleTableSlot *row)
{
	Question question;
	Answer *answer;
	ListCell *cell;

	lookups->question.len = 0;
	foreach(cell, table->join->probes)
	{
		int i = ((WmProbe *) lfirst(cell))->column - table->join->first_column;
		Form_pg_attribute column = TupleDescAttr(row->tts_tupleDescriptor, i);

		if (row->tts_isnull[i])
			return;
		put_value(&lookups->question, row->tts_values[i], (Form){column->attlen, column->attbyval});
	}
	question = question_of(&lookups->question);
	if (answers_lookup(table->answers, &question) != NULL)
		return;
	answer = new_answer(lookups, table, question);
	add_match(lookups, answer, row);
	(void) answers_insert(table->answers, &answer->question, &(bool){false});
}

static bool
take_row(const TupleTableSlot *row, void *arg)
{
	const Asker *asker = arg;

	if (asker->answer != NULL)
	{
		add_match(asker->lookups, asker->answer, row);
		return asker->answer->matches < 2;
	}
	remember_under_own_key(asker->lookups, asker->table, row);
	return !takes_more_than(asker->lookups, 0.75);
}

/* Fills in the answer. Without one, reads as much of the table as there is room for. */
static void
run_query(WmLookups *lookups, Table *table, Snapshot fixed, Answer *answer)
{
	wm_read_joined_rows(table->reader, (WmJoinRead){.whole_table = answer == NULL,
													.fixed = fixed,
													.is_first = table->queries == 0,
													.visit = take_row,
													.arg = &(Asker){lookups, table, answer}});
}

/* If so, the running statement may yet change a row before its event comes. */
static bool
is_being_written(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	return wm_lock_held_by_me(&tag, RowExclusiveLock);
}

/* Rows that are read together are not compared with each other, so this needs the unique key. */
static void
read_all_if_due(WmLookups *lookups, Table *table, Snapshot fixed)
{
	const WmJoin *join = table->join;

	if (++table->queries < FEW_QUERIES || !table->has_like_keys)
		return;
	if (table->read_all_at == 0)
		table->read_all_at =
			FEW_QUERIES + wm_estimate_table(join->table, NULL).rows / ROWS_PER_QUERY;
	if ((double) table->queries < table->read_all_at)
		return;
	table->read_all_at = (double) PG_INT64_MAX;
	if ((fixed != NULL || !is_being_written(join->table)) && wm_join_has_key(lookups->joins, join))
		run_query(lookups, table, fixed, NULL);
}

static pg_noinline const Answer *
ask(WmLookups *lookups, Table *table, Snapshot fixed, Question question)
{
	Answer *answer = new_answer(lookups, table, question);

	run_query(lookups, table, fixed, answer);
	(void) answers_insert(table->answers, &answer->question, &(bool){false});
	read_all_if_due(lookups, table, fixed);
	lookups->is_full = takes_more_than(lookups, 1);
	return answer;
}

/* NULL if a value is, and so matches nothing. */
static inline const Answer *
find_answer(WmLookups *lookups, Table *table, Snapshot fixed, const WmEvaluator *evaluator)
{
	const List *probes = table->join->probes;
	const Bucket *bucket;
	Question question;

	lookups->question.len = 0;
	for (int i = 0; i < list_length(probes); i++)
	{
		NullableDatum value = wm_evaluate(evaluator, ((WmProbe *) list_nth(probes, i))->input);

		if (value.isnull)
			return NULL;
		table->reader->values->params[i].value = value.value;
		put_value(&lookups->question, value.value, table->forms[i]);
	}
	question = question_of(&lookups->question);
	bucket = answers_lookup(table->answers, &question);
	return likely(bucket != NULL) ? (const Answer *) bucket->question
								  : ask(lookups, table, fixed, question);
}

static inline WmJoinOutcome
join_table(WmLookups *lookups, Table *table, Snapshot fixed, const WmEvaluator *evaluator)
{
	const WmJoin *join = table->join;
	const Answer *answer = find_answer(lookups, table, fixed, evaluator);
	Datum *values = lookups->row->tts_values + join->first_column;
	bool *nulls = lookups->row->tts_isnull + join->first_column;
	int matches = answer == NULL ? 0 : answer->matches;

	if (matches > 1)
		return WM_AMBIGUOUS;
	for (int i = 0; matches == 1 && i < join->column_count; i++)
	{
		values[i] = answer->values[i].value;
		nulls[i] = answer->values[i].isnull;
	}
	if (matches == 0 || !wm_holds(evaluator, join->rest_of_on_input))
	{
		if (!join->is_left)
			return WM_UNMATCHED;
		memset(nulls, true, join->column_count);
	}
	return wm_holds(evaluator, join->where_input) ? WM_JOINED : WM_EXCLUDED;
}

bool
wm_look_up(WmJoins *joins, WmLookup *lookup, const WmEvaluator *evaluator)
{
	WmLookups *lookups = likely(joins->lookups != NULL) ? joins->lookups : make_lookups(joins);
	Moment moment = present_moment(lookup->snapshot);

	if (unlikely(lookups->transaction != WM_LOCAL_TRANSACTION_ID || lookups->is_full ||
				 !same_moment(&moment, &lookups->moment)))
		forget_answers(lookups, &moment);
	evaluator->context->ecxt_innertuple = lookups->row;
	for (int i = 0; i < joins->count; i++)
	{
		lookup->outcome = join_table(lookups, &lookups->tables[i], lookup->snapshot, evaluator);
		if (lookup->outcome != WM_JOINED)
		{
			lookup->stopped_at = &joins->all[i];
			return false;
		}
	}
	return true;
}

const char *
wm_explain_lookup(const WmLookup *lookup)
{
	return psprintf(lookup->outcome == WM_UNMATCHED
						? "It matches no row of \"%s\"."
						: "It matches several rows of \"%s\", which has lost its unique key.",
					get_rel_name(lookup->stopped_at->table));
}
