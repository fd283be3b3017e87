#include "gateway/run/slots.h"

#include "gateway/base/wait.h"

#include <poll.h>
#include <sys/eventfd.h>

struct slot_waiter {
    TAILQ_ENTRY(slot_waiter) place;
    int wake_fd;
    bool has_slot;
};

void slots_init(struct slots *slots, uint64_t concurrency, uint64_t queue)
{
    *slots = (struct slots){.lock = PTHREAD_MUTEX_INITIALIZER, .free = concurrency, .queue_room = queue};
    TAILQ_INIT(&slots->waiting);
}

static void leave_queue(struct slots *slots, struct slot_waiter *waiter)
{
    TAILQ_REMOVE(&slots->waiting, waiter, place);
    slots->queue_room++;
}

/* With the lock held, which it lets go meanwhile. */
static int wait_in_queue(struct slots *slots, int cancel_fd)
{
    AUTO_CLOSE int wake_fd = checked(eventfd(0, EFD_CLOEXEC));
    if (wake_fd < 0)
        return wake_fd;
    struct slot_waiter waiter = {.wake_fd = wake_fd};
    TAILQ_INSERT_TAIL(&slots->waiting, &waiter, place);
    slots->queue_room--;

    pthread_mutex_unlock(&slots->lock);
    int r = wait_for(wake_fd, POLLIN, cancel_fd, UINT64_MAX);
    pthread_mutex_lock(&slots->lock);
    if (waiter.has_slot)
        return 0;
    leave_queue(slots, &waiter);
    return r < 0 ? r : -EIO;
}

int slots_take(struct slots *slots, int cancel_fd)
{
    int r = 0;
    pthread_mutex_lock(&slots->lock);
    if (slots->free > 0)
        slots->free--;
    else
        r = slots->queue_room > 0 ? wait_in_queue(slots, cancel_fd) : -EBUSY;
    pthread_mutex_unlock(&slots->lock);

    /* A caller who has already left must not cause a fetch. */
    if (r < 0 || !wait_is_cancelled(cancel_fd))
        return r;
    slots_give_back(slots);
    return -ECANCELED;
}

void slots_give_back(struct slots *slots)
{
    pthread_mutex_lock(&slots->lock);
    struct slot_waiter *next = TAILQ_FIRST(&slots->waiting);
    if (next) {
        leave_queue(slots, next);
        next->has_slot = true;
        eventfd_write(next->wake_fd, 1);
    } else {
        slots->free++;
    }
    pthread_mutex_unlock(&slots->lock);
}
