/*
 * The journal: what writers have counted and no flush has yet taken in.
 *
 * A row's data is a series of records, each of which stands alone:
 *
 *	'T'  the five verdicts' counts; the newest event times
 *	'S'  a source's key; its newest event times
 *	'D'  the number of duplicates
 *	'I'  the number of ignored changes
 *	'U'  a rollup's id; the start and end of a stretch in which it is not clean
 *	'C'  followed changes (see changes.h)
 *	'P'  a rollup's id and layout signature; the start of a pane; entries (see groups.h)
 *	'Q'  the same with the pane's length, while the rollup's zone rules may be about to change
 *	'L'  a 'Q' of partly late events, with the time by which their final windows end
 */
#ifndef WM_JOURNAL_H
#define WM_JOURNAL_H

#include "state/pane_set.h"
#include "state/tally.h"

/* A row ends with the group that passes this size, so that it usually fills a page, untoasted. */
#define WM_PIECE_BYTES (BLCKSZ - 512)

/* These append records to a list of StringInfo, starting a new one whenever the last is full. */
extern void wm_journal_pack_tally(List **pieces, const WmTally *tally);
extern void wm_journal_pack_panes(List **pieces, const WmPaneSet *set);
extern void wm_journal_pack_changes(List **pieces, const List *records);

/*
 * Inserts a row. "envelope" is a begun envelope followed by records. The transaction's open
 * snapshots see the row: they could read its events from the buffer until now.
 */
extern void wm_journal_write(int32 stream_id, StringInfo envelope);

/* The same for some of the records of a row that is being deleted.  */
extern void wm_journal_write_remainder(const WmJournalRow *old, StringInfo envelope);

/* A 'P', 'Q' or 'L' record. */
typedef struct WmPaneRecord
{
	const WmRollup *rollup;
	const WmStoredLayout *written_in; /* see wm_layout_of */
	TimestampTz start;
	TimestampTz end;           /* WM_NO_TIME in a 'P' record */
	TimestampTz final_through; /* WM_NO_TIME but in an 'L' record */
	WmReader entries;
	WmReader whole; /* the record's own bytes */
} WmPaneRecord;

/* The records of dropped rollups are passed over. */
typedef void (*WmRecordVisitor)(const WmPaneRecord *record, void *arg);

extern void wm_journal_unpack(WmReader records, WmTally *tally, WmRecordVisitor visit, void *arg);

extern void wm_journal_unpack_row(const WmJournalRow *row, WmTally *tally, WmRecordVisitor visit,
								  void *arg);

/* Whether the records hold unstored events of the rollup. Needs no stream that still compiles. */
extern bool wm_journal_has_unstored(WmReader in, int32 rollup_id);

#endif
