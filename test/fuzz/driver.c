/*
 * Runs libFuzzer in a backend, each input in a subtransaction. See fuzz.h.
 *
 * A finding is a sanitizer's report, a hang, an internal error, a shortage of memory, or a failed
 * fuzz_require. Any other error is how a decoder should meet damage.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "base/bytes.h"
#include "fuzz.h"

extern int LLVMFuzzerRunDriver(int *argc, char ***argv,
							   int (*test)(const uint8_t *data, size_t size));

static const FuzzTarget *target;
static const char *corpus;
static int seeds;
static bool error_is_finding;
static MemoryContext scratch;

void
fuzz_require(bool condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "FINDING: %s\n", what);
	abort();
}

void
fuzz_expect_no_error(void)
{
	error_is_finding = true;
}

/* Returns whether the input was decoded without an error. */
static bool
decode(int variant, WmReader input)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	error_is_finding = false;
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(scratch);
	PG_TRY();
	{
		target->decode(variant, input);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(scratch);
		error = CopyErrorData();
		FlushErrorState();
		fuzz_require(!error_is_finding && error->sqlerrcode != ERRCODE_INTERNAL_ERROR &&
						 error->sqlerrcode != ERRCODE_OUT_OF_MEMORY,
					 error->message);
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	MemoryContextReset(scratch);
	return error == NULL;
}

static int
test_one(const uint8_t *data, size_t size)
{
	if (size > 0)
		(void) decode(data[0], wm_reader(data + 1, size - 1));
	return 0;
}

void
fuzz_seed(int variant, WmReader input)
{
	FILE *file = fopen(psprintf("%s/seed-%d", corpus, ++seeds), "wb");

	fuzz_require(decode(variant, input), "undamaged state was refused");
	if (file == NULL || fputc(variant, file) == EOF ||
		fwrite(input.at, 1, wm_remaining(&input), file) != wm_remaining(&input) ||
		fclose(file) != 0)
		elog(ERROR, "could not write a seed in \"%s\": %m", corpus);
}

/* Takes the target, a directory for its corpus, and libFuzzer's arguments. Ends the process. */
PG_FUNCTION_INFO_V1(wm_fuzz);
Datum
wm_fuzz(PG_FUNCTION_ARGS)
{
	const char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	char *words = text_to_cstring(PG_GETARG_TEXT_PP(2));
	char **argv = palloc0((strlen(words) + 2) * sizeof(char *));
	int argc = 0;

	for (target = fuzz_targets; target->name != NULL && strcmp(target->name, name) != 0;)
		target++;
	if (target->name == NULL)
		elog(ERROR, "there is no target \"%s\"", name);
	corpus = text_to_cstring(PG_GETARG_TEXT_PP(1));
	scratch = AllocSetContextCreate(CurrentMemoryContext, "fuzz", ALLOCSET_DEFAULT_SIZES);
	target->prepare();
	fuzz_require(seeds > 0, "setup.sql left nothing to start from");

	argv[argc++] = "fuzz";
	for (char *word = strtok(words, " "); word != NULL; word = strtok(NULL, " "))
		argv[argc++] = word;

	/* libFuzzer leaves alone a signal that has a handler, and needs this one to find a hang. */
	signal(SIGALRM, SIG_DFL);
	exit(LLVMFuzzerRunDriver(&argc, &argv, test_one));
}
