/* The routes that are about the gateway and the credential: sources, info, tokens, health, metrics, OpenAPI.
 */
#include "gateway/rest/rest.h"
#include "gateway/run/tokens.h"
#include "gateway/state/ledger.h"

#include <string.h>

extern const char rest_openapi_json[];
__asm__(".pushsection .rodata\n"
        "rest_openapi_json:\n"
        ".incbin \"" OPENAPI_PATH "\"\n"
        ".byte 0\n"
        ".popsection");

static int get_sources(struct api *api, struct http_exchange *exchange)
{
    struct json_writer writer = {0};
    catalog_write(api->pipeline->catalog, exchange->caller, exchange->cancel_fd, &writer);
    return door_respond_with_json(exchange, 200, &writer);
}

static int get_info(struct api *api, struct http_exchange *exchange)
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
    for (const char *const *name = language_names; *name; name++)
        json_put_text(&writer, NULL, *name);
    json_end(&writer);
    limits_write(&writer, "limits", &key->limits);
    limits_write(&writer, "max_limits", &key->max_limits);
    backend_describe(api->pipeline->backend, &writer);
    json_end(&writer);
    return door_respond_with_json(exchange, 200, &writer);
}

static int create_token(struct api *api, struct http_exchange *exchange)
{
    struct json_writer writer = {0};
    if (tokens_mint(api->pipeline, exchange->caller, &exchange->body, &writer, &exchange->problem) < 0)
        return PROBLEM;
    return door_respond_with_json(exchange, 201, &writer);
}

static int delete_token(struct api *api, struct http_exchange *exchange)
{
    if (tokens_revoke(api->pipeline, exchange->caller, door_path_part(exchange, 2, false),
                      &exchange->problem) < 0)
        return PROBLEM;
    door_respond_with_nothing(exchange, 204);
    return 0;
}

static int get_health(struct api *api, struct http_exchange *exchange)
{
    (void)api;
    struct json_writer writer = {0};
    json_begin_object(&writer, NULL);
    json_put_text(&writer, "status", "ok");
    return door_respond_with_json(exchange, 200, &writer);
}

static int get_readiness(struct api *api, struct http_exchange *exchange)
{
    return pipeline_check_ready(api->pipeline, &exchange->problem) < 0 ? PROBLEM : get_health(api, exchange);
}

static int get_metrics(struct api *api, struct http_exchange *exchange)
{
    AUTO_BUF struct buf text = buf_with_limit(SIZE_MAX);
    if (metrics_write(api->pipeline, &text) < 0)
        return problem_no_memory(&exchange->problem);
    door_respond_with_buf(exchange, 200, "text/plain; version=0.0.4; charset=utf-8", &text);
    return 0;
}

static int get_openapi(struct api *api, struct http_exchange *exchange)
{
    (void)api;
    http_respond(exchange, 200, "application/json", rest_openapi_json, strlen(rest_openapi_json), free, NULL);
    return 0;
}

static const struct route routes[] = {
    {"GET", "/v1/sources", .answer = get_sources},
    {"GET", "/v1/info", .answer = get_info},
    {"POST", "/v1/tokens", create_token, ROUTE_TAKES_JSON, .is_for_minting = true},
    {"DELETE", "/v1/tokens/*", delete_token, .is_for_minting = true},
    {"GET", "/healthz", get_health, .is_open = true},
    {"GET", "/readyz", get_readiness, .is_open = true},
    {"GET", "/metrics", get_metrics, .is_for_metrics = true},
    {"GET", "/openapi.json", get_openapi, .is_open = true},
};

const struct door rest_gateway_door = {routes, .route_count = ARRAY_LEN(routes)};
