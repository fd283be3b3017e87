/* Input: any bytes, taken as a compressed body and then as data to compress. Where the body is cut into
 * chunks makes no difference, and a body that stops short is never whole. */
#include "gateway/sources/http/inflater.h"
#include "tests/fuzz/support/fuzz.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
    DECODED_MAX_BYTES = 256 * 1024,
    SMALL_WINDOW = 9,
    WITH_GZIP_HEADER = 16
};

static int take(void *out, const char *data, size_t len)
{
    return buf_append(out, data, len);
}

/* In pieces if `cutter` is given. True if all of the body was decoded. */
static bool decode(struct bytes body, struct input *cutter, struct buf *out)
{
    struct inflater *inflater = inflater_new(take, out);
    REQUIRE(inflater);
    int r = 0;
    while (r == 0 && cutter && body.len > 0) {
        struct bytes piece = input_cut(cutter, &body);
        r = inflater_write(inflater, piece.data, piece.len);
    }
    if (r == 0)
        r = inflater_write(inflater, body.data, body.len);
    REQUIRE(r == 0 || r == -EBADMSG || r == -EMSGSIZE);
    bool is_whole = r == 0 && inflater_is_whole(inflater);
    inflater_free(inflater);
    return is_whole;
}

static struct bytes encode(struct input *input, struct bytes data)
{
    static const int wrappings[] = {SMALL_WINDOW, -SMALL_WINDOW, SMALL_WINDOW + WITH_GZIP_HEADER};
    z_stream stream = {.next_in = (const Bytef *)data.data, .avail_in = (uInt)data.len};
    int level = (int)input_random(input, 3), wrapping = wrappings[input_random(input, ARRAY_LEN(wrappings))];
    REQUIRE(deflateInit2(&stream, level, Z_DEFLATED, wrapping, 1, Z_DEFAULT_STRATEGY) == Z_OK);
    stream.avail_out = (uInt)(2 * data.len + 64);
    char *body = arena_array(&input->arena, stream.avail_out, 1);
    stream.next_out = (Bytef *)body;
    REQUIRE(deflate(&stream, Z_FINISH) == Z_STREAM_END);
    deflateEnd(&stream);
    return (struct bytes){body, stream.total_out};
}

void fuzz_one(struct input *input)
{
    AUTO_BUF struct buf at_once = buf_with_limit(DECODED_MAX_BYTES), in_pieces = at_once;
    bool is_whole = decode(input->rest, NULL, &at_once);
    REQUIRE(decode(input->rest, input, &in_pieces) == is_whole);
    REQUIRE(!is_whole || bytes_equal(bytes_of(&at_once), bytes_of(&in_pieces)));

    AUTO_BUF struct buf again = buf_with_limit(SIZE_MAX), part = again;
    struct bytes body = encode(input, input->rest);
    REQUIRE(decode(body, input, &again) && bytes_equal(bytes_of(&again), input->rest));
    body.len = 1 + input_random(input, body.len - 1);
    REQUIRE(!decode(body, input, &part));
}
