/* A source's connections. Each is lent inside a read-only transaction, which is always rolled back. */
#pragma once

#include "gateway/sources/postgres/connection.h"

struct pg_pool;

/* Connects to nothing yet. `url` must outlive the pool. */
MUST_CHECK int pg_pool_new(const char *url, struct pg_pool **out, struct problem *problem);
void pg_pool_free(struct pg_pool *pool);

/* Waits for a free connection. Its search_path is pg_catalog alone. */
MUST_CHECK int pg_pool_take(struct pg_pool *pool, const struct fetch_bounds *bounds,
                            struct pg_connection **out, struct problem *problem);

/* Cancels what still runs. A connection is kept only once the server has reset it. */
void pg_pool_give_back(struct pg_pool *pool, struct pg_connection *connection);
