#include "evaluator/supervisor/supervisor.h"

#include "common/clock.h"

#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum {
    READ_BYTES = 64 * 1024,
    /* More than a pipe or a socket can hold. A bound, because killed processes may still be writing. */
    MOST_LAST_READS = 256,
    WATCH_INTERVAL_MS = 20
};

struct relay {
    struct supervisor *supervisor;
    uint64_t kill_at_ns; /* after an interrupt */
    uint64_t watch_at_ns;
    bool ended;
    bool job_is_done_talking, job_said_exit;
    struct evaluator_exit exit;
};

static bool is_kept(const struct supervisor *supervisor)
{
    return supervisor->start.job_flags & JOB_IS_KEPT;
}

static void end(struct relay *relay, enum evaluator_ending ending, int value)
{
    if (!relay->ended)
        relay->exit = (struct evaluator_exit){.ending = ending, .value = value};
    relay->ended = true;
}

/* The read functions give 1 if there may be more to read right now, 0 if not, or a negative errno. */
static int nothing_read(int *fd, int result)
{
    if (result == -EAGAIN)
        return 0;
    if (result < 0 && result != -ECONNRESET)
        return result;
    close_fd(fd);
    return 0;
}

static int read_output(struct relay *relay, enum supervisor_fd which)
{
    static char chunk[READ_BYTES];
    int *fd = &relay->supervisor->fds[which];
    int len = *fd < 0 ? 0 : checked(read(*fd, chunk, sizeof chunk));
    if (len <= 0)
        return nothing_read(fd, len);
    int r =
        supervisor_send(relay->supervisor, which == SUPERVISOR_STDOUT ? EVALUATOR_STDOUT : EVALUATOR_STDERR,
                        chunk, (size_t)len);
    return r < 0 ? r : 1;
}

static void interrupt(struct relay *relay)
{
    if (relay->kill_at_ns)
        return;
    kill(relay->supervisor->job_pid, SIGXCPU);
    relay->kill_at_ns = clock_deadline_ns(is_kept(relay->supervisor) ? EVALUATOR_KEPT_GRACE_MS
                                                                     : EVALUATOR_INTERRUPT_GRACE_MS);
}

static int obey_gateway(struct relay *relay)
{
    struct frame frame;
    int r;
    while ((r = frame_reader_next(&relay->supervisor->from_gateway, &frame)) > 0) {
        if (frame.type == EVALUATOR_INTERRUPT)
            interrupt(relay);
        else
            end(relay, ENDED_BY_GATEWAY, 0);
    }
    return r;
}

static int pass_on_asks(struct relay *relay, const struct frame *frame)
{
    struct supervisor *supervisor = relay->supervisor;
    uint32_t ticket = 0;
    if (!(supervisor->start.job_flags & JOB_MAY_FETCH) || frame->len <= sizeof ticket)
        return -EBADMSG;
    if (relay->ended)
        return 0;
    /* What the job printed before it asked would otherwise be streamed only after the fetch. */
    int r = read_output(relay, SUPERVISOR_STDOUT);
    if (r < 0 || (r = read_output(relay, SUPERVISOR_STDERR)) < 0)
        return r;
    int ending = relay->kill_at_ns
                     ? HOLD_INTERRUPTED
                     : hold_for_fetch(supervisor, frame->data + sizeof ticket, frame->len - sizeof ticket);
    if (ending == HOLD_ANSWERED)
        memcpy(&ticket, frame->data, sizeof ticket);
    else if (ending == HOLD_INTERRUPTED)
        interrupt(relay);
    else if (ending > 0)
        end(relay, ending == HOLD_BROKEN ? ENDED_BY_WAKING : ENDED_BY_GATEWAY, 0);
    if (ending < 0 || relay->ended)
        return ending < 0 ? ending : 0;
    /* A job that leaves its answers unread fills the socket. One that has died is reaped next. */
    r = frame_send(supervisor->fds[SUPERVISOR_JOB], JOB_FETCHED, &ticket, sizeof ticket);
    return r == -EAGAIN ? -EBADMSG : obey_gateway(relay);
}

static int handle_job_frame(struct relay *relay, const struct frame *frame)
{
    int32_t exit_code;
    switch (frame->type) {
    case JOB_RESULT:
        return supervisor_send(relay->supervisor, EVALUATOR_RESULT, frame->data, frame->len);
    case JOB_ERROR:
        return supervisor_send(relay->supervisor, EVALUATOR_ERROR, frame->data, frame->len);
    case JOB_FIGURE:
        return supervisor_send(relay->supervisor, EVALUATOR_FIGURE, frame->data, frame->len);
    case JOB_FETCH:
        return pass_on_asks(relay, frame);
    case JOB_RELEASE:
        return relay->supervisor->job_has_fetched
                   ? supervisor_send(relay->supervisor, EVALUATOR_RELEASE, frame->data, frame->len)
                   : -EBADMSG;
    case JOB_EXIT:
        if (frame->len != sizeof exit_code)
            return -EBADMSG;
        memcpy(&exit_code, frame->data, sizeof exit_code);
        end(relay, ENDED_BY_EXIT, exit_code & 0xFF);
        relay->job_is_done_talking = relay->job_said_exit = true;
        return 0;
    default:
        return -EBADMSG;
    }
}

static int read_job(struct relay *relay, enum supervisor_fd which)
{
    struct frame_reader *reader = &relay->supervisor->from_job;
    int *fd = &relay->supervisor->fds[which];
    if (*fd < 0 || relay->job_is_done_talking)
        return 0;
    int r = frame_reader_fill(reader, *fd);
    if (r <= 0)
        return nothing_read(fd, r);

    struct frame frame;
    while (r >= 0 && !relay->job_is_done_talking && (r = frame_reader_next(reader, &frame)) > 0)
        r = handle_job_frame(relay, &frame);
    if (r != -EBADMSG)
        return r < 0 ? r : 1;
    relay->exit = (struct evaluator_exit){.ending = ENDED_BY_BAD_FRAME};
    relay->ended = relay->job_is_done_talking = true;
    return 0;
}

static int read_gateway(struct relay *relay, enum supervisor_fd which)
{
    int r = frame_reader_fill(&relay->supervisor->from_gateway, relay->supervisor->fds[which]);
    return r > 0 ? obey_gateway(relay) : r < 0 ? r : -EPIPE;
}

static int (*const readers[])(struct relay *relay, enum supervisor_fd which) = {
    [SUPERVISOR_FROM_GATEWAY] = read_gateway,
    [SUPERVISOR_JOB] = read_job,
    [SUPERVISOR_STDOUT] = read_output,
    [SUPERVISOR_STDERR] = read_output,
};

/* As pid 1 it also inherits orphans, which count against the process limit until they are reaped. */
static void reap(struct relay *relay)
{
    struct signalfd_siginfo taken;
    if (read(relay->supervisor->child_signals_fd, &taken, sizeof taken) < 0)
        return;
    int status = 0;
    pid_t pid;
    for (int i = 0; i < MOST_LAST_READS && (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0; i++) {
        if (pid == relay->supervisor->job_pid && WIFEXITED(status))
            end(relay, ENDED_BY_EXIT, WEXITSTATUS(status));
        else if (pid == relay->supervisor->job_pid)
            end(relay, ENDED_BY_SIGNAL, WTERMSIG(status));
        /* Come back for the rest after a look at the gateway. */
        if (i == MOST_LAST_READS - 1)
            raise(SIGCHLD);
    }
}

/* A limit that was passed counts for more than how the job then ended. */
static int watch(struct relay *relay)
{
    enum evaluator_ending excess;
    int r = watch_find_excess(relay->supervisor, &excess);
    relay->watch_at_ns = clock_deadline_ns(WATCH_INTERVAL_MS);
    if (r > 0) {
        relay->exit = (struct evaluator_exit){.ending = excess};
        relay->ended = relay->job_is_done_talking = true;
    }
    return r;
}

static int wait_and_read(struct relay *relay)
{
    struct pollfd watched[ARRAY_LEN(readers) + 1];
    for (size_t i = 0; i < ARRAY_LEN(readers); i++)
        watched[i] = (struct pollfd){.fd = relay->supervisor->fds[i], .events = POLLIN};
    watched[ARRAY_LEN(readers)] =
        (struct pollfd){.fd = relay->supervisor->child_signals_fd, .events = POLLIN};
    int timeout_ms = relay->kill_at_ns ? clock_ms_until(relay->kill_at_ns) : -1;
    if (timeout_ms == 0)
        end(relay, ENDED_BY_GATEWAY, 0);
    bool is_watching = watch_is_needed(&relay->supervisor->start.watch);
    if (is_watching && (timeout_ms < 0 || timeout_ms > WATCH_INTERVAL_MS))
        timeout_ms = WATCH_INTERVAL_MS;

    int r = supervisor_flush(relay->supervisor);
    if (r == 0)
        r = mediator_poll(&relay->supervisor->mediator, watched, ARRAY_LEN(watched), timeout_ms);
    /* The gateway comes first: a fetch reads from it too, and a read after that could wait for ever. */
    for (size_t i = 0; r >= 0 && i < ARRAY_LEN(readers); i++)
        if (watched[i].revents)
            r = readers[i](relay, i);
    if (watched[ARRAY_LEN(readers)].revents)
        reap(relay);
    return r >= 0 && is_watching && (relay->ended || clock_now_ns() >= relay->watch_at_ns) ? watch(relay) : r;
}

static int read_what_is_left(struct relay *relay)
{
    for (int which = SUPERVISOR_JOB; which <= SUPERVISOR_STDERR; which++) {
        int more = 1;
        for (int i = 0; more > 0 && i < MOST_LAST_READS; i++)
            more = readers[which](relay, which);
        if (more < 0)
            return more;
    }
    return 0;
}

int relay_job(struct supervisor *supervisor)
{
    struct relay relay = {.supervisor = supervisor, .watch_at_ns = clock_deadline_ns(WATCH_INTERVAL_MS)};
    char start[1 + sizeof supervisor->start.seed] = {(char)supervisor->start.job_flags};
    memcpy(start + 1, supervisor->start.seed, sizeof supervisor->start.seed);
    int r = frame_send(supervisor->fds[SUPERVISOR_JOB], JOB_START, start, sizeof start);
    if (r == 0 && supervisor->job_is_parked)
        r = checked(kill(supervisor->job_pid, SIGCONT));
    /* An order may have come in the same read as the bundle. */
    if (r == 0)
        r = obey_gateway(&relay);
    while (r >= 0 && !relay.ended)
        r = wait_and_read(&relay);

    supervisor->job_is_parked = r >= 0 && is_kept(supervisor) && relay.job_said_exit &&
                                relay.exit.ending == ENDED_BY_EXIT && park_job(supervisor);
    /* Tearing the job down would take a core from the reply, so that waits unless there are files to read. */
    supervisor->job_lingers = r >= 0 && !is_kept(supervisor) && relay.job_said_exit &&
                              relay.exit.ending == ENDED_BY_EXIT && !collect_has_files();
    /* From pid 1 this reaches every other process of the evaluator, and none beyond it. */
    if (!supervisor->job_is_parked)
        kill(-1, supervisor->job_lingers ? SIGSTOP : SIGKILL);
    if (r >= 0)
        r = read_what_is_left(&relay);
    return r < 0 ? r : supervisor_send(supervisor, EVALUATOR_EXITED, &relay.exit, sizeof relay.exit);
}
