#include "gateway/sources/http/inflater.h"

#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

enum {
    PIECE_BYTES = 64 * 1024,
    GZIP_OR_ZLIB_HEADER = MAX_WBITS + 32,
    NO_HEADER = -MAX_WBITS
};

struct inflater {
    z_stream stream;
    int (*take)(void *context, const char *data, size_t len);
    void *context;
    bool has_begun, is_mid_stream;
    char piece[PIECE_BYTES];
};

bool inflater_knows(const char *coding, size_t len)
{
    static const char *const known[] = {"gzip", "x-gzip", "deflate"};
    for (size_t i = 0; i < ARRAY_LEN(known); i++)
        if (strlen(known[i]) == len && strncasecmp(coding, known[i], len) == 0)
            return true;
    return false;
}

struct inflater *inflater_new(int (*take)(void *context, const char *data, size_t len), void *context)
{
    struct inflater *inflater = calloc(1, sizeof *inflater);
    if (inflater) {
        inflater->take = take;
        inflater->context = context;
    }
    return inflater;
}

void inflater_free(struct inflater *inflater)
{
    if (inflater && inflater->has_begun)
        inflateEnd(&inflater->stream);
    free(inflater);
}

/* Some servers send "deflate" without its zlib header. A bare stream's first byte looks like neither header.
 */
static int begin(struct inflater *inflater, unsigned char first_byte)
{
    bool has_header = first_byte == 0x1F || (first_byte & 0x0F) == Z_DEFLATED;
    inflater->has_begun =
        inflateInit2(&inflater->stream, has_header ? GZIP_OR_ZLIB_HEADER : NO_HEADER) == Z_OK;
    return inflater->has_begun ? 0 : -ENOMEM;
}

int inflater_write(struct inflater *inflater, const char *data, size_t len)
{
    z_stream *stream = &inflater->stream;
    int r = len == 0 || inflater->has_begun ? 0 : begin(inflater, (unsigned char)data[0]);
    stream->next_in = (const Bytef *)data;
    stream->avail_in = (uInt)len;
    for (bool has_more = len > 0; r == 0 && has_more;) {
        stream->next_out = (Bytef *)inflater->piece;
        stream->avail_out = PIECE_BYTES;
        int result = inflate(stream, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return result == Z_MEM_ERROR ? -ENOMEM : -EBADMSG;
        inflater->is_mid_stream = result != Z_STREAM_END;
        has_more = stream->avail_in > 0 || (inflater->is_mid_stream && stream->avail_out == 0);
        r = inflater->take(inflater->context, inflater->piece, PIECE_BYTES - stream->avail_out);
        /* A gzip body may be several streams, one after another. */
        if (result == Z_STREAM_END)
            inflateReset(stream);
    }
    return r;
}

bool inflater_is_whole(const struct inflater *inflater)
{
    return !inflater->is_mid_stream;
}
