/* Lines for the operator, on stderr. */
#pragma once

#include "common/buf.h"
#include "gateway/base/problem.h"

/* Writes "sluis: ..." as one line, with control characters escaped. */
PRINTF_LIKE(1) void log_line(const char *format, ...);

/* The detail, then the hint if there is one. */
void log_problem(const struct problem *problem);

/* Appends text that someone else chose, so that it can't break a line or steer a terminal. */
int log_append_escaped(struct buf *out, const char *text, size_t len);
