/* Evaluators of one shape, made ahead of need. Any thread may call these.
 *
 * A nesting container takes seconds to start and milliseconds to renew its evaluator. So the pool takes such
 * containers back, and a run waits a little for one rather than start another. */
#pragma once

#include "gateway/backends/driver/driver.h"
#include "gateway/backends/reaper.h"

struct evaluator_pool {
    /* Set before evaluator_pool_start. */
    const struct backend_driver *driver;
    void *state;
    struct reaper *reaper;
    struct evaluator_shape shape;
    _Atomic enum separation separation; /* stands in for the shape's, since a reload may raise it */
    size_t size;
    size_t most_ready;     /* with the containers that came back after a busy time */
    bool is_essential;     /* it tries again by itself after a failure */
    atomic_bool is_wanted; /* it stays empty until this is set */

    struct worker filler, renewer;
    atomic_bool is_failing, has_worked;
    pthread_mutex_t lock; /* of all below */
    pthread_cond_t has_ready;
    struct evaluator_queue ready, renewing;
    size_t expected_back;           /* renewable ones, in a run or being renewed */
    uint64_t lent_ns, came_back_ns; /* the latest of each */
    uint64_t ran_low_ns;            /* when a run last left none, or fewer than `size` */
    bool needs_another;             /* a run had to wait too long for one to come back */
};

/* Makes one evaluator now, and keeps it for the next run. */
MUST_CHECK int evaluator_pool_prime(struct evaluator_pool *pool, struct problem *problem);

MUST_CHECK int evaluator_pool_start(struct evaluator_pool *pool, struct problem *problem);

/* Hands the waiting evaluators to the reaper. Accepts a pool that wasn't started. */
void evaluator_pool_stop(struct evaluator_pool *pool);

/* One that waits, or else one made now. `to_leave` stay for others, up to half of the pool. */
MUST_CHECK int evaluator_pool_take(struct evaluator_pool *pool, size_t to_leave, bool is_for_one_run,
                                   struct evaluator **out, struct problem *problem);

/* Kills the evaluator, at once unless it has finished. A nesting container comes back with a new one. */
void evaluator_pool_discard(struct evaluator_pool *pool, struct evaluator *evaluator);

/* Tells the pool that the evaluator's container won't come back. */
void evaluator_pool_write_off(struct evaluator_pool *pool, const struct evaluator *evaluator);

/* Starts to fill it, if that hasn't begun. Gives whether it can make evaluators already. */
bool evaluator_pool_ask_for(struct evaluator_pool *pool);

size_t evaluator_pool_ready_count(struct evaluator_pool *pool);
