#include "gateway/sources/http/exchange.h"

#include "common/clock.h"
#include "gateway/base/timestamp.h"
#include "gateway/base/wait.h"
#include "gateway/sources/http/retry.h"

#include <string.h>

enum {
    REDIRECTS_MAX = 5
};

/* The attempts at one answer. */
struct attempts {
    struct exchange *exchange;
    struct transfer_order order;
    struct endpoint_call *call;
    struct transfer_head *head; /* of the latest */
    struct problem *problem;
    bool reached_endpoint; /* the latest did, and didn't fail at the token_url */
    struct oauth_tokens tokens;
    uint64_t refused_token;
    unsigned redirects, retries;
};

static int take_body(void *download, const char *data, size_t len, struct problem *problem)
{
    return download_write(download, data, len, problem);
}

static int add_token(struct attempts *attempts)
{
    struct transfer_order *order = &attempts->order;
    if (oauth_get(attempts->exchange->client->oauth, order, attempts->refused_token, &attempts->tokens,
                  attempts->head, attempts->problem) < 0)
        return PROBLEM;
    order->authorization = arena_printf(order->arena, "Bearer %s", attempts->tokens.items[0]);
    return order->authorization ? 0 : problem_no_memory(attempts->problem);
}

static int begin_download(struct attempts *attempts)
{
    const struct text_list *own = &attempts->order.source->http.secrets;
    struct text_list all = {.count = own->count + attempts->tokens.count};
    const char **items = arena_array(attempts->order.arena, all.count + 1, sizeof *items);
    if (!items)
        return problem_no_memory(attempts->problem);
    for (size_t i = 0; i < all.count; i++)
        items[i] = i < own->count ? own->items[i] : attempts->tokens.items[i - own->count];
    all.items = items;
    return download_begin(attempts->exchange->download, all, attempts->problem);
}

static int send_once(struct attempts *attempts)
{
    struct exchange *exchange = attempts->exchange;
    const struct http_auth *auth = &exchange->client->source->http.auth;
    *attempts->head = (struct transfer_head){0};
    attempts->reached_endpoint = false;
    if (exchange->has_sent && fetch_pace(exchange->bounds, attempts->problem) < 0)
        return PROBLEM;
    if ((exchange->client->oauth && add_token(attempts) < 0) || begin_download(attempts) < 0)
        return PROBLEM;

    /* The key is added last, so that a redirect or a next page neither drops nor repeats it. */
    struct endpoint_call call = *attempts->call;
    if (auth->query_name && url_with_query_value(call.url, auth->query_name, auth->query_value,
                                                 attempts->order.arena, &call.url) < 0)
        return problem_no_memory(attempts->problem);
    exchange->has_sent = attempts->reached_endpoint = true;
    return transfer_run(&attempts->order, &call, attempts->head, attempts->problem);
}

static bool is_redirect(const struct transfer_head *head)
{
    long status = head->status;
    return head->location &&
           (status == 301 || status == 302 || status == 303 || status == 307 || status == 308);
}

/* Turns the call into the next hop, with the method that RFC 9110 gives it. */
static int follow_redirect(struct attempts *attempts)
{
    const struct exchange *exchange = attempts->exchange;
    const struct source *source = exchange->client->source;
    const struct transfer_head *head = attempts->head;
    struct endpoint_call *call = attempts->call;
    struct problem *problem = attempts->problem;
    if (exchange->bounds->is_marked && !policy_is_wholly_cleared(source))
        return problem_set(
            problem, PROBLEM_FLOW_DENIED,
            "The endpoint '%s' redirected, and not all of the source '%s' may receive confidential data.",
            exchange->download->endpoint->name, source->name);
    int r = url_follow(exchange->client->base, call->url, head->location, attempts->order.arena, &call->url);
    if (r == -ENOMEM)
        return problem_no_memory(problem);
    if (r < 0)
        return problem_set(
            problem, PROBLEM_DENIED,
            "The source '%s' redirected (status %ld) to a URL that is not within its base_url.", source->name,
            head->status);
    if (++attempts->redirects > REDIRECTS_MAX)
        return problem_set(problem, PROBLEM_SOURCE_FAILED, "The source '%s' redirected more than %d times.",
                           source->name, REDIRECTS_MAX);
    /* A search that lost its body would get the answer to another question. */
    bool is_writing_post = strcmp(call->method, "POST") == 0 && !call->is_repeatable;
    bool becomes_get =
        head->status == 303 ? strcmp(call->method, "HEAD") != 0 : head->status <= 302 && is_writing_post;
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
    if (status == 407)
        return "The proxy refused the gateway's credentials; only the operator can change them.";
    if (status == 408 || status == 429 || status >= 500)
        return "Try again later.";
    return status >= 400 ? "Check the parameters." : "";
}

/* The reply's body stays out of the message, because error pages echo URLs and headers. */
static void describe_status(const struct download *download, long status, struct problem *problem)
{
    problem_write_detail(problem, PROBLEM_SOURCE_FAILED,
                         "The endpoint '%s' of the source '%s' answered with status %ld%s.",
                         download->endpoint->name, download->source->name, status,
                         status == 206 ? ", which is only a part of the data" : "");
    problem_write_hint(problem, "%s", hint_for_status(status));
}

/* After a failure: 0 once it is time to try again, else the failure stands. */
static int await_retry(struct attempts *attempts)
{
    const struct transfer_head *head = attempts->head;
    const struct fetch_bounds *bounds = attempts->order.bounds;
    struct problem *problem = attempts->problem;
    bool may_pass = head->failure != TRANSFER_FAILURE_NONE || retry_suits_status(head->status);
    if (problem->code != PROBLEM_SOURCE_FAILED || !may_pass)
        return PROBLEM;

    if (attempts->reached_endpoint && !attempts->call->is_repeatable)
        return problem_hint(
            problem, "This request writes, and may have been carried out. Check before you repeat it.");

    uint64_t asked_ms = retry_after_ms(head->retry_after, head->date, timestamp_now_ms());
    if (asked_ms > 0) {
        problem->retry_after_s = (unsigned)((asked_ms - 1) / MS_PER_SECOND + 1);
        problem_write_hint(problem, "The source asks for a wait of %u s.", problem->retry_after_s);
    }
    /* A server that dropped a connection is up, so a new one needs no wait. */
    uint64_t wait_ms =
        head->failure == TRANSFER_FAILURE_DROPPED ? 0 : retry_backoff_ms(attempts->retries, clock_now_ns());
    uint64_t resume_ns = clock_deadline_ns(asked_ms > wait_ms ? asked_ms : wait_ms);
    if (attempts->retries == attempts->order.source->http.retries || resume_ns >= bounds->deadline_ns)
        return PROBLEM;
    attempts->retries++;
    return wait_for(-1, 0, bounds->cancel_fd, resume_ns) == -ETIMEDOUT
               ? 0
               : transfer_check_bounds(&attempts->order, problem);
}

/* After a reply that isn't a whole answer: 0 if there is another request to send. */
static int prepare_next(struct attempts *attempts)
{
    if (is_redirect(attempts->head))
        return follow_redirect(attempts);
    /* A request that was refused with 401 wasn't carried out, so even a write may be sent again. */
    if (attempts->head->status == 401 && attempts->exchange->client->oauth && !attempts->refused_token) {
        attempts->refused_token = attempts->tokens.generation;
        return 0;
    }
    describe_status(attempts->exchange->download, attempts->head->status, attempts->problem);
    return await_retry(attempts);
}

int exchange_run(struct exchange *exchange, struct endpoint_call *call, struct arena *arena,
                 struct transfer_head *head, struct problem *problem)
{
    const struct http_client *client = exchange->client;
    const struct transfer_order order = {.source = client->source,
                                         .pool = client->pool,
                                         .proxy = client->proxy,
                                         .bounds = exchange->bounds,
                                         .arena = arena,
                                         .headers = client->source->http.headers,
                                         .header_count = client->source->http.header_count,
                                         .take_body = take_body,
                                         .context = exchange->download};
    struct attempts attempts = {exchange, order, call, head, .problem = problem};
    for (;;) {
        int r = send_once(&attempts);
        if (r == 0 && transfer_status_is_whole(head->status))
            return 0;
        r = r < 0 ? await_retry(&attempts) : prepare_next(&attempts);
        if (r < 0)
            return r;
    }
}
