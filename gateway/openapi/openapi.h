/* Turns an OpenAPI or Swagger document into an HTTP source of a policy. It reads no file, no variable and no
 * URL. See docs/openapi-import.md. */
#pragma once

#include "common/buf.h"
#include "gateway/base/arena.h"
#include "gateway/base/problem.h"

enum {
    OPENAPI_MAX_MB = 32,
    OPENAPI_MAX_SECRETS = 8
};

/* Its texts are safe to print. */
struct openapi_source {
    const char *text;                               /* the source's object, with comments */
    const char *base_url, *token_url;               /* each NULL if the document gives none */
    const char *variables[OPENAPI_MAX_SECRETS + 1]; /* that hold its secrets; ends with NULL */
    size_t endpoint_count, left_out_count, review_count;
};

/* `name` is the source's, and valid. The variables are named after it, and never by the document. */
MUST_CHECK int openapi_import(const char *text, size_t len, const char *name, struct arena *arena,
                              struct openapi_source *out, struct problem *problem);
