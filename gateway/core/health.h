/* A gateway's housekeeping, and what that shows about whether it can take requests. */
#pragma once

#include "gateway/core/gateway.h"

/* Starts zeroed. */
struct health {
    uint64_t next_prune_ns;
    bool state_has_failed, index_has_failed;
    atomic_bool files_have_failed;
    atomic_uint_fast64_t state_works_until_ns;
    atomic_uint_fast64_t outlived_failures; /* the journal's failed writes before the last recovery */
};

void health_note_state_works(struct health *health);

/* Probes the state and deletes what has expired. Call it every second or so, from one thread. Gives whether
 * the state works. */
bool health_tick(struct gateway *gateway);

/* Fails, in words that anyone may see, if a run would be refused for the backend or the state. */
MUST_CHECK int health_check_ready(const struct gateway *gateway, struct problem *problem);
