/* The one way from a request to its verdict: approve, queue, fetch, compute, release. */
#include "gateway/core/parts.h"

#include "common/clock.h"
#include "gateway/base/descriptors.h"
#include "gateway/base/log.h"
#include "gateway/core/admission.h"
#include "gateway/core/outputs.h"
#include "gateway/run/fetcher.h"
#include "gateway/run/receipt.h"
#include "gateway/run/record.h"
#include "gateway/run/reply_timer.h"
#include "gateway/sessions/session_run.h"

static int take_evaluator(struct gateway *gateway, const struct run *run, struct evaluator **out,
                          struct problem *problem)
{
    const struct job_outline job = {run->request.code, run->request.code_len,
                                    run->request.language == LANGUAGE_PYTHON,
                                    run->request.input_count > 0 || run->request.may_fetch.count > 0,
                                    run->request.language == LANGUAGE_DUCKDB};
    return backend_take(gateway->shared->backend, run->key, &job, run->standing, out, problem);
}

static int compute_in(struct evaluator *evaluator, const struct gateway *gateway, struct run *run,
                      struct problem *problem)
{
    const struct policy *policy = gateway->policy;
    AUTO(bundle_free) struct bundle bundle = {0};
    bundle_take_inputs(&bundle, run);
    int r = bundle_send(&bundle, run, evaluator, &(struct bundle_extras){.lint = &policy->evaluator.lint},
                        problem);
    if (r == 0)
        r = run_follow(run, evaluator, &(struct fetcher){gateway->broker, policy, .bundle = &bundle},
                       problem);
    return r;
}

static int compute_once(struct gateway *gateway, struct run *run, struct problem *problem)
{
    struct evaluator *evaluator = NULL;
    if (take_evaluator(gateway, run, &evaluator, problem) < 0)
        return PROBLEM;
    int r = compute_in(evaluator, gateway, run, problem);
    backend_discard(gateway->shared->backend, evaluator);
    return r;
}

static int note_later_batch(void *context, struct run *run, const struct batch *batch,
                            struct problem *problem)
{
    struct gateway *gateway = context;
    metrics_count_fetches(&gateway->shared->metrics, batch);
    return receipts_note_batch(gateway, run, batch, problem);
}

static int fetch_inputs(struct gateway *gateway, struct run *run, struct problem *problem)
{
    struct problem unkept;
    int r = run_fetch_inputs(run, gateway->broker, gateway->policy, problem);
    if (receipts_note_batch(gateway, run, &run->batch, &unkept) == 0 || r < 0)
        return r;
    *problem = unkept;
    return PROBLEM;
}

/* Passes `result` on, unless that is a success and the receipt can't be stored. */
static int store_receipt(struct gateway *gateway, struct run *run, int result, struct problem *problem)
{
    struct problem unstored;
    if (result == 0)
        return receipts_store(gateway, run, run_status_name(run->verdict.status), problem);
    /* After a failure of the state, another write would only wait out the same failure. */
    if (problem->code != PROBLEM_AUDIT_UNAVAILABLE &&
        receipts_store(gateway, run, problem_code_name(problem->code), &unstored) < 0)
        log_line("request %s has no receipt", run->id);
    return result;
}

static int compute(struct gateway *gateway, struct run *run, struct session_run *in_session,
                   struct problem *problem)
{
    uint64_t began_ns = clock_now_ns(), fetched_ns = run->fetch_ns;
    run->fetches = (struct run_fetches){.on_batch = note_later_batch, .context = gateway};
    int r = run->request.session_id ? session_run_compute(in_session, problem)
                                    : compute_once(gateway, run, problem);
    run->run_ns = clock_now_ns() - began_ns - (run->fetch_ns - fetched_ns);
    return r < 0 ? r : run_judge(run, problem);
}

static int run_ordinary(struct gateway *gateway, struct run *run, struct slot *slot,
                        struct session_run *in_session, struct problem *problem)
{
    int r = fetch_inputs(gateway, run, problem);
    metrics_count_fetches(&gateway->shared->metrics, &run->batch);
    if (r == 0)
        r = admission_to_compute(gateway, run, slot, problem);
    if (r == 0)
        r = compute(gateway, run, in_session, problem);
    batch_close(&run->batch);
    return store_receipt(gateway, run, r, problem);
}

/* The receipt is for the audit key too, so it has the hashes of what the person gets. */
static void seal(struct gateway *gateway, struct run *run)
{
    receipt_note_outcome(run, run_status_name(run->verdict.status));
    provenance_add_batch(&run->provenance, &run->batch);
    outputs_seal(gateway, run);
}

/* All the work whose length the code or the data can choose. That includes the evaluator's teardown and the
 * freeing of inputs and output, so none of it is left for after the reply's time. */
static int work_on_data(struct gateway *gateway, struct run *run, struct evaluator *evaluator,
                        struct problem *problem)
{
    int r = fetch_inputs(gateway, run, problem);
    if (r == 0)
        r = compute_in(evaluator, gateway, run, problem);
    backend_destroy(gateway->shared->backend, evaluator);
    batch_close(&run->batch);
    if (r == 0)
        r = run_judge(run, problem);
    if (r == 0 && run_is_sealed(run))
        seal(gateway, run);
    if (r == 0)
        r = run_release(run, problem);
    else
        run_release_nothing(run);
    return store_receipt(gateway, run, r, problem);
}

/* Returns at a fixed time, unless it read no data. Whatever else shows that the run has ended comes after
 * this: the metrics, the budget, the slot, the audit record and the reply. */
static int run_results_only(struct gateway *gateway, struct run *run, struct problem *problem)
{
    /* The evaluator is taken first, or the pool would show when the fetch ended. */
    struct evaluator *evaluator = NULL;
    if (take_evaluator(gateway, run, &evaluator, problem) < 0)
        return PROBLEM;
    struct reply_timer timer;
    if (reply_timer_start(&timer, run->cancel_fd, problem) < 0) {
        backend_discard(gateway->shared->backend, evaluator);
        return PROBLEM;
    }
    int r = work_on_data(gateway, run, evaluator, problem);
    if (!run->batch.flow.is_admitted) {
        reply_timer_stop(&timer);
        metrics_count_fetches(&gateway->shared->metrics, &run->batch);
        return r;
    }
    /* A finished run is cancelled too, or a caller could cancel at any moment to ask whether it has ended. */
    if (reply_timer_wait(&timer) < 0) {
        run_release_nothing(run);
        return run_cancelled(problem);
    }
    if (r == 0 || run_released_code(run, problem->code) == PROBLEM_SOURCE_FAILED)
        metrics_count_fetches_alike(&gateway->shared->metrics, &run->batch, r == 0);
    return r;
}

static int approve(struct gateway *gateway, struct run *run, struct problem *problem)
{
    if (rights_require(run->key, RIGHT_TO_COMPUTE, problem) < 0 ||
        admission_check_rate(gateway, run->key, problem) < 0 ||
        limits_for_request(run->request.limits, &run->key->limits, &run->key->max_limits, &run->limits,
                           problem) < 0)
        return PROBLEM;
    return run_approve_inputs(run, gateway->broker, problem);
}

static int admit_and_run(struct gateway *gateway, struct run *run, struct problem *problem)
{
    struct slot slot;
    AUTO(session_run_end) struct session_run in_session = {0};
    if (approve(gateway, run, problem) < 0 ||
        (run->request.session_id && session_run_begin(&in_session, &gateway->sessions, run, problem) < 0) ||
        admission_to_fetch(gateway, run, &slot, problem) < 0)
        return PROBLEM;
    int r = run_is_results_only(run) ? run_results_only(gateway, run, problem)
                                     : run_ordinary(gateway, run, &slot, &in_session, problem);
    if (r < 0)
        run->verdict = (struct run_verdict){0};
    /* The budget is settled while the run still has its slot, so that the next run finds it settled. */
    struct problem unsettled;
    if (batch_settle(&run->batch, gateway->broker, run->verdict.result.len, &unsettled) < 0) {
        *problem = unsettled;
        r = PROBLEM;
    }
    admission_end(gateway, &slot);
    return r;
}

static int record_verdict(struct gateway *gateway, const struct run *run, struct problem *problem)
{
    struct json_writer writer = {0};
    record_write(run, gateway->policy, run_status_name(run->verdict.status), &writer);
    if (journal_put(&gateway->shared->journal, run->id, &writer, problem) < 0) {
        metrics_count_refusals(&gateway->shared->metrics, problem->code, 1);
        problem->is_recorded = problem->is_counted = true;
        return PROBLEM;
    }
    metrics_count_run(&gateway->shared->metrics, run);
    return 0;
}

int gateway_run(struct gateway *gateway, struct run *run, struct problem *problem)
{
    record_decide_texts(run, &gateway->shared->journal, NULL);
    int r = admit_and_run(gateway, run, problem);
    if (r == 0) {
        provenance_add_batch(&run->provenance, &run->batch);
        r = outputs_keep(gateway, run, problem);
    }
    if (r >= 0) {
        bool is_kept = r > 0;
        r = record_verdict(gateway, run, problem);
        if (r == 0 && !is_kept)
            outputs_hold(gateway, run);
        return r;
    }
    if (!batch_find_write(&run->batch))
        descriptors_blame(problem, run->began_ns);
    /* The record is tried even after audit_unavailable, since it may be only the ledger that failed. */
    refusals_record_run(gateway, run, problem);
    run_release_problem(run, problem);
    problem->is_recorded = problem->is_counted = true;
    return PROBLEM;
}
