/* The Docker backend: a guard makes and destroys containers. One is either an evaluator itself, or nests one
 * new evaluator after another. */
#include "gateway/backends/driver/driver.h"

#include "common/clock.h"
#include "gateway/backends/docker/copy_stream.h"
#include "gateway/backends/docker/guard_link.h"
#include "gateway/base/log.h"
#include "gateway/base/wait.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

enum {
    MAKE_TIMEOUT_MS = 150000,
    ANSWER_TIMEOUT_MS = 20000,
    REMOVAL_TIMEOUT_MS = 70000,
    /* The failure to nest may have been the engine's bad moment. */
    NESTING_RETRY_MS = 600000,
    /* A container is made with room to start in. Its limits are set once its interpreter's size is known. */
    START_MEMORY_MB = 512,
    START_PROCESSES = 32,
    /* The supervisor, the kernel's tables, and the first pages of files that are read. */
    OVERHEAD_MB = 8,
    /* Changing a limit takes the engine longer than most runs take, so a limit may be this much too high. */
    SLACK_MB = 4,
    /* For the rest of each file's last page, and for job.json. */
    BUNDLE_SPARE_MB = 2
};

struct docker {
    const struct policy *policy;
    enum backend_use use;
    struct guard_link link;
    struct copies copies;
    _Atomic uint64_t nest_again_ns;
    atomic_size_t nest_count; /* of the nesting containers that work */

    pthread_mutex_t lock;    /* of all below */
    struct buf terms, hello; /* of the latest container: the guard's answer, and the interpreter's greeting */
    struct buf why_per_run;  /* empty while the pool's containers nest */
};

struct docker_evaluator {
    struct evaluator base;
    atomic_size_t *nest_count; /* if it is counted there */
    int guard_fd;
    bool memory_is_soft, pids_are_exact, guard_refused_to_nest;
    uint64_t interpreter_bytes, copy_bytes;
    uint64_t memory_limit_bytes; /* 0 while it has its room to start in */
};

static int open_copies(struct copies *copies, const struct policy *policy, const char *state_folder,
                       struct problem *problem)
{
    uint64_t bytes;
    if (copies_open(copies, policy, state_folder, problem) < 0)
        return PROBLEM;
    if (copy_stream_measure(copies, &bytes, problem) == 0)
        return 0;
    problem->code = PROBLEM_INVALID_POLICY;
    return PROBLEM;
}

static int check(const struct policy *policy, const char *state_folder, struct problem *problem)
{
    AUTO(copies_close) struct copies copies = {0};
    return open_copies(&copies, policy, state_folder, problem);
}

static int check_successor(void *state, const struct policy *policy, struct problem *problem)
{
    return copies_check_guarded(&((const struct docker *)state)->copies, policy, problem);
}

static void stop(void *state)
{
    struct docker *docker = state;
    guard_link_close(&docker->link);
    copies_close(&docker->copies);
    buf_free(&docker->terms);
    buf_free(&docker->hello);
    buf_free(&docker->why_per_run);
    free(docker);
}

static int start(const struct policy *policy, const char *state_folder, enum backend_use use, void **state,
                 struct problem *problem)
{
    struct docker *docker = malloc(sizeof *docker);
    if (!docker)
        return problem_no_memory(problem);
    /* Without a pool nothing is made ahead of need, so each container is as good as one for a single run. */
    *docker = (struct docker){.policy = policy,
                              .use = policy->evaluator.pool == 0 ? BACKEND_FOR_ONE_RUN : use,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .terms = buf_with_limit(GUARD_MESSAGE_MAX_BYTES),
                              .hello = buf_with_limit(FRAME_MAX_PAYLOAD),
                              .why_per_run = buf_with_limit(GUARD_MESSAGE_MAX_BYTES)};
    int r = guard_link_open(&docker->link, policy, state_folder, problem);
    if (r == 0)
        r = open_copies(&docker->copies, policy, state_folder, problem);
    if (r < 0)
        stop(docker);
    else
        *state = docker;
    return r;
}

static struct json parsed(const struct buf *text)
{
    struct json value = {0};
    struct json_fault fault;
    return json_parse(text->data, text->len, JSON_ANY_KEYS, &value, &fault) < 0 ? (struct json){0} : value;
}

static bool is_soft(struct json terms, const char *limit)
{
    return json_has_string(json_member(terms, "soft"), limit);
}

/* A container whose limits are fixed keeps the room that it starts with, which is more than the run may use.
 */
static bool is_inexact(struct json terms, const char *limit)
{
    return is_soft(terms, limit) || json_is_true(json_member(terms, "limits_are_fixed"));
}

/* Gives whether the text is another than before. */
static bool remember(struct docker *docker, struct buf *kept, const char *text, size_t len)
{
    pthread_mutex_lock(&docker->lock);
    bool is_new = kept->len != len || memcmp(buf_text(kept), text, len) != 0;
    buf_free(kept);
    buf_append(kept, text, len);
    pthread_mutex_unlock(&docker->lock);
    return is_new;
}

static void describe(void *state, struct json_writer *writer)
{
    struct docker *docker = state;
    pthread_mutex_lock(&docker->lock);
    struct json terms = parsed(&docker->terms), hello = parsed(&docker->hello);
    const struct isolation isolation = {.has_user_namespace = hello.text && docker->why_per_run.len == 0,
                                        .has_landlock = json_is_true(json_member(hello, "landlock")),
                                        .memory_is_soft = is_inexact(terms, "memory_mb"),
                                        .processes_are_soft = is_inexact(terms, "processes"),
                                        .cpus_are_soft = is_soft(terms, "cpus")};
    backend_describe_isolation(&isolation, writer);
    json_put_value(writer, "image", json_member(terms, "image"));
    json_put_value(writer, "runtime", json_member(terms, "runtime"));
    json_put_text(writer, "container_per_run", docker->why_per_run.len > 0 ? docker->why_per_run.data : NULL);
    backend_describe_interpreter(hello, writer);
    pthread_mutex_unlock(&docker->lock);
}

static void add_word(void *writer, const char *word)
{
    json_put_text(writer, NULL, word);
}

static void write_copies(const struct copies *copies, uint64_t bytes, struct json_writer *order)
{
    json_begin_object(order, "copies");
    json_put_integer(order, "bytes", (int64_t)bytes);
    json_begin_array(order, "places");
    for (size_t i = 0; i < copies->place_count; i++)
        json_put_text(order, NULL, copies->places[i]);
    json_end(order);
    json_end(order);
}

static void write_order(const struct docker *docker, const struct evaluator_shape *shape, bool nests,
                        uint64_t copy_bytes, struct json_writer *order)
{
    const struct evaluator_policy *policy = &docker->policy->evaluator;
    /* The supervisor is one process more than the code may have. */
    uint64_t processes = shape->processes + 1;
    json_begin_object(order, NULL);
    json_put_text(order, "ask", "make");
    json_put_integer(order, "protocol", GUARD_PROTOCOL_VERSION);
    json_put_integer(
        order, "memory_bytes",
        (int64_t)((START_MEMORY_MB + shape->most_memory_mb + shape->bundle_mb) * MEGABYTE + copy_bytes));
    json_put_integer(order, "processes",
                     (int64_t)(processes < START_PROCESSES ? START_PROCESSES : processes));
    json_put_integer(order, "cpus", (int64_t)shape->cpus);
    json_put_integer(order, "scratch_bytes", (int64_t)(shape->scratch_mb * MEGABYTE));
    json_put_integer(order, "bundle_bytes", (int64_t)((shape->bundle_mb + BUNDLE_SPARE_MB) * MEGABYTE));
    json_put_integer(order, "separation", shape->separation);
    json_put_boolean(order, "nests", nests);
    json_begin_array(order, "python_options");
    backend_list_python_options(policy, docker->use, add_word, order);
    json_end(order);
    if (copy_bytes > 0)
        write_copies(&docker->copies, copy_bytes, order);
    if (policy->image)
        json_put_text(order, "image", policy->image);
    if (policy->runtime)
        json_put_text(order, "runtime", policy->runtime);
    json_end(order);
}

static int accept_terms(struct docker *docker, struct json terms, struct docker_evaluator *evaluator,
                        struct problem *problem)
{
    struct json soft = json_member(terms, "soft");
    if (json_count(soft) > 0 && !docker->policy->evaluator.allow_soft_limits)
        return problem_set(
            problem, PROBLEM_EVALUATOR_UNAVAILABLE,
            "The engine dropped the limits %.*s, and the policy doesn't say allow_soft_limits.",
            (int)soft.len, soft.text);
    bool is_news = remember(docker, &docker->terms, terms.text, terms.len);
    if (is_news && json_count(soft) > 0)
        log_line("soft limits: the engine doesn't enforce %.*s; memory and processes are watched instead",
                 (int)soft.len, soft.text);
    else if (is_news && is_inexact(terms, "memory_mb"))
        log_line("this engine or runtime can't change a container's limits, so memory_mb and processes are "
                 "watched, inside looser hard limits");
    evaluator->memory_is_soft = is_inexact(terms, "memory_mb");
    evaluator->pids_are_exact = !is_inexact(terms, "processes");
    evaluator->base.is_renewable = json_is_true(json_member(terms, "nests"));
    return 0;
}

static int set_limits(struct docker_evaluator *evaluator, uint64_t memory_bytes, struct problem *problem)
{
    struct json_writer message = {0};
    struct guard_message answer;
    json_begin_object(&message, NULL);
    json_put_text(&message, "ask", "limit");
    json_put_integer(&message, "memory_bytes", (int64_t)memory_bytes);
    json_put_integer(&message, "processes", (int64_t)evaluator->base.shape.processes + 1);
    json_end(&message);
    int r = guard_ask(evaluator->guard_fd, &message, ANSWER_TIMEOUT_MS, &answer, problem);
    close_fd(&answer.fd);
    evaluator->memory_limit_bytes = memory_bytes;
    return r;
}

static int greet(struct docker *docker, struct docker_evaluator *evaluator, struct problem *problem)
{
    struct frame ready;
    if (evaluator_await_ready(&evaluator->base, &ready, problem) < 0)
        return PROBLEM;
    struct json hello;
    struct json_fault fault;
    int64_t bytes = 0;
    /* No code has run yet, so this is still the image's own word. */
    if (json_parse(ready.data, ready.len, JSON_ANY_KEYS, &hello, &fault) < 0 ||
        json_integer(json_member(hello, "interpreter_bytes"), &bytes) < 0 || bytes < 0 ||
        (uint64_t)bytes > START_MEMORY_MB * MEGABYTE)
        return problem_set(
            problem, PROBLEM_EVALUATOR_UNAVAILABLE,
            "The container's interpreter didn't give its size, or takes over %d MB with `preload`.",
            START_MEMORY_MB);
    remember(docker, &docker->hello, hello.text, hello.len);
    evaluator->interpreter_bytes = (uint64_t)bytes + OVERHEAD_MB * MEGABYTE;
    if (docker->use == BACKEND_FOR_ONE_RUN || evaluator->memory_is_soft)
        return 0;
    return set_limits(evaluator,
                      evaluator->interpreter_bytes + evaluator->copy_bytes +
                          (docker->policy->limits.memory_mb + SLACK_MB) * MEGABYTE,
                      problem);
}

/* `why` is empty if the pool's containers nest. */
static void note_nesting(struct docker *docker, const char *why)
{
    if (remember(docker, &docker->why_per_run, why, strlen(why)) && docker->use == BACKEND_FOR_MANY_RUNS)
        log_line("%s%s",
                 why[0] ? "each run gets a container of its own, since " : "evaluators are nested again",
                 why);
}

static int order_container(struct docker *docker, bool nests, struct docker_evaluator *evaluator,
                           struct problem *problem)
{
    if (copy_stream_measure(&docker->copies, &evaluator->copy_bytes, problem) < 0 ||
        (evaluator->guard_fd = guard_link_connect(&docker->link, problem)) < 0)
        return PROBLEM;
    struct json_writer order = {0};
    struct guard_message answer;
    write_order(docker, &evaluator->base.shape, nests, evaluator->copy_bytes, &order);
    if (guard_ask(evaluator->guard_fd, &order, MAKE_TIMEOUT_MS, &answer, problem) < 0)
        return PROBLEM;
    evaluator->base.stream_fd = answer.fd;
    if (answer.fd < 0)
        return problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE,
                           "The guard's answer came without a stream.");
    if (accept_terms(docker, answer.value, evaluator, problem) < 0)
        return PROBLEM;
    AUTO_ARENA struct arena arena = {0};
    const char *refusal = NULL;
    if (json_text(json_member(answer.value, "why_not_nested"), &arena, &refusal) == 0)
        note_nesting(docker, refusal);
    evaluator->guard_refused_to_nest = refusal != NULL;
    return copy_stream_send(&docker->copies, answer.fd, &evaluator->copy_bytes, problem);
}

/* -EAGAIN if it may be nesting itself that doesn't work here. */
static int start_container(struct docker *docker, const struct evaluator_shape *shape, bool nests,
                           struct evaluator **out, struct problem *problem)
{
    struct docker_evaluator *evaluator = malloc(sizeof *evaluator);
    if (!evaluator)
        return problem_no_memory(problem);
    *evaluator = (struct docker_evaluator){.base = evaluator_new(&docker_driver, shape), .guard_fd = -1};
    if (order_container(docker, nests, evaluator, problem) == 0 && greet(docker, evaluator, problem) == 0) {
        if (evaluator->base.is_renewable)
            ++*(evaluator->nest_count = &docker->nest_count);
        *out = &evaluator->base;
        return 0;
    }
    bool has_other_kind = nests && !evaluator->guard_refused_to_nest && docker->nest_count == 0;
    evaluator_destroy(&evaluator->base);
    return has_other_kind ? -EAGAIN : PROBLEM;
}

/* Only a trial shows whether the engine, its host's security modules and the kernel let a container nest. */
static int try_to_nest(struct docker *docker, const struct evaluator_shape *shape, struct evaluator **out,
                       struct problem *problem)
{
    int r = start_container(docker, shape, true, out, problem);
    if (r == 0 && (*out)->is_renewable)
        note_nesting(docker, "");
    if (r != -EAGAIN)
        return r;
    char why[sizeof problem->detail + 40];
    snprintf(why, sizeof why, "a container can't nest here: %.*s", (int)strlen(problem->detail) - 1,
             problem->detail);
    if (start_container(docker, shape, false, out, problem) < 0)
        return PROBLEM;
    docker->nest_again_ns = clock_deadline_ns(NESTING_RETRY_MS);
    note_nesting(docker, why);
    return 0;
}

static int make(void *state, const struct evaluator_shape *shape, struct evaluator **out,
                struct problem *problem)
{
    struct docker *docker = state;
    if (docker->policy->evaluator.container_per_run)
        note_nesting(docker, "the policy says container_per_run");
    else if (docker->use == BACKEND_FOR_ONE_RUN)
        note_nesting(docker, "there is no pool");
    else if (shape->is_pooled && clock_now_ns() >= docker->nest_again_ns)
        return try_to_nest(docker, shape, out, problem);
    return start_container(docker, shape, false, out, problem);
}

static int limit_memory(struct evaluator *base, const struct memory_allowance *allowance,
                        struct problem *problem)
{
    struct docker_evaluator *evaluator = (struct docker_evaluator *)base;
    bool engine_can = !evaluator->memory_is_soft;
    base->watch.oom_counter = engine_can;
    base->watch.processes = engine_can && evaluator->pids_are_exact ? 0 : base->shape.processes;
    /* The container then keeps the looser limits that it started with, if any, as a backstop. */
    if (!engine_can) {
        base->watch.memory = (struct memory_allowance){allowance->code_bytes + evaluator->interpreter_bytes,
                                                       allowance->bundle_bytes + evaluator->copy_bytes};
        return 0;
    }
    uint64_t needed = evaluator->interpreter_bytes + evaluator->copy_bytes + allowance->code_bytes +
                      allowance->bundle_bytes;
    bool fits = needed <= evaluator->memory_limit_bytes &&
                evaluator->memory_limit_bytes - needed <= SLACK_MB * MEGABYTE;
    return fits ? 0 : set_limits(evaluator, needed, problem);
}

static int died_for_memory(struct evaluator *base, struct problem *problem)
{
    struct json_writer message = {0};
    struct guard_message answer;
    json_begin_object(&message, NULL);
    json_put_text(&message, "ask", "verdict");
    json_end(&message);
    int r =
        guard_ask(((struct docker_evaluator *)base)->guard_fd, &message, ANSWER_TIMEOUT_MS, &answer, problem);
    close_fd(&answer.fd);
    return r < 0 ? r : json_is_true(json_member(answer.value, "out_of_memory"));
}

static uint64_t capacity(void *state)
{
    struct docker *docker = state;
    int64_t most = 0;
    pthread_mutex_lock(&docker->lock);
    int r = json_integer(json_member(parsed(&docker->terms), "max_containers"), &most);
    pthread_mutex_unlock(&docker->lock);
    return r < 0 || most < 0 ? 0 : (uint64_t)most;
}

static void kill_evaluator(struct evaluator *base)
{
    shutdown(((struct docker_evaluator *)base)->guard_fd, SHUT_WR);
}

static void destroy(struct evaluator *base)
{
    struct docker_evaluator *evaluator = (struct docker_evaluator *)base;
    if (evaluator->guard_fd >= 0 &&
        wait_for(evaluator->guard_fd, POLLRDHUP, -1, clock_deadline_ns(REMOVAL_TIMEOUT_MS)) < 0)
        log_line("the guard hasn't removed a container after %d ms", REMOVAL_TIMEOUT_MS);
    if (evaluator->nest_count)
        --*evaluator->nest_count;
    close_fd(&evaluator->guard_fd);
    free(evaluator);
}

const struct backend_driver docker_driver = {
    .name = "docker",
    .may_come_up_later = true,
    .can_renew = true,
    .check = check,
    .check_successor = check_successor,
    .start = start,
    .stop = stop,
    .describe = describe,
    .capacity = capacity,
    .make = make,
    .limit_memory = limit_memory,
    .died_for_memory = died_for_memory,
    .kill = kill_evaluator,
    .destroy = destroy,
};
