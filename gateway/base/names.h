/* Names in messages: which one was meant, and which there are. */
#pragma once

#include "common/buf.h"

#include <stdbool.h>

enum {
    NAME_MAX_LEN = 64
};

/* ASCII letters, digits and underscores, not starting with a digit, at most NAME_MAX_LEN. */
bool names_is_identifier(const char *name);

/* The one of `names`, which ends with NULL, that is the fewest edits from `name`; NULL if there are none. */
const char *names_nearest(const char *name, const char *const *names);

/* Appends "a, b, c". */
int names_join(struct buf *out, const char *const *names);
