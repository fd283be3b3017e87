/* What a gateway may say to a guard, and hear back.
 *
 * A connection is a Unix socket of datagrams, each one JSON object, and is about one container. Each message
 * gets one answer, which has "error" if it failed. A hang-up destroys the container; the guard hangs up once
 * it is gone.
 *
 *   {"ask": "ping"}
 *   {"ask": "make", ...}    first, and once: a struct guard_order. With the answer comes the container's
 * stream. It has "soft", the limits that the engine dropped, and "limits_are_fixed". "copies": {"bytes": N,
 * "places": [PATH...]} in an order asks for an empty tmpfs at each place. "nests": true asks for a nesting
 * container. The answer has "nests", and perhaps "why_not_nested".
 *   {"ask": "limit", "memory_bytes": N, "processes": N}
 *   {"ask": "verdict"}      once the stream has ended: {"out_of_memory": true or false} */
#pragma once

#include "gateway/base/json_writer.h"
#include "gateway/base/problem.h"

enum {
    GUARD_PROTOCOL_VERSION = 3,
    GUARD_MESSAGE_MAX_BYTES = 16 * 1024,
    /* A guard that the gateway starts for itself gets its connections, as descriptors, through this one. */
    GUARD_PARENT_FD = 3
};

struct guard_message {
    char text[GUARD_MESSAGE_MAX_BYTES];
    struct json value;
    int fd; /* that came with it, or -1 */
};

/* Finishes `writer` and sends it, with `fd` unless that is negative. */
MUST_CHECK int guard_message_send(int socket_fd, struct json_writer *writer, int fd);

/* -EPIPE after a hang-up, -EBADMSG for anything but one JSON object, or -ETIMEDOUT. */
MUST_CHECK int guard_message_receive(int socket_fd, uint64_t deadline_ns, struct guard_message *out);

/* Closing a descriptor that a peer has passed can block for as long as that peer chose. Linux 6.16 can refuse
 * them. */
void guard_refuse_descriptors(int socket_fd);

/* A connection to the guard that listens at `path`. */
MUST_CHECK int guard_connect(const char *path);

/* A Unix socket of this type that listens at `path`, or is connected to it. */
MUST_CHECK int guard_unix_socket(const char *path, int type, bool listens);
