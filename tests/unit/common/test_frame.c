#include "tests/unit/unit.h"

#include "common/frame.h"
#include "common/io.h"

#include <string.h>
#include <sys/socket.h>

#define AUTO_STREAM AUTO(stream_close)

struct stream {
    int from, to;
    struct frame_reader reader;
};

static struct stream stream_open(void)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    return (struct stream){ends[0], ends[1], frame_reader_new()};
}

static void stream_close(struct stream *stream)
{
    close_fd(&stream->from);
    close_fd(&stream->to);
    frame_reader_free(&stream->reader);
}

TEST(the_header_is_a_type_and_a_length_in_little_endian)
{
    AUTO_BUF struct buf bytes = buf_with_limit(64);
    assert_int_equal(frame_append(&bytes, 0x0102, "abc", 3), 0);
    assert_int_equal(bytes.len, 11);
    assert_memory_equal(bytes.data, "\2\1\0\0\3\0\0\0abc", 11);
}

TEST(a_stream_that_ends_inside_a_frame_gives_no_frame)
{
    AUTO_STREAM struct stream stream = stream_open();
    assert_int_equal(frame_send(stream.to, 7, "whole", 5), 0);
    assert_int_equal(io_write_all(stream.to, "\1\0\0\0\3\0\0\0ab", 10), 0);
    close_fd(&stream.to);
    struct frame frame;
    assert_int_equal(frame_receive(&stream.reader, stream.from, &frame), 0);
    assert_int_equal(frame.type, 7);
    assert_memory_equal(frame.data, "whole", 5);
    assert_int_equal(frame_receive(&stream.reader, stream.from, &frame), -EPIPE);
}

TEST(a_payload_past_the_maximum_is_neither_sent_nor_awaited)
{
    static const char payload[FRAME_MAX_PAYLOAD + 1];
    AUTO_STREAM struct stream stream = stream_open();
    assert_int_equal(frame_send(stream.to, 1, payload, sizeof payload), -EMSGSIZE);
    assert_int_equal(io_write_all(stream.to, "\1\0\0\0\1\0\4\0", 8), 0);
    struct frame frame;
    assert_int_equal(frame_receive(&stream.reader, stream.from, &frame), -EBADMSG);
}

TEST(a_closed_peer_is_an_error_and_no_signal)
{
    AUTO_STREAM struct stream stream = stream_open();
    assert_int_equal(frame_send(stream.to, 1, NULL, 0), 0);
    close_fd(&stream.from);
    assert_int_equal(frame_send(stream.to, 1, NULL, 0), -EPIPE);
}

/* Sends a piece, and appends each frame that is then whole to `received`. */
static void relay(struct stream *stream, const char *piece, size_t len, struct buf *received)
{
    assert_int_equal(io_write_all(stream->to, piece, len), 0);
    for (size_t arrived = 0; arrived < len;) {
        int got = frame_reader_fill(&stream->reader, stream->from);
        assert_true(got > 0);
        arrived += (size_t)got;
        for (struct frame frame; frame_reader_next(&stream->reader, &frame) == 1;)
            frame_append(received, frame.type, frame.data, frame.len);
    }
}

TEST(frames_survive_any_cutting_of_the_stream)
{
    static char payload[FRAME_MAX_PAYLOAD];
    static const size_t sizes[] = {0, 1, 7, 2040, 2041, 70000, FRAME_MAX_PAYLOAD};
    uint64_t seed = 3;
    for (size_t i = 0; i < sizeof payload; i++)
        payload[i] = (char)unit_random(&seed);
    AUTO_BUF struct buf sent = buf_with_limit(SIZE_MAX);
    for (int i = 0; i < 100; i++)
        frame_append(&sent, (uint32_t)unit_random(&seed), payload,
                     sizes[unit_random(&seed) % ARRAY_LEN(sizes)]);

    AUTO_STREAM struct stream stream = stream_open();
    AUTO_BUF struct buf received = buf_with_limit(SIZE_MAX);
    for (size_t at = 0, len = 0; at < sent.len; at += len) {
        size_t most = unit_random(&seed) % 2 ? 9 : 30000;
        len = 1 + unit_random(&seed) % (most < sent.len - at ? most : sent.len - at);
        relay(&stream, sent.data + at, len, &received);
    }
    assert_int_equal(received.len, sent.len);
    assert_memory_equal(received.data, sent.data, sent.len);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_header_is_a_type_and_a_length_in_little_endian),
        cmocka_unit_test(a_stream_that_ends_inside_a_frame_gives_no_frame),
        cmocka_unit_test(a_payload_past_the_maximum_is_neither_sent_nor_awaited),
        cmocka_unit_test(a_closed_peer_is_an_error_and_no_signal),
        cmocka_unit_test(frames_survive_any_cutting_of_the_stream),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
