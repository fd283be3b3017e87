#include "gateway/core/parts.h"

#include "common/clock.h"
#include "gateway/base/log.h"
#include "gateway/base/timestamp.h"
#include "gateway/core/file_store_memory.h"
#include "gateway/state/audit_index.h"

enum {
    PRUNE_INTERVAL_MS = 3600 * 1000,
    INDEXING_MS = 300,
    /* A probe that hangs for this long counts as failed. */
    PROBE_HOLDS_MS = 8000
};

void health_note_state_works(struct health *health)
{
    health->state_works_until_ns = clock_deadline_ns(PROBE_HOLDS_MS);
}

static void apply_retention(struct gateway *gateway)
{
    int64_t kept_ms = (int64_t)gateway->policy->audit_retention_days * MS_PER_DAY, deleted = 0;
    if (kept_ms == 0 || clock_now_ns() < gateway->shared->health.next_prune_ns)
        return;
    struct problem problem;
    int r = audit_prune(gateway->shared->journal.audit, timestamp_now_ms() - kept_ms, &deleted, &problem);
    if (r < 0)
        log_problem(&problem);
    if (r <= 0)
        gateway->shared->health.next_prune_ns = clock_deadline_ns(PRUNE_INTERVAL_MS);
}

static int probe(struct database *database, struct problem *problem)
{
    struct transaction transaction = transaction_begin(database, TRANSACTION_UNSYNCED);
    return transaction_end(&transaction, problem) < 0 ? PROBLEM : database_tidy(database, problem);
}

/* A probe writes nothing, and so passes on a full disk. */
static int prove_recovery(struct gateway *gateway, uint64_t failed_writes, struct problem *problem)
{
    struct shared_parts *shared = gateway->shared;
    if (failed_writes == shared->health.outlived_failures)
        return 0;
    int r = audit_put_event(shared->journal.audit,
                            &(struct audit_event){.event = "state_recovered", .status = "ok"}, problem);
    if (r == 0)
        shared->health.outlived_failures = failed_writes;
    return r;
}

/* Searches are right without the index, so its failure doesn't make the gateway unready. */
static void extend_index(struct gateway *gateway)
{
    struct health *health = &gateway->shared->health;
    struct problem problem;
    bool has_failed = audit_index_extend(gateway->shared->journal.audit, INDEXING_MS, &problem) < 0;
    if (has_failed && !health->index_has_failed)
        log_problem(&problem);
    health->index_has_failed = has_failed;
}

static void sweep(struct gateway *gateway)
{
    sessions_sweep(&gateway->sessions);
    apply_retention(gateway);
    archives_tend(gateway);
    extend_index(gateway);
    if (gateway->shared->recent_runs)
        memory_store_expire(gateway->shared->recent_runs);
    gateway->shared->health.files_have_failed =
        gateway->shared->files && !file_store_expire(gateway->shared->files);
}

static bool tend_state(struct gateway *gateway)
{
    struct shared_parts *shared = gateway->shared;
    struct problem problem;
    /* The count comes before the probes, which say nothing about a write that fails after them. */
    uint64_t failed_writes = shared->journal.failed_writes;
    bool has_failed =
        probe(shared->journal.audit, &problem) < 0 || probe(shared->journal.ledger, &problem) < 0;
    /* If a probe fails, the sweeps are skipped: each would wait out a deadline of its own. They come before
     * the proof of recovery, since on a full disk they are what makes room for it. */
    if (!has_failed) {
        sweep(gateway);
        has_failed =
            !shared->session_host.sweep_has_failed && prove_recovery(gateway, failed_writes, &problem) < 0;
    }
    if (has_failed && !shared->health.state_has_failed)
        log_problem(&problem);
    else if (!has_failed && shared->health.state_has_failed)
        log_event("state_recovered", "the state can be written again");
    shared->health.state_has_failed = has_failed;
    return !has_failed && !shared->session_host.sweep_has_failed;
}

bool health_tick(struct gateway *gateway)
{
    broker_tick(gateway->broker);
    bool works = tend_state(gateway);
    gateway->shared->health.state_works_until_ns = works ? clock_deadline_ns(PROBE_HOLDS_MS) : 0;
    return works;
}

int health_check_ready(const struct gateway *gateway, struct problem *problem)
{
    if (!backend_is_ready(gateway->shared->backend))
        return problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE,
                           "Evaluators can't be made just now. The gateway's log has the cause.");
    const struct health *health = &gateway->shared->health;
    if (gateway->shared->journal.failed_writes != health->outlived_failures || health->files_have_failed ||
        clock_now_ns() >= health->state_works_until_ns)
        return problem_set(problem, PROBLEM_AUDIT_UNAVAILABLE,
                           "The state can't be written just now. The gateway's log has the cause.");
    return 0;
}
