/* Fills the pool, and hands its evaluators out. */
#include "gateway/backends/pool_parts.h"

#include "common/clock.h"
#include "gateway/base/log.h"

enum {
    /* A run that has lasted this long is no longer waited for. */
    SHORT_RUN_MS = 200,
    LONGEST_WAIT_MS = 1000,
    /* After a longer wait than this, the pool starts one more container. */
    BEARABLE_WAIT_MS = 30,
    /* How long the containers beyond the pool's size stay, once nobody needs them. */
    SPARE_LIFE_MS = 60000
};

static bool is_recent(uint64_t time_ns, uint64_t within_ms)
{
    return time_ns > 0 && clock_now_ns() - time_ns < within_ms * NS_PER_MS;
}

/* With the lock held. */
static size_t count_soon_back(const struct evaluator_pool *pool)
{
    return is_recent(pool->lent_ns, SHORT_RUN_MS) ? pool->expected_back : 0;
}

static int make(struct evaluator_pool *pool, struct evaluator **out, struct problem *problem)
{
    struct evaluator_shape shape = pool->shape;
    shape.separation = pool->separation;
    return pool->driver->make(pool->state, &shape, out, problem);
}

static bool is_spoilt(struct evaluator_pool *pool, const struct evaluator *evaluator)
{
    return evaluator_has_ended(evaluator) || evaluator->shape.separation < pool->separation;
}

/* Tells the operator when making evaluators starts and stops failing, but not each time between. */
static int make_and_report(struct evaluator_pool *pool, struct evaluator **out, struct problem *problem)
{
    int r = make(pool, out, problem);
    bool changed = atomic_exchange(&pool->is_failing, r < 0) != (r < 0);
    if (r == 0)
        pool->has_worked = true;
    if (changed && r < 0)
        log_problem(problem);
    else if (changed)
        log_event("backend_recovered", "evaluators are available again");
    return r;
}

/* Gives whether the pool should make another. */
static bool take_stock(struct evaluator_pool *pool)
{
    struct evaluator_queue unwanted = {0};
    pthread_mutex_lock(&pool->lock);
    for (size_t left = pool->ready.count; left > 0; left--) {
        struct evaluator *evaluator = queue_pop(&pool->ready);
        bool is_spare = evaluator->is_renewable && pool->ready.count >= pool->size &&
                        !is_recent(pool->ran_low_ns, SPARE_LIFE_MS);
        queue_push(is_spare || is_spoilt(pool, evaluator) ? &unwanted : &pool->ready, evaluator);
    }
    size_t count = pool->ready.count + count_soon_back(pool);
    bool is_short = count < pool->size || (pool->needs_another && count < pool->most_ready);
    pthread_mutex_unlock(&pool->lock);
    for (struct evaluator *evaluator; (evaluator = queue_pop(&unwanted));)
        reaper_add(pool->reaper, evaluator);
    return is_short;
}

/* One that only proved that the backend works is kept for the next run, if there is no other. */
void pool_keep(struct evaluator_pool *pool, struct evaluator *evaluator)
{
    pthread_mutex_lock(&pool->lock);
    bool has_room = pool->ready.count < (evaluator->is_renewable ? pool->most_ready : pool->size) ||
                    pool->ready.count == 0;
    if (has_room)
        queue_push(&pool->ready, evaluator);
    if (evaluator->is_expected_back) {
        pool->expected_back--;
        pool->came_back_ns = clock_now_ns();
    } else {
        pool->needs_another = false;
    }
    evaluator->is_expected_back = false;
    pthread_cond_broadcast(&pool->has_ready);
    pthread_mutex_unlock(&pool->lock);
    if (!has_room)
        reaper_add(pool->reaper, evaluator);
}

static bool add_one(void *argument)
{
    struct evaluator_pool *pool = argument;
    struct evaluator *evaluator = NULL;
    struct problem problem;
    bool is_short = take_stock(pool);
    if (!pool->is_wanted || (!is_short && !pool->is_failing))
        return false;
    if (make_and_report(pool, &evaluator, &problem) < 0) {
        /* Runs can do without the other pools, so those are tried again only when one is asked for. */
        pool->is_wanted = pool->is_essential;
        return false;
    }
    pool_keep(pool, evaluator);
    return true;
}

int evaluator_pool_prime(struct evaluator_pool *pool, struct problem *problem)
{
    struct evaluator *evaluator = NULL;
    int r = make(pool, &evaluator, problem);
    pool->is_failing = r < 0;
    if (r == 0)
        pool_keep(pool, evaluator);
    return r;
}

int evaluator_pool_start(struct evaluator_pool *pool, struct problem *problem)
{
    if (pool->driver->can_renew && worker_start(&pool->renewer, pool_take_one_back, pool, problem) < 0)
        return PROBLEM;
    return worker_start(&pool->filler, add_one, pool, problem);
}

void evaluator_pool_stop(struct evaluator_pool *pool)
{
    worker_stop(&pool->renewer);
    worker_stop(&pool->filler);
    for (struct evaluator *evaluator;
         (evaluator = queue_pop(pool->ready.count > 0 ? &pool->ready : &pool->renewing));) {
        pool->driver->kill(evaluator);
        reaper_add(pool->reaper, evaluator);
    }
}

/* With the lock held. While containers keep coming back, the others need none left for them. */
static bool can_spare_one(const struct evaluator_pool *pool, size_t to_leave)
{
    return pool->ready.count > (is_recent(pool->came_back_ns, SHORT_RUN_MS) ? 0 : to_leave);
}

/* With the lock held. */
static void await_one(struct evaluator_pool *pool, size_t to_leave)
{
    uint64_t began_ns = clock_now_ns();
    while (!can_spare_one(pool, to_leave) && count_soon_back(pool) > 0 &&
           is_recent(began_ns, LONGEST_WAIT_MS)) {
        struct timespec until = clock_timespec(pool->lent_ns + SHORT_RUN_MS * NS_PER_MS);
        pthread_cond_clockwait(&pool->has_ready, &pool->lock, CLOCK_MONOTONIC, &until);
    }
    pool->needs_another |= can_spare_one(pool, to_leave) && !is_recent(began_ns, BEARABLE_WAIT_MS);
}

static struct evaluator *take_ready(struct evaluator_pool *pool, size_t to_leave, bool is_for_one_run)
{
    pthread_mutex_lock(&pool->lock);
    await_one(pool, to_leave);
    struct evaluator *evaluator = can_spare_one(pool, to_leave) ? queue_pop(&pool->ready) : NULL;
    if (evaluator && evaluator->is_renewable && is_for_one_run)
        pool_expect_back(pool, evaluator);
    if (pool->ready.count < pool->size || pool->ready.count == 0)
        pool->ran_low_ns = clock_now_ns();
    bool is_low = !evaluator || pool->ready.count * 2 < pool->size || pool->needs_another;
    pthread_mutex_unlock(&pool->lock);
    /* While plenty are left, the refill waits for the run's end rather than compete with it for a core. */
    if (is_low)
        worker_wake_now(&pool->filler);
    return evaluator;
}

int evaluator_pool_take(struct evaluator_pool *pool, size_t to_leave, bool is_for_one_run,
                        struct evaluator **out, struct problem *problem)
{
    to_leave = to_leave < pool->size / 2 ? to_leave : pool->size / 2;
    struct evaluator *evaluator;
    while ((evaluator = take_ready(pool, to_leave, is_for_one_run)) && is_spoilt(pool, evaluator))
        pool_give_up(pool, evaluator);
    if (!evaluator)
        return make_and_report(pool, out, problem);
    *out = evaluator;
    return 0;
}

bool evaluator_pool_ask_for(struct evaluator_pool *pool)
{
    if (!atomic_exchange(&pool->is_wanted, true))
        worker_wake_soon(&pool->filler);
    return pool->has_worked && !pool->is_failing;
}

size_t evaluator_pool_ready_count(struct evaluator_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    size_t count = pool->ready.count;
    pthread_mutex_unlock(&pool->lock);
    return count;
}
