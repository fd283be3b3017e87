/* sluis-evaluator [--bind SOURCE INSIDE | --copy SOURCE INSIDE | --link TARGET INSIDE]... -- PROGRAM
 * ARGUMENT...
 *
 * The gateway runs this, and it trusts its arguments. It starts the template in namespaces and a root of its
 * own, and then only waits: when the gateway goes, it kills the template, and with that every evaluator. */
#include "common/evaluator_layout.h"
#include "common/evaluator_protocol.h"
#include "common/io.h"
#include "common/privileges.h"
#include "evaluator/interpreter.h"
#include "evaluator/launcher/root.h"
#include "evaluator/namespaces.h"

#include <grp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* A range that no distribution gives to accounts or containers. */
#define FIRST_UNUSED_ID 0x70000000U
#define NOBODY_ID 65534U

struct launch {
    struct root root;
    char **program;
    bool root_is_entered;
};

struct step {
    int (*take)(struct launch *launch);
    const char *aim;
};

static int open_copies(struct launch *launch)
{
    return root_open_copies(&launch->root);
}

/* Root builds the root first, because the user that it becomes may not reach the interpreter's folder. */
static int enter_root_early(struct launch *launch)
{
    if (geteuid() != 0 || unshare(CLONE_NEWNS) < 0)
        return 0;
    launch->root_is_entered = true;
    return root_enter(&launch->root);
}

static int become(unsigned id)
{
    return checked(setresgid(id, id, id) < 0 ? -1 : setresuid(id, id, id));
}

static int leave_root_user(struct launch *launch)
{
    (void)launch;
    if (getuid() != 0 && geteuid() != 0)
        return 0;
    if (setgroups(0, NULL) < 0)
        return negative_errno();
    int r = become(FIRST_UNUSED_ID + (unsigned)getpid());
    /* A rootless container maps only 65536 ids. */
    if (r == -EINVAL)
        r = become(NOBODY_ID);
    /* Changing user made the process non-dumpable, and such a process can't write its own id maps. */
    return r < 0 ? r : checked(prctl(PR_SET_DUMPABLE, 1, 0, 0, 0));
}

static int enter_namespaces(struct launch *launch)
{
    (void)launch;
    uid_t uid = geteuid();
    gid_t gid = getegid();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0)
        return negative_errno();
    int r = namespace_map_user(uid, gid);
    if (r == 0)
        r = checked(sethostname("sluis", strlen("sluis")));
    return r < 0 ? r : checked(setdomainname("", 0));
}

static int enter_root_late(struct launch *launch)
{
    return launch->root_is_entered ? 0 : root_enter(&launch->root);
}

static int mount_own_parts(struct launch *launch)
{
    (void)launch;
    /* Over a masked /proc the template keeps the host's, and each evaluator covers it. */
    int r = namespace_mount_proc(0);
    if (r < 0 && r != -EPERM)
        return r;
    return checked(mount("cache", INSIDE_CACHE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755,size=64m"));
}

static int empty_core_dumps(struct launch *launch)
{
    (void)launch;
    return interpreter_empty_core_dumps();
}

static int drop_privileges(struct launch *launch)
{
    (void)launch;
    return privileges_drop();
}

static int execute_program(struct launch *launch)
{
    launch->root.failed_path = launch->program[0];
    int r = io_close_others(TEMPLATE_CONTROL_FD + 1, NULL, 0);
    if (r == 0)
        r = checked(prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0));
    return r < 0 ? r : interpreter_execute(launch->program);
}

static const struct step launcher_steps[] = {
    {open_copies, "read a file for the evaluator"},          {enter_root_early, "build the evaluator's root"},
    {leave_root_user, "change from root to an unused user"}, {enter_namespaces, "make user namespaces"},
    {enter_root_late, "build the evaluator's root"},
};

/* These run in the first process of the new pid namespace. */
static const struct step template_steps[] = {
    {mount_own_parts, "mount /proc and the cache"},
    {empty_core_dumps, "keep memory out of core dumps"},
    {drop_privileges, "drop privileges"},
    {execute_program, "start the interpreter"},
};

static _Noreturn void fail(const char *aim, const char *path, int error)
{
    fprintf(stderr, "can't %s: %s%s%s\n", aim, path ? path : "", path ? ": " : "", strerror(-error));
    _exit(1);
}

static void take_steps(struct launch *launch, const struct step *steps, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int r = steps[i].take(launch);
        if (r < 0)
            fail(steps[i].aim, launch->root.failed_path, r);
    }
}

static int parse_arguments(int argc, char **argv, struct launch *launch)
{
    static const char *const flags[] = {
        [ROOT_BIND] = "--bind", [ROOT_COPY] = "--copy", [ROOT_LINK] = "--link"};
    struct root *root = &launch->root;
    root->entries = calloc((size_t)argc, sizeof *root->entries);
    if (!root->entries)
        return -ENOMEM;
    int at = 1;
    for (; at + 2 < argc && strcmp(argv[at], "--") != 0; at += 3) {
        size_t kind = 0;
        while (kind < ARRAY_LEN(flags) && strcmp(argv[at], flags[kind]) != 0)
            kind++;
        if (kind == ARRAY_LEN(flags) || argv[at + 2][0] != '/')
            return -EINVAL;
        root->entries[root->count++] = (struct root_entry){kind, argv[at + 1], argv[at + 2], -1};
    }
    if (at + 1 >= argc || strcmp(argv[at], "--") != 0 || argv[at + 1][0] != '/')
        return -EINVAL;
    launch->program = argv + at + 1;
    return 0;
}

static int outlive(pid_t template_pid)
{
    close(TEMPLATE_CONTROL_FD);
    struct pollfd watched[] = {{.fd = TEMPLATE_LIFELINE_FD, .events = POLLIN},
                               {.fd = (int)syscall(SYS_pidfd_open, template_pid, 0), .events = POLLIN}};
    if (watched[1].fd >= 0)
        TEMP_FAILURE_RETRY(poll(watched, ARRAY_LEN(watched), -1));
    kill(template_pid, SIGKILL);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(template_pid, &status, 0));
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int main(int argc, char **argv)
{
    struct launch launch = {0};
    int r = parse_arguments(argc, argv, &launch);
    if (r < 0)
        fail("read the arguments; only sluis runs this program", NULL, r);
    take_steps(&launch, launcher_steps, ARRAY_LEN(launcher_steps));

    pid_t template_pid = fork();
    if (template_pid < 0)
        fail("start the template", NULL, negative_errno());
    if (template_pid == 0)
        take_steps(&launch, template_steps, ARRAY_LEN(template_steps));
    return outlive(template_pid);
}
