#include "gateway/e2b/queue.h"

#include "common/clock.h"
#include "gateway/e2b/wire.h"

#include <poll.h>
#include <string.h>

enum {
    /* Each holds a connection, and the server keeps 768 beyond those of runs. */
    MOST_WAITING = 256,
    CANCEL_CHECK_MS = 100
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_moved;
    struct e2b_place *newest;
    unsigned waiting;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .has_moved = PTHREAD_COND_INITIALIZER};

static bool is_behind_another(const struct e2b_place *place)
{
    for (const struct e2b_place *older = place->next; older; older = older->next)
        if (strcmp(older->sandbox_id, place->sandbox_id) == 0 &&
            strcmp(older->credential, place->credential) == 0)
            return true;
    return false;
}

static void await_movement(void)
{
    struct timespec until = clock_timespec(clock_deadline_ns(CANCEL_CHECK_MS));
    queue.waiting++;
    pthread_cond_clockwait(&queue.has_moved, &queue.lock, CLOCK_MONOTONIC, &until);
    queue.waiting--;
}

int e2b_queue_wait(struct e2b_place *place, struct http_exchange *exchange)
{
    const struct key *key = exchange->caller;
    struct pollfd cancel = {.fd = exchange->cancel_fd, .events = POLLIN};
    bool is_cancelled = false;
    pthread_mutex_lock(&queue.lock);
    *place = (struct e2b_place){queue.newest, key->credential, e2b_sandbox_id(exchange)};
    queue.newest = place;
    while (!is_cancelled && queue.waiting < MOST_WAITING && is_behind_another(place)) {
        await_movement();
        is_cancelled = poll(&cancel, 1, 0) > 0;
    }
    pthread_mutex_unlock(&queue.lock);
    return is_cancelled ? run_cancelled(&exchange->problem) : 0;
}

void e2b_queue_leave(struct e2b_place *place)
{
    if (!place->sandbox_id)
        return;
    pthread_mutex_lock(&queue.lock);
    struct e2b_place **link = &queue.newest;
    while (*link != place)
        link = &(*link)->next;
    *link = place->next;
    pthread_cond_broadcast(&queue.has_moved);
    pthread_mutex_unlock(&queue.lock);
}
