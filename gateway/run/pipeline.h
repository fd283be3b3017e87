/* The one way through the gateway: admit, fetch, launch, release. Every door builds a run and calls this. */
#pragma once

#include "gateway/run/metrics.h"
#include "gateway/run/run.h"
#include "gateway/run/sessions/cache.h"
#include "gateway/run/slots.h"

/* What a reload of the policy doesn't replace. */
struct pipeline_lasting {
    struct slots slots;
    struct session_cache session_cache;
    struct metrics metrics;
    uint64_t next_prune_ns;
    bool sweep_has_failed, state_has_failed;
    atomic_bool session_store_needs_scrub, a_write_has_failed, files_have_failed;
    pthread_mutex_t newest_lock;
    const struct policy *newest_policy;
    atomic_uint_fast64_t state_works_until_ns;
};

struct pipeline {
    const struct policy *policy;
    struct catalog *catalog;
    struct input_cache *cache;
    struct rate **key_rates; /* in the order of the policy's keys */

    /* The rest belongs to the first pipeline, and its successors share it. */
    struct state_place state;
    struct database *audit, *ledger, *session_store;
    struct backend *backend;
    struct pipeline_lasting *lasting;
};

/* Opens the state, after which refusals can be recorded. */
MUST_CHECK int pipeline_open(struct pipeline *pipeline, const struct policy *policy,
                             const struct state_place *state, struct problem *problem);

/* Starts the backend and opens the sources, after which requests can run. */
MUST_CHECK int pipeline_start(struct pipeline *pipeline, enum backend_use use, struct problem *problem);

/* A started pipeline under another policy, beside `current`. Fails if that policy needs a restart. */
MUST_CHECK int pipeline_succeed(const struct pipeline *current, const struct policy *policy,
                                struct pipeline *out, struct problem *problem);

void pipeline_put_in_force(const struct pipeline *pipeline);

/* Fails if a later policy has taken away or changed this key or one of its sources. Call it after each wait:
 * for a body, in a batch or in a queue. */
MUST_CHECK int pipeline_check_newest(const struct pipeline *pipeline, const struct key *key,
                                     struct problem *problem);

/* Closes the sources and frees what else depends on the policy. That is all that a successor needs. */
void pipeline_retire(struct pipeline *pipeline);

/* Call it when no run is left. Accepts a zeroed or half-opened pipeline. */
void pipeline_close(struct pipeline *pipeline);

/* Takes run->request to a verdict, or to a problem. Either is in the audit log when this returns. */
MUST_CHECK int pipeline_run(struct pipeline *pipeline, struct run *run, struct problem *problem);

/* Records a request that a door couldn't authenticate or read. */
void pipeline_record_refusal(struct pipeline *pipeline, const struct run *run, const struct problem *problem);

/* Passes `result` on. If the state failed, it logs why and leaves a problem that a caller may see. */
int pipeline_conceal(int result, struct problem *problem);

/* Records how something other than a run ended. Gives `result` back, unless the record can't be written. */
MUST_CHECK int pipeline_record_event(struct pipeline *pipeline, struct audit_event *event, int result,
                                     struct problem *problem);

/* Housekeeping, from one thread. Call it every second or so. Gives whether the state works. */
bool pipeline_tick(struct pipeline *pipeline);

/* Fails, in words that anyone may see, if a run would be refused for the backend or the state. */
MUST_CHECK int pipeline_check_ready(const struct pipeline *pipeline, struct problem *problem);
