/* The guard's containers. It touches only those that carry its own name in their label. Any thread may call
 * these. */
#pragma once

#include "gateway/guard/engine.h"
#include "gateway/guard/spec.h"

#include <pthread.h>
#include <sys/queue.h>

struct fleet {
    const struct guard_settings *settings;
    struct buf profile;
    pthread_mutex_t lock; /* of all below */
    LIST_HEAD(, container) in_use;
    uint64_t count;
    bool profile_is_on_disk;
};

/* Starts zeroed. */
struct container {
    LIST_ENTRY(container) place;
    char name[32]; /* chosen by the guard; empty until it is in the fleet */
    struct guard_order order;
    struct soft_limits soft;
};

MUST_CHECK int fleet_init(struct fleet *fleet, const struct guard_settings *settings);

/* Creates the container for container->order, checks it, and starts it. Gives its attached socket.
 * Call fleet_remove afterwards, also when this fails. */
MUST_CHECK int fleet_start(struct fleet *fleet, struct engine *engine, struct container *container,
                           struct problem *problem);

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
