/* What must hold of a statement's text, whatever it reads. */
#pragma once

#include "gateway/sources/sqlite/helper/failure.h"

/* Checks that `sql` isn't too long, and that it starts with SELECT, VALUES or WITH. Sets `start` to that
 * word. This is for a clear message: it is the authorizer that refuses a write. */
MUST_CHECK int statement_check_start(const char *sql, const char **start, struct failure *failure);

/* Checks that nothing but space, comments and semicolons follows the first statement. */
MUST_CHECK int statement_check_tail(const char *tail, struct failure *failure);
