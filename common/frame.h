/* Framing for every stream between Sluis's processes: a type and a length (both 32 bits, little-endian),
 * then the payload. The reader trusts nothing about the sender. */
#pragma once

#include "common/buf.h"

#include <stdint.h>

enum {
    FRAME_HEADER_BYTES = 8,
    FRAME_MAX_PAYLOAD = 256 * 1024
};

struct frame {
    uint32_t type;
    uint32_t len;
    const char *data; /* in the reader's memory, until its next fill */
};

struct frame_reader {
    struct buf received;
    size_t consumed;
};

void frame_write_header(char out[FRAME_HEADER_BYTES], uint32_t type, size_t len);

/* Adds one frame to `out`, so that several can leave in one write. */
int frame_append(struct buf *out, uint32_t type, const void *data, size_t len);

/* Sends one frame on a blocking socket, without SIGPIPE. */
MUST_CHECK int frame_send(int socket_fd, uint32_t type, const void *data, size_t len);

struct frame_reader frame_reader_new(void);
void frame_reader_free(struct frame_reader *reader);

/* One read. Gives the bytes read, 0 at the end of the stream, or a negative errno such as -EAGAIN.
 * Take every whole frame with frame_reader_next before filling again. */
MUST_CHECK int frame_reader_fill(struct frame_reader *reader, int fd);

/* Gives 1 with a frame, 0 if more bytes are needed, or -EBADMSG for a length past FRAME_MAX_PAYLOAD. */
MUST_CHECK int frame_reader_next(struct frame_reader *reader, struct frame *out);

/* Waits for the next frame on a blocking descriptor; -EPIPE at the end of the stream. */
MUST_CHECK int frame_receive(struct frame_reader *reader, int fd, struct frame *out);
