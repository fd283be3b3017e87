#include "gateway/api/forward.h"

#include "gateway/api/call.h"
#include "gateway/api/door.h"
#include "gateway/api/tls.h"
#include "gateway/base/log.h"

#include <stdio.h>

/* A request with it is never passed on again. A caller who sends it can only move its own session. */
#define FORWARDED_HEADER "Sluis-Forwarded"

enum {
    /* Callers' keys go to a home's address, which another machine may get once the home is gone. */
    LIVING_FOR_MS = 10000,
    /* After the state was down, a home needs a moment to report again. */
    MOST_MISSED_CHECKS = 3
};

static const char *const request_headers[] = {"Host",           "Origin",         "Authorization",
                                              "X-API-Key",      "X-Access-Token", "E2B-Traffic-Access-Token",
                                              "E2b-Sandbox-Id", "Accept",         "MCP-Protocol-Version",
                                              "Mcp-Method",     "Mcp-Name",       "Mcp-Session-Id"};
static const char *const reply_headers[] = {"Content-Type", "Content-Length", "Retry-After",
                                            "WWW-Authenticate"};

enum {
    REPLY_TYPE,
    REPLY_LENGTH,
    REPLY_PASSED_ON
};

struct relay {
    struct http_exchange *exchange;
    const char *headers[ARRAY_LEN(reply_headers)];
    struct buf body;
    struct database *session_store;
    const struct replica *home;
    unsigned missed_checks;
};

int forward_announce(struct database *session_store, const struct replica *self, bool takes_requests,
                     struct problem *problem)
{
    struct replica now = *self;
    if (!takes_requests)
        now.url[0] = '\0';
    snprintf(now.pin, sizeof now.pin, "%s", tls_current_pin().text);
    struct transaction transaction = transaction_begin(session_store, TRANSACTION_WRITE);
    homes_announce(&transaction, &now, LIVING_FOR_MS);
    return transaction_end(&transaction, problem);
}

static void take_header(void *context, const char *name, const char *value)
{
    struct relay *relay = context;
    for (size_t i = 0; i < ARRAY_LEN(reply_headers); i++)
        if (strcasecmp(name, reply_headers[i]) == 0)
            relay->headers[i] = arena_text(&relay->exchange->arena, value);
}

static int take_body(void *context, unsigned status, const char *data, size_t len)
{
    struct relay *relay = context;
    if (status != 200 || !relay->exchange->may_stream || relay->headers[REPLY_LENGTH] ||
        !relay->headers[REPLY_TYPE])
        return buf_append(&relay->body, data, len);
    /* The home fills its own silences. */
    http_stream_begin(relay->exchange, relay->headers[REPLY_TYPE], NULL);
    http_stream_write(relay->exchange, data, len);
    return 0;
}

/* The kernel of a frozen replica still keeps its connections open. */
static bool home_lives(void *context)
{
    struct relay *relay = context;
    struct problem problem;
    struct transaction transaction = transaction_begin(relay->session_store, TRANSACTION_READ);
    bool is_living = homes_is_living(&transaction, relay->home);
    if (transaction_end(&transaction, &problem) == 0)
        relay->missed_checks = is_living ? 0 : relay->missed_checks + 1;
    return relay->missed_checks < MOST_MISSED_CHECKS;
}

static bool has_tls(const struct replica *replica)
{
    return strncmp(replica->url, "http:", strlen("http:")) != 0;
}

static bool list_headers(struct http_exchange *exchange, const char **headers)
{
    /* The last two keep libcurl from adding its own. */
    static const char *const fixed[] = {FORWARDED_HEADER ": 1", "Content-Type: application/json",
                                        "Expect:", "Accept:"};
    for (size_t i = 0; i < ARRAY_LEN(request_headers); i++) {
        const char *value = http_header(exchange, request_headers[i]);
        if (value && (strpbrk(value, "\r\n") ||
                      !(*headers++ = arena_printf(&exchange->arena, "%s: %s", request_headers[i], value))))
            return false;
    }
    memcpy(headers, fixed, sizeof fixed);
    return true;
}

/* Gives 0 if the home has seen nothing of the request. */
static int pass_on(struct api *api, struct http_exchange *exchange, const struct replica *home)
{
    const char *headers[ARRAY_LEN(request_headers) + 5] = {NULL};
    struct relay relay = {.exchange = exchange,
                          .body = buf_with_limit(SIZE_MAX),
                          .session_store = api->pipeline->session_store,
                          .home = home};
    struct call call = {.url = arena_printf(&exchange->arena, "%s%s", home->url, exchange->path),
                        .pin = has_tls(home) ? home->pin : NULL,
                        .headers = headers,
                        .body = &exchange->body,
                        .cancel_fd = exchange->cancel_fd,
                        .context = &relay,
                        .take_header = take_header,
                        .take_body = take_body,
                        .is_worth_waiting = home_lives};
    if (!call.url || !list_headers(exchange, headers))
        return problem_invalid(&exchange->problem,
                               "The request's headers can't be passed on to its session's replica.");
    struct problem why;
    int r = call_make(&call, &why);
    AUTO_BUF struct buf body = buf_move(&relay.body);
    if (r == 0) {
        door_respond_with_buf(exchange, call.status, relay.headers[REPLY_TYPE], &body);
        for (size_t i = REPLY_PASSED_ON; i < ARRAY_LEN(reply_headers); i++)
            if (relay.headers[i])
                http_add_header(exchange, reply_headers[i], relay.headers[i]);
        return 1;
    }
    if (http_stream_has_begun(exchange))
        http_stream_break(exchange);
    if (why.code == PROBLEM_CANCELLED) {
        run_cancelled(&exchange->problem);
        /* The home records one that it has seen. */
        if (call.was_sent)
            door_respond_with_problem(exchange, NULL);
        return call.was_sent ? 1 : PROBLEM;
    }
    log_line("the replica at %s, which has a session, %s: %s", home->url,
             call.was_sent ? "didn't answer" : "can't be reached, so the session moves here", why.detail);
    if (!call.was_sent)
        return 0;
    problem_set(&exchange->problem, PROBLEM_EVALUATOR_UNAVAILABLE,
                "The replica that has the session was lost during the request. The code may have run.");
    return problem_hint(&exchange->problem, "The session's saved files are still there.");
}

enum claim {
    CLAIM_NEVER,
    CLAIM_IF_HOMELESS,
    CLAIM_ALWAYS
};

/* Gives whether the home is then another replica. */
static int look_up(struct api *api, const struct replica *self, enum claim claim,
                   struct http_exchange *exchange, const char *session_id, struct replica *home)
{
    const char *credential = ((const struct key *)exchange->caller)->credential;
    struct transaction transaction = transaction_begin(
        api->pipeline->session_store, claim == CLAIM_NEVER ? TRANSACTION_READ : TRANSACTION_WRITE);
    home->id[0] = '\0';
    bool is_found = claim != CLAIM_ALWAYS && homes_find(&transaction, credential, session_id, home);
    if (!is_found && claim != CLAIM_NEVER)
        homes_claim(&transaction, credential, session_id, self);
    if (transaction_end(&transaction, &exchange->problem) < 0)
        return pipeline_conceal(PROBLEM, &exchange->problem);
    return is_found && strcmp(home->id, self->id) != 0;
}

int forward_to_home(struct api *api, const struct replica *self, struct http_exchange *exchange,
                    const char *session_id)
{
    if (!crypto_is_hex(session_id, SESSION_ID_LEN))
        return 0;
    struct replica home;
    int r = look_up(api, self, CLAIM_NEVER, exchange, session_id, &home);
    if (r == 0 && !home.id[0])
        r = look_up(api, self, CLAIM_IF_HOMELESS, exchange, session_id, &home);
    if (r <= 0)
        return r;
    /* A key that came encrypted never goes on in the clear. */
    bool must_stay = http_header(exchange, FORWARDED_HEADER) || (has_tls(self) && !has_tls(&home));
    r = must_stay ? 0 : pass_on(api, exchange, &home);
    api->pipeline->lasting->metrics.forwarded += r > 0;
    return r == 0 ? look_up(api, self, CLAIM_ALWAYS, exchange, session_id, &home) : r;
}
