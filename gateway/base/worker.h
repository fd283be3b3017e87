/* A background thread that does one chore, when it is asked to and otherwise once a second. */
#pragma once

#include "gateway/base/problem.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct worker {
    bool (*chore)(void *context); /* gives true if there is more to do at once */
    void *context;
    pthread_t thread;
    int timer_fd;
    bool is_started;
    atomic_bool is_due, is_stopping;
};

MUST_CHECK int worker_start(struct worker *worker, bool (*chore)(void *context), void *context,
                            struct problem *problem);

/* Waits for the chore that is under way. Accepts a zeroed worker. */
void worker_stop(struct worker *worker);

void worker_wake_now(struct worker *worker);

/* In a few milliseconds, by when the caller has synced its record and sent its reply. Woken at once, the
 * chore would often take the caller's core. */
void worker_wake_soon(struct worker *worker);
