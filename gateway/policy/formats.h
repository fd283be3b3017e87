/* The values of a parameter's `format`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Ends with NULL. A format is known by its place in this list. */
extern const char *const format_names[];

/* `text` is followed by a NUL. */
bool format_accepts(size_t format, const char *text, size_t len);
const char *format_example(size_t format);
