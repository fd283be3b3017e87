/* Where evaluators come from: the policy's backend, with a pool made ahead of need. Any thread may call
 * these. */
#pragma once

#include "common/evaluator_protocol.h"
#include "common/frame.h"
#include "gateway/policy/policy.h"

struct backend;

enum backend_use {
    BACKEND_FOR_MANY_RUNS,
    BACKEND_FOR_ONE_RUN /* prepares nothing ahead */
};

/* The warm interpreters that evaluators are forked from. Any of them runs any code; only the speed differs.
 */
enum template_kind {
    TEMPLATE_USUAL,  /* has imported `preload` */
    TEMPLATE_LIGHT,  /* has only a few standard modules, and so is quicker to fork and to tear down */
    TEMPLATE_CHARTS, /* has also imported pyplot */
    TEMPLATE_KINDS
};

/* What the choice of a template goes by. */
struct job_outline {
    const char *code;
    size_t code_len;
    bool is_python, has_inputs;
};

/* What is fixed when an evaluator is made. */
struct evaluator_shape {
    uint64_t cpus, processes, scratch_mb;
    uint64_t most_memory_mb,
        bundle_mb; /* the most that a request can ask for, and that its bundle can take */
    enum template_kind template;
};

/* One confined container that waits for its bundle. Each backend has its own struct that starts with this. */
struct evaluator {
    const struct backend_driver *driver;
    struct evaluator_shape shape;
    int stream_fd;
    struct frame_reader stream;
    struct evaluator_watch watch; /* what the supervisor has to watch for this backend */
    bool has_finished;            /* its run came to a regular end */
    struct evaluator *next;       /* in the pool's lists */
};

/* Finds, without starting an evaluator, what would keep the backend from starting: an interpreter that
 * doesn't run, or a secret or the state in an evaluator's sight. */
MUST_CHECK int backend_check(const struct policy *policy, const char *state_folder, struct problem *problem);

/* Succeeds once it has made an evaluator with every layer. But where the policy asks for the Docker backend,
 * a server starts without one, since the engine may come up later.*/
MUST_CHECK int backend_start(const struct policy *policy, const char *state_folder, enum backend_use use,
                             struct backend **out, struct problem *problem);

/* Call it when no run is left. Leaves no process or cgroup behind. */
void backend_stop(struct backend *backend);

/* An evaluator that no code has run in, from the pool or made now. `job` is NULL if more code may follow. */
MUST_CHECK int backend_take(struct backend *backend, const struct key *key, const struct job_outline *job,
                            struct evaluator **out, struct problem *problem);

/* Kills the evaluator, at once unless it has finished, and clears up after it off the caller's path. */
void backend_discard(struct backend *backend, struct evaluator *evaluator);

/* As backend_discard, but returns only when all of the evaluator's processes are gone. */
void backend_destroy(struct backend *backend, struct evaluator *evaluator);

/* Whether the last attempt to make an evaluator worked. */
bool backend_is_ready(struct backend *backend);

/* How many evaluators of this kind wait in the pool. */
size_t backend_ready_count(struct backend *backend, enum template_kind kind);

/* Adds backend, isolation, python and packages to an open object. */
void backend_describe(struct backend *backend, struct json_writer *writer);

/* How many evaluators sessions may keep, beside the pool and the runs. */
uint64_t backend_most_kept(struct backend *backend);

/* Whether an evaluator that waits for a bundle has ended. */
bool evaluator_has_ended(const struct evaluator *evaluator);

/* Call it before each bundle is sent, never with less than before. It may add to evaluator->watch. */
MUST_CHECK int evaluator_limit_memory(struct evaluator *evaluator, const struct memory_allowance *allowance,
                                      struct problem *problem);

/* 1 once the evaluator has gone past its memory limit, as seen from outside it; else 0 or a negative errno.
 */
MUST_CHECK int evaluator_ran_out_of_memory(struct evaluator *evaluator);

/* The same question, for an evaluator that ended before its job did. It may take a while.
 * A problem says what became of the backend. */
MUST_CHECK int evaluator_died_for_memory(struct evaluator *evaluator, struct problem *problem);

/* Fails if its evaluators can see a file that another policy guards. */
MUST_CHECK int backend_check_successor(struct backend *backend, const struct policy *policy,
                                       struct problem *problem);
