/* A reply's body on its way into a staged input. The server chose every byte of it. */
#pragma once

#include "gateway/sources/http/redactor.h"
#include "gateway/sources/staged_input.h"

struct download {
    const struct source *source;
    const struct http_endpoint *endpoint;
    struct staged_input *input;
    struct redactor redactor;
    struct buf redacted; /* one chunk */
};

void download_init(struct download *download, const struct source *source,
                   const struct http_endpoint *endpoint, struct staged_input *input);
void download_free(struct download *download);

MUST_CHECK int download_write(struct download *download, const char *data, size_t len,
                              struct problem *problem);

/* Once the whole body is there: writes its last bytes, and sets the input's format, charset and records. */
MUST_CHECK int download_finish(struct download *download, const char *content_type, struct problem *problem);
