/* Input: the engine's attach stream. However it arrives, the gateway gets the container's stdout and no more,
 * or one frame that says why there was none. */
#include "common/evaluator_protocol.h"
#include "common/frame.h"
#include "common/io.h"
#include "gateway/guard/pump.h"
#include "tests/fuzz/support/fuzz.h"

#include <endian.h>
#include <sys/socket.h>

enum {
    ENGINE_STDOUT = 1
};

static void split_streams(struct bytes stream, struct buf *out, struct buf *others)
{
    uint32_t header[2];
    for (size_t at = 0; stream.len - at >= sizeof header;) {
        struct buf *chosen = stream.data[at] == ENGINE_STDOUT ? out : others;
        memcpy(header, stream.data + at, sizeof header);
        at += sizeof header;
        size_t len = be32toh(header[1]) < stream.len - at ? be32toh(header[1]) : stream.len - at;
        buf_append(chosen, stream.data + at, len);
        at += len;
    }
}

/* Gives the far end. */
static int connect_side(int *pump_fd)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    *pump_fd = ends[0];
    return ends[1];
}

static void turn(struct pump *pump, int gateway_fd, struct buf *received)
{
    struct pollfd watched[2];
    pump_wishes(pump, watched);
    REQUIRE(poll(watched, ARRAY_LEN(watched), 0) > 0);
    pump_move(pump, watched);
    int r = io_read_to_end(gateway_fd, received);
    REQUIRE(r == (pump->gateway_fd < 0 ? 0 : -EAGAIN));
}

void fuzz_one(struct input *input)
{
    AUTO_BUF struct buf out = buf_with_limit(SIZE_MAX), others = out, received = out;
    split_streams(input->rest, &out, &others);

    AUTO(pump_free) struct pump pump = pump_new();
    AUTO_CLOSE int engine_fd = connect_side(&pump.engine_fd), gateway_fd = connect_side(&pump.gateway_fd);
    while (input->rest.len > 0) {
        struct bytes piece = input_cut(input, &input->rest);
        REQUIRE(io_write_all(engine_fd, piece.data, piece.len) == 0);
        turn(&pump, gateway_fd, &received);
    }
    close_fd(&engine_fd);
    turn(&pump, gateway_fd, &received);
    REQUIRE(pump.gateway_fd < 0);

    if (out.len > 0 || others.len == 0) {
        REQUIRE(bytes_equal(bytes_of(&received), bytes_of(&out)));
        return;
    }
    struct frame_reader reader = {.received = received};
    struct frame frame;
    REQUIRE(frame_reader_next(&reader, &frame) == 1 && reader.consumed == received.len);
    REQUIRE(frame.type == EVALUATOR_FAILED && !memchr(frame.data, '\n', frame.len));
    REQUIRE(frame.len <= others.len && memcmp(frame.data, others.data, frame.len) == 0);
}
