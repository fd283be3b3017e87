#include "gateway/run/sessions/access.h"

#include "common/utf8.h"
#include "gateway/base/timestamp.h"

#include <stdio.h>

/* The policy may have changed since, and the workspace may still hold what was read. */
static void apply_policy(void *context, const char *name, const char *record_id)
{
    struct session_access *access = context;
    struct stored_session *session = &access->session;
    const struct source *source = policy_find_source(access->policy, name);
    if (!source || source->release || !policy_key_reaches(access->key, source)) {
        snprintf(access->withdrawn_source, sizeof access->withdrawn_source, "%s", name);
        access->is_found = false;
    } else if (source->is_confidential && !session->confidential_source[0]) {
        snprintf(session->confidential_source, sizeof session->confidential_source, "%s", name);
        snprintf(session->marked_by, sizeof session->marked_by, "%s", record_id);
    }
}

struct session_access session_begin(struct pipeline *pipeline, const struct key *key, const char *id,
                                    enum transaction_kind kind)
{
    struct session_access access = {.transaction = transaction_begin(pipeline->session_store, kind),
                                    .key = key,
                                    .policy = pipeline->policy};
    access.is_found = session_store_find(&access.transaction, key->credential, id, &access.session);
    if (access.is_found)
        session_store_each_source(&access.transaction, id, apply_policy, &access);
    return access;
}

void session_touch(struct session_access *access, uint64_t extra_ms)
{
    struct stored_session *session = &access->session;
    int64_t expires_ms = timestamp_now_ms() + session->ttl_s * MS_PER_SECOND + (int64_t)extra_ms;
    /* A run under way has set it further ahead. */
    session->expires_ms = expires_ms > session->expires_ms ? expires_ms : session->expires_ms;
    if (access->key->token_id && session->expires_ms > access->key->token_expires_ms)
        session->expires_ms = access->key->token_expires_ms;
    access->is_found = access->is_found && session_store_update(&access->transaction, session);
}

int session_end(struct session_access *access, int result, struct problem *problem)
{
    if (transaction_end(&access->transaction, problem) < 0)
        return pipeline_conceal(PROBLEM, problem);
    if (access->is_found)
        return result;
    if (access->withdrawn_source[0]) {
        problem_set(problem, PROBLEM_DENIED,
                    "The session has read the source '%s', which the policy no longer allows in it.",
                    access->withdrawn_source);
        return problem_hint(problem, "Close it, and open a new one.");
    }
    problem_set(problem, PROBLEM_NOT_FOUND, "This credential has no such session.");
    return problem_hint(problem, "It may have expired or been closed. Open a new one.");
}

int session_lock(struct pipeline *pipeline, const struct key *key, const char *id, struct database_claim *out,
                 struct problem *problem)
{
    struct stored_session session;
    if (pipeline_check_newest(pipeline, key, problem) < 0 ||
        sessions_find(pipeline, key, id, &session, problem) < 0)
        return PROBLEM;
    int r = session_store_lock(pipeline->session_store, session.id, out, problem);
    if (r != -EAGAIN)
        return pipeline_conceal(r, problem);
    problem_set(problem, PROBLEM_SESSION_BUSY, "The session is busy with another request.");
    return problem_hint(problem, "Send a session's requests one after the other.");
}

uint64_t session_quota_bytes(const struct key *key)
{
    const struct limits *limits = &key->limits;
    return (limits->workspace_mb < limits->scratch_mb ? limits->workspace_mb : limits->scratch_mb) * MEGABYTE;
}

static void put_start(struct json_writer *writer, const char *key, const char *text, size_t most_bytes)
{
    json_put_bytes(writer, key, text, utf8_whole_len(text, strnlen(text, most_bytes)));
}

static void write_details(struct json_writer *writer, const void *details)
{
    const struct session_event *event = details;
    if (event->id[0])
        put_start(writer, "session_id", event->id, SESSION_ID_LEN);
    if (event->file)
        put_start(writer, "path", event->file->path, EVALUATOR_MAX_PATH);
    if (event->file && event->file->sha256.text[0]) {
        json_put_integer(writer, "bytes", event->file->bytes);
        json_put_text(writer, "sha256", event->file->sha256.text);
    }
}

int session_record(struct pipeline *pipeline, const struct key *key, const struct session_event *event,
                   int result, struct problem *problem)
{
    struct audit_event record = {event->event, key->name, key->token_id, .write_details = write_details,
                                 .details = event};
    return pipeline_record_event(pipeline, &record, result, problem);
}
