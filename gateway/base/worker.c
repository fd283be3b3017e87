#include "gateway/base/worker.h"

#include "common/clock.h"
#include "gateway/base/thread.h"
#include "gateway/base/wait.h"

#include <poll.h>
#include <string.h>
#include <sys/timerfd.h>

enum {
    INTERVAL_MS = 1000,
    SOON_MS = 3
};

static void wake_in(struct worker *worker, long ns)
{
    if (worker->is_started)
        timerfd_settime(worker->timer_fd, 0, &(struct itimerspec){.it_value.tv_nsec = ns}, NULL);
}

void worker_wake_now(struct worker *worker)
{
    worker->is_due = true;
    wake_in(worker, 1);
}

void worker_wake_soon(struct worker *worker)
{
    /* Not again while it is due, or steady calls would put it off for ever. */
    if (!atomic_exchange(&worker->is_due, true))
        wake_in(worker, SOON_MS * NS_PER_MS);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    while (!worker->is_stopping) {
        uint64_t expirations;
        if (worker->chore(worker->context))
            continue;
        if (wait_for(worker->timer_fd, POLLIN, -1, clock_deadline_ns(INTERVAL_MS)) > 0 &&
            read(worker->timer_fd, &expirations, sizeof expirations) > 0)
            worker->is_due = false;
    }
    return NULL;
}

int worker_start(struct worker *worker, bool (*chore)(void *context), void *context, struct problem *problem)
{
    int timer_fd = checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    *worker = (struct worker){
        .chore = chore, .context = context, .timer_fd = timer_fd, .is_started = timer_fd >= 0};
    int error = timer_fd < 0 ? -timer_fd : -thread_start(&worker->thread, work, worker);
    if (error == 0)
        return 0;
    worker->is_started = false;
    close_fd(&worker->timer_fd);
    return problem_set(problem, PROBLEM_INTERNAL, "Can't start a thread: %s.", strerror(error));
}

void worker_stop(struct worker *worker)
{
    if (!worker->is_started)
        return;
    worker->is_stopping = true;
    worker_wake_now(worker);
    pthread_join(worker->thread, NULL);
    worker->is_started = false;
    close_fd(&worker->timer_fd);
}
