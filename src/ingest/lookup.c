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

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/plancat.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"

#include "base/attempt.h"
#include "base/columns.h"
#include "catalog/owner.h"
#include "compat.h"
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
	Oid *types; /* of the probes' values */
	Form *forms;
	bool has_like_keys; /* a value in the bytes of a row's key matches that row */
	ParamListInfo values;
	SPIPlanPtr query; /* NULL until needed */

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
	MemoryContextCallback at_end;

	LocalTransactionId transaction;
	MemoryContext memory; /* ends with that transaction */
	bool is_full;
	Moment moment;
	Table tables[FLEXIBLE_ARRAY_MEMBER];
} WmLookups;

typedef struct Receiver
{
	DestReceiver receiver;
	WmLookups *lookups;
	Table *table;
	Answer *answer; /* NULL when the whole table is read */
} Receiver;

static uint64 rollbacks;

static void
count_rollback(SubXactEvent event, SubTransactionId self, SubTransactionId parent, void *arg)
{
	rollbacks += event == SUBXACT_EVENT_ABORT_SUB;
}

static void
free_queries(void *arg)
{
	const WmLookups *lookups = arg;

	for (int i = 0; i < lookups->joins->count; i++)
	{
		if (lookups->tables[i].query != NULL)
			SPI_freeplan(lookups->tables[i].query);
	}
}

static Oid
column_type(const WmProbe *probe)
{
	return exprType(list_nth(probe->equality->args, probe->column_is_left ? 0 : 1));
}

static Table
describe_table(const WmJoin *join)
{
	int count = list_length(join->probes);
	Table table = {join, palloc(count * sizeof(Oid)), palloc(count * sizeof(Form)), true,
				   makeParamList(count)};

	for (int i = 0; i < count; i++)
	{
		const WmProbe *probe = list_nth(join->probes, i);
		Oid type = table.types[i] = exprType(probe->value);

		get_typlenbyval(type, &table.forms[i].length, &table.forms[i].by_value);
		table.values->params[i] = (ParamExternData){.pflags = PARAM_FLAG_CONST, .ptype = type};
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
		lookups->tables[i] = describe_table(&joins->all[i]);
	lookups->at_end = (MemoryContextCallback){free_queries, lookups};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &lookups->at_end);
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
receive_row(TupleTableSlot *row, DestReceiver *self)
{
	Receiver *receiver = (Receiver *) self;

	slot_getallattrs(row);
	if (receiver->answer != NULL)
	{
		add_match(receiver->lookups, receiver->answer, row);
		return receiver->answer->matches < 2;
	}
	remember_under_own_key(receiver->lookups, receiver->table, row);
	return !takes_more_than(receiver->lookups, 0.75);
}

/* The live view keeps these types from changing, but the query finds its table by name. */
static void
check_columns(DestReceiver *self, int operation, TupleDesc given)
{
	const Receiver *receiver = (Receiver *) self;
	const WmJoin *join = receiver->table->join;
	TupleDesc wanted = receiver->lookups->row->tts_tupleDescriptor;

	for (int i = 0; i < join->column_count; i++)
	{
		if (TupleDescAttr(given, i)->atttypid !=
			TupleDescAttr(wanted, join->first_column + i)->atttypid)
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("the columns of \"%s\" changed during the statement",
						   get_rel_name(join->table)));
	}
}

static void
shut_down(DestReceiver *self)
{
}

static const char *
column_sql(const WmJoins *joins, const WmJoin *join, int position)
{
	return quote_identifier(
		get_attname(join->table, list_nth_node(Var, joins->columns, position)->varattno, false));
}

static StringInfo
select_all_sql(const WmJoins *joins, const WmJoin *join)
{
	StringInfo sql = makeStringInfo();

	for (int i = 0; i < join->column_count; i++)
		appendStringInfo(sql, "%s%s", i == 0 ? "SELECT " : ", ",
						 column_sql(joins, join, join->first_column + i));
	appendStringInfo(sql, " FROM %s%s", join->has_only ? "ONLY " : "",
					 wm_qualified_name(join->table));
	return sql;
}

/* Where it makes no difference the column's own collation is used, which its index will have. */
static void
append_equality(StringInfo sql, const WmJoins *joins, const WmJoin *join, const WmProbe *probe,
				int number)
{
	const Var *own = list_nth(joins->columns, probe->column);
	Oid collation = probe->equality->inputcollid;
	const char *sides[] = {column_sql(joins, join, probe->column), psprintf("$%d", number)};
	Oid types[] = {own->vartype, exprType(probe->value)};
	int left = probe->column_is_left ? 0 : 1;

	if (OidIsValid(collation) && OidIsValid(own->varcollid))
		sides[0] =
			psprintf("(%s COLLATE %s)", sides[0],
					 generate_collation_name(
						 wm_same_equality(collation, own->varcollid) ? own->varcollid : collation));
	generate_operator_clause(sql, sides[left], types[left], probe->equality->opno, sides[1 - left],
							 types[1 - left]);
}

/* The plan cache would parse the old text again, and names in it may have changed. */
static SPIPlanPtr
query_of(const WmJoins *joins, Table *table)
{
	StringInfo sql;
	SPIPlanPtr query = table->query;
	ListCell *cell;

	if (query != NULL && SPI_plan_is_valid(query))
		return query;
	table->query = NULL;
	if (query != NULL)
		SPI_freeplan(query);

	sql = select_all_sql(joins, table->join);
	foreach(cell, table->join->probes)
	{
		appendStringInfoString(sql, foreach_current_index(cell) == 0 ? " WHERE " : " AND ");
		append_equality(sql, joins, table->join, lfirst(cell), foreach_current_index(cell) + 1);
	}
	query = SPI_prepare_cursor(sql->data, list_length(table->join->probes), table->types,
							   CURSOR_OPT_GENERIC_PLAN);
	if (query == NULL || SPI_keepplan(query) != 0)
		elog(ERROR, "could not prepare \"%s\"", sql->data);
	return table->query = query;
}

/* Whatever the writer has set, and whatever it is in the middle of, the owner's policies apply. */
static WmSavedRole
act_as_owner(const WmJoins *joins)
{
	WmSavedRole saved = wm_enter_role(wm_relation_owner(joins->result), joins->search_path);
	Oid owner;
	int security_context;

	GetUserIdAndSecContext(&owner, &security_context);
	SetUserIdAndSecContext(owner, security_context & ~SECURITY_NOFORCE_RLS);
	if (!row_security)
		(void) set_config_option("row_security", "on", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
								 true, 0, false);
	return saved;
}

static void
name_rollup(void *joins)
{
	errcontext("lookup for rollup \"%s\", with the rights of its owner",
			   get_rel_name(((const WmJoins *) joins)->result));
}

/* Fills in the answer. Without one, reads as much of the table as there is room for. */
static void
run_query(WmLookups *lookups, Table *table, Snapshot fixed, Answer *answer)
{
	const WmJoins *joins = lookups->joins;
	Receiver receiver = {
		{receive_row, check_columns, shut_down, shut_down, DestTuplestore}, lookups, table, answer};
	SPIExecuteOptions options = {.params = answer == NULL ? NULL : table->values,
								 .read_only = true,
								 .dest = &receiver.receiver};
	ErrorContextCallback context = {error_context_stack, name_rollup, unconstify(WmJoins *, joins)};
	WmSavedRole saved;
	int status;

	wm_lock_joined_tables(joins);
	if (fixed != NULL && table->queries == 0)
		wm_check_not_rewritten(table->join, fixed);
	error_context_stack = &context;
	saved = act_as_owner(joins);
	PushCopiedSnapshot(fixed != NULL ? fixed : GetTransactionSnapshot());

	/* The statement itself may have written the row, in a WITH query. */
	if (fixed == NULL)
		GetActiveSnapshot()->curcid = GetCurrentCommandId(false) + 1;
	SPI_connect();
	if (answer != NULL)
		status = SPI_execute_plan_extended(query_of(joins, table), &options);
	else
		status = SPI_execute_plan_extended(
			SPI_prepare(select_all_sql(joins, table->join)->data, 0, NULL), &options);
	if (status < 0)
		elog(ERROR, "could not look up a joined row: %s", SPI_result_code_string(status));
	SPI_finish();
	PopActiveSnapshot();
	wm_leave_role(saved);
	error_context_stack = context.previous;
}

static double
estimated_rows(Oid relid)
{
	double total = 0;
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, AccessShareLock, NULL))
	{
		Relation table = table_open(lfirst_oid(cell), NoLock);
		BlockNumber pages;
		double rows;
		double all_visible;

		estimate_rel_size(table, NULL, &pages, &rows, &all_visible);
		total += Max(rows, 0);
		table_close(table, NoLock);
	}
	return total;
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
		table->read_all_at = FEW_QUERIES + estimated_rows(join->table) / ROWS_PER_QUERY;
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
		table->values->params[i].value = value.value;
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

bool
wm_keeps_joins_secret(const WmJoins *joins, WmLookup *lookup)
{
	if (lookup->writer != GetUserId())
	{
		lookup->is_secret = !wm_owns_relation(joins->result);
		lookup->writer = GetUserId();
	}
	return lookup->is_secret;
}

static void __attribute__((noreturn)) raise_without_text(const WmJoins *joins, MemoryContext caller)
{
	const ErrorData *error;

	MemoryContextSwitchTo(caller);
	if (!wm_is_fault_of_data(geterrcode()))
		PG_RE_THROW();
	error = CopyErrorData();
	FlushErrorState();
	ereport(ERROR, errcode(error->sqlerrcode),
			errmsg("rollup \"%s\" could not evaluate an event", joins->name),
			errdetail(WM_SECRET_DETAIL), errdetail_log("%s", error->message),
			errhint("The server's log has it."));
}

void
wm_run_in_secret(const WmJoins *joins, void (*work)(void *arg), void *arg)
{
	MemoryContext caller = CurrentMemoryContext;

	PG_TRY();
	{
		if (joins->runs_users_code)
		{
			WmSavedRole saved = act_as_owner(joins);

			work(arg);
			wm_leave_role(saved);
		}
		else
			work(arg);
	}
	PG_CATCH();
	{
		raise_without_text(joins, caller);
	}
	PG_END_TRY();
}
