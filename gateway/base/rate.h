/* At most so many turns in any window of so many seconds. Any thread may use one. */
#pragma once

#include "common/scope.h"

#include <stdint.h>

struct rate_limit {
    uint64_t requests, per_s; /* zeroed for no limit */
};

struct rate;

/* NULL when memory runs out. */
struct rate *rate_new(const struct rate_limit *limit);
void rate_free(struct rate *rate);

/* Gives the monotonic time of the next free turn, which is `now_ns` or later. It is taken if it comes by
 * `latest_ns`. */
uint64_t rate_take_turn(struct rate *rate, uint64_t now_ns, uint64_t latest_ns);
