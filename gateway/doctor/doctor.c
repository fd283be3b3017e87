#include "gateway/doctor/doctor.h"

#include "gateway/base/json_writer.h"
#include "gateway/doctor/diagnosis.h"
#include "gateway/doctor/verdicts.h"

#include <poll.h>

/* The probes' own limits, where the policy's are larger, and how far past them they try to go. */
enum {
    MOST_MEMORY_MB = 512,
    HOG_LIMIT_MB = 64,
    HOG_EXCESS_MB = 256,
    MOST_PROCESSES = 6,
    EXCESS_PROCESSES = 4,
    HOLD_MS = 3000
};

struct examination {
    struct policy policy; /* a shallow copy */
    struct gateway *gateway;
    const char *state_folder;
    struct witness witness;
    int cancel_fd;
    struct buf backend_text;
    struct json backend;
    struct findings *findings;
};

static uint64_t at_most(uint64_t value, uint64_t most)
{
    return value < most ? value : most;
}

static bool is_cancelled(const struct examination *exam)
{
    return poll(&(struct pollfd){.fd = exam->cancel_fd, .events = POLLIN}, 1, 0) > 0;
}

/* `auto` gives only the first backend's problem, so the second is asked for its own. */
static void explain_no_backend(const struct examination *exam, const struct problem *problem,
                               struct finding *finding)
{
    const struct host_switches host = host_switches_read("/proc");
    struct policy on_docker = exam->policy;
    struct evaluator_policy *evaluator = &on_docker.evaluator;
    diagnose(problem, &host, finding);
    if (evaluator->backend != BACKEND_AUTO || evaluator->needs_native || evaluator->needs_docker)
        return;

    struct problem second;
    struct backend *backend = NULL;
    evaluator->backend = BACKEND_DOCKER;
    if (backend_start(&on_docker, exam->state_folder, BACKEND_FOR_ONE_RUN, &backend, &second) == 0) {
        backend_stop(backend);
        return;
    }
    struct finding native = *finding, docker;
    AUTO_BUF struct buf fix = buf_with_limit(3 * sizeof native.fix);
    diagnose(&second, &host, &docker);
    buf_printf(&fix, "Either will do. Native: %s Docker: %s", native.fix, docker.fix);
    finding_fail(finding, buf_text(&fix), "Native: %s Docker: %s", native.detail, docker.detail);
}

static int describe_backend(struct examination *exam, struct problem *problem)
{
    struct json_writer writer = {0};
    struct json_fault fault;
    json_begin_object(&writer, NULL);
    gateway_describe_backend(exam->gateway, &writer);
    json_end(&writer);
    if (json_finish(&writer, &exam->backend_text) < 0 ||
        json_parse(exam->backend_text.data, exam->backend_text.len, JSON_ANY_KEYS, &exam->backend, &fault) <
            0)
        return problem_no_memory(problem);
    exam->findings->backend =
        json_string_is(json_member(exam->backend, "backend"), "native") ? "native" : "docker";
    return 0;
}

static void say_what_runs(const struct examination *exam, struct finding *finding)
{
    AUTO_ARENA struct arena arena = {0};
    struct json per_run = json_member(exam->backend, "container_per_run");
    const char *why = NULL;
    if (json_text(per_run, &arena, &why) == 0)
        finding_pass(finding,
                     "The docker backend starts, and runs code in a container for each run, since %s.", why);
    else
        finding_pass(finding, "The %s backend starts, and runs code%s.", exam->findings->backend,
                     per_run.text ? " in nested evaluators" : "");
}

/* With the policy's own shape of evaluator, and so in the one that the backend made as it started. */
static void check_walls(struct examination *exam, struct finding *of_backend)
{
    const struct limits *limits = &exam->policy.limits;
    const struct probe probe = {
        .name = "walls", .memory_mb = limits->memory_mb, .processes = limits->processes};
    AUTO_OUTCOME struct probe_outcome outcome;
    probe_run(exam->gateway, &probe, &exam->witness, exam->cancel_fd, &outcome);
    witness_look(&exam->witness);
    bool has_run = outcome.run && outcome.run->verdict.status == RUN_OK;
    if (has_run)
        say_what_runs(exam, of_backend);
    else
        judge_unfinished(&outcome, of_backend);
    struct json seen = has_run ? outcome.run->verdict.result : (struct json){0};
    judge_walls(seen, exam->backend, &exam->witness, exam->findings);
    judge_sharing(seen, exam->backend, &exam->witness, exam->policy.evaluator.separation, exam->findings);
}

static void check_memory(struct examination *exam)
{
    uint64_t limit_mb = at_most(exam->policy.limits.memory_mb, HOG_LIMIT_MB);
    const struct probe hog = {"memory", limit_mb, exam->policy.limits.processes, limit_mb + HOG_EXCESS_MB,
                              HOLD_MS};
    const struct probe modest = {"memory", limit_mb, hog.processes, limit_mb / 4, 0};
    AUTO_OUTCOME struct probe_outcome of_hog;
    probe_run(exam->gateway, &hog, &exam->witness, exam->cancel_fd, &of_hog);
    judge_memory(&hog, &of_hog, exam->backend, findings_add(exam->findings, "memory"));
    AUTO_OUTCOME struct probe_outcome of_modest;
    probe_run(exam->gateway, &modest, &exam->witness, exam->cancel_fd, &of_modest);
    judge_recovery(&modest, &of_modest, findings_add(exam->findings, "recovery"));
}

static void check_processes(struct examination *exam)
{
    uint64_t limit = at_most(exam->policy.limits.processes, MOST_PROCESSES);
    const struct probe probe = {"processes", at_most(exam->policy.max_limits.memory_mb, MOST_MEMORY_MB),
                                limit, limit + EXCESS_PROCESSES, HOLD_MS};
    AUTO_OUTCOME struct probe_outcome outcome;
    probe_run(exam->gateway, &probe, &exam->witness, exam->cancel_fd, &outcome);
    judge_processes(&probe, &outcome, exam->backend, findings_add(exam->findings, "processes"));
}

static int check_backend(struct examination *exam, struct problem *problem)
{
    struct finding *finding = findings_add(exam->findings, "backend");
    if (gateway_start(exam->gateway, BACKEND_FOR_DIAGNOSIS, problem) < 0) {
        explain_no_backend(exam, problem, finding);
        return 0;
    }
    if (describe_backend(exam, problem) < 0)
        return PROBLEM;
    check_walls(exam, finding);
    if (!is_cancelled(exam))
        check_memory(exam);
    if (!is_cancelled(exam))
        check_processes(exam);
    judge_soft_limits(exam->backend, findings_add(exam->findings, "soft_limits"));
    return 0;
}

static int check_all(struct examination *exam, const struct state_place *state, struct problem *problem)
{
    struct finding *finding = findings_add(exam->findings, "state");
    if (gateway_open(&exam->policy, state, &exam->gateway, problem) < 0) {
        finding_fail(finding,
                     state->url ? "Give the URL of a PostgreSQL primary, with a role that owns its database."
                                : "Give --state a folder that this user can write, on a disk with room.",
                     "%s", problem->detail);
        return 0;
    }
    finding_pass(finding, "The audit log opens, in %s.", state->url ? "PostgreSQL" : state->folder);
    int r = witness_open(&exam->witness, &exam->policy, state->folder, problem);
    if (r == 0)
        r = check_backend(exam, problem);
    witness_close(&exam->witness);
    return r;
}

int doctor_examine(const struct policy *policy, const struct state_place *state, int cancel_fd,
                   struct findings *findings, struct problem *problem)
{
    struct examination exam = {.policy = *policy,
                               .state_folder = state->folder,
                               .cancel_fd = cancel_fd,
                               .backend_text = buf_with_limit(JSON_WRITER_MAX_BYTES),
                               .findings = findings};
    /* So that none is even opened. Their files stay guarded. */
    exam.policy.source_count = 0;
    int r = check_all(&exam, state, problem);
    gateway_close(exam.gateway);
    buf_free(&exam.backend_text);
    return r == 0 && is_cancelled(&exam) ? run_cancelled(problem) : r;
}
