/* The one growing buffer. It always has a limit, and its bytes are always followed by a NUL. */
#pragma once

#include "common/scope.h"

#include <stdarg.h>
#include <stddef.h>
#include <string.h>

struct buf {
    char *data; /* NULL until the first write */
    size_t len;
    size_t capacity;
    size_t limit;
    int error; /* The first failure. It fails all later writes, so a series needs one check. */
};

#define AUTO_BUF AUTO(buf_free)

static inline struct buf buf_with_limit(size_t limit)
{
    return (struct buf){.limit = limit};
}

/* Each gives 0, -EMSGSIZE past the limit, or -ENOMEM. A failed write adds nothing. */
int buf_reserve(struct buf *buf, size_t more);
int buf_append(struct buf *buf, const void *data, size_t len);
int buf_append_text(struct buf *buf, const char *text);
int buf_append_byte(struct buf *buf, char byte);
PRINTF_LIKE(2) int buf_printf(struct buf *buf, const char *format, ...);
__attribute__((format(printf, 2, 0))) int buf_vprintf(struct buf *buf, const char *format, va_list args);

/* Appends the bytes, and a NUL that counts as content. Inline, for loops over many short texts. */
static inline int buf_append_with_nul(struct buf *buf, const void *data, size_t len)
{
    size_t room = buf->capacity - buf->len;
    if (buf->error < 0 || room < 2 || len > room - 2 || len == 0) {
        buf_append(buf, data, len);
        return buf_append_byte(buf, '\0');
    }
    char *start = buf->data + buf->len;
    buf->len += len + 1;
    start[len] = start[len + 1] = '\0';
    memcpy(start, data, len);
    return 0;
}

/* The content as a C string; "" when empty. */
const char *buf_text(const struct buf *buf);
void buf_truncate(struct buf *buf, size_t len);
void buf_drop_front(struct buf *buf, size_t len);

/* Hands the memory over and leaves `buf` empty, with its limit. */
struct buf buf_move(struct buf *buf);
void buf_free(struct buf *buf);
