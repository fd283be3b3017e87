#include "gateway/api/port.h"

#include "gateway/api/forward.h"

#include <stdio.h>

enum {
    STORED_FILES_MB = 512,
    WAITING_BODIES_MB = 256,
    /* For idle clients, downloads and probes. */
    SPARE_CONNECTIONS = 768,
    KEYLESS_BURST = 100,
    TICKS_BETWEEN_KEYLESS_SUMS = 10
};

/* One policy's time in force. */
struct generation {
    struct api api; /* first, so that a handler's context is both */
    atomic_size_t requests;
    struct generation *older;
    /* The first generation only borrows its pipeline and its policy, and has neither of these. */
    struct pipeline successor;
    struct policy *policy;
};

static struct http_server_limits server_limits(const struct policy *policy)
{
    uint64_t request_mb = 0;
    for (size_t i = 0; i < policy->key_count; i++)
        if (policy->keys[i].limits.request_mb > request_mb)
            request_mb = policy->keys[i].limits.request_mb;
    return (struct http_server_limits){
        .connections = (unsigned)(policy->limits.concurrency + policy->limits.queue + SPARE_CONNECTIONS),
        .held_body_bytes = (policy->limits.concurrency * request_mb + WAITING_BODIES_MB) * MEGABYTE};
}

static void put_in_force(struct port *port, struct generation *generation, struct pipeline *pipeline)
{
    generation->api = (struct api){port, pipeline, port->files, &port->large_parse_lock};
    pipeline_put_in_force(pipeline);
    pthread_mutex_lock(&port->lock);
    generation->older = port->newest;
    port->newest = generation;
    pthread_mutex_unlock(&port->lock);
}

static void *hold(void *owner)
{
    struct port *port = owner;
    pthread_mutex_lock(&port->lock);
    struct generation *generation = port->newest;
    generation->requests++;
    pthread_mutex_unlock(&port->lock);
    return generation;
}

static void release(void *generation)
{
    ((struct generation *)generation)->requests--;
}

static struct generation *take_idle(struct port *port)
{
    struct generation **link = &port->newest;
    while (*link && ((*link)->requests > 0 || (*link == port->newest && port->server)))
        link = &(*link)->older;
    struct generation *idle = *link;
    if (idle)
        *link = idle->older;
    return idle;
}

/* Frees those that no request holds; the newest too once there is no server. */
static void retire_idle(struct port *port)
{
    for (;;) {
        pthread_mutex_lock(&port->lock);
        struct generation *idle = take_idle(port);
        pthread_mutex_unlock(&port->lock);
        if (!idle)
            return;
        pipeline_retire(idle->api.pipeline);
        policy_free(idle->policy);
        free(idle);
    }
}

static int name_self(struct port *port, struct problem *problem)
{
    if (!port->setup.advertised)
        return 0;
    if (crypto_random_hex(port->self.id, sizeof port->self.id) < 0)
        return problem_set(problem, PROBLEM_INTERNAL, "There are no random numbers.");
    snprintf(port->self.url, sizeof port->self.url, "%s://%s", port->setup.has_tls ? "https" : "http",
             port->setup.advertised);
    return forward_announce(port->session_store, &port->self, true, problem);
}

int port_change_policy(struct port *port, struct policy *policy, struct problem *problem)
{
    struct generation *generation = calloc(1, sizeof *generation);
    if (!generation)
        return problem_no_memory(problem);
    if (pipeline_succeed(port->newest->api.pipeline, policy, &generation->successor, problem) < 0) {
        free(generation);
        return PROBLEM;
    }
    generation->policy = policy;
    http_server_set_held_bytes(port->server, server_limits(policy).held_body_bytes);
    put_in_force(port, generation, &generation->successor);
    retire_idle(port);
    return 0;
}

void port_announce(struct port *port)
{
    struct problem problem;
    /* The sweep of the same store reports its failures. */
    if (port->self.url[0] &&
        forward_announce(port->session_store, &port->self, !port->is_draining, &problem) < 0)
        return;
}

bool port_may_record_keyless(struct port *port)
{
    if (port->keyless_allowance-- > 0)
        return true;
    port->keyless_allowance++;
    port->keyless_unrecorded++;
    return false;
}

static void record_keyless_sum(struct port *port, struct pipeline *pipeline)
{
    AUTO_RUN struct run *sum = port->keyless_unrecorded > 0 ? run_new(NULL, -1) : NULL;
    if (!sum)
        return;
    sum->stands_for = atomic_exchange(&port->keyless_unrecorded, 0);
    pipeline_record_refusal(pipeline, sum, &(struct problem){.code = PROBLEM_UNAUTHORIZED});
}

void port_tick(struct port *port)
{
    if (port->keyless_allowance < KEYLESS_BURST)
        port->keyless_allowance++;
    http_server_tick(port->server);
}

static bool keep_house(void *context)
{
    struct port *port = context;
    struct generation *newest = hold(port);
    struct pipeline *pipeline = newest->api.pipeline;
    port->state_works = pipeline_tick(pipeline);
    if (port->state_works) {
        port_announce(port);
        pipeline->lasting->files_have_failed = !file_store_expire(port->files);
    }
    if (port->state_works && ++port->ticks % TICKS_BETWEEN_KEYLESS_SUMS == 0)
        record_keyless_sum(port, pipeline);
    release(newest);
    retire_idle(port);
    return false;
}

int port_start(struct port *port, const struct port_setup *setup, struct pipeline *first,
               struct listener *listener, struct problem *problem)
{
    *port = (struct port){.setup = *setup,
                          .listens_on_loopback = listener->is_loopback,
                          .session_store = first->session_store,
                          .large_parse_lock = PTHREAD_MUTEX_INITIALIZER,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .keyless_allowance = KEYLESS_BURST};
    AUTO_CLOSE int listen_fd = move_fd(&listener->fd);
    if (name_self(port, problem) < 0 ||
        file_store_open(&first->state, STORED_FILES_MB * MEGABYTE, API_FILE_LIFETIME_MINUTES * 60ULL * 1000,
                        &port->files, problem) < 0)
        return PROBLEM;
    struct http_handler handler = {port, hold, release, api_admit, api_answer};
    struct http_server_limits limits = server_limits(first->policy);
    struct generation *generation = calloc(1, sizeof *generation);
    if (generation)
        put_in_force(port, generation, first);
    int r = generation
                ? http_server_start(move_fd(&listen_fd), setup->has_tls, &handler, &limits, &port->server)
                : -ENOMEM;
    if (r == 0 && worker_start(&port->housekeeper, keep_house, port, problem) < 0) {
        port_stop(port);
        return PROBLEM;
    }
    if (r == 0)
        return 0;
    retire_idle(port);
    file_store_free(port->files);
    return problem_set(problem, PROBLEM_INTERNAL, "Can't start the HTTP server: %s.", strerror(-r));
}

size_t port_drain(struct port *port)
{
    if (!atomic_exchange(&port->is_draining, true))
        worker_wake_now(&port->housekeeper);
    return http_server_drain(port->server);
}

void port_stop(struct port *port)
{
    worker_stop(&port->housekeeper);
    http_server_stop(port->server);
    port->server = NULL;
    if (port->state_works)
        port_announce(port);
    record_keyless_sum(port, port->newest->api.pipeline);
    retire_idle(port);
    file_store_free(port->files);
}
