/* sluis-supervisor DESCRIPTOR... JOB_PID SEPARATION: sees one job through its run, or through those of its
 * session. Its exit ends the evaluator. */
#include "evaluator/supervisor/supervisor.h"

#include "common/io.h"
#include "evaluator/job_paths.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/signalfd.h>

enum {
    FLUSH_BYTES = 64 * 1024,
    LINGER_US = 5000 /* the gateway usually kills the evaluator sooner */
};

int supervisor_flush(struct supervisor *supervisor)
{
    struct buf *queue = &supervisor->to_gateway;
    int r = io_write_all(supervisor->fds[SUPERVISOR_TO_GATEWAY], queue->data, queue->len);
    buf_truncate(queue, 0);
    return r;
}

int supervisor_send(struct supervisor *supervisor, enum evaluator_frame type, const void *data, size_t len)
{
    int r = frame_append(&supervisor->to_gateway, type, data, len);
    return r < 0 || supervisor->to_gateway.len < FLUSH_BYTES ? r : supervisor_flush(supervisor);
}

static int announce(struct supervisor *supervisor, enum evaluator_frame type, const char *text)
{
    int r = supervisor_send(supervisor, type, text, strlen(text));
    return r < 0 ? r : supervisor_flush(supervisor);
}

static int set_up(struct supervisor *supervisor)
{
    /* The job has the same user. This keeps it from the supervisor's memory and descriptors. */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return negative_errno();

    if (getrandom(&supervisor->no_files, sizeof supervisor->no_files, 0) < 0)
        return negative_errno();

    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    if (sigprocmask(SIG_SETMASK, &child_signal, NULL) < 0 || signal(SIGPIPE, SIG_IGN) == SIG_ERR)
        return negative_errno();
    return supervisor->child_signals_fd = checked(signalfd(-1, &child_signal, SFD_NONBLOCK));
}

/* Empties one of the job's pipes, and keeps the end of what was in it. */
static void drain(int fd, char *tail, size_t size)
{
    static char chunk[64 * 1024];
    for (ssize_t len; (len = read(fd, chunk, sizeof chunk)) > 0;) {
        size_t kept = (size_t)len < size ? (size_t)len : size - 1;
        snprintf(tail, size, "%.*s", (int)kept - (chunk[len - 1] == '\n'), chunk + len - kept);
    }
}

static int take_listener(struct supervisor *supervisor)
{
    struct frame frame = {0};
    int32_t number;
    int r = frame_receive(&supervisor->from_job, supervisor->fds[SUPERVISOR_JOB], &frame);
    if (r < 0 || frame.type != JOB_LISTENER || frame.len != sizeof number)
        return r < 0 ? r : -EBADMSG;
    memcpy(&number, frame.data, sizeof number);
    if (supervisor->separation >= SEPARATION_STRICT)
        job_paths_hold_proc_files(supervisor->job_pid);
    if (number < 0)
        return 0;
    r = mediator_start(&supervisor->mediator, supervisor->job_pid, number);
    return r < 0 ? r : io_write_all(supervisor->fds[SUPERVISOR_JOB], ".", 1);
}

/* An interpreter that is starting makes calls for the mediator too. */
static int receive_greeting(struct supervisor *supervisor, struct frame *frame)
{
    struct pollfd job = {.fd = supervisor->fds[SUPERVISOR_JOB], .events = POLLIN};
    int r = frame_reader_next(&supervisor->from_job, frame);
    if (r != 0)
        return r < 0 ? r : 0;
    r = mediator_poll(&supervisor->mediator, &job, 1, -1);
    return r < 0 ? r : frame_receive(&supervisor->from_job, job.fd, frame);
}

static int await_job(struct supervisor *supervisor)
{
    struct frame frame = {0};
    int r = receive_greeting(supervisor, &frame);
    bool is_ready = r == 0 && frame.type == JOB_READY;
    for (int i = SUPERVISOR_JOB; i <= SUPERVISOR_STDERR; i++)
        if (io_set_nonblocking(supervisor->fds[i]) < 0)
            return negative_errno();

    /* What preloaded modules printed is no part of the run's output, but may say why there is no run. */
    char last_words[400] = "";
    drain(supervisor->fds[SUPERVISOR_STDOUT], last_words, sizeof last_words);
    drain(supervisor->fds[SUPERVISOR_STDERR], last_words, sizeof last_words);
    if (!is_ready && last_words[0])
        _exit(announce(supervisor, EVALUATOR_FAILED, last_words) < 0 ? 2 : 1);
    r = is_ready ? supervisor_send(supervisor, EVALUATOR_READY, frame.data, frame.len) : r < 0 ? r : -EBADMSG;
    return r < 0 ? r : supervisor_flush(supervisor);
}

static int finish(struct supervisor *supervisor)
{
    struct evaluator_parked parked = {supervisor->job_is_parked ? park_held_bytes(supervisor) : 0};
    int r =
        supervisor_send(supervisor, EVALUATOR_DONE, &parked, supervisor->job_is_parked ? sizeof parked : 0);
    return r < 0 ? r : supervisor_flush(supervisor);
}

struct step {
    int (*take)(struct supervisor *supervisor);
    const char *aim;
};

static const struct step first_steps[] = {{set_up, "set up the supervisor"},
                                          {take_listener, "keep runs apart"},
                                          {await_job, "start the Python runtime"}};

static const struct step steps_of_a_run[] = {
    {bundle_receive, "write the bundle"},
    {relay_job, "follow the job"},
    {collect_files, "collect the files"},
    {finish, "finish"},
};

static void take_steps(struct supervisor *supervisor, const struct step *steps, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int r = steps[i].take(supervisor);
        if (r >= 0)
            continue;
        char text[160];
        /* Now, since the gateway may not be reading. */
        kill(-1, SIGKILL);
        snprintf(text, sizeof text, "can't %s: %s", steps[i].aim, strerror(-r));
        _exit(announce(supervisor, EVALUATOR_FAILED, text) < 0 ? 2 : 1);
    }
}

int main(int argc, char **argv)
{
    if (argc != SUPERVISOR_ARGUMENT_COUNT + 1 || getpid() != 1) {
        fputs("sluis-supervisor runs only inside an evaluator\n", stderr);
        return 2;
    }
    struct supervisor supervisor = {.mediator.listener_fd = -1,
                                    .from_gateway = frame_reader_new(),
                                    .from_job = frame_reader_new(),
                                    .to_gateway = buf_with_limit(2 * (size_t)FRAME_MAX_PAYLOAD)};
    for (size_t i = 0; i < SUPERVISOR_FD_COUNT; i++)
        supervisor.fds[i] = (int)strtol(argv[i + 1], NULL, 10);
    supervisor.job_pid = (pid_t)strtol(argv[SUPERVISOR_JOB_PID + 1], NULL, 10);
    supervisor.separation = (enum separation)strtol(argv[SUPERVISOR_SEPARATION + 1], NULL, 10);

    take_steps(&supervisor, first_steps, ARRAY_LEN(first_steps));
    do
        take_steps(&supervisor, steps_of_a_run, ARRAY_LEN(steps_of_a_run));
    while (supervisor.job_is_parked);
    if (supervisor.job_lingers)
        usleep(LINGER_US);
    return 0;
}
