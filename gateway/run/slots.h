/* So many runs at once, and so many more waiting their turn, first come first served. */
#pragma once

#include "common/scope.h"

#include <pthread.h>
#include <stdint.h>
#include <sys/queue.h>

struct slots {
    pthread_mutex_t lock;
    uint64_t free, queue_room;
    TAILQ_HEAD(, slot_waiter) waiting;
};

void slots_init(struct slots *slots, uint64_t concurrency, uint64_t queue);

/* Waits for a slot. -EBUSY if the queue is full, -ECANCELED once `cancel_fd` is readable. */
MUST_CHECK int slots_take(struct slots *slots, int cancel_fd);
void slots_give_back(struct slots *slots);
