/* Turns the state's SQL into PostgreSQL's. The text is the gateway's own, and has no comments. */
#pragma once

#include "common/buf.h"

#include <stdbool.h>

/* Appends to `out`, and gives the number of parameters. */
int dialect_translate(const char *sql, struct buf *out);

/* True only if it is certain. */
bool dialect_gives_no_rows(const char *sql);
