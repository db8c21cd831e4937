/*
 * The wrapping of stored bytes: a CRC-32C of all that follows, little-endian; the format version;
 * the database's encoding; 1 on a big-endian machine. The last two are there because values are
 * kept in their on-disk form.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "port/pg_crc32c.h"

#include "compat.h"
#include "state/envelope.h"

/* Version 2 only added to the formats within, so the same code reads bytes of version 1. */
#define FORMAT_VERSION 2
#define CHECKSUM_BYTES 4
#define WRAPPING_BYTES (CHECKSUM_BYTES + 3)

static uint8
is_big_endian(void)
{
	return wm_little64(1) != 1;
}

static uint32
checksum_of(const uint8 *wrapping, Size length)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, wrapping + CHECKSUM_BYTES, length - CHECKSUM_BYTES);
	FIN_CRC32C(crc);
	return wm_little32(crc);
}

void
wm_envelope_begin(StringInfo out)
{
	resetStringInfo(out);
	appendStringInfoSpaces(out, VARHDRSZ + WRAPPING_BYTES);
}

bytea *
wm_envelope_close(StringInfo out)
{
	uint8 *wrapping = (uint8 *) out->data + VARHDRSZ;
	uint32 checksum;

	SET_VARSIZE(out->data, out->len);
	wrapping[CHECKSUM_BYTES] = FORMAT_VERSION;
	wrapping[CHECKSUM_BYTES + 1] = (uint8) GetDatabaseEncoding();
	wrapping[CHECKSUM_BYTES + 2] = is_big_endian();
	checksum = checksum_of(wrapping, out->len - VARHDRSZ);
	memcpy(wrapping, &checksum, CHECKSUM_BYTES);
	return (bytea *) out->data;
}

WmReader
wm_envelope_open(const bytea *stored)
{
	WmReader in = stored == NULL ? wm_reader("", 0)
								 : wm_reader(VARDATA_ANY(stored), VARSIZE_ANY_EXHDR(stored));
	Size length = wm_remaining(&in);
	const uint8 *wrapping = (const uint8 *) wm_get_bytes(&in, WRAPPING_BYTES);
	uint32 checksum = checksum_of(wrapping, length);

	if (memcmp(wrapping, &checksum, CHECKSUM_BYTES) != 0)
		wm_damaged("a wrong checksum");
	if (wrapping[CHECKSUM_BYTES] == 0 || wrapping[CHECKSUM_BYTES] > FORMAT_VERSION)
		wm_damaged(psprintf("format version %d, where this library reads up to version %d",
							wrapping[CHECKSUM_BYTES], FORMAT_VERSION));
	if (wrapping[CHECKSUM_BYTES + 1] != GetDatabaseEncoding() ||
		wrapping[CHECKSUM_BYTES + 2] != is_big_endian())
		wm_damaged("been restored from a database with another encoding or byte order");
	return in;
}
