/* Runs as pid 1 of a nesting container, out of every evaluator's sight. It trusts the gateway, and distrusts
 * each evaluator, its supervisor included. An evaluator gets a socket of its own and never the container's
 * stream, so it can neither read the next run's bundle nor pass for the next evaluator.
 *
 * Whatever is irregular ends the container. */
#include "evaluator/container/nest.h"

#include "common/frame.h"
#include "common/io.h"
#include "evaluator/oom_counter.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* One direction. It is read only once all that it gave before has been passed on, which bounds the memory. */
struct passage {
    struct frame_reader reader;
    struct buf unsent;
};

struct relay {
    const struct nest *nest;
    int evaluator_fd, pidfd;
    struct passage inward, outward;
    bool job_is_running;
    bool is_done; /* the evaluator has ended its last run, so its stream may end */
};

static struct passage passage_new(void)
{
    return (struct passage){frame_reader_new(), buf_with_limit(4 * (size_t)FRAME_MAX_PAYLOAD)};
}

static void passage_free(struct passage *passage)
{
    frame_reader_free(&passage->reader);
    buf_free(&passage->unsent);
}

static int fork_evaluator(struct relay *relay)
{
    const struct nest *nest = relay->nest;
    int ends[2], received[IO_MAX_FDS];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        return negative_errno();
    relay->evaluator_fd = ends[0];
    AUTO_CLOSE int their_end = ends[1];
    int32_t answer = 0;
    int r = io_send_with_fds(nest->template_fd, &nest->order, sizeof nest->order,
                             (int[]){their_end, nest->oom_counter_fd}, 2);
    if (r < 0)
        return r;
    r = io_receive_with_fds(nest->template_fd, &answer, sizeof answer, received);
    if (r != sizeof answer || answer < 0)
        return r < 0 ? r : answer < 0 ? answer : -EPIPE;
    relay->pidfd = received[0];
    relay->job_is_running = relay->is_done = false;
    return io_set_nonblocking(relay->evaluator_fd);
}

/* The kernel reports the end of a pid 1 only after that of every other process in its namespace. */
static int end_evaluator(struct relay *relay)
{
    if (syscall(SYS_pidfd_send_signal, relay->pidfd, SIGKILL, NULL, 0) < 0 && errno != ESRCH)
        return negative_errno();
    int r = checked(TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = relay->pidfd, .events = POLLIN}, 1, -1)));
    close_fd(&relay->pidfd);
    close_fd(&relay->evaluator_fd);
    frame_reader_free(&relay->outward.reader);
    buf_truncate(&relay->inward.unsent, 0);
    return r < 0 ? r : 0;
}

static int renew(struct relay *relay)
{
    int r = end_evaluator(relay);
    /* The counter can't be reset, and would count against the next run. */
    if (r == 0 && oom_counter_read(relay->nest->oom_counter_fd) != 0)
        return -EPIPE;
    if (r == 0)
        r = frame_append(&relay->outward.unsent, EVALUATOR_RENEWED, NULL, 0);
    return r < 0 ? r : fork_evaluator(relay);
}

static int read_gateway(struct relay *relay)
{
    struct passage *inward = &relay->inward;
    int r = frame_reader_fill(&inward->reader, relay->nest->from_gateway_fd);
    if (r <= 0)
        return r == -EAGAIN ? 0 : -EPIPE;
    for (struct frame frame; r >= 0 && (r = frame_reader_next(&inward->reader, &frame)) > 0;) {
        relay->job_is_running |= frame.type == EVALUATOR_START;
        r = frame.type == EVALUATOR_RENEW ? renew(relay)
                                          : frame_append(&inward->unsent, frame.type, frame.data, frame.len);
    }
    return r;
}

static int read_evaluator(struct relay *relay)
{
    struct passage *outward = &relay->outward;
    int r = frame_reader_fill(&outward->reader, relay->evaluator_fd);
    if (r == -EAGAIN)
        return 0;
    if (r <= 0) {
        close_fd(&relay->evaluator_fd);
        return relay->is_done ? 0 : -EPIPE;
    }
    for (struct frame frame; r >= 0 && (r = frame_reader_next(&outward->reader, &frame)) > 0;) {
        if (frame.type < EVALUATOR_READY)
            return -EBADMSG;
        relay->job_is_running &= frame.type != EVALUATOR_EXITED;
        relay->is_done = frame.type == EVALUATOR_DONE && frame.len == 0;
        r = frame_append(&outward->unsent, frame.type, frame.data, frame.len);
    }
    return r;
}

/* What a side that has gone can't take is dropped. Its end shows when it is read. */
static void pass_on(struct buf *unsent, int fd)
{
    int sent = unsent->len > 0 ? checked(write(fd, unsent->data, unsent->len)) : 0;
    if (sent != -EAGAIN && sent != -EINTR)
        buf_drop_front(unsent, sent < 0 ? unsent->len : (size_t)sent);
}

static struct pollfd wish(int fd, short events, bool is_wanted)
{
    return (struct pollfd){.fd = is_wanted ? fd : -1, .events = events};
}

static int take_turn(struct relay *relay)
{
    const struct nest *nest = relay->nest;
    struct buf *inward = &relay->inward.unsent, *outward = &relay->outward.unsent;
    struct pollfd watched[] = {wish(relay->evaluator_fd, POLLIN, outward->len == 0),
                               wish(nest->from_gateway_fd, POLLIN, inward->len == 0),
                               wish(relay->evaluator_fd, POLLOUT, inward->len > 0),
                               wish(nest->to_gateway_fd, POLLOUT, outward->len > 0)};
    int r = checked(TEMP_FAILURE_RETRY(poll(watched, ARRAY_LEN(watched), -1)));
    /* The evaluator comes first, since the gateway may have it replaced. */
    if (r >= 0 && watched[0].revents)
        r = read_evaluator(relay);
    if (r >= 0 && watched[1].revents)
        r = read_gateway(relay);
    pass_on(inward, relay->evaluator_fd);
    pass_on(outward, nest->to_gateway_fd);
    return r;
}

/* The kernel may have killed the supervisor or the template for memory, and then only this can say so. */
static int say_last_words(struct relay *relay)
{
    const struct nest *nest = relay->nest;
    struct buf *unsent = &relay->outward.unsent;
    if (relay->job_is_running && oom_counter_read(nest->oom_counter_fd) > 0)
        frame_append(unsent, EVALUATOR_EXITED, &(struct evaluator_exit){.ending = ENDED_BY_MEMORY},
                     sizeof(struct evaluator_exit));
    int r = checked(fcntl(nest->to_gateway_fd, F_SETFL, 0));
    return r < 0 ? r : io_write_all(nest->to_gateway_fd, unsent->data, unsent->len);
}

int nest_relay(const struct nest *nest)
{
    struct relay relay = {
        .nest = nest, .evaluator_fd = -1, .pidfd = -1, .inward = passage_new(), .outward = passage_new()};
    int r =
        signal(SIGPIPE, SIG_IGN) == SIG_ERR ? negative_errno() : io_set_nonblocking(nest->from_gateway_fd);
    if (r == 0)
        r = io_set_nonblocking(nest->to_gateway_fd);
    if (r == 0)
        r = fork_evaluator(&relay);
    while (r >= 0)
        r = take_turn(&relay);
    /* First, since the gateway may be slow to read. */
    if (relay.pidfd >= 0)
        end_evaluator(&relay);
    bool was_heard = say_last_words(&relay) == 0;
    passage_free(&relay.inward);
    passage_free(&relay.outward);
    return was_heard && r != -EPIPE ? r : 0;
}
