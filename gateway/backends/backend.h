/* Where evaluators come from: the policy's backend, with a pool made ahead of need. Any thread may call
 * these. */
#pragma once

#include "gateway/backends/driver/evaluator.h"
#include "gateway/base/shares.h"

struct backend;

/* Finds, without starting an evaluator, what would keep the backend from starting: an interpreter that
 * doesn't run, or a secret or the state in an evaluator's sight. */
MUST_CHECK int backend_check(const struct policy *policy, const char *state_folder, struct problem *problem);

/* Succeeds once it has made an evaluator with every layer. But where the policy asks for the Docker backend,
 * a server starts without one, since the engine may come up later.*/
MUST_CHECK int backend_start(const struct policy *policy, const char *state_folder, enum backend_use use,
                             struct backend **out, struct problem *problem);

/* Call it when no run is left. Leaves no process or cgroup behind. */
void backend_stop(struct backend *backend);

/* An evaluator that no code has run in, from the pool or made now. `job` is NULL if more code may follow.
 * A caller with several runs leaves the last of the pool to the others. */
MUST_CHECK int backend_take(struct backend *backend, const struct key *key, const struct job_outline *job,
                            struct share_standing standing, struct evaluator **out, struct problem *problem);

/* Kills the evaluator, at once unless it has finished, and clears up after it off the caller's path. */
void backend_discard(struct backend *backend, struct evaluator *evaluator);

/* Returns only when all of the evaluator's processes are gone. It leaves the pool to refill in its own time,
 * so that the pool doesn't show when the run ended. */
void backend_destroy(struct backend *backend, struct evaluator *evaluator);

/* Whether the last attempt to make an evaluator worked. */
bool backend_is_ready(struct backend *backend);

/* How many evaluators of this kind wait in the pool. */
size_t backend_ready_count(struct backend *backend, enum template_kind kind);

/* Adds backend, isolation, python and packages to an open object. */
void backend_describe(struct backend *backend, struct json_writer *writer);

/* How many evaluators sessions may keep, beside the pool and the runs. */
uint64_t backend_most_kept(struct backend *backend);

/* Makes later evaluators as separate as a reloaded policy needs. Fails if that can't be done, or if they can
 * see a file that the policy guards. */
MUST_CHECK int backend_prepare_for(struct backend *backend, const struct policy *policy,
                                   struct problem *problem);

enum separation backend_separation(struct backend *backend);
