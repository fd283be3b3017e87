/* Percent-encoding (RFC 3986), and the path segments that it can disguise. */
#pragma once

#include "common/buf.h"

#include <stdbool.h>

/* Appends `text` with every byte encoded but letters, digits and "-._~". */
int percent_append(struct buf *out, const char *text, size_t len);

/* The value of one hexadecimal digit, or -1. */
int percent_digit_value(int digit);

/* Whether a server could read a segment of `path` as "." or "..": as it is, once decoded, or without the
 * ";parameters" that Java servers drop. The path ends at a '?' or a NUL. */
bool percent_path_has_dot_segment(const char *path);

/* Whether `path` holds a dot, slash, backslash or NUL that is encoded, once or several times. */
bool percent_path_hides_separator(const char *path);
