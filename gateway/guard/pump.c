#include "gateway/guard/pump.h"

#include "common/evaluator_protocol.h"
#include "common/frame.h"

#include <string.h>
#include <sys/socket.h>

enum {
    CHUNK_BYTES = 128 * 1024,
    COMPLAINTS_MAX_BYTES = 400,
    STREAM_OF_STDOUT = 1
};

int engine_frames_unwrap(struct engine_frames *frames, const char *data, size_t len, struct buf *out)
{
    for (size_t at = 0; at < len;) {
        const unsigned char *header = frames->header;
        if (frames->bytes_left == 0) {
            frames->header[frames->header_len++] = (unsigned char)data[at++];
            frames->header_len %= sizeof frames->header;
            if (frames->header_len == 0)
                frames->bytes_left = (uint32_t)header[4] << 24 | (uint32_t)header[5] << 16 |
                                     (uint32_t)header[6] << 8 | header[7];
            continue;
        }
        size_t taken = len - at < frames->bytes_left ? len - at : frames->bytes_left;
        size_t room = frames->complaints.limit - frames->complaints.len;
        if (header[0] == STREAM_OF_STDOUT)
            buf_append(out, data + at, taken);
        else
            buf_append(&frames->complaints, data + at, taken < room ? taken : room);
        frames->bytes_left -= (uint32_t)taken;
        at += taken;
    }
    return out->error;
}

struct pump pump_new(void)
{
    return (struct pump){.gateway_fd = -1,
                         .engine_fd = -1,
                         .to_gateway = buf_with_limit(CHUNK_BYTES),
                         .to_engine = buf_with_limit(CHUNK_BYTES),
                         .frames.complaints = buf_with_limit(COMPLAINTS_MAX_BYTES)};
}

void pump_free(struct pump *pump)
{
    close_fd(&pump->gateway_fd);
    close_fd(&pump->engine_fd);
    buf_free(&pump->to_gateway);
    buf_free(&pump->to_engine);
    buf_free(&pump->frames.complaints);
}

/* A side is read only once all that it gave before has been passed on, which bounds the memory. */
static struct pollfd wish(int fd, const struct buf *from_it, const struct buf *to_it)
{
    short events = (from_it->len == 0 ? POLLIN : 0) | (to_it->len > 0 ? POLLOUT : 0);
    return (struct pollfd){.fd = events ? fd : -1, .events = events};
}

void pump_wishes(const struct pump *pump, struct pollfd watched[2])
{
    watched[0] = wish(pump->gateway_fd, &pump->to_engine, &pump->to_gateway);
    watched[1] = wish(pump->engine_fd, &pump->to_gateway, &pump->to_engine);
}

/* The length, 0 if there is nothing yet, or -EPIPE at the end. */
static int receive(int fd, char *chunk)
{
    int len = checked(recv(fd, chunk, CHUNK_BYTES, MSG_DONTWAIT));
    return len > 0 ? len : len == -EAGAIN || len == -EINTR ? 0 : -EPIPE;
}

/* What a side that has gone can't take is dropped. Its end shows when it is read. */
static void pass_on(int fd, struct buf *waiting)
{
    int sent = waiting->len == 0 ? 0
               : fd < 0          ? -EPIPE
                        : checked(send(fd, waiting->data, waiting->len, MSG_DONTWAIT | MSG_NOSIGNAL));
    if (sent != -EAGAIN && sent != -EINTR)
        buf_drop_front(waiting, sent < 0 ? waiting->len : (size_t)sent);
}

static void read_engine(struct pump *pump, char *chunk)
{
    int len = receive(pump->engine_fd, chunk);
    if (len >= 0 && engine_frames_unwrap(&pump->frames, chunk, (size_t)len, &pump->to_gateway) == 0) {
        pump->container_has_spoken |= pump->to_gateway.len > 0;
        return;
    }
    close_fd(&pump->engine_fd);
    /* A container that couldn't start Sluis says why on its stderr, if at all. */
    const struct buf *complaints = &pump->frames.complaints;
    if (!pump->container_has_spoken && complaints->len > 0)
        frame_append(&pump->to_gateway, EVALUATOR_FAILED, complaints->data, strcspn(complaints->data, "\n"));
}

void pump_move(struct pump *pump, const struct pollfd watched[2])
{
    char chunk[CHUNK_BYTES];
    if (watched[0].revents && pump->to_engine.len == 0) {
        int len = receive(pump->gateway_fd, chunk);
        if (len < 0 || buf_append(&pump->to_engine, chunk, (size_t)len) < 0)
            close_fd(&pump->gateway_fd);
    }
    if (watched[1].revents && pump->to_gateway.len == 0)
        read_engine(pump, chunk);
    pass_on(pump->engine_fd, &pump->to_engine);
    pass_on(pump->gateway_fd, &pump->to_gateway);
    if (pump->engine_fd < 0 && pump->to_gateway.len == 0)
        close_fd(&pump->gateway_fd);
}
