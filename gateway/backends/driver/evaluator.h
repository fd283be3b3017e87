/* One evaluator, whichever backend made it. */
#pragma once

#include "common/evaluator_protocol.h"
#include "common/frame.h"
#include "gateway/policy/policy.h"

enum backend_use {
    BACKEND_FOR_MANY_RUNS,
    BACKEND_FOR_ONE_RUN,  /* prepares nothing ahead */
    BACKEND_FOR_DIAGNOSIS /* likewise, but its evaluators are of the kind that many runs would get */
};

/* The warm interpreters that evaluators are forked from. Any of them runs any code; only the speed differs.
 */
enum template_kind {
    TEMPLATE_USUAL,  /* has imported `preload` */
    TEMPLATE_LIGHT,  /* has only a few standard modules, and so is quicker to fork and to tear down */
    TEMPLATE_CHARTS, /* has also imported pyplot */
    TEMPLATE_DUCKDB, /* has also imported DuckDB */
    TEMPLATE_KINDS
};

/* What the choice of a template goes by. */
struct job_outline {
    const char *code;
    size_t code_len;
    bool is_python, has_inputs, is_duckdb;
};

/* What is fixed when an evaluator is made. */
struct evaluator_shape {
    uint64_t cpus, processes, scratch_mb;
    uint64_t most_memory_mb,
        bundle_mb; /* the most that a request can ask for, and that its bundle can take */
    enum template_kind template;
    enum separation separation;
    bool is_pooled; /* a pool would take it back, if it could be renewed */
};

/* One sandbox that waits for its bundle. Each backend has its own struct that starts with this. */
struct evaluator {
    const struct backend_driver *driver;
    struct evaluator_shape shape;
    int stream_fd;
    struct frame_reader stream;
    struct evaluator_watch watch; /* what the supervisor has to watch for this backend */
    uint64_t cpu_divisor;         /* of its weight; 0 until it is lowered */
    bool has_finished;            /* its latest run came to a regular end */
    bool is_renewable;            /* it is nested in a container that can replace it with a new one */
    bool is_replaced;             /* during a renewal: EVALUATOR_RENEWED has come */
    uint64_t renew_by_ns;
    bool is_expected_back;  /* by its pool */
    struct evaluator *next; /* in the pool's lists */
};

/* Whether an evaluator that waits for a bundle has ended. */
bool evaluator_has_ended(const struct evaluator *evaluator);

/* Call it before each bundle is sent, never with less than before. It may add to evaluator->watch. */
MUST_CHECK int evaluator_limit_memory(struct evaluator *evaluator, const struct memory_allowance *allowance,
                                      struct problem *problem);

/* When cores are short, a caller's runs together get about as much of them as another caller's one run. Call
 * it before each bundle is sent. */
void evaluator_share_cpu(struct evaluator *evaluator, struct share_standing standing);

/* 1 once the evaluator has gone past its memory limit, as seen from outside it; else 0 or a negative errno.
 */
MUST_CHECK int evaluator_ran_out_of_memory(struct evaluator *evaluator);

/* The same question, for an evaluator that ended before its job did. It may take a while.
 * A problem says what became of the backend. */
MUST_CHECK int evaluator_died_for_memory(struct evaluator *evaluator, struct problem *problem);
