#include "gateway/run/pipeline.h"

#include "common/clock.h"
#include "gateway/base/log.h"
#include "gateway/run/flow.h"
#include "gateway/run/record.h"
#include "gateway/run/sessions/turn.h"
#include "gateway/run/tokens.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

int pipeline_conceal(int result, struct problem *problem)
{
    if (result >= 0 || problem->code != PROBLEM_AUDIT_UNAVAILABLE)
        return result;
    /* The cause has the gateway's paths in it, so it goes to the operator alone. */
    log_problem(problem);
    problem_set(problem, PROBLEM_AUDIT_UNAVAILABLE,
                "The audit log or the gateway's other state can't be written, so the request is refused.");
    return problem_hint(problem, "The gateway's own log has the cause.");
}

static int note_write(struct pipeline *pipeline, int result, struct problem *problem)
{
    if (result < 0 && problem->code == PROBLEM_AUDIT_UNAVAILABLE)
        pipeline->lasting->a_write_has_failed = true;
    return pipeline_conceal(result, problem);
}

static int record(struct pipeline *pipeline, const struct run *run, const char *status,
                  struct problem *problem)
{
    struct json_writer writer = {0};
    record_write(run, pipeline->policy, status, &writer);
    return note_write(pipeline, audit_put(pipeline->audit, run->id, &writer, problem), problem);
}

int pipeline_record_event(struct pipeline *pipeline, struct audit_event *event, int result,
                          struct problem *problem)
{
    event->status = result < 0 ? problem_code_name(problem->code) : "ok";
    return note_write(pipeline, audit_put_event(pipeline->audit, event, problem), problem) < 0 ? PROBLEM
                                                                                               : result;
}

void pipeline_record_refusal(struct pipeline *pipeline, const struct run *run, const struct problem *problem)
{
    struct problem unrecorded;
    metrics_count_refusals(&pipeline->lasting->metrics, problem->code, run->stands_for ? run->stands_for : 1);
    if (record(pipeline, run, problem_code_name(problem->code), &unrecorded) < 0)
        log_line("request %s ended as %s, which is not on record", run->id, problem_code_name(problem->code));
}

static int take_slot(struct pipeline *pipeline, struct run *run, struct slot *slot, struct problem *problem)
{
    const struct limits *limits = &pipeline->policy->limits;
    uint64_t began_ns = clock_now_ns();
    *slot = (struct slot){.credential = run->key->credential, .runs_alone = run_is_results_only(run)};
    int r = slots_take(&pipeline->lasting->slots, slot, run->cancel_fd);
    run->queue_ns = clock_now_ns() - began_ns;
    if (r == 0)
        return 0;
    if (r == -ECANCELED)
        return run_cancelled(problem);
    if (r != -EBUSY)
        return problem_set(problem, PROBLEM_INTERNAL, "Can't wait in the queue: %s.", strerror(-r));
    problem_set(problem, PROBLEM_BUSY,
                "The request can't start yet, and the gateway's queue of %" PRIu64
                " is full. Its concurrency limit is %" PRIu64 ".",
                limits->queue, limits->concurrency);
    return problem_hint(problem, "Try again in a moment.");
}

static int fetch(struct pipeline *pipeline, struct run *run, struct problem *problem)
{
    uint64_t began_ns = clock_now_ns(), timeout_ms = run->limits.fetch_timeout_ms;
    struct fetch_bounds bounds = {clock_deadline_ns(timeout_ms), timeout_ms, .cancel_fd = run->cancel_fd};
    if (pipeline_check_newest(pipeline, run->key, problem) < 0 ||
        run_check_inputs(run, &bounds, problem) < 0 ||
        note_write(pipeline, flow_admit(run, pipeline->ledger, problem), problem) < 0)
        return PROBLEM;
    bounds.is_marked = run->flow.was_marked;
    run->cache = pipeline->cache;
    if (record(pipeline, run, AUDIT_STARTED, problem) < 0)
        return PROBLEM;
    int r = run_fetch_inputs(run, &bounds, problem);
    metrics_count_fetches(&pipeline->lasting->metrics, run);
    if (r == 0)
        run->fetch_ns = clock_now_ns() - began_ns;
    return r;
}

static int compute_once(struct pipeline *pipeline, struct run *run, struct problem *problem)
{
    struct evaluator *evaluator = NULL;
    const struct job_outline job = {run->request.code, run->request.code_len,
                                    run->request.language == LANGUAGE_PYTHON, run->request.input_count > 0};
    if (backend_take(pipeline->backend, run->key, &job, &evaluator, problem) < 0)
        return PROBLEM;
    AUTO(bundle_free) struct bundle bundle = {0};
    bundle_take_inputs(&bundle, run);
    int r = bundle_send(&bundle, run, evaluator,
                        &(struct bundle_extras){.lint = &pipeline->policy->evaluator.lint}, problem);
    if (r == 0)
        r = run_follow(run, evaluator, problem);
    evaluator->has_finished = r == 0 && run->output.phase == OUTPUT_DONE;
    /* What is left of it, such as a lock on a shared file, could tell the credential's next run something. */
    if (run_is_results_only(run))
        backend_destroy(pipeline->backend, evaluator);
    else
        backend_discard(pipeline->backend, evaluator);
    return r;
}

static int compute(struct pipeline *pipeline, struct run *run, struct session_turn *turn,
                   struct problem *problem)
{
    uint64_t began_ns = clock_now_ns();
    int r =
        run->request.session_id ? session_turn_compute(turn, problem) : compute_once(pipeline, run, problem);
    run->run_ns = clock_now_ns() - began_ns;
    return r < 0 ? r : run_judge(run, problem);
}

static int check_key_rate(struct pipeline *pipeline, const struct run *run, struct problem *problem)
{
    const struct policy *policy = pipeline->policy;
    uint64_t now_ns = clock_now_ns();
    for (size_t i = 0; i < policy->key_count; i++) {
        const struct key *key = &policy->keys[i];
        bool applies = key->rate_limit.requests > 0 && strcmp(key->name, run->key->name) == 0;
        uint64_t turn_ns = applies ? rate_take_turn(pipeline->key_rates[i], now_ns, now_ns) : now_ns;
        if (turn_ns == now_ns)
            continue;
        problem_set(problem, PROBLEM_BUSY,
                    "This key is at its rate limit of %" PRIu64 " runs in %" PRIu64 " s.",
                    key->rate_limit.requests, key->rate_limit.per_s);
        problem->retry_after_s = (unsigned)((turn_ns - now_ns) / NS_PER_SECOND) + 1;
        return problem_hint(problem, "Try again in %u s.", problem->retry_after_s);
    }
    return 0;
}

static int approve(struct pipeline *pipeline, struct run *run, struct problem *problem)
{
    if (tokens_refuse_special_key(run->key, problem) < 0 || check_key_rate(pipeline, run, problem) < 0 ||
        limits_for_request(run->request.limits, &run->key->limits, &run->key->max_limits, &run->limits,
                           problem) < 0 ||
        run_approve_inputs(run, pipeline->catalog, problem) < 0)
        return PROBLEM;
    return pipeline_conceal(flow_check(run, pipeline->ledger, problem), problem);
}

static int admit_and_run(struct pipeline *pipeline, struct run *run, struct problem *problem)
{
    struct slot slot;
    AUTO(session_turn_end) struct session_turn turn = {0};
    if (approve(pipeline, run, problem) < 0 ||
        (run->request.session_id && session_turn_begin(&turn, pipeline, run, problem) < 0) ||
        take_slot(pipeline, run, &slot, problem) < 0)
        return PROBLEM;
    /* Data is fetched only with a slot, so the slots also bound the memory that inputs take. */
    int r = fetch(pipeline, run, problem);
    if (r == 0)
        r = compute(pipeline, run, &turn, problem);
    for (size_t i = 0; i < run->request.input_count; i++)
        staged_input_close(&run->inputs[i].staged);
    if (r == 0 && run_is_results_only(run))
        r = run_release(run, problem);
    if (r < 0)
        run->verdict = (struct run_verdict){0};
    /* Still in its slot, so that the next run finds the budget settled. */
    struct problem unsettled;
    if (note_write(pipeline, flow_settle(run, pipeline->ledger, &unsettled), &unsettled) < 0) {
        *problem = unsettled;
        r = PROBLEM;
    }
    slots_give_back(&pipeline->lasting->slots, &slot);
    return r;
}

int pipeline_run(struct pipeline *pipeline, struct run *run, struct problem *problem)
{
    struct file_set *files = &run->output.files;
    if (admit_and_run(pipeline, run, problem) == 0) {
        if (run->flow.confidential_source)
            snprintf(files->confidential_source, sizeof files->confidential_source, "%s",
                     run->flow.confidential_source);
        int r = record(pipeline, run, run_status_name(run->verdict.status), problem);
        if (r == 0)
            metrics_count_run(&pipeline->lasting->metrics, run);
        else
            metrics_count_refusals(&pipeline->lasting->metrics, problem->code, 1);
        return r;
    }
    /* Also after audit_unavailable, since it may be only the ledger that failed. */
    pipeline_record_refusal(pipeline, run, problem);
    if (run_is_results_only(run) && run->flow.is_admitted)
        run_release_problem(problem);
    return PROBLEM;
}
