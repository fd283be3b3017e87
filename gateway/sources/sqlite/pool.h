/* The `sluis-sql` processes of one source. Each serves one request at a time. Thread-safe. */
#pragma once

#include "gateway/sources/sqlite/exchange.h"

struct sql_pool;

/* Starts no process yet. `source` must outlive the pool. */
MUST_CHECK int sql_pool_new(const struct sql_source *source, struct sql_pool **out, struct problem *problem);

/* Ends the helpers, which must all be idle. Accepts NULL. */
void sql_pool_free(struct sql_pool *pool);

/* Runs the exchange on a helper that has the database as it is now. A helper that overstays is killed. */
MUST_CHECK int sql_pool_run(struct sql_pool *pool, struct sql_exchange *exchange, struct problem *problem);
