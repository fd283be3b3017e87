/* Input: frames (see input_frames). However the stream arrives, the reader gives back exactly its frames. */
#include "common/frame.h"
#include "common/io.h"
#include "tests/fuzz/support/fuzz.h"

#include <endian.h>
#include <fcntl.h>

enum {
    STREAM_MAX_BYTES = 16 * 1024
};

/* Reads all that is waiting, and writes each frame again to `copy`. */
static int copy_frames(struct frame_reader *reader, int fd, struct buf *copy)
{
    int r;
    while ((r = frame_reader_fill(reader, fd)) > 0) {
        struct frame frame;
        while ((r = frame_reader_next(reader, &frame)) > 0)
            REQUIRE(frame_append(copy, frame.type, frame.data, frame.len) == 0);
        if (r < 0)
            return r;
    }
    REQUIRE(r == -EAGAIN);
    return 0;
}

void fuzz_one(struct input *input)
{
    AUTO_BUF struct buf stream = buf_with_limit(STREAM_MAX_BYTES), copy = stream;
    input_frames(input, 0, &stream);

    int ends[2];
    REQUIRE(pipe2(ends, O_NONBLOCK) == 0);
    AUTO_CLOSE int read_fd = ends[0], write_fd = ends[1];
    AUTO(frame_reader_free) struct frame_reader reader = frame_reader_new();
    int r = 0;
    for (struct bytes unsent = bytes_of(&stream); r == 0 && unsent.len > 0;) {
        for (size_t pieces = 1 + input_random(input, 32); pieces > 0; pieces--) {
            struct bytes piece = input_cut(input, &unsent);
            REQUIRE(io_write_all(write_fd, piece.data, piece.len) == 0);
        }
        r = copy_frames(&reader, read_fd, &copy);
    }
    REQUIRE(bytes_equal(bytes_of(&copy), (struct bytes){stream.data, copy.len}));

    /* What is left is a frame that is too long, or one that was cut off. */
    size_t left = stream.len - copy.len;
    uint32_t header[2] = {0};
    if (left >= sizeof header)
        memcpy(header, stream.data + copy.len, sizeof header);
    REQUIRE(r == (le32toh(header[1]) > FRAME_MAX_PAYLOAD ? -EBADMSG : 0));
    REQUIRE(left < sizeof header + le32toh(header[1]));
}
