/* Admits a request by its headers alone, in this order: Host and Origin, the key, the route, the media type.
 */
#include "gateway/api/api.h"

#include "gateway/api/browser_guard.h"
#include "gateway/api/routes.h"
#include "gateway/run/tokens.h"

#include <string.h>

enum {
    STORED_FILES_MB = 512,
    WAITING_BODIES_MB = 256,
    /* For idle clients, downloads and probes. */
    SPARE_CONNECTIONS = 768,
    KEYLESS_BURST = 100,
    TICKS_BETWEEN_KEYLESS_SUMS = 10
};

struct route {
    const char *method;
    const char *pattern; /* "*" is one segment, and a final "**" the rest */
    int (*answer)(struct api *api, struct http_exchange *exchange);
    bool is_open;        /* needs no key */
    bool takes_json;     /* has a body */
    bool is_for_minting; /* the only kind that a key with "mint" may use */
    bool is_audited;     /* `answer` also gets the refused requests, to record them */
};

static const struct route routes[] = {
    {"POST", "/v1/runs", route_create_run, .takes_json = true, .is_audited = true},
    {"GET", "/v1/runs/*/files/**", .answer = route_get_file},
    {"GET", "/v1/sources", .answer = route_get_sources},
    {"GET", "/v1/info", .answer = route_get_info},
    {"POST", "/v1/tokens", route_create_token, .takes_json = true, .is_for_minting = true},
    {"DELETE", "/v1/tokens/*", route_delete_token, .is_for_minting = true},
    {"GET", "/healthz", route_get_health, .is_open = true},
    {"GET", "/readyz", route_get_readiness, .is_open = true},
};

static bool path_matches(const char *pattern, const char *path)
{
    for (; *pattern; pattern++) {
        if (strcmp(pattern, "**") == 0)
            return *path != '\0';
        size_t len = *pattern == '*' ? strcspn(path, "/") : *pattern == *path;
        if (len == 0)
            return false;
        path += len;
    }
    return *path == '\0';
}

static bool method_matches(const struct route *route, const char *method)
{
    return strcmp(route->method, strcmp(method, "HEAD") == 0 ? "GET" : method) == 0;
}

/* The route for this path and method; else one for this path; else NULL. */
static const struct route *find_route(const struct http_exchange *exchange)
{
    const struct route *found = NULL;
    for (const struct route *route = routes; route < routes + ARRAY_LEN(routes); route++)
        if (path_matches(route->pattern, exchange->path) &&
            (!found || method_matches(route, exchange->method)))
            found = route;
    return found;
}

static int authenticate(struct pipeline *pipeline, struct http_exchange *exchange)
{
    static const char scheme[] = "Bearer ";
    const char *header = http_header(exchange, "Authorization");
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0) {
        problem_set(&exchange->problem, PROBLEM_UNAUTHORIZED, "The request has no key.");
        return problem_hint(&exchange->problem, "Send the header \"Authorization: Bearer KEY\".");
    }
    const char *secret = header + strlen(scheme);
    secret += strspn(secret, " ");
    size_t len = strlen(secret);
    while (len > 0 && (secret[len - 1] == ' ' || secret[len - 1] == '\t'))
        len--;
    const struct key *key = NULL;
    int r = tokens_authenticate(pipeline, secret, len, &exchange->arena, &key, &exchange->problem);
    exchange->caller = key;
    return r;
}

/* A form or plain text is what a web page may send without asking first. */
static int require_json(struct http_exchange *exchange)
{
    static const char json[] = "application/json";
    const char *type = http_header(exchange, "Content-Type"),
               *encoding = http_header(exchange, "Content-Encoding");
    if (encoding && strcasecmp(encoding, "identity") != 0)
        return problem_set(&exchange->problem, PROBLEM_INVALID_REQUEST,
                           "The body must not have a Content-Encoding.");
    if (!type || (strcspn(type, "; ") == strlen(json) && strncasecmp(type, json, strlen(json)) == 0))
        return 0;
    problem_set(&exchange->problem, PROBLEM_INVALID_REQUEST, "The body must be %s, not %.100s.", json, type);
    return problem_hint(&exchange->problem, "Send the header \"Content-Type: %s\".", json);
}

static int check_headers(const struct api *api, const struct route *route, struct http_exchange *exchange)
{
    const struct policy *policy = api->pipeline->policy;
    struct problem *problem = &exchange->problem;
    if (browser_guard_check(&policy->server, api->listens_on_loopback, http_header(exchange, "Host"),
                            http_header(exchange, "Origin"), problem) < 0)
        return PROBLEM;
    if (!(route && route->is_open) && authenticate(api->pipeline, exchange) < 0)
        return PROBLEM;
    if (!route) {
        problem_set(problem, PROBLEM_NOT_FOUND, "There is no route %.200s.", exchange->path);
        return problem_hint(problem, "Runs are made with POST /v1/runs.");
    }
    if (!method_matches(route, exchange->method))
        return problem_set(problem, PROBLEM_METHOD_NOT_ALLOWED, "This route takes %s.", route->method);
    const struct key *key = exchange->caller;
    if (route->is_open)
        return 0;
    exchange->body_limit = route->takes_json ? key->limits.request_mb * MEGABYTE : 0;
    if (!route->is_for_minting && tokens_refuse_minting_key(key, problem) < 0)
        return PROBLEM;
    return route->takes_json ? require_json(exchange) : 0;
}

static void admit(void *context, struct http_exchange *exchange)
{
    exchange->is_refused = check_headers(context, find_route(exchange), exchange) < 0;
}

static void answer(void *context, struct http_exchange *exchange)
{
    const struct route *route = find_route(exchange);
    bool goes_to_route =
        route && method_matches(route, exchange->method) && (!exchange->is_refused || route->is_audited);
    if (goes_to_route && route->answer(context, exchange) == 0)
        return;
    route_respond_with_problem(exchange, NULL);
    if (route && exchange->problem.code == PROBLEM_METHOD_NOT_ALLOWED)
        http_add_header(exchange, "Allow", route->method);
}

static struct http_server_limits server_limits(const struct policy *policy)
{
    uint64_t request_mb = 0;
    for (size_t i = 0; i < policy->key_count; i++)
        if (policy->keys[i].limits.request_mb > request_mb)
            request_mb = policy->keys[i].limits.request_mb;
    return (struct http_server_limits){
        .connections = (unsigned)(policy->limits.concurrency + policy->limits.queue + SPARE_CONNECTIONS),
        .held_body_bytes = (policy->limits.concurrency * request_mb + WAITING_BODIES_MB) * MEGABYTE};
}

int api_start(struct api *api, struct pipeline *pipeline, struct listener *listener, struct problem *problem)
{
    *api = (struct api){.pipeline = pipeline,
                        .listens_on_loopback = listener->is_loopback,
                        .large_parse_lock = PTHREAD_MUTEX_INITIALIZER,
                        .keyless_allowance = KEYLESS_BURST};
    api->files = file_store_new(STORED_FILES_MB * MEGABYTE, API_FILE_LIFETIME_MINUTES * 60ULL * 1000);
    if (!api->files)
        return problem_no_memory(problem);
    struct http_handler handler = {.context = api, .admit = admit, .answer = answer};
    struct http_server_limits limits = server_limits(pipeline->policy);
    int r = http_server_start(move_fd(&listener->fd), &handler, &limits, &api->server);
    if (r == 0)
        return 0;
    file_store_free(api->files);
    return problem_set(problem, PROBLEM_INTERNAL, "Can't start the HTTP server: %s.", strerror(-r));
}

bool api_record_refusal(struct api *api, const struct run *run, const struct problem *problem)
{
    if (!run->key && api->keyless_allowance-- <= 0) {
        api->keyless_allowance++;
        api->keyless_unrecorded++;
        return false;
    }
    pipeline_record_refusal(api->pipeline, run, problem);
    return true;
}

static void record_keyless_sum(struct api *api)
{
    AUTO_RUN struct run *sum = api->keyless_unrecorded > 0 ? run_new(NULL, -1) : NULL;
    if (!sum)
        return;
    sum->stands_for = atomic_exchange(&api->keyless_unrecorded, 0);
    pipeline_record_refusal(api->pipeline, sum, &(struct problem){.code = PROBLEM_UNAUTHORIZED});
}

void api_tick(struct api *api)
{
    if (api->keyless_allowance < KEYLESS_BURST)
        api->keyless_allowance++;
    if (++api->ticks % TICKS_BETWEEN_KEYLESS_SUMS == 0)
        record_keyless_sum(api);
    http_server_tick(api->server);
    file_store_expire(api->files);
    pipeline_tick(api->pipeline);
}

void api_stop(struct api *api)
{
    http_server_stop(api->server);
    record_keyless_sum(api);
    file_store_free(api->files);
}
