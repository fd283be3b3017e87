/* Reads the fields of a caller's JSON. One that doesn't fit is invalid_request, and `name` names it. */
#pragma once

#include "gateway/base/json.h"
#include "gateway/base/problem.h"

enum {
    FIELD_QUOTED_MAX_CHARS = 80
};

/* Null counts as absent, since many clients write it for a field that they leave out. */
struct json field_optional(struct json object, const char *name);

MUST_CHECK int field_require_type(struct json value, enum json_type type, const char *name,
                                  struct problem *problem);

/* `known` ends with NULL. */
MUST_CHECK int field_refuse_unknown(struct json object, const char *const *known, struct problem *problem);

/* These two leave `out` as it is for an absent value. */
MUST_CHECK int field_read_text(struct arena *arena, struct json value, const char *name, const char **out,
                               struct problem *problem);
MUST_CHECK int field_read_count(struct json value, const char *name, int64_t most, int64_t *out,
                                struct problem *problem);

MUST_CHECK int field_read_bytes(struct arena *arena, struct json value, const char *name, const char **data,
                                size_t *len, struct problem *problem);
