#include "gateway/run/capture.h"

#include "common/utf8.h"

#include <inttypes.h>
#include <string.h>

static size_t head_len(const struct capture *capture)
{
    return capture->limit / 2;
}

static size_t tail_len(const struct capture *capture)
{
    return capture->limit - head_len(capture);
}

struct capture capture_with_limit(size_t limit)
{
    return (struct capture){.kept = buf_with_limit(SIZE_MAX), .limit = limit};
}

int capture_add(struct capture *capture, const char *data, size_t len)
{
    struct buf *kept = &capture->kept;
    int r = buf_append(kept, data, len);
    capture->total_bytes += len;
    /* Only once there is twice the limit, so that a byte is moved once at most. */
    if (r == 0 && kept->len > 2 * capture->limit) {
        memmove(kept->data + head_len(capture), kept->data + kept->len - tail_len(capture),
                tail_len(capture));
        buf_truncate(kept, capture->limit);
    }
    return r;
}

bool capture_is_cut(const struct capture *capture)
{
    return capture->total_bytes > capture->limit;
}

int capture_text(const struct capture *capture, struct buf *out)
{
    const struct buf *kept = &capture->kept;
    if (!capture_is_cut(capture))
        return buf_append(out, kept->data, kept->len);

    size_t head = utf8_whole_len(kept->data, head_len(capture)), tail = tail_len(capture);
    const char *end = kept->data + kept->len;
    for (int skipped = 0; skipped < 3 && tail > 0 && utf8_is_continuation(*(end - tail)); skipped++)
        tail--;
    buf_append(out, kept->data, head);
    buf_printf(out, "\n[... %" PRIu64 " bytes left out ...]\n", capture->total_bytes - head - tail);
    return buf_append(out, end - tail, tail);
}

void capture_free(struct capture *capture)
{
    buf_free(&capture->kept);
}
