/* Takes a nesting container back after its run, and has it fork the next evaluator. */
#include "gateway/backends/pool_parts.h"

#include "common/clock.h"

enum {
    /* A run can make its own teardown slow, which must not hold up the containers behind it. */
    RENEWAL_TURN_MS = 3
};

void pool_expect_back(struct evaluator_pool *pool, struct evaluator *evaluator)
{
    pool->expected_back += !evaluator->is_expected_back;
    pool->lent_ns = clock_now_ns();
    evaluator->is_expected_back = true;
}

void evaluator_pool_write_off(struct evaluator_pool *pool, const struct evaluator *evaluator)
{
    if (!evaluator->is_expected_back)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->expected_back--;
    pthread_cond_broadcast(&pool->has_ready);
    pthread_mutex_unlock(&pool->lock);
}

void pool_give_up(struct evaluator_pool *pool, struct evaluator *evaluator)
{
    evaluator_pool_write_off(pool, evaluator);
    if (!evaluator->has_finished)
        pool->driver->kill(evaluator);
    reaper_add(pool->reaper, evaluator);
    worker_wake_soon(&pool->filler);
}

bool pool_take_one_back(void *argument)
{
    struct evaluator_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    struct evaluator *evaluator = queue_pop(&pool->renewing);
    pthread_mutex_unlock(&pool->lock);
    if (!evaluator)
        return false;
    int r = evaluator_await_renewal(evaluator, clock_deadline_ns(RENEWAL_TURN_MS));
    if (r == -EAGAIN) {
        pthread_mutex_lock(&pool->lock);
        queue_push(&pool->renewing, evaluator);
        pthread_mutex_unlock(&pool->lock);
    } else if (r < 0) {
        pool_give_up(pool, evaluator);
    } else {
        pool_keep(pool, evaluator);
    }
    return true;
}

void evaluator_pool_discard(struct evaluator_pool *pool, struct evaluator *evaluator)
{
    if (!evaluator->is_renewable || !evaluator->has_finished || evaluator_begin_renewal(evaluator) < 0) {
        pool_give_up(pool, evaluator);
        return;
    }
    pthread_mutex_lock(&pool->lock);
    pool_expect_back(pool, evaluator);
    queue_push(&pool->renewing, evaluator);
    pthread_mutex_unlock(&pool->lock);
    worker_wake_now(&pool->renewer);
}
