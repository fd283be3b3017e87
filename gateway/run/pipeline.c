#include "gateway/run/pipeline.h"

#include "common/clock.h"
#include "gateway/base/log.h"
#include "gateway/run/record.h"

#include <inttypes.h>
#include <string.h>

int pipeline_open(struct pipeline *pipeline, const struct policy *policy, const char *state_folder,
                  struct problem *problem)
{
    *pipeline = (struct pipeline){.policy = policy, .state_folder = state_folder};
    slots_init(&pipeline->slots, policy->limits.concurrency, policy->limits.queue);
    return audit_open(state_folder, AUDIT_WRITE, &pipeline->audit, problem);
}

int pipeline_start(struct pipeline *pipeline, enum backend_use use, struct problem *problem)
{
    /* The backend is first, since it needs to be the only process in its cgroup, and sources start others. */
    if (backend_start(pipeline->policy, pipeline->state_folder, use, &pipeline->backend, problem) < 0)
        return PROBLEM;
    return catalog_open(pipeline->policy, &pipeline->catalog, problem);
}

void pipeline_close(struct pipeline *pipeline)
{
    audit_close(pipeline->audit);
    catalog_close(pipeline->catalog);
    backend_stop(pipeline->backend);
    *pipeline = (struct pipeline){0};
}

static int record(struct pipeline *pipeline, const struct run *run, const char *status,
                  struct problem *problem)
{
    AUTO_BUF struct buf text = buf_with_limit(SIZE_MAX);
    if (record_write(run, pipeline->policy, status, &text) < 0)
        return problem_no_memory(problem);
    if (audit_put(pipeline->audit, run->id, text.data, text.len, problem) == 0)
        return 0;
    /* The cause has the gateway's paths in it, so it goes to the operator alone. */
    log_problem(problem);
    problem_set(problem, PROBLEM_AUDIT_UNAVAILABLE,
                "The audit log can't be written, so the request is refused.");
    return problem_hint(problem, "The gateway's own log has the cause.");
}

void pipeline_record_refusal(struct pipeline *pipeline, const struct run *run, const struct problem *problem)
{
    struct problem unrecorded;
    if (record(pipeline, run, problem_code_name(problem->code), &unrecorded) < 0)
        log_line("request %s ended as %s, which is not on record", run->id, problem_code_name(problem->code));
}

static int take_slot(struct pipeline *pipeline, struct run *run, struct problem *problem)
{
    const struct limits *limits = &pipeline->policy->limits;
    uint64_t began_ns = clock_now_ns();
    int r = slots_take(&pipeline->slots, run->cancel_fd);
    run->queue_ns = clock_now_ns() - began_ns;
    if (r == 0)
        return 0;
    if (r == -ECANCELED)
        return run_cancelled(problem);
    if (r != -EBUSY)
        return problem_set(problem, PROBLEM_INTERNAL, "Can't wait in the queue: %s.", strerror(-r));
    problem_set(problem, PROBLEM_BUSY,
                "The gateway is at its concurrency limit of %" PRIu64 ", and its queue of %" PRIu64
                " is full.",
                limits->concurrency, limits->queue);
    return problem_hint(problem, "Try again in a moment.");
}

static int fetch(struct pipeline *pipeline, struct run *run, struct problem *problem)
{
    uint64_t began_ns = clock_now_ns(), timeout_ms = run->limits.fetch_timeout_ms;
    struct fetch_bounds bounds = {clock_deadline_ns(timeout_ms), timeout_ms, run->cancel_fd};
    if (run_check_inputs(run, &bounds, problem) < 0 || record(pipeline, run, "started", problem) < 0 ||
        run_fetch_inputs(run, &bounds, problem) < 0)
        return PROBLEM;
    run->fetch_ns = clock_now_ns() - began_ns;
    return 0;
}

static int compute(struct pipeline *pipeline, struct run *run, struct problem *problem)
{
    uint64_t began_ns = clock_now_ns();
    struct evaluator *evaluator = NULL;
    if (backend_take(pipeline->backend, run->key, &evaluator, problem) < 0)
        return PROBLEM;
    int r = run_send_bundle(run, evaluator, problem);
    if (r == 0)
        r = run_follow(run, evaluator, problem);
    run->run_ns = clock_now_ns() - began_ns;
    backend_discard(pipeline->backend, evaluator);
    return r < 0 ? r : run_judge(run, problem);
}

static int admit_and_run(struct pipeline *pipeline, struct run *run, struct problem *problem)
{
    if (limits_for_request(run->request.limits, &run->key->limits, &run->key->max_limits, &run->limits,
                           problem) < 0 ||
        run_approve_inputs(run, pipeline->catalog, problem) < 0 || take_slot(pipeline, run, problem) < 0)
        return PROBLEM;
    /* Data is fetched only with a slot, so the slots also bound the memory that inputs take. */
    int r = fetch(pipeline, run, problem);
    if (r == 0)
        r = compute(pipeline, run, problem);
    for (size_t i = 0; i < run->request.input_count; i++)
        staged_input_close(&run->inputs[i].staged);
    slots_give_back(&pipeline->slots);
    return r;
}

int pipeline_run(struct pipeline *pipeline, struct run *run, struct problem *problem)
{
    if (admit_and_run(pipeline, run, problem) == 0)
        return record(pipeline, run, run_status_name(run->verdict.status), problem);
    if (problem->code != PROBLEM_AUDIT_UNAVAILABLE)
        pipeline_record_refusal(pipeline, run, problem);
    return PROBLEM;
}
