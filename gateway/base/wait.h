/* Waiting that a deadline or a cancellation can end.
 *
 * A request is cancelled once its `cancel_fd` is readable. Nobody reads that descriptor, so it stays readable
 * for every thread. A negative one never cancels. */
#pragma once

#include "common/scope.h"

#include <stdbool.h>
#include <stdint.h>

/* Waits for poll `events` on `fd`. Gives those that came, -ETIMEDOUT or -ECANCELED. */
MUST_CHECK int wait_for(int fd, short events, int cancel_fd, uint64_t deadline_ns);

bool wait_is_cancelled(int cancel_fd);

/* Sends all of `data` on a socket without blocking past the deadline, and without SIGPIPE. */
MUST_CHECK int wait_send_all(int socket_fd, const void *data, size_t len, int cancel_fd,
                             uint64_t deadline_ns);

/* A descriptor that is readable once `events` come on `fd`, or `other_cancel_fd` is readable. */
MUST_CHECK int wait_cancel_on(int fd, short events, int other_cancel_fd);
