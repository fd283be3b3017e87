/* What PostgreSQL grants to every role, and a caller's SQL may not name: callers share one role, so they
 * could watch, stop or signal each other. */
#pragma once

#include "gateway/base/problem.h"

/* Gives invalid_sql for such a name. Strings and comments count too, so that no reading of quotes matters. */
MUST_CHECK int pg_refuse_reserved_names(const char *sql, struct problem *problem);
