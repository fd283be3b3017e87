/* A stream of output of any length, of which the start and the end are kept. */
#pragma once

#include "common/buf.h"

#include <stdbool.h>
#include <stdint.h>

struct capture_viewer {
    void (*show)(void *context, const char *name, const char *text, size_t len); /* may be NULL */
    void *context;
    const char *name;
};

struct capture {
    struct buf kept; /* the start, then the latest bytes */
    size_t limit;
    uint64_t total_bytes;
    struct capture_viewer viewer; /* sees the first `limit` bytes as they come */
    size_t shown_bytes;
};

struct capture capture_with_limit(size_t limit);
MUST_CHECK int capture_add(struct capture *capture, const char *data, size_t len);
bool capture_is_cut(const struct capture *capture);

/* Appends all of the output; or, past the limit, whole characters of both ends with a line between them that
 * says how much is left out. */
int capture_text(const struct capture *capture, struct buf *out);

/* Once the output has ended: shows the viewer what is kept of the rest. */
MUST_CHECK int capture_show_end(const struct capture *capture);

void capture_free(struct capture *capture);
