/* Evaluators in the order in which they came. Not thread-safe. */
#pragma once

#include "gateway/backends/backend.h"

struct evaluator_queue {
    struct evaluator *first, *last;
    size_t count;
};

static inline void queue_push(struct evaluator_queue *queue, struct evaluator *evaluator)
{
    evaluator->next = NULL;
    *(queue->count++ ? &queue->last->next : &queue->first) = evaluator;
    queue->last = evaluator;
}

static inline struct evaluator *queue_pop(struct evaluator_queue *queue)
{
    struct evaluator *evaluator = queue->first;
    if (evaluator) {
        queue->first = evaluator->next;
        queue->count--;
    }
    return evaluator;
}
