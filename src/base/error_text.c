/*
 * An error as one line of text. See error_text.h.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "parser/scansup.h"

#include "base/error_text.h"

/* The messages of libpq, which a foreign table passes on, have several indented lines. */
static void
append_on_one_line(StringInfo line, const char *text)
{
	for (; *text != '\0'; text++)
	{
		if (*text != '\n')
		{
			appendStringInfoChar(line, *text);
			continue;
		}
		while (scanner_isspace(text[1]))
			text++;
		if (text[1] != '\0')
			appendStringInfoChar(line, ' ');
	}
}

char *
wm_error_text(const ErrorData *error)
{
	StringInfoData line;

	initStringInfo(&line);
	append_on_one_line(&line, error->message != NULL ? error->message : "unknown error");
	if (error->detail != NULL)
	{
		appendStringInfoString(&line, ": ");
		append_on_one_line(&line, error->detail);

		/* The status adds its own full stop. */
		if (line.data[line.len - 1] == '.')
			line.data[--line.len] = '\0';
	}
	if (error->hint != NULL)
	{
		appendStringInfoString(&line, " (");
		append_on_one_line(&line, error->hint);
		appendStringInfoChar(&line, ')');
	}
	return line.data;
}
