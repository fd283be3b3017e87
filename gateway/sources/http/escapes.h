/* Reads escapes that others wrote, and finds the path segments that they can disguise. */
#pragma once

#include <stdbool.h>

/* The value of one hexadecimal digit, or -1. */
int escapes_digit_value(int digit);

/* Whether a server could read a segment of `path` as "." or "..": as it is, once decoded, or without the
 * ";parameters" that Java servers drop. The path ends at a '?' or a NUL. */
bool escapes_path_has_dot_segment(const char *path);

/* Whether `path` holds a dot, slash, backslash or NUL that is encoded, once or several times. */
bool escapes_path_hides_separator(const char *path);
