/* HTTP sources. A caller names an endpoint; the URL, the headers and the secrets stay in the gateway. */
#include "gateway/base/names.h"
#include "gateway/sources/driver.h"
#include "gateway/sources/http/handles.h"
#include "gateway/sources/http/transfer.h"

#include <string.h>

enum {
    REDIRECTS_MAX = 5
};

struct http_state {
    struct arena arena;
    const struct source *source;
    const struct url *base;
    const char **endpoint_names; /* ends with NULL */
    struct handles_pool *pool;
};

struct http_approval {
    const struct http_endpoint *endpoint;
    struct endpoint_call call;
};

static void http_close(void *opaque)
{
    struct http_state *state = opaque;
    if (!state)
        return;
    handles_pool_free(state->pool);
    arena_free(&state->arena);
    free(state);
}

static int list_endpoints(struct http_state *state, struct problem *problem)
{
    const struct http_source *http = &state->source->http;
    state->endpoint_names =
        arena_array(&state->arena, http->endpoint_count + 1, sizeof *state->endpoint_names);
    if (!state->endpoint_names)
        return problem_no_memory(problem);
    for (size_t i = 0; i < http->endpoint_count; i++)
        state->endpoint_names[i] = http->endpoints[i].name;
    return 0;
}

static int open_state(struct http_state *state, struct problem *problem)
{
    const struct source *source = state->source;
    if (handles_pool_new(&state->pool) < 0)
        return problem_no_memory(problem);

    const char *fault = NULL;
    int r = url_parse_base(source->http.base_url, &state->arena, &state->base, &fault);
    if (r == -ENOMEM)
        return problem_no_memory(problem);
    if (r < 0)
        return problem_set(problem, PROBLEM_INVALID_POLICY, "%s.base_url: %s.", source->where, fault);
    if (source->http.ca_file && access(source->http.ca_file, R_OK) < 0)
        return problem_set(problem, PROBLEM_INVALID_POLICY, "%s.ca_file: can't read %s: %s.", source->where,
                           source->http.ca_file, strerror(errno));
    return list_endpoints(state, problem);
}

static int http_open(const struct source *source, void **out, struct problem *problem)
{
    struct http_state *state = calloc(1, sizeof *state);
    if (!state)
        return problem_no_memory(problem);
    state->source = source;
    int r = open_state(state, problem);
    if (r < 0)
        http_close(state);
    else
        *out = state;
    return r;
}

static int deny_ask(const struct http_state *state, const struct source_ask *ask, struct problem *problem)
{
    if (ask->endpoint)
        problem_set(problem, PROBLEM_DENIED, "The source '%s' has no endpoint '%s'.", state->source->name,
                    ask->endpoint);
    else
        problem_set(problem, PROBLEM_DENIED, "The source '%s' is an HTTP API: it takes `endpoint`, not `%s`.",
                    state->source->name, ask->sql ? "sql" : "query");
    if (!state->endpoint_names[0])
        return problem_hint(problem, "It has no endpoints.");

    AUTO_BUF struct buf names = buf_with_limit(MEGABYTE);
    names_join(&names, state->endpoint_names);
    return problem_hint(problem, "Its endpoints are: %s.", buf_text(&names));
}

static int http_approve(void *opaque, const struct source_ask *ask, struct arena *arena,
                        const struct approval **out, struct problem *problem)
{
    const struct http_state *state = opaque;
    const struct http_endpoint *endpoint = policy_find_endpoint(state->source, ask->endpoint);
    if (!endpoint)
        return deny_ask(state, ask, problem);
    struct http_approval *approval = arena_array(arena, 1, sizeof *approval);
    if (!approval)
        return problem_no_memory(problem);

    approval->endpoint = endpoint;
    int r = endpoint_prepare_call(endpoint, state->base, ask->params, arena, &approval->call, problem);
    if (r == 0)
        *out = (const struct approval *)approval;
    return r;
}

static bool http_is_repeatable(const struct approval *approval)
{
    const char *method = ((const struct http_approval *)approval)->endpoint->method;
    return strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
}

static bool is_redirect(const struct transfer_head *head)
{
    long status = head->status;
    return head->location &&
           (status == 301 || status == 302 || status == 303 || status == 307 || status == 308);
}

/* Turns `call` into the next hop, with the method that RFC 9110 gives it. */
static int follow_redirect(const struct http_state *state, const struct transfer_head *head,
                           struct arena *arena, struct endpoint_call *call, struct problem *problem)
{
    int r = url_follow(state->base, call->url, head->location, arena, &call->url);
    if (r == -ENOMEM)
        return problem_no_memory(problem);
    if (r < 0)
        return problem_set(
            problem, PROBLEM_DENIED,
            "The source '%s' redirected (status %ld) to a URL that is not within its base_url.",
            state->source->name, head->status);
    bool becomes_get = head->status == 303 ? strcmp(call->method, "HEAD") != 0
                                           : head->status <= 302 && strcmp(call->method, "POST") == 0;
    if (becomes_get) {
        call->method = "GET";
        call->body = NULL;
    }
    return 0;
}

static const char *hint_for_status(long status)
{
    if (status == 401 || status == 403)
        return "The source refused the gateway's credentials for this; only the operator can change them.";
    if (status == 408 || status == 429 || status >= 500)
        return "Try again later.";
    return status >= 400 ? "Check the parameters." : "";
}

/* The reply's body stays out of the message, because error pages echo URLs and headers. */
static int fail_with_status(const struct download *download, long status, struct problem *problem)
{
    problem_set(problem, PROBLEM_SOURCE_FAILED,
                "The endpoint '%s' of the source '%s' answered with status %ld%s.", download->endpoint->name,
                download->source->name, status, status == 206 ? ", which is only a part of the data" : "");
    return problem_hint(problem, "%s", hint_for_status(status));
}

static int http_fetch(void *opaque, const struct approval *opaque_approval, const struct fetch_bounds *bounds,
                      struct staged_input *input, struct problem *problem)
{
    const struct http_state *state = opaque;
    const struct http_approval *approval = (const struct http_approval *)opaque_approval;
    AUTO_ARENA struct arena arena = {0};
    AUTO(download_free) struct download download;
    download_init(&download, state->source, approval->endpoint, input);
    const struct transfer_order order = {state->source, state->pool, bounds, &download, &arena};

    struct endpoint_call call = approval->call;
    for (unsigned redirects = 0; redirects <= REDIRECTS_MAX; redirects++) {
        struct transfer_head head;
        int r = transfer_run(&order, &call, &head, problem);
        if (r < 0)
            return r;
        if (transfer_status_is_whole(head.status))
            return download_finish(&download, head.content_type, problem);
        if (is_redirect(&head) && bounds->is_marked && !policy_is_wholly_cleared(state->source))
            return problem_set(
                problem, PROBLEM_FLOW_DENIED,
                "The endpoint '%s' redirected, and not all of the source '%s' may receive confidential data.",
                approval->endpoint->name, state->source->name);
        r = is_redirect(&head) ? follow_redirect(state, &head, &arena, &call, problem)
                               : fail_with_status(&download, head.status, problem);
        if (r < 0)
            return r;
    }
    return problem_set(problem, PROBLEM_SOURCE_FAILED, "The source '%s' redirected more than %d times.",
                       state->source->name, REDIRECTS_MAX);
}

static int http_describe(void *opaque, const struct fetch_bounds *bounds, struct json_writer *writer,
                         struct problem *problem)
{
    (void)bounds, (void)problem;
    const struct http_source *http = &((const struct http_state *)opaque)->source->http;
    json_begin_array(writer, "endpoints");
    for (size_t i = 0; i < http->endpoint_count; i++) {
        const struct http_endpoint *endpoint = &http->endpoints[i];
        json_begin_object(writer, NULL);
        json_put_text(writer, "name", endpoint->name);
        json_put_text(writer, "description", endpoint->description);
        json_put_text(writer, "method", endpoint->method);
        if (endpoint->may_receive_confidential)
            json_put_boolean(writer, "may_receive_confidential", true);
        params_write(writer, "params", &endpoint->params);
        json_end(writer);
    }
    json_end(writer);
    return 0;
}

const struct source_driver http_driver = {
    .open = http_open,
    .close = http_close,
    .approve = http_approve,
    .is_repeatable = http_is_repeatable,
    .fetch = http_fetch,
    .describe = http_describe,
};
