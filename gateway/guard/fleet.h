/* The guard's containers. It touches only those that carry its own name in their label. Any thread may call
 * these. */
#pragma once

#include "gateway/guard/engine.h"
#include "gateway/guard/verify.h"

#include <pthread.h>
#include <sys/queue.h>

struct fleet {
    const struct guard_settings *settings;
    struct buf profile, nesting_profile;
    pthread_mutex_t lock; /* of all below */
    LIST_HEAD(, container) in_use;
    uint64_t count; /* of evaluators */
    bool profile_is_on_disk;
};

/* Starts zeroed. */
struct container {
    LIST_ENTRY(container) place;
    char name[32]; /* chosen by the guard; empty until it is in the fleet */
    bool is_pinner;
    struct guard_order order;
    struct soft_limits soft;
    const char *why_not_nested; /* NULL if it nests, or wasn't asked to */
};

MUST_CHECK int fleet_init(struct fleet *fleet, const struct guard_settings *settings);
void fleet_free(struct fleet *fleet);

/* Creates the evaluator for container->order, and checks it. The engine's reply is then its description.
 * Call fleet_remove afterwards, also when this fails. */
MUST_CHECK int fleet_create(struct fleet *fleet, struct engine *engine, struct container *container,
                            struct problem *problem);

/* Likewise for a pinner, which doesn't count against --max-containers. */
MUST_CHECK int fleet_create_pinner(struct fleet *fleet, struct engine *engine, const struct image *image,
                                   struct container *container, struct problem *problem);

/* Gives the container's attached socket. */
MUST_CHECK int fleet_start(struct engine *engine, const struct container *container, struct problem *problem);

MUST_CHECK int fleet_limit(struct fleet *fleet, struct engine *engine, struct container *container,
                           const struct container_limits *limits, struct problem *problem);

/* Waits for the container to stop. 1 if the kernel killed it for memory, else 0. */
MUST_CHECK int fleet_died_for_memory(struct engine *engine, const struct container *container,
                                     struct problem *problem);

/* If the engine is down, a later sweep removes it. */
void fleet_remove(struct fleet *fleet, struct engine *engine, struct container *container);

enum sweep_reach {
    SWEEP_STRAYS, /* those that nobody is using, such as the containers of a guard that was killed */
    SWEEP_ALL
};

/* Removes containers that carry this guard's name. */
void fleet_sweep(struct fleet *fleet, enum sweep_reach reach);
