/* Does for a container's template what the launcher does on the native backend. The image is its root. */
#include "evaluator/container/nest.h"

#include "common/evaluator_layout.h"
#include "common/frame.h"
#include "common/io.h"
#include "common/privileges.h"
#include "evaluator/generated.h"
#include "evaluator/interpreter.h"
#include "evaluator/mount_api.h"
#include "evaluator/namespaces.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/statvfs.h>

enum {
    LOG_TAIL_BYTES = 400
};

static int map_user(void)
{
    return namespace_map_user(INSIDE_UID, INSIDE_UID);
}

/* What one run could write here, the next could read. */
static int close_mounts(void)
{
    int r = checked(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    return r < 0 ? r : namespace_make_read_only(AT_FDCWD, "/");
}

static int add_tmpfs(const char *folder, unsigned long flags)
{
    return checked(mount("none", folder, "tmpfs", MS_NOSUID | MS_NODEV | flags, "mode=0755,size=16m"));
}

/* These tell what earlier runs did: by the cgroup's counters, by queues, and by the times of a terminal. */
static int hide_container(void)
{
    static const char *const folders[] = {"/sys", "/dev/mqueue", "/dev/pts"};
    int r = 0;
    for (size_t i = 0; (r == 0 || r == -ENOENT) && i < ARRAY_LEN(folders); i++)
        r = add_tmpfs(folders[i], MS_RDONLY);
    return r == -ENOENT ? 0 : r;
}

static int generate_files(void)
{
    const char *failed_path;
    int r = add_tmpfs(INSIDE_GENERATED, 0);
    if (r == 0)
        r = checked(chdir("/"));
    if (r == 0)
        r = generated_write(&failed_path);
    return r < 0 ? r : namespace_make_read_only(AT_FDCWD, INSIDE_GENERATED);
}

/* An evaluator makes the cache's mount read-only, and with it matplotlib's, which the template has to write.
 */
static int mount_cache(void)
{
    int r = checked(mount(INSIDE_CACHE, INSIDE_CACHE, NULL, MS_BIND, NULL));
    return r < 0 ? r : add_tmpfs(INSIDE_CACHE "/matplotlib", 0);
}

/* The kernel refuses this if the engine has masked a part of /proc. */
static int mount_proc(void)
{
    return namespace_mount_proc(0);
}

static const struct {
    int (*take)(void);
    const char *aim;
} steps[] = {
    {map_user, "map the user"},
    {close_mounts, "make the mounts read-only"},
    {hide_container, "hide /sys"},
    {generate_files, "write the seccomp filters"},
    {mount_cache, "mount the cache"},
    {mount_proc, "mount /proc"},
    {interpreter_empty_core_dumps, "keep memory out of core dumps"},
    {privileges_drop, "drop privileges"},
};

/* The gateway's stream stays with pid 1. */
static int keep_descriptors(int log_fd, int control_fd)
{
    int empty_fd = open("/dev/null", O_RDONLY);
    if (empty_fd < 0 || dup2(empty_fd, STDIN_FILENO) < 0 || dup2(log_fd, STDOUT_FILENO) < 0 ||
        dup2(log_fd, STDERR_FILENO) < 0 || dup2(control_fd, TEMPLATE_CONTROL_FD) < 0)
        return negative_errno();
    return io_close_others(TEMPLATE_CONTROL_FD + 1, NULL, 0);
}

static _Noreturn void become_template(const struct handover *handover, char *const *argv, int log_fd,
                                      int control_fd)
{
    for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
        int r = steps[i].take();
        if (r < 0)
            handover_fail(handover, steps[i].aim, r);
    }
    int r = keep_descriptors(log_fd, control_fd);
    errno = r < 0 ? -r : -interpreter_execute(argv);
    perror(argv[0]);
    _exit(1);
}

static _Noreturn void pass_on_last_words(int log_fd, int to_gateway_fd)
{
    char frame[FRAME_HEADER_BYTES + LOG_TAIL_BYTES + 1];
    size_t len = io_read_tail(log_fd, frame + FRAME_HEADER_BYTES, LOG_TAIL_BYTES + 1);
    if (len == 0)
        _exit(1);
    frame_write_header(frame, EVALUATOR_FAILED, len);
    _exit(io_write_all(to_gateway_fd, frame, FRAME_HEADER_BYTES + len) < 0 ? 2 : 1);
}

int nest_start_template(const struct handover *handover, char *const *argv, struct nest *out)
{
    struct statvfs scratch;
    int control[2];
    /* A file, since nobody would empty a pipe once the template is up. No job ever holds it. */
    AUTO_CLOSE int log_fd = open(CONTAINER_BUNDLE, O_TMPFILE | O_RDWR, 0600);
    if (log_fd < 0 || statvfs(INSIDE_WORKSPACE, &scratch) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET, 0, control) < 0)
        return negative_errno();
    AUTO_CLOSE int template_fd = control[0];
    int pid = checked(syscall(SYS_clone,
                              CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                                  CLONE_NEWUTS | SIGCHLD,
                              0, 0, 0, 0));
    if (pid == 0)
        become_template(handover, argv, log_fd, control[1]);
    close(control[1]);
    if (pid < 0)
        return pid;

    char hello;
    if (TEMP_FAILURE_RETRY(recv(template_fd, &hello, sizeof hello, 0)) <= 0)
        pass_on_last_words(log_fd, handover->to_gateway_fd);
    *out = (struct nest){.from_gateway_fd = handover->from_gateway_fd,
                         .to_gateway_fd = handover->to_gateway_fd,
                         .oom_counter_fd = handover->oom_counter_fd,
                         .template_fd = move_fd(&template_fd),
                         .order = {.scratch_bytes = scratch.f_blocks * scratch.f_frsize,
                                   .separation = handover->separation,
                                   .has_oom_counter = true}};
    return 0;
}
