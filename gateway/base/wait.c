#include "gateway/base/wait.h"

#include "common/clock.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

int wait_for(int fd, short events, int cancel_fd, uint64_t deadline_ns)
{
    struct pollfd watched[] = {{.fd = fd, .events = events}, {.fd = cancel_fd, .events = POLLIN}};
    for (;;) {
        /* Before the poll, so that a peer who always has more to say can't outlast the deadline. */
        int timeout_ms = clock_ms_until(deadline_ns);
        if (timeout_ms == 0)
            return -ETIMEDOUT;
        if (poll(watched, ARRAY_LEN(watched), timeout_ms) < 0 && errno != EINTR)
            return negative_errno();
        if (watched[1].revents)
            return -ECANCELED;
        if (watched[0].revents)
            return watched[0].revents;
    }
}

bool wait_is_cancelled(int cancel_fd)
{
    struct pollfd watched = {.fd = cancel_fd, .events = POLLIN};
    return poll(&watched, 1, 0) > 0;
}

int wait_send_all(int socket_fd, const void *data, size_t len, int cancel_fd, uint64_t deadline_ns)
{
    const char *next = data;
    while (len > 0) {
        ssize_t sent = send(socket_fd, next, len, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0) {
            next += sent;
            len -= (size_t)sent;
            continue;
        }
        int r = errno == EAGAIN ? wait_for(socket_fd, POLLOUT, cancel_fd, deadline_ns) : negative_errno();
        if (r < 0)
            return r;
    }
    return 0;
}

static int watch(int epoll_fd, int fd, short events)
{
    /* poll's and epoll's event bits are the same. */
    struct epoll_event event = {.events = (uint16_t)events};
    return fd < 0 ? 0 : checked(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event));
}

int wait_cancel_on(int fd, short events, int other_cancel_fd)
{
    AUTO_CLOSE int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    int r = epoll_fd < 0 ? negative_errno() : watch(epoll_fd, fd, events);
    if (r == 0)
        r = watch(epoll_fd, other_cancel_fd, POLLIN);
    return r < 0 ? r : move_fd(&epoll_fd);
}
