/* One request on its way through the gateway, and the stages that it passes. */
#pragma once

#include "gateway/backends/backend.h"
#include "gateway/broker/provenance.h"
#include "gateway/run/observer.h"
#include "gateway/run/output.h"
#include "gateway/run/request.h"

enum {
    RUN_ID_LEN = AUDIT_ID_LEN
};

enum run_status {
    RUN_OK,
    RUN_ERROR,
    RUN_TIMEOUT,
    RUN_OUT_OF_MEMORY,
    RUN_WITHHELD
};

/* How the audit record keeps the texts that the caller wrote. Until that is decided, it hashes them. */
enum run_texts {
    RUN_TEXTS_UNDECIDED,
    RUN_TEXTS_HASHED,
    RUN_TEXTS_PLAIN
};

/* What the gateway saw for itself, which counts for more than anything that the evaluator says. */
struct run_observations {
    bool timed_out, out_of_memory, broke_protocol;
    bool caller_left; /* and a session's job was interrupted for it */
};

struct run_error {
    const char *type, *message, *traceback, *hint;
    size_t message_len, traceback_len; /* these two may hold NULs */
    int64_t line;                      /* 0 if there is none */
};

struct run_verdict {
    enum run_status status;
    bool has_exit_code;
    int exit_code;
    struct json result; /* absent for null */
    bool result_is_cut;
    const char *result_preview;
    struct sha256_hex result_sha256; /* empty if there is no result */
    struct run_error error;          /* unless the status is RUN_OK */
};

/* Zeroed for a run outside a session. */
struct run_session {
    bool is_found; /* so its id is one that the gateway made */
    bool keeps_variables;
    bool variables_lost, inputs_lost;                    /* since the run before */
    bool evaluator_has_saved_files;                      /* at the run's start, and no others */
    bool ends_variables;                                 /* this run did */
    uint64_t workspace_bytes;                            /* the quota */
    uint64_t input_bytes;                                /* that earlier runs fetched */
    int64_t number;                                      /* of this run in the session, from 1 */
    struct sha256_hex workspace_before, workspace_after; /* of the saved files' paths and hashes */
    const char *why_unsaved; /* NULL if the run's changes to the workspace were saved */
};

struct run;

/* What the code has fetched. */
struct run_fetches {
    uint64_t asked, whole, bytes;
    size_t asked_text_bytes; /* in the audit log */
    bool has_recorded_excess;
    /* Told of each batch, while its data is still there. A failure is that of every input. */
    int (*on_batch)(void *context, struct run *run, const struct batch *batch, struct problem *problem);
    void *context;
};

/* What is gathered for the run's receipt as it goes. */
struct run_receipt {
    char seed[2 * EVALUATOR_SEED_BYTES + 1]; /* in hexadecimal: the time, and then random digits */
    const char *replay_of;                   /* the id of the run that this one repeats, or NULL */
    struct buf inputs, fetches;              /* the members of an object and the items of a list, in JSON */
    size_t batch_count;
    struct buf outcome, text; /* JSON */
    struct sha256_hex sha256; /* of `text`; empty if there is no receipt */
};

struct fetcher;

struct run {
    char id[RUN_ID_LEN + 1];
    int64_t time_ms;
    uint64_t began_ns, queue_ns, fetch_ns, run_ns;
    const struct key *key; /* NULL if the caller has none */
    uint64_t stands_for;   /* above 0 in a record that sums up requests without a key */
    int cancel_fd;
    struct share_standing standing; /* in the slots */
    struct arena arena;

    struct run_request request;
    enum run_texts texts;
    struct limits limits;
    struct batch batch;
    struct run_fetches fetches;
    struct run_receipt receipt;
    struct provenance provenance; /* of its output: all that its session has read, once the code has run */
    struct run_session session;

    struct run_observer observer; /* a door may set it */
    pthread_mutex_t progress_lock;
    uint64_t next_progress_ns;

    struct run_output output;
    struct run_observations seen;
    struct run_verdict verdict;
};

/* NULL when memory runs out. */
struct run *run_new(const struct key *key, int cancel_fd);
void run_free(struct run *run);
void run_free_pointer(struct run **run);
#define AUTO_RUN AUTO(run_free_pointer)

const char *run_status_name(enum run_status status);
int run_cancelled(struct problem *problem);

/* Then nothing that the code or the data chose may reach the caller, but through run_release. */
static inline bool run_is_results_only(const struct run *run)
{
    return run->batch.flow.results_only_count > 0;
}

/* A results-only run that releases no result, and whose whole output is kept for a person. */
static inline bool run_is_sealed(const struct run *run)
{
    return run_is_results_only(run) && run->batch.flow.results_only[0]->release->is_sealed;
}

/* The stages, in order. Between the fetch and the following comes bundle_send. `fetcher` may be NULL unless
 * the request has may_fetch. */
MUST_CHECK int run_approve_inputs(struct run *run, const struct broker *broker, struct problem *problem);
MUST_CHECK int run_fetch_inputs(struct run *run, const struct broker *broker, const struct policy *policy,
                                struct problem *problem);
MUST_CHECK int run_follow(struct run *run, struct evaluator *evaluator, const struct fetcher *fetcher,
                          struct problem *problem);
MUST_CHECK int run_judge(struct run *run, struct problem *problem);

/* For a results-only run: the first replaces all that there is to return with what the rules let out, and the
 * second drops it all. */
MUST_CHECK int run_release(struct run *run, struct problem *problem);
void run_release_nothing(struct run *run);

/* What a failed run's caller may learn. Both leave it as it is, unless the run read a results-only source. */
void run_release_problem(const struct run *run, struct problem *problem);
enum problem_code run_released_code(const struct run *run, enum problem_code code);

/* Adds rows, bytes and sha256 of a whole input to an open object. */
void run_write_input_facts(const struct batch_input *input, struct json_writer *writer);

/* The reply's JSON. A file's URL is `files_url`, a slash, and its name. */
MUST_CHECK int run_write_reply(const struct run *run, const char *files_url, struct buf *out);
