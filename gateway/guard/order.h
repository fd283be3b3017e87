/* A gateway's wishes, which are hostile: a few numbers within the guard's ceilings, names of modules,
 * and places for empty folders. */
#pragma once

#include "gateway/base/json.h"
#include "gateway/base/problem.h"
#include "gateway/guard/protocol/places.h"
#include "gateway/guard/settings.h"

enum {
    ORDER_MAX_OPTIONS = 256
};

struct container_limits {
    int64_t memory_bytes, processes;
};

struct guard_order {
    struct container_limits limits;
    int64_t cpus, scratch_bytes, bundle_bytes;
    int64_t separation; /* an enum separation */
    bool nests;         /* one evaluator after another, each in new namespaces */
    const char *python_options[ORDER_MAX_OPTIONS];
    size_t python_option_count;
    int64_t copy_bytes; /* the size of each tmpfs for read_only_paths; 0 if there are none */
    const char *copy_places[PLACES_MAX];
    size_t copy_place_count;
};

/* Reads a "make" message. Its `image` and `runtime`, if it has them, choose nothing: they must be the guard's
 * own. */
MUST_CHECK int order_read(struct json message, const struct guard_settings *settings, struct arena *arena,
                          struct guard_order *out, struct problem *problem);

/* Reads a "limit" message. */
MUST_CHECK int order_read_limits(struct json message, const struct guard_settings *settings,
                                 struct container_limits *out, struct problem *problem);
