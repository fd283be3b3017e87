/* The fork server: the loop that the template enters, from Python, once its modules are imported.
 * It sees only orders from the gateway, never a byte of a job. */
#include "evaluator/fork/confine.h"

#include "common/evaluator_layout.h"
#include "evaluator/fork/mounts.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Of Python's stable ABI, so the interpreter that loads this library has them, whatever its version. */
#pragma GCC visibility push(default)
void PyOS_BeforeFork(void);
void PyOS_AfterFork_Child(void);

/* Sends `hello` to the gateway and serves its orders. Returns, with 0, only in a confined job. */
int sluis_serve(const char *hello);
#pragma GCC visibility pop

enum {
    CLONE_STACK_BYTES = 256 * 1024
};

static _Noreturn void fail(const char *why, int error)
{
    fprintf(stderr, "%s%s%s\n", why, error ? ": " : "", error ? strerror(-error) : "");
    _exit(1);
}

/* A shared mapping survives a fork, so one that can ever be written would join all jobs. */
static bool joins_jobs(const char *mapping)
{
    const char *permissions = strchr(mapping, ' ');
    if (!permissions || strnlen(permissions, 5) < 5 || permissions[4] != 's')
        return false;
    return permissions[2] == 'w' || strstr(mapping, "(deleted)") || strstr(mapping, "[anon") ||
           strstr(mapping, INSIDE_CACHE);
}

static void refuse_shared_state(void)
{
    /* Changes nothing, and succeeds only in a process with one thread. */
    if (unshare(CLONE_THREAD) < 0)
        fail("a preloaded module started a thread, so the template can't be forked", 0);

    AUTO_BUF struct buf mappings = buf_with_limit(16 * MEGABYTE);
    int r = io_read_file(AT_FDCWD, "/proc/self/maps", &mappings);
    if (r < 0)
        fail("can't read the template's memory map", r);
    for (char *rest = mappings.data, *line; (line = strsep(&rest, "\n"));)
        if (joins_jobs(line))
            fail("a preloaded module mapped shared memory, through which runs could reach each other", 0);
}

static struct sock_fprog read_filter(const char *path)
{
    struct buf filter = buf_with_limit(BPF_MAXINSNS * sizeof(struct sock_filter));
    int r = io_read_file(AT_FDCWD, path, &filter);
    if (r < 0)
        fail("can't read the seccomp filter", r);
    return (struct sock_fprog){(unsigned short)(filter.len / sizeof(struct sock_filter)),
                               (struct sock_filter *)(void *)filter.data};
}

static void prepare(struct blueprint *blueprint)
{
    static const char *const filter_paths[FILTER_KINDS] = {FILTER_PATHS};
    for (size_t i = 0; i < FILTER_KINDS; i++)
        blueprint->filters[i] = read_filter(filter_paths[i]);

    blueprint->counters = buf_with_limit(MEGABYTE);
    int r = mounts_find_counters(&blueprint->counters);
    if (r < 0)
        fail("can't list /proc", r);

    blueprint->covered = buf_with_limit(MEGABYTE);
    r = mounts_find_covered(&blueprint->covered);
    if (r < 0)
        fail("can't list the scratch folders", r);

    /* The gateway watches evaluators through their pidfds, so the kernel may reap them. */
    signal(SIGCHLD, SIG_IGN);
}

static int clone_evaluator(struct birth *birth)
{
    static char stack[CLONE_STACK_BYTES] __attribute__((aligned(16)));
    int flags = CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |
                CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD;
    int pidfd = -1;
    return clone(confine_evaluator, stack + sizeof stack, flags, birth, &pidfd) < 0 ? negative_errno()
                                                                                    : pidfd;
}

static void serve_order(struct blueprint *blueprint)
{
    struct birth birth = {.blueprint = blueprint};
    int len = io_receive_with_fds(TEMPLATE_CONTROL_FD, &birth.order, sizeof birth.order, birth.received);
    if (len == 0)
        _exit(0);
    if (len != sizeof birth.order || birth.received[0] < 0)
        fail("can't read the gateway's order", len < 0 ? len : -EBADMSG);

    birth.handover.from_gateway_fd = birth.handover.to_gateway_fd = birth.received[0];
    birth.handover.separation = (enum separation)birth.order.separation;
    birth.handover.oom_counter_fd = birth.order.has_oom_counter ? move_fd(&birth.received[1]) : -1;
    int pidfd = clone_evaluator(&birth);
    close_fd(&birth.handover.oom_counter_fd);
    for (size_t i = 0; i < IO_MAX_FDS; i++)
        close_fd(&birth.received[i]);
    int32_t answer = pidfd < 0 ? pidfd : 0;
    int r = io_send_with_fds(TEMPLATE_CONTROL_FD, &answer, sizeof answer, &pidfd, pidfd < 0 ? 0 : 1);
    if (r < 0)
        fail("can't answer the gateway", r);
    close_fd(&pidfd);
}

int sluis_serve(const char *hello)
{
    static struct blueprint blueprint;
    /* Once for all forks: the template never runs Python again. */
    PyOS_BeforeFork();
    refuse_shared_state();
    prepare(&blueprint);
    int r = io_send_with_fds(TEMPLATE_CONTROL_FD, hello, strlen(hello), NULL, 0);
    if (r < 0)
        fail("can't greet the gateway", r);

    if (setjmp(blueprint.into_job) == 0)
        for (;;)
            serve_order(&blueprint);
    PyOS_AfterFork_Child();
    return 0;
}
