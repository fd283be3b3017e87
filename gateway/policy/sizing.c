/* docs/operations.md has the same formula in words. */
#include "gateway/policy/sizing.h"

#include "gateway/policy/limit_table.h"

enum {
    /* The gateway, its connections' threads, and the templates with their packages. */
    BASE_MB = 600,
    /* What a source keeps between requests: helpers, or connections with their buffers. */
    IDLE_SOURCE_MB = 128,
    LEAST_FETCH_BUFFERS_MB = 64,
    FETCH_OVERHEAD_MB = 220,
    WAITING_BODIES_MB = 256,
    /* For idle clients, downloads and probes. */
    SPARE_CONNECTIONS = 640,
    /* JSON writes a control character as six bytes. */
    ESCAPED_BYTES = 6,
    /* Output is held as it came, in the reply's tree, and as the reply's text. */
    OUTPUT_COPIES = 3
};

static uint64_t larger(uint64_t left, uint64_t right)
{
    return left > right ? left : right;
}

/* The highest value of each limit that any request can have. */
static struct limits highest_limits(const struct policy *policy)
{
    struct limits highest = policy->key_count > 0 ? (struct limits){0} : policy->max_limits;
    for (const struct key *key = policy->keys; key < policy->keys + policy->key_count; key++)
        for (const struct limit *limit = limit_table; limit < limit_table + LIMIT_COUNT; limit++) {
            const struct limits *own = limit->scope == LIMIT_OF_REQUEST ? &key->max_limits : &key->limits;
            limit_set(&highest, limit, larger(limit_get(&highest, limit), limit_get(own, limit)));
        }
    return highest;
}

/* The inputs, SQLite's helpers, and the buffers of sources/allowance.h with the one fetch that may pass them.
 */
static uint64_t fetching_mb(const struct limits *limits)
{
    return limits->input_mb + limits->query_mb + larger(limits->input_mb, LEAST_FETCH_BUFFERS_MB) +
           limits->input_mb / 16 + 4 * limits->request_mb + FETCH_OVERHEAD_MB;
}

/* The inputs are in the gateway and in the bundle. */
static uint64_t computing_mb(const struct limits *limits)
{
    uint64_t text_bytes =
        limits->result_bytes + ESCAPED_BYTES * (limits->stdout_bytes + limits->stderr_bytes);
    uint64_t output_mb =
        limits->files_mb + limits->workspace_mb + OUTPUT_COPIES * (text_bytes / MEGABYTE + 1);
    return limits->memory_mb + 2 * limits->input_mb + output_mb;
}

uint64_t sizing_run_mb(const struct limits *limits)
{
    return larger(fetching_mb(limits), computing_mb(limits));
}

uint64_t sizing_buffers_mb(const struct policy *policy)
{
    const struct limits most = highest_limits(policy);
    return policy->limits.concurrency * most.request_mb +
           larger(WAITING_BODIES_MB, 2 * larger(most.request_mb, larger(most.files_mb, most.workspace_mb)));
}

uint64_t sizing_connections(const struct policy *policy)
{
    /* One caller may use two thirds of them, and that must cover its runs. */
    return (2 * policy->limits.concurrency + policy->limits.queue) * 3 / 2 + SPARE_CONNECTIONS;
}

uint64_t sizing_total_mb(const struct policy *policy)
{
    const struct limits *limits = &policy->limits, most = highest_limits(policy);
    /* A slot may hold a run in either stage, and a place for fetching one more. */
    uint64_t runs_mb =
        policy->source_count > 0 ? sizing_run_mb(&most) + fetching_mb(&most) : computing_mb(&most);
    /* A body is held as it came and as it was decoded, and a download once more while it is compared. */
    return BASE_MB + limits->concurrency * runs_mb + 2 * sizing_buffers_mb(policy) +
           SIZING_RETURNED_FILES_MB + policy->source_count * (IDLE_SOURCE_MB + most.query_mb) +
           limits->idle_sessions_mb + limits->cache_mb;
}
