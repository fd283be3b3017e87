#include "gateway/backends/backend.h"

#include "gateway/backends/pool.h"

#include "gateway/base/log.h"

enum {
    /* For keys with limits of their own. Each keeps a few nesting containers for a while, and makes none
     * ahead. */
    MOST_SIDE_POOLS = 4,
    SIDE_POOL_READY = 2
};

struct backend {
    const struct backend_driver *driver;
    void *state;
    uint64_t concurrency;
    struct reaper reaper;
    struct evaluator_pool pools[TEMPLATE_KINDS];
    size_t pool_count; /* 1 where the usual template is the only one */
    pthread_mutex_t adding;
    struct evaluator_pool side_pools[MOST_SIDE_POOLS];
    atomic_size_t side_pool_count;
};

static struct evaluator_shape shape_of(const struct limits *limits, const struct limits *ceilings,
                                       enum separation separation)
{
    return (struct evaluator_shape){limits->cpus,
                                    limits->processes,
                                    limits->scratch_mb,
                                    ceilings->memory_mb,
                                    limits->input_mb + limits->request_mb,
                                    TEMPLATE_USUAL,
                                    separation,
                                    false};
}

static bool serves_for(const struct evaluator_shape *made, const struct evaluator_shape *wanted)
{
    return made->cpus == wanted->cpus && made->processes == wanted->processes &&
           made->scratch_mb == wanted->scratch_mb && made->most_memory_mb >= wanted->most_memory_mb &&
           made->bundle_mb >= wanted->bundle_mb;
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

/* It is never lowered again, since sessions may still hold what was confidential. */
static int raise_separation(struct backend *backend, enum separation separation, struct problem *problem)
{
    struct evaluator_shape shape = backend->pools[TEMPLATE_USUAL].shape;
    struct evaluator *proof = NULL;
    shape.separation = separation;
    if (backend->driver->make(backend->state, &shape, &proof, problem) < 0)
        return PROBLEM;
    reaper_add(&backend->reaper, proof);
    for (size_t i = 0; i < backend->pool_count; i++) {
        backend->pools[i].separation = separation;
        backend->pools[i].has_worked = false;
        worker_wake_now(&backend->pools[i].filler);
    }
    return 0;
}

int backend_prepare_for(struct backend *backend, const struct policy *policy, struct problem *problem)
{
    const struct backend_driver *driver = backend->driver;
    if (driver->check_successor && driver->check_successor(backend->state, policy, problem) < 0)
        return PROBLEM;
    return policy->evaluator.separation > backend_separation(backend)
               ? raise_separation(backend, policy->evaluator.separation, problem)
               : 0;
}

enum separation backend_separation(struct backend *backend)
{
    return backend->pools[TEMPLATE_USUAL].separation;
}

static struct evaluator_pool empty_pool(struct backend *backend, const struct evaluator_shape *shape)
{
    return (struct evaluator_pool){.driver = backend->driver,
                                   .state = backend->state,
                                   .reaper = &backend->reaper,
                                   .shape = *shape,
                                   .separation = shape->separation,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .has_ready = PTHREAD_COND_INITIALIZER};
}

static int start_pools(struct backend *backend, const struct policy *policy, enum backend_use use,
                       bool may_start_failing, struct problem *problem)
{
    size_t size = use == BACKEND_FOR_MANY_RUNS ? policy->evaluator.pool : 0;
    bool has_choice = backend->driver->choose_template && size > 0 && policy->evaluator.preload.count > 0;
    backend->pool_count = has_choice ? TEMPLATE_KINDS : 1;
    struct evaluator_shape shape =
        shape_of(&policy->limits, &policy->max_limits, policy->evaluator.separation);
    shape.is_pooled = use != BACKEND_FOR_ONE_RUN && policy->evaluator.pool > 0;
    for (enum template_kind kind = TEMPLATE_USUAL; kind < backend->pool_count; kind++) {
        struct evaluator_pool *pool = &backend->pools[kind];
        shape.template = kind;
        *pool = empty_pool(backend, &shape);
        pool->size = size;
        pool->most_ready = size + policy->limits.concurrency;
        pool->is_wanted = pool->is_essential = kind == TEMPLATE_USUAL;
    }
    if (evaluator_pool_prime(&backend->pools[TEMPLATE_USUAL], problem) < 0) {
        if (!may_start_failing)
            return PROBLEM;
        log_problem(problem);
    }
    int r = reaper_start(&backend->reaper, problem);
    for (size_t i = 0; r == 0 && i < backend->pool_count; i++)
        r = evaluator_pool_start(&backend->pools[i], problem);
    return r;
}

static int start_with(const struct backend_driver *driver, bool is_only_choice, const struct policy *policy,
                      const char *state_folder, enum backend_use use, struct backend **out,
                      struct problem *problem)
{
    struct backend *backend = malloc(sizeof *backend);
    if (!backend)
        return problem_no_memory(problem);
    *backend = (struct backend){
        .driver = driver, .concurrency = policy->limits.concurrency, .adding = PTHREAD_MUTEX_INITIALIZER};
    int r = driver->start(policy, state_folder, use, &backend->state, problem);
    if (r == 0)
        r = start_pools(backend, policy, use,
                        is_only_choice && driver->may_come_up_later && use == BACKEND_FOR_MANY_RUNS, problem);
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
    for (size_t i = 0; i < backend->pool_count; i++)
        evaluator_pool_stop(&backend->pools[i]);
    for (size_t i = 0; i < backend->side_pool_count; i++)
        evaluator_pool_stop(&backend->side_pools[i]);
    reaper_stop(&backend->reaper);
    if (backend->state)
        backend->driver->stop(backend->state);
    free(backend);
}

static struct evaluator_pool *find_side_pool(struct backend *backend, const struct evaluator_shape *shape)
{
    for (size_t i = 0; i < backend->side_pool_count; i++) {
        const struct evaluator_shape *own = &backend->side_pools[i].shape;
        if (serves_for(own, shape) && serves_for(shape, own) && own->separation == shape->separation)
            return &backend->side_pools[i];
    }
    return NULL;
}

/* With `adding` held. */
static struct evaluator_pool *add_side_pool(struct backend *backend, struct evaluator_shape shape)
{
    if (backend->side_pool_count == MOST_SIDE_POOLS)
        return NULL;
    struct evaluator_pool *pool = &backend->side_pools[backend->side_pool_count];
    struct problem problem;
    shape.is_pooled = true;
    *pool = empty_pool(backend, &shape);
    pool->most_ready = SIDE_POOL_READY;
    if (evaluator_pool_start(pool, &problem) < 0) {
        evaluator_pool_stop(pool);
        return NULL;
    }
    backend->side_pool_count++;
    return pool;
}

/* NULL if no evaluator would come back to it, or there is no room for another. */
static struct evaluator_pool *side_pool_for(struct backend *backend, struct evaluator_shape shape)
{
    if (!backend->driver->can_renew || backend->pools[TEMPLATE_USUAL].size == 0)
        return NULL;
    pthread_mutex_lock(&backend->adding);
    struct evaluator_pool *pool = find_side_pool(backend, &shape);
    if (!pool)
        pool = add_side_pool(backend, shape);
    pthread_mutex_unlock(&backend->adding);
    return pool;
}

int backend_take(struct backend *backend, const struct key *key, const struct job_outline *job,
                 struct share_standing standing, struct evaluator **out, struct problem *problem)
{
    struct evaluator_pool *usual = &backend->pools[TEMPLATE_USUAL];
    struct evaluator_shape shape = shape_of(&key->limits, &key->max_limits, backend_separation(backend));
    /* That one key's limits can't be had says nothing about the backend. */
    if (!serves_for(&usual->shape, &shape)) {
        struct evaluator_pool *side = side_pool_for(backend, shape);
        return side ? evaluator_pool_take(side, 0, job != NULL, out, problem)
                    : backend->driver->make(backend->state, &shape, out, problem);
    }

    size_t to_leave = (size_t)(standing.of_key > 1) + (standing.of_member > 1);
    bool has_choice = job && backend->pool_count > 1;
    struct evaluator_pool *best =
        has_choice ? &backend->pools[backend->driver->choose_template(backend->state, job)] : usual;
    if (best != usual && evaluator_pool_ask_for(best) &&
        evaluator_pool_take(best, to_leave, true, out, problem) == 0)
        return 0;
    return evaluator_pool_take(usual, to_leave, job != NULL, out, problem);
}

static struct evaluator_pool *pool_of(struct backend *backend, const struct evaluator *evaluator)
{
    struct evaluator_pool *side = find_side_pool(backend, &evaluator->shape);
    return side ? side : &backend->pools[evaluator->shape.template];
}

void backend_discard(struct backend *backend, struct evaluator *evaluator)
{
    evaluator_pool_discard(pool_of(backend, evaluator), evaluator);
}

void backend_destroy(struct backend *backend, struct evaluator *evaluator)
{
    evaluator_pool_write_off(pool_of(backend, evaluator), evaluator);
    evaluator_destroy(evaluator);
}

bool backend_is_ready(struct backend *backend)
{
    return !backend->pools[TEMPLATE_USUAL].is_failing;
}

size_t backend_ready_count(struct backend *backend, enum template_kind kind)
{
    return kind < backend->pool_count ? evaluator_pool_ready_count(&backend->pools[kind]) : 0;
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
             others = backend->pools[TEMPLATE_USUAL].size + 2 * backend->concurrency +
                      SIDE_POOL_READY * backend->side_pool_count;
    return capacity > others ? capacity - others : 1;
}
