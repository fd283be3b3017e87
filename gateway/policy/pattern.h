/* Regular expressions as JSON Schema has them: unanchored, and `$` only at the very end. */
#pragma once

#include "gateway/base/arena.h"

enum {
    PATTERN_STEPS = 4000000 /* the work that one value may cause, beyond a few steps for each of its bytes */
};

struct pattern;

struct pattern_fault {
    size_t offset;
    char message[160];
};

/* The pattern lives as long as `arena`, and any thread may use it. -EINVAL with `fault`, or -ENOMEM. */
MUST_CHECK int pattern_compile(const char *text, struct arena *arena, const struct pattern **out,
                               struct pattern_fault *fault);

/* Gives 1 for a match, 0 for none, -E2BIG if deciding takes more than *steps_left, or -ENOMEM. */
MUST_CHECK int pattern_match(const struct pattern *pattern, const char *subject, size_t len,
                             size_t *steps_left);
