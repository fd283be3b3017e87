/* Decodes a gzip or deflate body as it streams, through zlib. libcurl could, but it doesn't tell when a
 * stream stops short of its end, and code must never get part of an input. */
#pragma once

#include "common/scope.h"

#include <stdbool.h>

struct inflater;

/* Whether this content coding, of `len` bytes, is one that an inflater decodes. */
bool inflater_knows(const char *coding, size_t len);

/* `take` gets the decoded bytes, and stops the work by giving a negative errno. NULL when memory runs out. */
struct inflater *inflater_new(int (*take)(void *context, const char *data, size_t len), void *context);
void inflater_free(struct inflater *inflater);

/* -EBADMSG for damaged data, -ENOMEM, or what `take` gave. */
MUST_CHECK int inflater_write(struct inflater *inflater, const char *data, size_t len);

/* Whether the bytes so far are none at all, or end where a stream does. */
bool inflater_is_whole(const struct inflater *inflater);
