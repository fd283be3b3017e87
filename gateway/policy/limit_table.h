/* One row for each limit: its name, its default, its range and who may set it. */
#pragma once

#include "gateway/policy/limits.h"

/* Whoever may set one scope's limits may also set those of the scopes before it. */
enum limit_scope {
    LIMIT_OF_REQUEST,
    LIMIT_OF_KEY,
    LIMIT_OF_GATEWAY
};

struct limit {
    const char *name;
    size_t offset; /* in struct limits */
    enum limit_scope scope;
    uint64_t fallback, least, most;
};

enum {
    LIMIT_COUNT = sizeof(struct limits) / sizeof(uint64_t),
    LIMIT_MAX_EVALUATORS = 4096
};

extern const struct limit limit_table[LIMIT_COUNT];

/* The names that may be set in `scope`, and a NULL. */
void limit_names(enum limit_scope scope, const char *names[LIMIT_COUNT + 1]);

uint64_t limit_get(const struct limits *limits, const struct limit *limit);
void limit_set(struct limits *limits, const struct limit *limit, uint64_t value);
