/* The native backend: each evaluator is cloned from the template into new namespaces and a cgroup of its own.
 */
#include "gateway/backends/driver/driver.h"

#include "common/clock.h"
#include "common/landlock.h"
#include "gateway/backends/cgroups/cgroup.h"
#include "gateway/backends/native/choice.h"
#include "gateway/backends/native/template.h"
#include "gateway/backends/native/watchdog.h"
#include "gateway/base/log.h"
#include "gateway/base/wait.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

enum {
    DEATH_TIMEOUT_MS = 10000,
    /* The most that a waiting job copies from its template. The runtime's pages.py has the same figure. */
    COPIED_AHEAD_MB = 10,
    /* Most runs then need no change of the limit, which would wait for the kernel. */
    MEMORY_SLACK_BYTES = 256 * 1024
};

struct native {
    const struct evaluator_policy *policy;
    enum backend_use use;
    uint64_t usual_memory_mb;
    struct view view;
    struct cgroup_tree *cgroups;

    /* Each starts with the first order for it. After a reload has made the separation strict, those that use
     * the host's files stay for the runs that are under way. */
    struct template templates[TEMPLATE_KINDS], private_templates[TEMPLATE_KINDS];
    struct private_root private_root;
    const struct template *first; /* the one that started with the backend */
    pthread_mutex_t locks[TEMPLATE_KINDS];
};

struct native_evaluator {
    struct evaluator base;
    int pidfd;
    struct cgroup cgroup;
    struct memory_allowance memory;
    uint64_t memory_limit_bytes;
};

static const char *const soft_limit_effects[] = {
    [CONTROLLER_MEMORY] = "memory is watched, which stops accidents but not code that sets out to take more",
    [CONTROLLER_PIDS] = "processes are limited by an rlimit",
    [CONTROLLER_CPU] = "cpus is not enforced",
};

static int check(const struct policy *policy, const char *state_folder, struct problem *problem)
{
    struct view view;
    int r = view_build(policy, state_folder, &view, problem);
    view_free(&view);
    return r;
}

static int check_successor(void *state, const struct policy *policy, struct problem *problem)
{
    return view_check_guarded(&((const struct native *)state)->view, policy, problem);
}

static int settle_for_soft_limits(const struct native *native, struct problem *problem)
{
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++) {
        if (cgroup_tree_has(native->cgroups, controller))
            continue;
        const char *name = controller_name(controller),
                   *why = cgroup_tree_why_not(native->cgroups, controller);
        if (!native->policy->allow_soft_limits) {
            problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE, "No %s cgroup can be had: %s.", name, why);
            return problem_hint(
                problem, "Run Sluis in a systemd unit with Delegate=yes (see docs/operations.md), or accept "
                         "weaker limits with \"allow_soft_limits\": true under \"evaluator\".");
        }
        if (controller == CONTROLLER_MEMORY && watchdog_check_kernel() < 0)
            return problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE,
                               "No memory cgroup can be had (%s), and the soft limit needs a kernel with "
                               "CONFIG_PROC_CHILDREN.",
                               why);
        log_line("soft limit: %s (no %s cgroup: %s)", soft_limit_effects[controller], name, why);
    }
    return 0;
}

static void stop(void *state)
{
    struct native *native = state;
    for (size_t i = 0; i < TEMPLATE_KINDS; i++) {
        template_free(&native->templates[i]);
        template_free(&native->private_templates[i]);
    }
    private_root_free(&native->private_root);
    cgroup_tree_close(native->cgroups);
    view_free(&native->view);
    free(native);
}

static struct template *template_for(struct native *native, enum template_kind kind,
                                     enum separation separation)
{
    return separation >= SEPARATION_STRICT ? &native->private_templates[kind] : &native->templates[kind];
}

static int start(const struct policy *policy, const char *state_folder, enum backend_use use, void **state,
                 struct problem *problem)
{
    struct native *native = malloc(sizeof *native);
    if (!native)
        return problem_no_memory(problem);
    *native = (struct native){.policy = &policy->evaluator,
                              .use = use,
                              .private_root = {-1, -1},
                              .usual_memory_mb = policy->limits.memory_mb};
    for (enum template_kind kind = 0; kind < TEMPLATE_KINDS; kind++) {
        native->templates[kind] = template_stopped(kind, NULL);
        native->private_templates[kind] = template_stopped(kind, &native->private_root);
        pthread_mutex_init(&native->locks[kind], NULL);
    }
    struct template *first = template_for(native, TEMPLATE_USUAL, policy->evaluator.separation);
    native->first = first;
    int r = view_build(policy, state_folder, &native->view, problem);
    /* Before the template, since on cgroup v2 the gateway may have to move, and must be alone to do so. */
    if (r == 0)
        r = cgroup_tree_open(&native->cgroups, problem);
    if (r == 0)
        r = settle_for_soft_limits(native, problem);
    if (r == 0)
        r = template_start(first, &native->view, native->policy, use, problem);
    if (r < 0)
        stop(native);
    else
        *state = native;
    return r;
}

static void describe(void *state, struct json_writer *writer)
{
    struct native *native = state;
    const struct isolation isolation = {
        .has_user_namespace = true,
        .has_landlock = landlock_version() > 0,
        .memory_is_soft = !cgroup_tree_has(native->cgroups, CONTROLLER_MEMORY),
        .processes_are_soft = !cgroup_tree_has(native->cgroups, CONTROLLER_PIDS),
        .cpus_are_soft = !cgroup_tree_has(native->cgroups, CONTROLLER_CPU)};
    backend_describe_isolation(&isolation, writer);
    pthread_mutex_lock(&native->locks[TEMPLATE_USUAL]);
    backend_describe_interpreter(native->first->hello, writer);
    pthread_mutex_unlock(&native->locks[TEMPLATE_USUAL]);
}

static enum template_kind choose_template(void *state, const struct job_outline *job)
{
    const struct native *native = state;
    enum template_kind kind = choose_template_for(job, &native->policy->preload);
    /* An operator's own modules may do something as they are imported that every run should have. */
    return kind == TEMPLATE_LIGHT && !native->policy->preload_is_default ? TEMPLATE_USUAL : kind;
}

static void kill_evaluator(struct evaluator *base)
{
    /* The end of pid 1 is the end of every process in its namespace. */
    const struct native_evaluator *evaluator = (struct native_evaluator *)base;
    if (evaluator->pidfd >= 0)
        syscall(SYS_pidfd_send_signal, evaluator->pidfd, SIGKILL, NULL, 0);
}

static void destroy(struct evaluator *base)
{
    struct native_evaluator *evaluator = (struct native_evaluator *)base;
    if (evaluator->pidfd >= 0 &&
        wait_for(evaluator->pidfd, POLLIN, -1, clock_deadline_ns(DEATH_TIMEOUT_MS)) < 0)
        log_line("a killed evaluator hasn't ended after %d ms", DEATH_TIMEOUT_MS);
    close_fd(&evaluator->pidfd);
    cgroup_remove(&evaluator->cgroup);
    free(evaluator);
}

static int cannot(struct problem *problem, const char *what, int error)
{
    return problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE, "Can't %s: %s.", what, strerror(-error));
}

/* With the lock held. Gives the evaluator's pidfd. */
static int order_evaluator(struct native *native, struct template *template,
                           const struct evaluator_order *order, const int *fds, size_t fd_count,
                           struct problem *problem)
{
    int pidfd = template_order(template, order, fds, fd_count);
    if (pidfd == -EPIPE) {
        if (template->launcher.pid)
            log_line("the evaluator's template has died; starting a new one");
        template_stop(template);
        if (template_start(template, &native->view, native->policy, native->use, problem) < 0)
            return PROBLEM;
        pidfd = template_order(template, order, fds, fd_count);
    }
    return pidfd < 0 ? cannot(problem, "clone an evaluator into new namespaces", pidfd) : pidfd;
}

static int set_memory_limit(struct native_evaluator *evaluator, uint64_t bytes, struct problem *problem)
{
    uint64_t current = evaluator->memory_limit_bytes;
    if (!cgroup_tree_has(evaluator->cgroup.tree, CONTROLLER_MEMORY) ||
        (bytes <= current && current - bytes <= MEMORY_SLACK_BYTES))
        return 0;
    int r = cgroup_limit_memory(&evaluator->cgroup, bytes);
    evaluator->memory_limit_bytes = r < 0 ? 0 : bytes;
    return r < 0 ? cannot(problem, "set the evaluator's memory limit", r) : 0;
}

static int clone_evaluator(struct native *native, const struct evaluator_shape *shape,
                           struct native_evaluator *evaluator, struct problem *problem)
{
    /* The supervisor is one process more than the code may have. */
    uint64_t processes = shape->processes + 1;
    int r = cgroup_create(native->cgroups, processes, shape->cpus, &evaluator->cgroup);
    if (r < 0)
        return cannot(problem, "make an evaluator's cgroup", r);
    if (set_memory_limit(evaluator,
                         (native->usual_memory_mb + COPIED_AHEAD_MB) * MEGABYTE + MEMORY_SLACK_BYTES,
                         problem) < 0)
        return PROBLEM;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return cannot(problem, "make an evaluator's stream", negative_errno());
    evaluator->base.stream_fd = ends[0];

    struct evaluator_order order = {.scratch_bytes = shape->scratch_mb * MEGABYTE,
                                    .process_rlimit =
                                        cgroup_tree_has(native->cgroups, CONTROLLER_PIDS) ? 0 : processes,
                                    .separation = shape->separation};
    int fds[1 + CONTROLLER_COUNT] = {ends[1]};
    size_t fd_count = 1 + cgroup_move_join_fds(&evaluator->cgroup, fds + 1);
    pthread_mutex_lock(&native->locks[shape->template]);
    evaluator->pidfd = order_evaluator(native, template_for(native, shape->template, shape->separation),
                                       &order, fds, fd_count, problem);
    pthread_mutex_unlock(&native->locks[shape->template]);
    for (size_t i = 0; i < fd_count; i++)
        close(fds[i]);
    return evaluator->pidfd < 0 ? PROBLEM : 0;
}

static int make(void *state, const struct evaluator_shape *shape, struct evaluator **out,
                struct problem *problem)
{
    struct native_evaluator *evaluator = malloc(sizeof *evaluator);
    if (!evaluator)
        return problem_no_memory(problem);
    *evaluator = (struct native_evaluator){.base = evaluator_new(&native_driver, shape), .pidfd = -1};
    struct frame ready;
    if (clone_evaluator(state, shape, evaluator, problem) < 0 ||
        evaluator_await_ready(&evaluator->base, &ready, problem) < 0) {
        evaluator_destroy(&evaluator->base);
        return PROBLEM;
    }
    *out = &evaluator->base;
    return 0;
}

static int limit_memory(struct evaluator *base, const struct memory_allowance *allowance,
                        struct problem *problem)
{
    struct native_evaluator *evaluator = (struct native_evaluator *)base;
    evaluator->memory = *allowance;
    evaluator->memory.code_bytes += COPIED_AHEAD_MB * MEGABYTE;
    return set_memory_limit(evaluator, evaluator->memory.code_bytes + allowance->bundle_bytes, problem);
}

static void divide_cpu_weight(struct evaluator *base, uint64_t divisor)
{
    cgroup_divide_cpu_weight(&((struct native_evaluator *)base)->cgroup, divisor);
}

static int ran_out_of_memory(struct evaluator *base)
{
    const struct native_evaluator *evaluator = (struct native_evaluator *)base;
    if (cgroup_tree_has(evaluator->cgroup.tree, CONTROLLER_MEMORY))
        return cgroup_had_oom_kill(&evaluator->cgroup);
    return watchdog_is_past(evaluator->pidfd, &evaluator->memory);
}

const struct backend_driver native_driver = {
    .name = "native",
    .check = check,
    .check_successor = check_successor,
    .start = start,
    .stop = stop,
    .describe = describe,
    .choose_template = choose_template,
    .make = make,
    .limit_memory = limit_memory,
    .divide_cpu_weight = divide_cpu_weight,
    .ran_out_of_memory = ran_out_of_memory,
    .kill = kill_evaluator,
    .destroy = destroy,
};
