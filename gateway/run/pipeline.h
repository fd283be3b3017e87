/* The one way through the gateway: admit, fetch, launch, release. Every door builds a run and calls this. */
#pragma once

#include "gateway/run/run.h"
#include "gateway/run/sessions/cache.h"
#include "gateway/run/slots.h"

struct pipeline {
    const struct policy *policy;
    struct catalog *catalog;
    struct input_cache *cache;
    struct rate **key_rates; /* in the order of the policy's keys */
    const char *state_folder;
    struct database *audit, *ledger, *session_store;
    struct session_cache session_cache;
    uint64_t next_prune_ns;
    bool sweep_has_failed;
    atomic_bool session_store_needs_scrub;
    struct backend *backend;
    struct slots slots;
};

/* Opens the state, after which refusals can be recorded. */
MUST_CHECK int pipeline_open(struct pipeline *pipeline, const struct policy *policy, const char *state_folder,
                             struct problem *problem);

/* Starts the backend and opens the sources, after which requests can run. */
MUST_CHECK int pipeline_start(struct pipeline *pipeline, enum backend_use use, struct problem *problem);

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

/* Housekeeping, from one thread. Call it every second or so. */
void pipeline_tick(struct pipeline *pipeline);
