#include "gateway/api/routes.h"

#include "gateway/base/percent.h"
#include "gateway/run/flow.h"
#include "gateway/run/tokens.h"
#include "gateway/state/ledger.h"

#include <stdio.h>
#include <string.h>

#define RUNS_PATH "/v1/runs/"

static void respond_with_buf(struct http_exchange *exchange, unsigned status, const char *media_type,
                             struct buf *text)
{
    struct buf owned = buf_move(text);
    http_respond(exchange, status, media_type, owned.data, owned.len, free, owned.data);
}

static int respond_with_json(struct http_exchange *exchange, unsigned status, const char *media_type,
                             struct json_writer *writer)
{
    AUTO_BUF struct buf text = buf_with_limit(SIZE_MAX);
    if (json_finish(writer, &text) < 0)
        return problem_no_memory(&exchange->problem);
    respond_with_buf(exchange, status, media_type, &text);
    return 0;
}

void route_respond_with_problem(struct http_exchange *exchange, const char *id)
{
    const struct problem *problem = &exchange->problem;
    struct json_writer writer = {0};
    json_begin_object(&writer, NULL);
    problem_write_members(problem, &writer);
    if (id)
        json_put_text(&writer, "id", id);
    json_end(&writer);
    if (respond_with_json(exchange, problem_http_status(problem->code), "application/problem+json", &writer) <
        0)
        return;
    if (problem->code == PROBLEM_UNAUTHORIZED)
        http_add_header(exchange, "WWW-Authenticate", "Bearer");
    char seconds[16];
    snprintf(seconds, sizeof seconds, "%u", problem_retry_after_s(problem->code));
    if (seconds[0] != '0')
        http_add_header(exchange, "Retry-After", seconds);
}

static int read_request(struct api *api, struct http_exchange *exchange, struct run *run)
{
    if (exchange->is_refused)
        return PROBLEM;
    struct json body;
    bool is_large = exchange->body.len > MEGABYTE;
    if (is_large)
        pthread_mutex_lock(&api->large_parse_lock);
    int r =
        request_parse_json("The request", exchange->body.data, exchange->body.len, &body, &exchange->problem);
    if (is_large)
        pthread_mutex_unlock(&api->large_parse_lock);
    return r < 0 ? r : request_read(&run->request, body, &exchange->problem);
}

static int respond_with_run(struct api *api, struct http_exchange *exchange, struct run *run)
{
    char files_url[sizeof RUNS_PATH + RUN_ID_LEN + sizeof "/files"];
    snprintf(files_url, sizeof files_url, RUNS_PATH "%s/files", run->id);
    AUTO_BUF struct buf reply = buf_with_limit(SIZE_MAX);
    if (run_write_reply(run, files_url, &reply) < 0 ||
        (run->output.files.count > 0 &&
         file_store_put(api->files, run->key->credential, run->id, &run->output.files) < 0))
        return problem_no_memory(&exchange->problem);
    respond_with_buf(exchange, 200, "application/json", &reply);
    return 0;
}

int route_create_run(struct api *api, struct http_exchange *exchange)
{
    AUTO_RUN struct run *run = run_new(exchange->caller, exchange->cancel_fd);
    if (!run)
        return problem_no_memory(&exchange->problem);
    bool is_on_record = true;
    int r = read_request(api, exchange, run);
    if (r < 0)
        is_on_record = api_record_refusal(api, run, &exchange->problem);
    else
        r = pipeline_run(api->pipeline, run, &exchange->problem);
    if (r == 0)
        return respond_with_run(api, exchange, run);
    route_respond_with_problem(exchange, is_on_record ? run->id : NULL);
    return 0;
}

/* The code chose the bytes, so a browser must neither show nor run them. */
static void mark_as_download(struct http_exchange *exchange, const char *name)
{
    const char *slash = strrchr(name, '/'), *last_part = slash ? slash + 1 : name;
    AUTO_BUF struct buf disposition = buf_with_limit(MEGABYTE);
    buf_append_text(&disposition, "attachment; filename*=UTF-8''");
    percent_encode(&disposition, last_part, strlen(last_part), "");
    http_add_header(exchange, "Content-Disposition", disposition.error < 0 ? "attachment" : disposition.data);
    http_add_header(exchange, "Content-Security-Policy", "sandbox; default-src 'none'");
}

int route_get_file(struct api *api, struct http_exchange *exchange)
{
    const struct key *key = exchange->caller;
    const char *id_start = exchange->path + strlen(RUNS_PATH);
    size_t id_len = strcspn(id_start, "/");
    AUTO_FREE char *id = strndup(id_start, id_len);
    AUTO_BUF struct buf name = buf_with_limit(MEGABYTE);
    struct stored_run *run = NULL;
    const struct returned_file *file = NULL;
    if (id && percent_decode(&name, id_start + id_len + strlen("/files/")) == 0)
        file = file_store_get(api->files, key->credential, id, buf_text(&name), &run);
    if (!file) {
        problem_set(&exchange->problem, PROBLEM_NOT_FOUND, "This key has no such file.");
        return problem_hint(&exchange->problem, "A run's files are kept for at most %d minutes.",
                            API_FILE_LIFETIME_MINUTES);
    }
    const char *source = file_store_files(run)->confidential_source;
    if (source[0] && flow_mark(key, source, id, api->pipeline->ledger, &exchange->problem) < 0) {
        file_store_release(run);
        return pipeline_conceal(PROBLEM, &exchange->problem);
    }
    http_respond(exchange, 200, files_media_type(file), buf_text(&file->content), file->content.len,
                 file_store_release, run);
    mark_as_download(exchange, name.data);
    return 0;
}

int route_get_sources(struct api *api, struct http_exchange *exchange)
{
    struct json_writer writer = {0};
    catalog_write(api->pipeline->catalog, exchange->caller, exchange->cancel_fd, &writer);
    return respond_with_json(exchange, 200, "application/json", &writer);
}

int route_get_info(struct api *api, struct http_exchange *exchange)
{
    const struct key *key = exchange->caller;
    struct mark mark;
    struct transaction transaction = transaction_begin(api->pipeline->ledger, TRANSACTION_READ);
    bool is_marked = ledger_find_mark(&transaction, key->credential, &mark);
    if (transaction_end(&transaction, &exchange->problem) < 0)
        return pipeline_conceal(PROBLEM, &exchange->problem);
    struct json_writer writer = {0};
    json_begin_object(&writer, NULL);
    json_put_text(&writer, "version", SLUIS_VERSION);
    json_put_text(&writer, "key", key->name);
    json_put_text(&writer, "token", key->token_id);
    json_put_boolean(&writer, "marked", is_marked);
    json_begin_array(&writer, "languages");
    json_put_text(&writer, NULL, "python");
    json_end(&writer);
    limits_write(&writer, "limits", &key->limits);
    limits_write(&writer, "max_limits", &key->max_limits);
    backend_describe(api->pipeline->backend, &writer);
    json_end(&writer);
    return respond_with_json(exchange, 200, "application/json", &writer);
}

int route_create_token(struct api *api, struct http_exchange *exchange)
{
    struct json_writer writer = {0};
    if (tokens_mint(api->pipeline, exchange->caller, &exchange->body, &writer, &exchange->problem) < 0)
        return PROBLEM;
    return respond_with_json(exchange, 201, "application/json", &writer);
}

int route_delete_token(struct api *api, struct http_exchange *exchange)
{
    if (tokens_revoke(api->pipeline, exchange->caller, strrchr(exchange->path, '/') + 1, &exchange->problem) <
        0)
        return PROBLEM;
    http_respond(exchange, 204, NULL, "", 0, free, NULL);
    return 0;
}

int route_get_health(struct api *api, struct http_exchange *exchange)
{
    (void)api;
    struct json_writer writer = {0};
    json_begin_object(&writer, NULL);
    json_put_text(&writer, "status", "ok");
    json_end(&writer);
    return respond_with_json(exchange, 200, "application/json", &writer);
}

int route_get_readiness(struct api *api, struct http_exchange *exchange)
{
    if (backend_is_ready(api->pipeline->backend))
        return route_get_health(api, exchange);
    return problem_set(&exchange->problem, PROBLEM_EVALUATOR_UNAVAILABLE,
                       "Evaluators can't be made just now. The gateway's log has the cause.");
}
