/* What stands between a caller's SQL and the host, should it ever take SQLite over. */
#pragma once

#include "gateway/sources/sqlite/helper/failure.h"

/* Has the kernel kill this process, whatever it is doing, once the pipe's other end is closed. Gives -EPIPE
 * if it already is. */
MUST_CHECK int confine_to_lifeline(int pipe_fd);

/* Leaves the process with its open descriptors and little else. `name` is the database, which must be open
 * already, in the working directory. */
MUST_CHECK int confine_to_database(const char *name, struct failure *failure);
