/* Starting Python, the same way on every backend. */
#pragma once

#include "common/scope.h"

/* Executes argv[0], an absolute path, in an environment that is built from nothing. Returns only on failure.
 */
MUST_CHECK int interpreter_execute(char *const *argv);

/* Where a crash reaches the host's reporter whatever the rlimit, it gets no memory. Children inherit this. */
MUST_CHECK int interpreter_empty_core_dumps(void);
