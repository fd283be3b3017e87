#include "gateway/backends/clearer.h"

#include "gateway/backends/driver.h"

enum {
    /* Past this, whoever discards an evaluator also clears it up, so that the backlog can't grow for ever. */
    MOST_DISCARDED = 32
};

static bool clear_one(void *argument)
{
    struct clearer *clearer = argument;
    pthread_mutex_lock(&clearer->lock);
    struct evaluator *evaluator = queue_pop(&clearer->discarded);
    clearer->is_busy = evaluator != NULL;
    pthread_mutex_unlock(&clearer->lock);
    if (!evaluator)
        return false;
    evaluator_destroy(evaluator);
    return true;
}

int clearer_start(struct clearer *clearer, struct problem *problem)
{
    *clearer = (struct clearer){.lock = PTHREAD_MUTEX_INITIALIZER};
    return worker_start(&clearer->worker, clear_one, clearer, problem);
}

void clearer_stop(struct clearer *clearer)
{
    worker_stop(&clearer->worker);
    for (struct evaluator *evaluator; (evaluator = queue_pop(&clearer->discarded));)
        evaluator_destroy(evaluator);
}

void clearer_add(struct clearer *clearer, struct evaluator *evaluator)
{
    pthread_mutex_lock(&clearer->lock);
    size_t ahead = clearer->discarded.count;
    /* One that has to wait its turn must not live on meanwhile. */
    if (ahead > 0 || clearer->is_busy)
        evaluator->driver->kill(evaluator);
    if (ahead < MOST_DISCARDED)
        queue_push(&clearer->discarded, evaluator);
    pthread_mutex_unlock(&clearer->lock);
    if (ahead < MOST_DISCARDED)
        worker_wake_soon(&clearer->worker);
    else
        evaluator_destroy(evaluator);
}
