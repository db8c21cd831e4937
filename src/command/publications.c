/*
 * PostgreSQL checks a replica identity against publications only when a row is updated or deleted.
 * For a result table that is in some later flush, so ask at once. See publications.h.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_publication.h"
#include "executor/executor.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/attempt.h"
#include "command/publications.h"
#include "storage/streams.h"

/*
 * pg_restore turns check_function_bodies off. It may create a publication before the index that
 * is a table's identity, and it must be able to restore whatever was dumped.
 */
static void
refuse(Oid result, const char *cause)
{
	ereport(
		check_function_bodies ? ERROR : WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("rollup \"%s\" could not revise its rows when published in this way",
			   get_rel_name(result)),
		errdetail("%s", cause),
		errhint("Publish it with no column list, and keep its REPLICA IDENTITY FULL. Or give it "
				"an identity that the column list includes and that covers the row filter."));
}

static void
check_revisions(void *table)
{
	CheckCmdReplicaIdentity(table, CMD_UPDATE);
	CheckCmdReplicaIdentity(table, CMD_DELETE);
}

void
wm_check_publications(Oid result)
{
	Relation table = try_table_open(result, AccessShareLock);
	const ErrorData *error;

	if (table == NULL)
		return;
	error = wm_attempt(check_revisions, table);
	if (error != NULL)
		refuse(result,
			   error->detail != NULL ? error->detail : "It would have no replica identity.");
	table_close(table, NoLock);
}

static void
check_results_among(const List *relids)
{
	ListCell *cell;

	foreach(cell, relids)
	{
		if (wm_find_rollup_row(lfirst_oid(cell), NULL))
			wm_check_publications(lfirst_oid(cell));
	}
}

static void
check_publication(const char *name)
{
	const Publication *publication = GetPublicationByName(name, true);
	ListCell *cell;

	if (publication == NULL)
		return;
	foreach(cell, publication->alltables ? wm_all_rollup_rows() : NIL)
		wm_check_publications(((WmRollupRow *) lfirst(cell))->relid);
	check_results_among(list_concat_unique_oid(
		GetPublicationRelations(publication->oid, PUBLICATION_PART_ALL),
		GetAllSchemaPublicationRelations(publication->oid, PUBLICATION_PART_ALL)));
}

/* Other changes are let through, since mending a table may take several of them. */
static bool
bears_on_publications(const AlterTableCmd *command)
{
	return command->subtype == AT_ReplicaIdentity || command->subtype == AT_AddColumn ||
		   command->subtype == AT_DropColumn || command->subtype == AT_DropConstraint ||
		   command->subtype == AT_SetLogged;
}

static void
check_altered_table(const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);
		bool attaches = command->subtype == AT_AttachPartition;
		Oid relid;

		if (!attaches && !bears_on_publications(command))
			continue;
		relid = RangeVarGetRelid(attaches ? castNode(PartitionCmd, command->def)->name
										  : statement->relation,
								 NoLock, true);
		if (OidIsValid(relid))
			check_results_among(attaches ? find_all_inheritors(relid, NoLock, NULL)
										 : list_make1_oid(relid));
	}
}

void
wm_protect_publications(const Node *statement)
{
	if (IsA(statement, CreatePublicationStmt))
		check_publication(((const CreatePublicationStmt *) statement)->pubname);
	else if (IsA(statement, AlterPublicationStmt))
		check_publication(((const AlterPublicationStmt *) statement)->pubname);
	else if (IsA(statement, AlterTableStmt))
		check_altered_table((const AlterTableStmt *) statement);
	else if (IsA(statement, AlterObjectSchemaStmt))
	{
		const AlterObjectSchemaStmt *move = (const AlterObjectSchemaStmt *) statement;
		Oid schema = get_namespace_oid(move->newschema, true);
		Oid relid = move->relation == NULL ? InvalidOid
										   : get_relname_relid(move->relation->relname, schema);

		if (OidIsValid(relid))
			check_results_among(list_make1_oid(relid));
	}
}

/* DROP INDEX CONCURRENTLY cannot be undone afterwards. */
void
wm_protect_identity_index(const Node *statement)
{
	const DropStmt *drop = (const DropStmt *) statement;
	ListCell *cell;

	foreach(cell,
			IsA(statement, DropStmt) && drop->removeType == OBJECT_INDEX ? drop->objects : NIL)
	{
		Oid index = RangeVarGetRelid(makeRangeVarFromNameList(lfirst(cell)), NoLock, true);
		Oid relid = get_index_isreplident(index) ? IndexGetRelation(index, true) : InvalidOid;
		PublicationDesc published;
		Relation table;

		if (!OidIsValid(relid) || !wm_find_rollup_row(relid, NULL) ||
			(table = try_table_open(relid, AccessShareLock)) == NULL)
			continue;
		RelationBuildPublicationDesc(table, &published);
		table_close(table, AccessShareLock);
		if (published.pubactions.pubupdate || published.pubactions.pubdelete)
			refuse(relid, "The index is its replica identity.");
	}
}
