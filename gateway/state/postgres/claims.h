/* A process's claims, as advisory locks that share one link. The server frees them when that link ends. */
#pragma once

#include "gateway/state/postgres/pool.h"

#include <stdatomic.h>

struct claims {
    struct link_pool *pool;
    pthread_mutex_t turn;  /* at the next two */
    struct link *link;     /* NULL until the first claim */
    atomic_int generation; /* of the link */
    /* The server lets one connection take a lock twice, and forgets those of a lost one. */
    pthread_mutex_t held_lock;
    struct buf held; /* of int64_t */
};

void claims_init(struct claims *claims, struct link_pool *pool);
void claims_done(struct claims *claims);

/* -EAGAIN if another holds it. The problem's detail is a clause, for database_cannot_use. */
MUST_CHECK int claims_take(struct claims *claims, struct database_claim *claim, struct problem *problem);
void claims_release(struct claims *claims, const struct database_claim *claim);
