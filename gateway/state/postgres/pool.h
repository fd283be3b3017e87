/* A few links to one schema, made when they are needed. Any thread may use it. */
#pragma once

#include "gateway/state/postgres/link.h"

#include <pthread.h>

enum {
    LINK_POOL_MOST = 4,
    /* For a turn among this process's threads. */
    LINK_TURN_MS = 10000
};

struct link_pool {
    const char *url, *schema;
    int slots; /* an eventfd semaphore */
    pthread_mutex_t lock;
    struct link *idle[LINK_POOL_MOST];
    size_t idle_count;
};

/* The texts must outlast the pool. */
MUST_CHECK int link_pool_init(struct link_pool *pool, const char *url, const char *schema);
void link_pool_done(struct link_pool *pool);

/* The problem's detail is a clause, for database_cannot_use. */
MUST_CHECK int link_pool_take(struct link_pool *pool, struct link **out, struct problem *problem);

/* Closes a link that has failed or is in a transaction, which the server then rolls back. */
void link_pool_give_back(struct link_pool *pool, struct link *link);
void link_pool_discard(struct link_pool *pool, struct link *link);
