/* Carries an evaluator's stream between the gateway and the engine's attached socket. It takes the engine's
 * own framing off the container's output, and reads nothing of what is inside. */
#pragma once

#include "common/buf.h"

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

/* The engine's frames: a stream's number, three zeros, a big-endian length, then the bytes. */
struct engine_frames {
    unsigned char header[8];
    size_t header_len;
    uint32_t bytes_left;
    struct buf complaints; /* the start of the container's stderr, and of the engine's own errors */
};

/* Appends the container's stdout to `out`, wherever `data` is cut. */
int engine_frames_unwrap(struct engine_frames *frames, const char *data, size_t len, struct buf *out);

struct pump {
    int gateway_fd, engine_fd; /* negative once that side has ended */
    struct buf to_gateway, to_engine;
    struct engine_frames frames;
    bool container_has_spoken;
};

/* With no descriptors yet. It takes over those that it is given, which must be sockets. */
struct pump pump_new(void);
void pump_free(struct pump *pump);

/* What to poll for. */
void pump_wishes(const struct pump *pump, struct pollfd watched[2]);

/* Moves what it can without blocking. */
void pump_move(struct pump *pump, const struct pollfd watched[2]);
