#include "gateway/backends/driver.h"

#include "common/clock.h"
#include "common/evaluator_protocol.h"
#include "gateway/base/log.h"
#include "gateway/base/wait.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

enum {
    READY_TIMEOUT_MS = 90000,
    CHECK_INTERVAL_MS = 1000,
    /* Past this, whoever discards an evaluator also clears it up, so that the backlog can't grow for ever. */
    MOST_DISCARDED = 32
};

struct evaluator_queue {
    struct evaluator *first, *last;
    size_t count;
};

struct worker {
    pthread_t thread;
    pthread_cond_t wake;
    bool started;
};

struct backend {
    const struct backend_driver *driver;
    void *state;
    struct evaluator_shape pool_shape;
    size_t pool_size;
    uint64_t concurrency;
    struct worker filler, clearer;

    pthread_mutex_t lock; /* of all below */
    struct evaluator_queue ready, discarded;
    bool failing, stopping;
};

static void push(struct evaluator_queue *queue, struct evaluator *evaluator)
{
    evaluator->next = NULL;
    *(queue->count++ ? &queue->last->next : &queue->first) = evaluator;
    queue->last = evaluator;
}

static struct evaluator *pop(struct evaluator_queue *queue)
{
    struct evaluator *evaluator = queue->first;
    if (evaluator) {
        queue->first = evaluator->next;
        queue->count--;
    }
    return evaluator;
}

static struct evaluator_shape shape_of(const struct limits *limits, const struct limits *ceilings)
{
    return (struct evaluator_shape){limits->cpus, limits->processes, limits->scratch_mb, ceilings->memory_mb,
                                    limits->input_mb + limits->request_mb};
}

static bool serves_for(const struct evaluator_shape *made, const struct evaluator_shape *wanted)
{
    return made->cpus == wanted->cpus && made->processes == wanted->processes &&
           made->scratch_mb == wanted->scratch_mb && made->most_memory_mb >= wanted->most_memory_mb &&
           made->bundle_mb >= wanted->bundle_mb;
}

static void destroy(struct evaluator *evaluator)
{
    evaluator->driver->kill(evaluator);
    close_fd(&evaluator->stream_fd);
    frame_reader_free(&evaluator->stream);
    evaluator->driver->destroy(evaluator);
}

static int await_ready(struct backend *backend, struct evaluator *evaluator, struct problem *problem)
{
    uint64_t deadline_ns = clock_deadline_ns(READY_TIMEOUT_MS);
    struct frame frame = {0};
    int r;
    while ((r = frame_reader_next(&evaluator->stream, &frame)) == 0) {
        r = wait_for(evaluator->stream_fd, POLLIN, -1, deadline_ns);
        if (r >= 0)
            r = frame_reader_fill(&evaluator->stream, evaluator->stream_fd);
        if (r <= 0)
            return problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE, "A new evaluator didn't come up: %s.",
                               r == 0 ? "it ended" : strerror(-r));
    }
    if (r > 0 && frame.type == EVALUATOR_READY)
        return backend->driver->greet ? backend->driver->greet(backend->state, evaluator, &frame, problem)
                                      : 0;
    return problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE, "A new evaluator failed: %.*s.",
                       frame.type == EVALUATOR_FAILED ? (int)frame.len : 0, frame.data ? frame.data : "");
}

static int make(struct backend *backend, const struct evaluator_shape *shape, struct evaluator **out,
                struct problem *problem)
{
    struct evaluator *evaluator = NULL;
    int r = backend->driver->make(backend->state, shape, &evaluator, problem);
    if (r < 0)
        return r;
    evaluator->driver = backend->driver;
    evaluator->shape = *shape;
    evaluator->stream = frame_reader_new();
    r = await_ready(backend, evaluator, problem);
    if (r < 0)
        destroy(evaluator);
    else
        *out = evaluator;
    return r;
}

/* Tells the operator when making evaluators starts and stops failing, but not each time between. */
static int make_and_report(struct backend *backend, const struct evaluator_shape *shape,
                           struct evaluator **out, struct problem *problem)
{
    int r = make(backend, shape, out, problem);
    pthread_mutex_lock(&backend->lock);
    bool changed = backend->failing != (r < 0);
    backend->failing = r < 0;
    pthread_mutex_unlock(&backend->lock);
    if (changed && r < 0)
        log_problem(problem);
    else if (changed)
        log_line("evaluators are available again");
    return r;
}

/* With the lock held. An evaluator that waits has nothing to say, so a stream that can be read is a dead
 * one's. */
static void drop_dead(struct backend *backend)
{
    for (size_t left = backend->ready.count; left > 0; left--) {
        struct evaluator *evaluator = pop(&backend->ready);
        bool dead = evaluator_has_ended(evaluator);
        push(dead ? &backend->discarded : &backend->ready, evaluator);
        if (dead)
            pthread_cond_signal(&backend->clearer.wake);
    }
}

/* With the lock held, which it lets go meanwhile. Gives false if there is nothing to do for now. */
static bool add_one(struct backend *backend)
{
    drop_dead(backend);
    if (backend->ready.count >= backend->pool_size && !backend->failing)
        return false;
    pthread_mutex_unlock(&backend->lock);
    struct evaluator *evaluator = NULL;
    struct problem problem;
    int r = make_and_report(backend, &backend->pool_shape, &evaluator, &problem);
    pthread_mutex_lock(&backend->lock);
    /* One that only proved that the backend works again is kept for the next run, if there is no other. */
    bool is_wanted = backend->ready.count < backend->pool_size || backend->ready.count == 0;
    if (r == 0)
        push(is_wanted ? &backend->ready : &backend->discarded, evaluator);
    if (r == 0 && !is_wanted)
        pthread_cond_signal(&backend->clearer.wake);
    return r == 0;
}

static void *fill_pool(void *argument)
{
    struct backend *backend = argument;
    pthread_mutex_lock(&backend->lock);
    while (!backend->stopping) {
        if (add_one(backend) || backend->stopping)
            continue;
        struct timespec next_check = clock_timespec(clock_deadline_ns(CHECK_INTERVAL_MS));
        pthread_cond_clockwait(&backend->filler.wake, &backend->lock, CLOCK_MONOTONIC, &next_check);
    }
    pthread_mutex_unlock(&backend->lock);
    return NULL;
}

static void *clear_discarded(void *argument)
{
    struct backend *backend = argument;
    pthread_mutex_lock(&backend->lock);
    while (!backend->stopping) {
        struct evaluator *evaluator = pop(&backend->discarded);
        if (!evaluator) {
            pthread_cond_wait(&backend->clearer.wake, &backend->lock);
            continue;
        }
        pthread_mutex_unlock(&backend->lock);
        destroy(evaluator);
        pthread_mutex_lock(&backend->lock);
    }
    pthread_mutex_unlock(&backend->lock);
    return NULL;
}

static int start_worker(struct backend *backend, struct worker *worker, void *(*work)(void *),
                        struct problem *problem)
{
    /* The thread inherits this mask, and so leaves signals to the main one. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&worker->thread, NULL, work, backend);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    worker->started = error == 0;
    return error ? problem_set(problem, PROBLEM_INTERNAL, "Can't start a thread: %s.", strerror(error)) : 0;
}

/* Ends with NULL. A setting that only one backend has rules the other out. */
static void list_candidates(const struct evaluator_policy *policy, const struct backend_driver *drivers[3])
{
    size_t count = 0;
    if (policy->backend != BACKEND_DOCKER && !policy->needs_docker)
        drivers[count++] = &native_driver;
    if (policy->backend != BACKEND_NATIVE && !policy->needs_native)
        drivers[count++] = &docker_driver;
    drivers[count] = NULL;
}

int backend_check(const struct policy *policy, const char *state_folder, struct problem *problem)
{
    const struct backend_driver *drivers[3];
    list_candidates(&policy->evaluator, drivers);
    /* With no interpreter on the host, `auto` goes on to the containers' own. */
    bool skips_native = drivers[0] && drivers[1] && access(policy->evaluator.python, X_OK) < 0;
    const struct backend_driver *driver = drivers[skips_native];
    return driver && driver->check ? driver->check(policy, state_folder, problem) : 0;
}

static int start_pool(struct backend *backend, bool may_start_failing, struct problem *problem)
{
    struct evaluator *first = NULL;
    int r = make(backend, &backend->pool_shape, &first, problem);
    if (r < 0 && !may_start_failing)
        return r;
    backend->failing = r < 0;
    if (r < 0)
        log_problem(problem);
    else
        push(&backend->ready, first);
    r = start_worker(backend, &backend->clearer, clear_discarded, problem);
    return r < 0 ? r : start_worker(backend, &backend->filler, fill_pool, problem);
}

static int start_with(const struct backend_driver *driver, bool is_only_choice, const struct policy *policy,
                      const char *state_folder, enum backend_use use, struct backend **out,
                      struct problem *problem)
{
    struct backend *backend = malloc(sizeof *backend);
    if (!backend)
        return problem_no_memory(problem);
    *backend = (struct backend){.driver = driver,
                                .pool_shape = shape_of(&policy->limits, &policy->max_limits),
                                .pool_size = use == BACKEND_FOR_ONE_RUN ? 0 : policy->evaluator.pool,
                                .concurrency = policy->limits.concurrency,
                                .filler.wake = PTHREAD_COND_INITIALIZER,
                                .clearer.wake = PTHREAD_COND_INITIALIZER,
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    int r = driver->start(policy, state_folder, use, &backend->state, problem);
    if (r == 0)
        r = start_pool(backend, is_only_choice && driver->may_come_up_later && use == BACKEND_FOR_MANY_RUNS,
                       problem);
    if (r < 0)
        backend_stop(backend);
    else
        *out = backend;
    return r;
}

int backend_start(const struct policy *policy, const char *state_folder, enum backend_use use,
                  struct backend **out, struct problem *problem)
{
    const struct backend_driver *drivers[3];
    list_candidates(&policy->evaluator, drivers);
    if (!drivers[0])
        return problem_set(problem, PROBLEM_INVALID_POLICY, "No backend has all of the policy's settings.");
    int r = start_with(drivers[0], !drivers[1], policy, state_folder, use, out, problem);
    if (r == 0 || !drivers[1])
        return r;

    struct problem second;
    r = start_with(drivers[1], false, policy, state_folder, use, out, &second);
    if (r == 0)
        log_line("using the %s backend, since the %s one doesn't work here: %s", drivers[1]->name,
                 drivers[0]->name, problem->detail);
    else
        log_line("the %s backend was tried too: %s", drivers[1]->name, second.detail);
    return r;
}

void backend_stop(struct backend *backend)
{
    if (!backend)
        return;
    struct worker *workers[] = {&backend->filler, &backend->clearer};
    pthread_mutex_lock(&backend->lock);
    backend->stopping = true;
    pthread_mutex_unlock(&backend->lock);
    for (size_t i = 0; i < ARRAY_LEN(workers); i++) {
        pthread_cond_signal(&workers[i]->wake);
        if (workers[i]->started)
            pthread_join(workers[i]->thread, NULL);
    }

    for (struct evaluator *evaluator; (evaluator = pop(&backend->ready));) {
        backend->driver->kill(evaluator);
        push(&backend->discarded, evaluator);
    }
    for (struct evaluator *evaluator; (evaluator = pop(&backend->discarded));)
        destroy(evaluator);
    if (backend->state)
        backend->driver->stop(backend->state);
    free(backend);
}

int backend_take(struct backend *backend, const struct key *key, struct evaluator **out,
                 struct problem *problem)
{
    struct evaluator_shape shape = shape_of(&key->limits, &key->max_limits);
    struct evaluator *evaluator = NULL;
    bool is_usual = serves_for(&backend->pool_shape, &shape);
    if (is_usual) {
        pthread_mutex_lock(&backend->lock);
        drop_dead(backend);
        evaluator = pop(&backend->ready);
        /* While plenty are left, the refill waits for the run's end rather than compete with it for a core.
         */
        if (backend->ready.count * 2 < backend->pool_size)
            pthread_cond_signal(&backend->filler.wake);
        pthread_mutex_unlock(&backend->lock);
    }
    /* That one key's limits can't be had says nothing about the backend. */
    if (!evaluator)
        return (is_usual ? make_and_report : make)(backend, &shape, out, problem);
    *out = evaluator;
    return 0;
}

void backend_discard(struct backend *backend, struct evaluator *evaluator)
{
    backend->driver->kill(evaluator);
    pthread_mutex_lock(&backend->lock);
    bool queued = backend->discarded.count < MOST_DISCARDED;
    if (queued)
        push(&backend->discarded, evaluator);
    pthread_mutex_unlock(&backend->lock);
    pthread_cond_signal(&backend->clearer.wake);
    pthread_cond_signal(&backend->filler.wake);
    if (!queued)
        destroy(evaluator);
}

bool backend_is_ready(struct backend *backend)
{
    pthread_mutex_lock(&backend->lock);
    bool ready = !backend->failing;
    pthread_mutex_unlock(&backend->lock);
    return ready;
}

void backend_describe(struct backend *backend, struct json_writer *writer)
{
    json_put_text(writer, "backend", backend->driver->name);
    backend->driver->describe(backend->state, writer);
}

uint64_t backend_most_kept(struct backend *backend)
{
    if (!backend->driver->capacity)
        return UINT64_MAX;
    /* Twice, since a finished run's evaluator takes a while to go. */
    uint64_t capacity = backend->driver->capacity(backend->state),
             others = backend->pool_size + 2 * backend->concurrency;
    return capacity > others ? capacity - others : 1;
}

bool evaluator_has_ended(const struct evaluator *evaluator)
{
    return poll(&(struct pollfd){.fd = evaluator->stream_fd, .events = POLLIN}, 1, 0) != 0;
}

int evaluator_limit_memory(struct evaluator *evaluator, const struct memory_allowance *allowance,
                           struct problem *problem)
{
    return evaluator->driver->limit_memory(evaluator, allowance, problem);
}

int evaluator_ran_out_of_memory(struct evaluator *evaluator)
{
    return evaluator->driver->ran_out_of_memory ? evaluator->driver->ran_out_of_memory(evaluator) : 0;
}

int evaluator_died_for_memory(struct evaluator *evaluator, struct problem *problem)
{
    return evaluator->driver->died_for_memory ? evaluator->driver->died_for_memory(evaluator, problem) : 0;
}
