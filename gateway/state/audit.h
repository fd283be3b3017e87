/* The audit log: one JSON record for each request, in STATE/audit.db. Threads and processes may share it. */
#pragma once

#include "gateway/base/problem.h"

#include <stdint.h>

struct audit;

enum audit_access {
    AUDIT_WRITE, /* makes the folder and the log if they are missing */
    AUDIT_READ
};

MUST_CHECK int audit_open(const char *state_folder, enum audit_access access, struct audit **out,
                          struct problem *problem);
void audit_close(struct audit *audit);

/* Adds the record, or replaces the one with this id. Once it returns, the record survives the process. */
MUST_CHECK int audit_put(struct audit *audit, const char *id, const char *record, size_t len,
                         struct problem *problem);

struct audit_selection {
    const char *id; /* NULL for any */
    int64_t newest; /* how many; negative for all */
};

/* Calls `visit` for each selected record, oldest first, and stops if that gives a negative errno.
 * Gives the number of records. */
MUST_CHECK int64_t audit_each(struct audit *audit, const struct audit_selection *selection,
                              int (*visit)(const char *record, size_t len), struct problem *problem);
