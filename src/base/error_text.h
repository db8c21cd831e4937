/*
 * An error as one line of text, for a status.
 */
#ifndef WM_BASE_ERROR_TEXT_H
#define WM_BASE_ERROR_TEXT_H

/* "message: detail (hint)". It can quote rows, so show it only to the object's owner. */
extern char *wm_error_text(const ErrorData *error);

#endif
