/* Admits a request by its headers alone, in this order: Host and Origin, the key, the route, the media type.
 */
#include "gateway/api/api.h"

#include "gateway/api/browser_guard.h"
#include "gateway/api/door.h"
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

struct destination {
    const struct door *door;
    const struct route *route;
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

/* The route for this path and method; else one for this path; else none. `methods` may be NULL. */
static struct destination find_route(const struct api *api, const struct http_exchange *exchange,
                                     struct buf *methods)
{
    struct destination found = {0};
    for (const struct door *const *each = api->doors; *each; each++) {
        const struct door *door = *each;
        if (door->is_on && !door->is_on(api->pipeline->policy))
            continue;
        for (const struct route *route = door->routes; route < door->routes + door->route_count; route++) {
            if (!path_matches(route->pattern, exchange->path))
                continue;
            if (methods)
                buf_printf(methods, "%s%s", methods->len ? ", " : "", route->method);
            if (!found.route ||
                (method_matches(route, exchange->method) && !method_matches(found.route, exchange->method)))
                found = (struct destination){door, route};
        }
    }
    return found;
}

static int authenticate(struct pipeline *pipeline, const struct door *door, struct http_exchange *exchange)
{
    bool is_bearer = !door || !door->find_secret;
    const char *secret = is_bearer ? door_bearer_secret(exchange) : door->find_secret(exchange);
    if (!secret) {
        problem_set(&exchange->problem, PROBLEM_UNAUTHORIZED, "The request has no key.");
        return problem_hint(&exchange->problem, "%s",
                            is_bearer ? "Send the header \"Authorization: Bearer KEY\"." : "");
    }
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
static int check_body_type(const struct route *route, struct http_exchange *exchange)
{
    static const char json[] = "application/json";
    const char *type = http_header(exchange, "Content-Type"),
               *encoding = http_header(exchange, "Content-Encoding");
    if (encoding && strcasecmp(encoding, "identity") != 0)
        return problem_set(&exchange->problem, PROBLEM_INVALID_REQUEST,
                           "The body must not have a Content-Encoding.");
    if (route->body == ROUTE_TAKES_BYTES || !type ||
        (strcspn(type, "; ") == strlen(json) && strncasecmp(type, json, strlen(json)) == 0))
        return 0;
    problem_set(&exchange->problem, PROBLEM_INVALID_REQUEST, "The body must be %s, not %.100s.", json, type);
    return problem_hint(&exchange->problem, "Send the header \"Content-Type: %s\".", json);
}

static int check_headers(const struct api *api, struct http_exchange *exchange)
{
    struct destination destination = find_route(api, exchange, NULL);
    const struct route *route = destination.route;
    const struct policy *policy = api->pipeline->policy;
    struct problem *problem = &exchange->problem;
    if (browser_guard_check(&policy->server, api->listens_on_loopback, http_header(exchange, "Host"),
                            http_header(exchange, "Origin"), problem) < 0)
        return PROBLEM;
    if (!(route && route->is_open) && authenticate(api->pipeline, destination.door, exchange) < 0)
        return PROBLEM;
    if (!route) {
        problem_set(problem, PROBLEM_NOT_FOUND, "There is no route %.200s.", exchange->path);
        return problem_hint(problem, "Runs are made with POST /v1/runs.");
    }
    if (!method_matches(route, exchange->method))
        return problem_set(problem, PROBLEM_METHOD_NOT_ALLOWED, "This route doesn't take %.20s.",
                           exchange->method);
    const struct key *key = exchange->caller;
    if (route->is_open)
        return 0;
    exchange->body_limit = route->body != ROUTE_TAKES_NOTHING ? key->limits.request_mb * MEGABYTE : 0;
    if (!route->is_for_minting && tokens_refuse_minting_key(key, problem) < 0)
        return PROBLEM;
    exchange->may_stream = route->may_stream && route->may_stream(exchange);
    return route->body != ROUTE_TAKES_NOTHING ? check_body_type(route, exchange) : 0;
}

static void admit(void *context, struct http_exchange *exchange)
{
    exchange->is_refused = check_headers(context, exchange) < 0;
}

static void answer(void *context, struct http_exchange *exchange)
{
    AUTO_BUF struct buf methods = buf_with_limit(MEGABYTE);
    struct destination destination = find_route(context, exchange, exchange->is_refused ? &methods : NULL);
    const struct route *route = destination.route;
    bool goes_to_route =
        route && method_matches(route, exchange->method) && (!exchange->is_refused || route->is_audited);
    if (goes_to_route && route->answer(context, exchange) == 0)
        return;
    if (route && destination.door->refuse)
        destination.door->refuse(exchange);
    else
        door_respond_with_problem(exchange, NULL);
    if (route && exchange->problem.code == PROBLEM_METHOD_NOT_ALLOWED)
        http_add_header(exchange, "Allow", buf_text(&methods));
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

int api_start(struct api *api, const struct door *const *doors, struct pipeline *pipeline,
              struct listener *listener, struct problem *problem)
{
    *api = (struct api){.doors = doors,
                        .pipeline = pipeline,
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
