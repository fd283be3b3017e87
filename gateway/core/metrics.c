#include "gateway/core/metrics.h"

#include "common/clock.h"
#include "gateway/core/parts.h"

#include <inttypes.h>
#include <stdio.h>

enum fetch_outcome {
    FETCH_OK,
    FETCH_CACHED,
    FETCH_FAILED,
    FETCH_OUTCOMES
};

struct source_counts {
    char name[NAME_MAX_LEN + 1];
    uint64_t fetches[FETCH_OUTCOMES], bytes;
    struct source_counts *next;
};

/* The last bucket has no bound. */
static const uint64_t bounds_us[METRICS_BUCKETS - 1] = {500,     1000,    2500,     5000,     10000,
                                                        25000,   50000,   100000,   250000,   500000,
                                                        1000000, 2500000, 10000000, 30000000, 120000000};

void metrics_init(struct metrics *metrics)
{
    *metrics = (struct metrics){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void metrics_free(struct metrics *metrics)
{
    for (struct source_counts *next; metrics->sources; metrics->sources = next) {
        next = metrics->sources->next;
        free(metrics->sources);
    }
}

static void observe(struct histogram *histogram, uint64_t ns)
{
    size_t bucket = 0;
    while (bucket < ARRAY_LEN(bounds_us) && ns > bounds_us[bucket] * 1000)
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum_ns += ns;
}

void metrics_count_run(struct metrics *metrics, const struct run *run)
{
    metrics->runs[run->verdict.status]++;
    observe(&metrics->stages[STAGE_QUEUE], run->queue_ns);
    observe(&metrics->stages[STAGE_TOTAL], clock_now_ns() - run->began_ns);
    /* The sums of these stages would give a results-only run's true end to the microsecond. */
    if (run_is_results_only(run))
        return;
    observe(&metrics->stages[STAGE_FETCH], run->fetch_ns);
    observe(&metrics->stages[STAGE_RUN], run->run_ns);
}

/* With the lock held. NULL when memory runs out. */
static struct source_counts *counts_of(struct metrics *metrics, const char *name)
{
    struct source_counts **link = &metrics->sources;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    if (!*link && (*link = calloc(1, sizeof **link)))
        snprintf((*link)->name, sizeof(*link)->name, "%s", name);
    return *link;
}

static void count_fetch(struct metrics *metrics, const struct source *source, enum fetch_outcome outcome,
                        uint64_t bytes)
{
    pthread_mutex_lock(&metrics->lock);
    struct source_counts *counts = counts_of(metrics, source->name);
    if (counts) {
        counts->fetches[outcome]++;
        counts->bytes += bytes;
    }
    pthread_mutex_unlock(&metrics->lock);
}

void metrics_count_fetches(struct metrics *metrics, const struct batch *batch)
{
    for (const struct batch_input *input = batch->inputs; input < batch->inputs + batch->count; input++) {
        if (!input->source || !(input->is_whole || input->has_failed))
            continue;
        enum fetch_outcome outcome = input->has_failed                 ? FETCH_FAILED
                                     : input->staged.cache_age_ms >= 0 ? FETCH_CACHED
                                                                       : FETCH_OK;
        count_fetch(metrics, input->source, outcome, outcome == FETCH_OK ? input->staged.bytes : 0);
    }
}

void metrics_count_fetches_alike(struct metrics *metrics, const struct batch *batch, bool are_whole)
{
    for (const struct batch_input *input = batch->inputs; input < batch->inputs + batch->count; input++)
        if (input->source)
            count_fetch(metrics, input->source, are_whole ? FETCH_OK : FETCH_FAILED, 0);
}

void metrics_count_refusals(struct metrics *metrics, enum problem_code code, uint64_t count)
{
    metrics->refusals[code < ARRAY_LEN(metrics->refusals) ? code : PROBLEM_INTERNAL] += count;
}

/* One metric and its samples. Names in a policy need no escapes in a label. */
struct family {
    struct buf *out;
    const char *name;
};

static struct family begin(struct buf *out, const char *name, const char *type, const char *help)
{
    buf_printf(out, "# HELP sluis_%s %s\n# TYPE sluis_%s %s\n", name, help, name, type);
    return (struct family){out, name};
}

static void put(struct family family, uint64_t value)
{
    buf_printf(family.out, "sluis_%s %" PRIu64 "\n", family.name, value);
}

static void put_labelled(struct family family, const char *label, const char *text, uint64_t value)
{
    buf_printf(family.out, "sluis_%s{%s=\"%s\"} %" PRIu64 "\n", family.name, label, text, value);
}

static void write_outcomes(struct metrics *metrics, struct buf *out)
{
    struct family runs = begin(out, "runs_total", "counter", "Runs that were answered.");
    for (enum run_status status = 0; status < ARRAY_LEN(metrics->runs); status++)
        put_labelled(runs, "status", run_status_name(status), metrics->runs[status]);
    struct family refusals = begin(out, "refusals_total", "counter", "Requests that were denied or failed.");
    for (enum problem_code code = 0; code < ARRAY_LEN(metrics->refusals); code++)
        put_labelled(refusals, "code", problem_code_name(code), metrics->refusals[code]);
    put(begin(out, "forwarded_total", "counter", "Requests passed on to the replica of their session."),
        metrics->forwarded);
}

static void write_stages(struct metrics *metrics, struct buf *out)
{
    static const char *const names[] = {"queue", "fetch", "run", "total"};
    begin(out, "stage_seconds", "histogram", "Time that answered runs spent in each stage.");
    for (enum metrics_stage stage = 0; stage < STAGE_COUNT; stage++) {
        struct histogram *histogram = &metrics->stages[stage];
        uint64_t count = 0;
        for (size_t i = 0; i < METRICS_BUCKETS; i++) {
            char bound[16] = "+Inf";
            if (i < ARRAY_LEN(bounds_us))
                snprintf(bound, sizeof bound, "%g", (double)bounds_us[i] / 1e6);
            count += histogram->counts[i];
            buf_printf(out, "sluis_stage_seconds_bucket{stage=\"%s\",le=\"%s\"} %" PRIu64 "\n", names[stage],
                       bound, count);
        }
        buf_printf(out, "sluis_stage_seconds_sum{stage=\"%s\"} %.6f\n", names[stage],
                   (double)histogram->sum_ns / NS_PER_SECOND);
        put_labelled((struct family){out, "stage_seconds_count"}, "stage", names[stage], count);
    }
}

static void write_fetches(struct metrics *metrics, const struct policy *policy, struct buf *out)
{
    static const char *const outcomes[] = {"ok", "cached", "failed"};
    pthread_mutex_lock(&metrics->lock);
    /* A counter that first appears as 1 shows no increase. */
    for (size_t i = 0; i < policy->source_count; i++)
        counts_of(metrics, policy->sources[i].name);
    begin(out, "fetches_total", "counter", "Inputs asked of each source.");
    for (const struct source_counts *counts = metrics->sources; counts; counts = counts->next)
        for (enum fetch_outcome outcome = 0; outcome < FETCH_OUTCOMES; outcome++)
            buf_printf(out, "sluis_fetches_total{source=\"%s\",outcome=\"%s\"} %" PRIu64 "\n", counts->name,
                       outcomes[outcome], counts->fetches[outcome]);
    struct family bytes =
        begin(out, "fetched_bytes_total", "counter", "Bytes of whole inputs, less cached ones.");
    for (const struct source_counts *counts = metrics->sources; counts; counts = counts->next)
        put_labelled(bytes, "source", counts->name, counts->bytes);
    pthread_mutex_unlock(&metrics->lock);
}

static void write_load(const struct gateway *gateway, struct buf *out)
{
    static const char *const templates[] = {"usual", "light", "charts", "duckdb"};
    _Static_assert(ARRAY_LEN(templates) == TEMPLATE_KINDS, "each template needs a label");
    const struct limits *limits = &gateway->policy->limits;
    struct slots_count count = slots_count(&gateway->shared->slots);
    put(begin(out, "running", "gauge", "Runs that hold a slot."), count.running);
    put(begin(out, "fetching", "gauge", "Runs that wait for an upstream, or after it for a slot."),
        count.fetching);
    put(begin(out, "concurrency_limit", "gauge", "Runs that may hold a slot, and as many may fetch."),
        limits->concurrency);
    put(begin(out, "queued", "gauge", "Requests that wait for their turn."), count.queued);
    put(begin(out, "queue_limit", "gauge", "Requests that may wait."), limits->queue);
    struct family ready = begin(out, "pool_ready", "gauge", "Evaluators that wait for a run.");
    for (enum template_kind kind = 0; kind < TEMPLATE_KINDS; kind++)
        put_labelled(ready, "template", templates[kind], backend_ready_count(gateway->shared->backend, kind));
    put(begin(out, "pool_size", "gauge", "Evaluators to keep ready for each template in use."),
        gateway->policy->evaluator.pool);
}

static void write_standing(const struct gateway *gateway, struct buf *out)
{
    struct metrics *metrics = &gateway->shared->metrics;
    struct problem problem;
    put(begin(out, "ready", "gauge", "Whether /readyz succeeds."),
        health_check_ready(gateway, &problem) == 0);
    put_labelled(begin(out, "build_info", "gauge", "The release."), "version", SLUIS_VERSION, 1);
    put_labelled(begin(out, "policy_info", "gauge", "The policy in force."), "sha256",
                 gateway->policy->sha256.text, 1);
    struct family reloads = begin(out, "reloads_total", "counter", "Attempts to reload the policy.");
    put_labelled(reloads, "outcome", "ok", metrics->reloads);
    put_labelled(reloads, "outcome", "failed", metrics->failed_reloads);
    put(begin(out, "last_reload_failed", "gauge", "Whether the latest reload was refused."),
        metrics->last_reload_failed);
}

int metrics_write(const struct gateway *gateway, struct buf *out)
{
    write_outcomes(&gateway->shared->metrics, out);
    write_stages(&gateway->shared->metrics, out);
    write_fetches(&gateway->shared->metrics, gateway->policy, out);
    write_load(gateway, out);
    write_standing(gateway, out);
    return out->error;
}
