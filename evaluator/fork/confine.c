/* Runs as pid 1 of a new evaluator, before any byte of a job exists.
 *
 * Until it executes the supervisor, this process borrows the template's memory (CLONE_VM), so that the large
 * address space is copied once, for the job, and not twice. It must not allocate, or change anything but its
 * struct birth. */
#include "evaluator/fork/confine.h"

#include "common/evaluator_layout.h"
#include "common/frame.h"
#include "common/landlock.h"
#include "common/privileges.h"
#include "evaluator/fork/mounts.h"
#include "evaluator/job_protocol.h"
#include "evaluator/namespaces.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

struct step {
    int (*take)(struct birth *birth);
    const char *aim;
};

static void take_steps(struct birth *birth, const struct step *steps, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int r = steps[i].take(birth);
        if (r >= 0)
            continue;
        char text[160];
        snprintf(text, sizeof text, "can't %s: %s", steps[i].aim, strerrordesc_np(-r));
        _exit(frame_send(birth->received[0], EVALUATOR_FAILED, text, strlen(text)) < 0 ? 2 : 1);
    }
}

static int join_cgroups(struct birth *birth)
{
    for (size_t i = 1; i < IO_MAX_FDS && birth->received[i] >= 0; i++) {
        int r = io_write_all(birth->received[i], "0", 1);
        if (r < 0)
            return r;
        close(birth->received[i]);
    }
    /* Only now, so that the namespace's root is the evaluator's own cgroup. */
    return checked(unshare(CLONE_NEWCGROUP));
}

static int map_user(struct birth *birth)
{
    (void)birth;
    return namespace_map_user(INSIDE_UID, INSIDE_UID);
}

/* When the whole machine runs out of memory, evaluators go before the gateway. */
static int volunteer_for_oom(struct birth *birth)
{
    (void)birth;
    return io_write_setting(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
}

static int mount_scratch(struct birth *birth)
{
    return mounts_add_scratch(birth->order.scratch_bytes, &birth->blueprint->covered);
}

static int mount_bundle(struct birth *birth)
{
    return birth->bundle_fd = mounts_add_bundle();
}

static int mount_proc(struct birth *birth)
{
    (void)birth;
    return mounts_replace_proc();
}

static int close_cache(struct birth *birth)
{
    (void)birth;
    return namespace_make_read_only(AT_FDCWD, INSIDE_CACHE);
}

static int lower_rlimit(int resource, rlim_t most)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return negative_errno();
    limit.rlim_cur = limit.rlim_max = most < limit.rlim_max ? most : limit.rlim_max;
    return checked(setrlimit(resource, &limit));
}

static int set_rlimits(struct birth *birth)
{
    static const struct {
        int resource;
        rlim_t most;
    } limits[] = {
        {RLIMIT_CORE, 1}, /* 1, unlike 0, also keeps a dump from the host's crash reporter */
        {RLIMIT_NOFILE, 1024}, {RLIMIT_SIGPENDING, 1024}, {RLIMIT_MEMLOCK, 0},
        {RLIMIT_NICE, 0},      {RLIMIT_RTPRIO, 0},
    };
    int r = birth->order.process_rlimit ? lower_rlimit(RLIMIT_NPROC, birth->order.process_rlimit) : 0;
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(limits); i++)
        r = lower_rlimit(limits[i].resource, limits[i].most);
    return r;
}

static int start_session(struct birth *birth)
{
    (void)birth;
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR || setsid() < 0)
        return negative_errno();
    return checked(chdir(INSIDE_WORKSPACE));
}

static int make_channels(struct birth *birth)
{
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, birth->job_socket) < 0 || pipe(birth->stdout_pipe) < 0)
        return negative_errno();
    return checked(pipe(birth->stderr_pipe));
}

static int drop_privileges(struct birth *birth)
{
    (void)birth;
    return privileges_drop();
}

static int load_filter(struct birth *birth)
{
    return checked(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &birth->blueprint->filter));
}

static int restrict_job_paths(struct birth *birth)
{
    static const struct landlock_path paths[] = {
        {"/", LANDLOCK_READ, false},         {"/dev", LANDLOCK_READ_WRITE, false},
        {"/dev/shm", LANDLOCK_FULL, false},  {"/tmp", LANDLOCK_FULL, false},
        {INSIDE_HOME, LANDLOCK_FULL, false}, {INSIDE_WORKSPACE, LANDLOCK_FULL, false},
    };
    return birth->blueprint->landlock_version > 0 ? landlock_restrict(paths, ARRAY_LEN(paths)) : 0;
}

static int keep_job_descriptors(struct birth *birth)
{
    /* Opened anew, since the flags of the template's stdin would be shared between jobs. */
    int empty_fd = open("/dev/null", O_RDONLY);
    if (empty_fd < 0 || dup2(empty_fd, STDIN_FILENO) < 0 || dup2(birth->stdout_pipe[1], STDOUT_FILENO) < 0 ||
        dup2(birth->stderr_pipe[1], STDERR_FILENO) < 0 || dup3(birth->job_socket[1], JOB_FD, O_CLOEXEC) < 0)
        return negative_errno();
    return io_close_others(JOB_FD + 1, NULL, 0);
}

static const struct step job_steps[] = {
    /* Here and not in pid 1, so that the supervisor is outside the job's Landlock domain. */
    {restrict_job_paths, "apply Landlock"},
    {keep_job_descriptors, "close the job's descriptors"},
};

static int fork_job(struct birth *birth)
{
    /* glibc's fork, so that its own handlers and those of libraries run. */
    pid_t pid = fork();
    if (pid != 0)
        return checked(pid);
    take_steps(birth, job_steps, ARRAY_LEN(job_steps));
    longjmp(birth->blueprint->into_job, 1);
}

static int become_supervisor(struct birth *birth)
{
    const int kept[SUPERVISOR_FD_COUNT] = {
        [SUPERVISOR_GATEWAY] = birth->received[0],   [SUPERVISOR_JOB] = birth->job_socket[0],
        [SUPERVISOR_STDOUT] = birth->stdout_pipe[0], [SUPERVISOR_STDERR] = birth->stderr_pipe[0],
        [SUPERVISOR_BUNDLE] = birth->bundle_fd,
    };
    char numbers[SUPERVISOR_FD_COUNT][12];
    char *argv[SUPERVISOR_FD_COUNT + 2] = {"sluis-supervisor"};
    for (size_t i = 0; i < SUPERVISOR_FD_COUNT; i++) {
        snprintf(numbers[i], sizeof numbers[i], "%d", kept[i]);
        argv[i + 1] = numbers[i];
        if (fcntl(kept[i], F_SETFD, 0) < 0)
            return negative_errno();
    }
    int r = io_close_others(0, kept, ARRAY_LEN(kept));
    return r < 0 ? r : checked(execve(INSIDE_SUPERVISOR, argv, (char *[]){NULL}));
}

static const struct step evaluator_steps[] = {
    /* First, so that all that follows is charged to the evaluator. */
    {join_cgroups, "join the cgroups"},
    /* These two write to the template's /proc, and files need a mapped owner: before the mounts. */
    {map_user, "map the user"},
    {volunteer_for_oom, "set the OOM score"},
    {mount_scratch, "mount the scratch space"},
    {mount_bundle, "mount the bundle"},
    {mount_proc, "mount /proc"},
    {close_cache, "make the cache read-only"},
    {make_channels, "make the job's pipes"},
    {set_rlimits, "set the resource limits"},
    {start_session, "start a session"},
    /* Nothing can be mounted from here on. */
    {drop_privileges, "drop privileges"},
    {load_filter, "load the seccomp filter"},
    {fork_job, "fork the job"},
    {become_supervisor, "start the supervisor"},
};

int confine_evaluator(void *birth)
{
    take_steps(birth, evaluator_steps, ARRAY_LEN(evaluator_steps));
    return 1;
}
