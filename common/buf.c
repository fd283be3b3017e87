#include "common/buf.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum {
    FIRST_CAPACITY = 128
};

static int fail(struct buf *buf, int error)
{
    buf->error = error;
    return error;
}

int buf_reserve(struct buf *buf, size_t more)
{
    if (buf->error < 0)
        return buf->error;
    if (more > buf->limit - buf->len || more >= SIZE_MAX / 4 - buf->len)
        return fail(buf, -EMSGSIZE);
    size_t needed = buf->len + more + 1;
    if (buf->data && needed <= buf->capacity)
        return 0;

    size_t capacity = buf->capacity ? buf->capacity * 2 : FIRST_CAPACITY;
    if (capacity < needed)
        capacity = needed;
    if (capacity - 1 > buf->limit)
        capacity = buf->limit + 1;
    char *data = realloc(buf->data, capacity);
    if (!data)
        return fail(buf, -ENOMEM);
    data[buf->len] = '\0';
    buf->data = data;
    buf->capacity = capacity;
    return 0;
}

int buf_append(struct buf *buf, const void *data, size_t len)
{
    int r = buf_reserve(buf, len);
    if (r < 0 || len == 0)
        return r;
    memcpy(buf->data + buf->len, data, len);
    buf->len += len;
    buf->data[buf->len] = '\0';
    return 0;
}

int buf_append_text(struct buf *buf, const char *text)
{
    return buf_append(buf, text, strlen(text));
}

int buf_append_byte(struct buf *buf, char byte)
{
    return buf_append(buf, &byte, 1);
}

int buf_vprintf(struct buf *buf, const char *format, va_list args)
{
    va_list measured;
    va_copy(measured, args);
    int len = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    if (len < 0)
        return fail(buf, -EINVAL);
    int r = buf_reserve(buf, (size_t)len);
    if (r < 0)
        return r;
    vsnprintf(buf->data + buf->len, (size_t)len + 1, format, args);
    buf->len += (size_t)len;
    return 0;
}

int buf_printf(struct buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int r = buf_vprintf(buf, format, args);
    va_end(args);
    return r;
}

const char *buf_text(const struct buf *buf)
{
    return buf->data ? buf->data : "";
}

void buf_truncate(struct buf *buf, size_t len)
{
    if (len >= buf->len)
        return;
    buf->len = len;
    buf->data[len] = '\0';
}

void buf_drop_front(struct buf *buf, size_t len)
{
    if (len >= buf->len) {
        buf_truncate(buf, 0);
        return;
    }
    buf->len -= len;
    memmove(buf->data, buf->data + len, buf->len + 1);
}

struct buf buf_move(struct buf *buf)
{
    struct buf moved = *buf;
    *buf = buf_with_limit(moved.limit);
    return moved;
}

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = buf_with_limit(buf->limit);
}
