/* sluis-container PROTOCOL SEPARATION [PYTHON_OPTION]...: pid 1 of a container that the guard has made.
 *
 * Its stdin and stdout are the stream to the gateway. The engine has set up the namespaces, the mounts and
 * the cgroups. This checks what it can of that, adds the layers that the native backend has too, and starts
 * the job. If the first option is --nest, it starts a template instead: see nest.h.
 *
 * sluis-container PROTOCOL pin FOLDER...: pid 1 of the guard's pinner, which ends with its stdin. */
#include "common/evaluator_layout.h"
#include "common/evaluator_protocol.h"
#include "common/frame.h"
#include "common/io.h"
#include "common/privileges.h"
#include "evaluator/container/copies.h"
#include "evaluator/container/counters.h"
#include "evaluator/container/nest.h"
#include "evaluator/container/pin.h"
#include "evaluator/filter.h"
#include "evaluator/handover.h"
#include "evaluator/interpreter.h"
#include "evaluator/job_paths.h"
#include "evaluator/job_protocol.h"
#include "evaluator/oom_counter.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

struct start {
    struct handover handover;
    int argc;
    char **argv;
    struct nest nest;
};

struct step {
    int (*take)(struct start *start);
    const char *aim;
};

static void take_steps(struct start *start, const struct step *steps, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int r = steps[i].take(start);
        if (r < 0)
            handover_fail(&start->handover, steps[i].aim, r);
    }
}

static int check_protocol(struct start *start)
{
    if (strtol(start->argv[1], NULL, 10) != EVALUATOR_PROTOCOL_VERSION || start->argc < 3)
        return -EPROTONOSUPPORT;
    start->handover.separation = (enum separation)strtol(start->argv[2], NULL, 10);
    return 0;
}

static int check_container(struct start *start)
{
    (void)start;
    /* By trying, since gVisor's statvfs leaves the flag out. */
    bool is_read_only = mkdir("/probe", 0) < 0 && errno == EROFS;
    return getpid() == 1 && getuid() == INSIDE_UID && geteuid() == INSIDE_UID && is_read_only ? 0 : -EPERM;
}

/* Podman puts what its mounts.conf lists here, and doesn't report that among the container's mounts. */
static int refuse_host_secrets(struct start *start)
{
    (void)start;
    DIR *folder = opendir("/run/secrets");
    if (!folder)
        return errno == ENOENT ? 0 : negative_errno();
    int entries = 0;
    while (readdir(folder))
        entries++;
    closedir(folder);
    return entries > 2 ? -ENOTEMPTY : 0;
}

/* For a step whose failure is of no use without the path at fault. */
static int fail_at(const struct start *start, const char *verb, const char *path, int error)
{
    if (error >= 0)
        return 0;
    char aim[160];
    snprintf(aim, sizeof aim, "%.64s %.90s", verb, path);
    handover_fail(&start->handover, aim, error);
}

static int check_counters(struct start *start)
{
    char in_sight[PATH_MAX] = "/proc and /sys";
    return start->handover.separation == SEPARATION_OFF
               ? 0
               : fail_at(start, "run without allow_covert_channels, since the engine didn't mask", in_sight,
                         counters_check_masked(in_sight));
}

static int list_processors(struct start *start)
{
    (void)start;
    return counters_list_processors();
}

static int receive_copies(struct start *start)
{
    return copies_receive(start->handover.from_gateway_fd);
}

/* The image has links to these two folders at INSIDE_INPUTS and INSIDE_JOB. */
static int open_bundle(struct start *start)
{
    umask(022);
    int fd = start->handover.bundle_fd = open(CONTAINER_BUNDLE, O_RDONLY | O_DIRECTORY);
    if (fd < 0 || mkdirat(fd, "input", 0755) < 0 || mkdirat(fd, "job", 0755) < 0)
        return negative_errno();
    return checked(chdir(INSIDE_WORKSPACE));
}

static int open_oom_counter(struct start *start)
{
    start->handover.oom_counter_fd = oom_counter_open();
    return 0;
}

static int make_channels(struct start *start)
{
    return handover_make_channels(&start->handover);
}

static int drop_privileges(struct start *start)
{
    (void)start;
    int r = interpreter_empty_core_dumps();
    return r < 0 ? r : privileges_drop();
}

static int load_filter(struct start *start)
{
    (void)start;
    return filter_load(FILTER_OF_EVALUATOR);
}

static int restrict_job_paths(struct start *start)
{
    return job_paths_restrict(start->handover.separation);
}

/* gVisor has no listeners, and needs none: each container has a kernel to itself. */
static bool is_under_gvisor(void)
{
    struct utsname kernel;
    return uname(&kernel) == 0 && (strcmp(kernel.release, "4.4.0") == 0 || strstr(kernel.release, "gvisor"));
}

static int load_job_filter(struct start *start)
{
    bool is_separated = start->handover.separation != SEPARATION_OFF && !is_under_gvisor();
    int r = filter_load(is_separated ? FILTER_OF_SEPARATED_JOB : FILTER_OF_JOB);
    return r < 0 ? r : handover_offer_listener(&start->handover, is_separated ? r : -1);
}

static char **python_command(const struct start *start)
{
    static char *const command[] = {CONTAINER_PYTHON,         "-s", "-B", "-X", "utf8", "-m",
                                    "sluis.process.container"};
    char **argv = calloc(ARRAY_LEN(command) + (size_t)start->argc, sizeof *argv);
    size_t count = 0;
    for (; argv && count < ARRAY_LEN(command); count++)
        argv[count] = command[count];
    for (int i = 3; argv && i < start->argc; i++)
        argv[count++] = start->argv[i];
    return argv;
}

static int start_python(struct start *start)
{
    AUTO_FREE char **argv = python_command(start);
    if (!argv)
        return -ENOMEM;

    /* Its stdout is about to become a pipe, and a failure on the way must still reach the gateway. */
    int r = checked(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, JOB_FD + 1));
    if (r >= 0) {
        start->handover.to_gateway_fd = r;
        r = handover_keep_job_descriptors(&start->handover);
    }
    if (r < 0)
        return r;
    /* The stream is closed now. The supervisor passes on what a job that never got ready wrote to stderr. */
    errno = -interpreter_execute(argv);
    perror(CONTAINER_PYTHON);
    _exit(1);
}

static const struct step job_steps[] = {
    {restrict_job_paths, "apply Landlock"},
    {load_job_filter, "keep runs apart"},
    {start_python, "start Python"},
};

static int fork_job(struct start *start)
{
    start->handover.job_pid = fork();
    if (start->handover.job_pid == 0)
        take_steps(start, job_steps, ARRAY_LEN(job_steps));
    return checked(start->handover.job_pid);
}

static int become_supervisor(struct start *start)
{
    return handover_become_supervisor(&start->handover);
}

static const struct step first_steps[] = {
    {check_protocol, "work with this guard; build the image from the same release of Sluis"},
    {check_container, "find a read-only root, a pid namespace and user 1000"},
    {refuse_host_secrets, "run with /run/secrets; empty the engine's mounts.conf"},
    {open_oom_counter, "open the cgroup's counter"},
};

static const struct step one_run_steps[] = {
    {check_counters, "find the machine's counters masked"},
    {open_bundle, "prepare the bundle"},
    {list_processors, "list the processors"},
    {receive_copies, "copy read_only_paths"},
    {make_channels, "make the job's pipes"},
    {drop_privileges, "drop privileges"},
    {load_filter, "load the seccomp filter"},
    {fork_job, "fork the job"},
    {become_supervisor, "start the supervisor"},
};

static int check_oom_counter(struct start *start)
{
    return oom_counter_read(start->handover.oom_counter_fd) == 0 ? 0 : -ENOTSUP;
}

static int start_template(struct start *start)
{
    AUTO_FREE char **argv = python_command(start);
    return argv ? nest_start_template(&start->handover, argv, &start->nest) : -ENOMEM;
}

static int relay(struct start *start)
{
    return nest_relay(&start->nest);
}

/* The engine masks nothing in /proc here, or no evaluator could mount its own. Each masks that one itself. */
static const struct step nest_steps[] = {
    {check_oom_counter, "find a memory cgroup of the container's own"},
    {open_bundle, "prepare the bundle"},
    {start_template, "make user namespaces"},
    {drop_privileges, "drop privileges"},
    {load_filter, "load the seccomp filter"},
    {relay, "serve an evaluator"},
};

static int lock_image(struct start *start)
{
    char at[PATH_MAX] = "the image";
    return fail_at(start, "lock", at, pin_files(start->argv + 3, at));
}

static int hold_image(struct start *start)
{
    char ready[FRAME_HEADER_BYTES];
    frame_write_header(ready, EVALUATOR_READY, 0);
    int r = io_write_all(start->handover.to_gateway_fd, ready, sizeof ready);
    return r < 0 ? r : checked(TEMP_FAILURE_RETRY(read(start->handover.from_gateway_fd, ready, 1)));
}

static const struct step pinner_steps[] = {
    {check_protocol, "work with this guard; build the image from the same release of Sluis"},
    {lock_image, "lock the image"},
    {drop_privileges, "drop privileges"},
    {hold_image, "hold the image"},
};

int main(int argc, char **argv)
{
    if (argc < 2) {
        fputs("sluis-container runs only in a container that sluis-guard has made\n", stderr);
        return 2;
    }
    struct start start = {.handover = {.from_gateway_fd = STDIN_FILENO, .to_gateway_fd = STDOUT_FILENO},
                          .argc = argc,
                          .argv = argv};
    if (argc > 2 && strcmp(argv[2], CONTAINER_PIN_MODE) == 0) {
        take_steps(&start, pinner_steps, ARRAY_LEN(pinner_steps));
        return 1;
    }
    take_steps(&start, first_steps, ARRAY_LEN(first_steps));
    if (argc > 3 && strcmp(argv[3], CONTAINER_NEST_OPTION) == 0)
        take_steps(&start, nest_steps, ARRAY_LEN(nest_steps));
    else
        take_steps(&start, one_run_steps, ARRAY_LEN(one_run_steps));
    return 1;
}
