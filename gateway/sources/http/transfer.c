#include "gateway/sources/http/transfer.h"

#include "common/clock.h"
#include "gateway/base/wait.h"
#include "gateway/sources/http/address.h"
#include "gateway/sources/http/handles.h"
#include "gateway/sources/http/inflater.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

enum {
    HEAD_MAX_BYTES = 256 * 1024,
    /* The body of a redirect or an error is read this far, which lets its connection be used again. */
    UNWANTED_BODY_MAX_BYTES = 64 * 1024
};

struct transfer {
    const struct transfer_order *order;
    const struct endpoint_call *call;
    struct problem *problem;
    CURL *easy;
    struct curl_slist *headers;
    struct transfer_head head;
    struct inflater *inflater; /* NULL unless the body is compressed */
    size_t head_bytes, unwanted_bytes;
    bool head_ended;
    bool resolving;             /* a name look-up has begun, and given no address yet */
    bool connecting;            /* an address was allowed */
    enum address_class refused; /* ADDRESS_PUBLIC while none was */
    bool failed;                /* a callback has set `problem` */
};

bool transfer_status_is_whole(long status)
{
    return status >= 200 && status <= 299 && status != 206;
}

static int check_bounds(const struct transfer *transfer)
{
    const struct fetch_bounds *bounds = transfer->order->bounds;
    if (wait_is_cancelled(bounds->cancel_fd))
        return problem_set(transfer->problem, PROBLEM_CANCELLED, "The request was cancelled.");
    if (clock_now_ns() < bounds->deadline_ns)
        return 0;
    problem_set(transfer->problem, PROBLEM_SOURCE_TIMEOUT,
                "The source '%s' did not answer in full within the fetch_timeout_ms limit of %" PRIu64 " ms.",
                transfer->order->source->name, bounds->timeout_ms);
    return problem_hint(transfer->problem, "Ask for less, or try again later.");
}

/* The callbacks. Those for data end the transfer by taking fewer bytes than they were given. */

static int on_resolver_start(void *resolver, void *reserved, void *context)
{
    (void)resolver, (void)reserved;
    ((struct transfer *)context)->resolving = true;
    return 0;
}

static bool allow_address(struct transfer *transfer, enum address_class class)
{
    bool allowed = class == ADDRESS_PUBLIC ||
                   (class == ADDRESS_PRIVATE && transfer->order->source->http.allow_private_addresses);
    transfer->resolving = false;
    transfer->connecting |= allowed;
    if (!allowed)
        transfer->refused = class;
    return allowed;
}

/* Runs for each address that the name gave, just before it would be dialled. */
static curl_socket_t on_open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    if (purpose != CURLSOCKTYPE_IPCXN ||
        !allow_address(context, address_classify(&address->addr, address->addrlen)))
        return CURL_SOCKET_BAD;
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

/* Runs before each request, also on a connection that was open already. */
static int on_connected(void *context, char *peer, char *local, int peer_port, int local_port)
{
    (void)local, (void)peer_port, (void)local_port;
    return allow_address(context, address_classify_text(peer)) ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
}

static int keep_location(struct transfer *transfer, const char *value, size_t len)
{
    for (; len > 0 && strchr(" \t", *value); len--)
        value++;
    while (len > 0 && strchr(" \t\r\n", value[len - 1]))
        len--;
    transfer->head.location = arena_copy(transfer->order->arena, value, len);
    return transfer->head.location ? 0 : problem_no_memory(transfer->problem);
}

/* The value in a header's `line` if it has this name, else NULL. */
static const char *value_of(const char *name, const char *line, size_t len)
{
    size_t name_len = strlen(name);
    bool matches = len > name_len && line[name_len] == ':' && strncasecmp(line, name, name_len) == 0;
    return matches ? line + name_len + 1 : NULL;
}

static bool is_compression(const char *coding, size_t len)
{
    static const char *const plain[] = {"", "chunked", "identity", "none"};
    for (size_t i = 0; i < ARRAY_LEN(plain); i++)
        if (strlen(plain[i]) == len && strncasecmp(coding, plain[i], len) == 0)
            return false;
    return true;
}

/* A little compressed data can decode for long, so the bounds are checked here too. */
static int take_decoded(void *context, const char *data, size_t len)
{
    struct transfer *transfer = context;
    transfer->failed =
        transfer->failed || check_bounds(transfer) < 0 ||
        (len > 0 && download_write(transfer->order->download, data, len, transfer->problem) < 0);
    return transfer->failed ? PROBLEM : 0;
}

static int expect_compression(struct transfer *transfer, const char *coding, size_t len)
{
    const char *name = transfer->order->source->name;
    if (transfer->inflater)
        return problem_set(transfer->problem, PROBLEM_SOURCE_FAILED,
                           "The source '%s' compressed its reply more than once.", name);
    if (!inflater_knows(coding, len))
        return problem_set(
            transfer->problem, PROBLEM_SOURCE_FAILED,
            "The source '%s' encoded its reply in a way that it wasn't asked to: not gzip or deflate.", name);
    transfer->inflater = inflater_new(take_decoded, transfer);
    return transfer->inflater ? 0 : problem_no_memory(transfer->problem);
}

static int read_codings(struct transfer *transfer, const char *codings, const char *end)
{
    const char *start = codings;
    for (const char *at = codings; at <= end; at++) {
        if (at < end && !strchr(", \t\r\n", *at))
            continue;
        size_t len = (size_t)(at - start);
        if (is_compression(start, len) && expect_compression(transfer, start, len) < 0)
            return PROBLEM;
        start = at < end ? at + 1 : end;
    }
    return 0;
}

/* CURLINFO_REDIRECT_URL is a URL that libcurl has repaired, and is missing if the body wasn't read to its
 * end. */
static size_t on_header(char *line, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    size_t len = size * count;
    const char *location = value_of("Location", line, len),
               *codings = value_of("Content-Encoding", line, len);
    if (!codings)
        codings = value_of("Transfer-Encoding", line, len);
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &transfer->head.status);
    transfer->head_ended |= transfer->head.status >= 200 && len > 0 && (*line == '\r' || *line == '\n');

    int r = 0;
    transfer->head_bytes += len;
    if (transfer->head_bytes > HEAD_MAX_BYTES)
        r = problem_set(transfer->problem, PROBLEM_SOURCE_FAILED,
                        "The source '%s' sent more than %d bytes of headers.", transfer->order->source->name,
                        HEAD_MAX_BYTES);
    else if (codings)
        r = transfer_status_is_whole(transfer->head.status) ? read_codings(transfer, codings, line + len) : 0;
    else if (location && transfer->head.status >= 300 && !transfer->head.location)
        r = keep_location(transfer, location, (size_t)(line + len - location));
    transfer->failed |= r < 0;
    return r < 0 ? 0 : len;
}

static size_t on_body(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    size_t len = size * count;
    if (!transfer_status_is_whole(transfer->head.status)) {
        transfer->unwanted_bytes += len;
        return transfer->unwanted_bytes > UNWANTED_BODY_MAX_BYTES ? 0 : len;
    }
    int r = transfer->inflater ? inflater_write(transfer->inflater, data, len)
                               : take_decoded(transfer, data, len);
    return r < 0 ? 0 : len;
}

/* The options. Each function gives whether libcurl took them all. */

#define SET(option, value) (curl_easy_setopt(transfer->easy, CURLOPT_##option, value) == CURLE_OK)

static bool add_header(struct transfer *transfer, const char *name, const char *value)
{
    /* To libcurl, "Name:" drops a header of its own, and "Name;" sends an empty one. */
    const char *separator = !value ? ":" : *value ? ": " : ";";
    const char *line = arena_printf(transfer->order->arena, "%s%s%s", name, separator, value ? value : "");
    struct curl_slist *longer = line ? curl_slist_append(transfer->headers, line) : NULL;
    if (longer)
        transfer->headers = longer;
    return longer != NULL;
}

static bool set_headers(struct transfer *transfer)
{
    const struct http_source *source = &transfer->order->source->http;
    bool has_type = false;
    for (size_t i = 0; i < source->header_count; i++) {
        if (!add_header(transfer, source->headers[i].name, source->headers[i].value))
            return false;
        has_type |= strcasecmp(source->headers[i].name, "Content-Type") == 0;
    }
    return (has_type ||
            add_header(transfer, "Content-Type", transfer->call->body ? "application/json" : NULL)) &&
           add_header(transfer, "Expect", NULL) && SET(HTTPHEADER, transfer->headers) &&
           SET(USERAGENT, "sluis/" SLUIS_VERSION) && SET(ACCEPT_ENCODING, "gzip, deflate") &&
           SET(HTTP_CONTENT_DECODING, 0L);
}

static bool set_method(struct transfer *transfer)
{
    const struct endpoint_call *call = transfer->call;
    if (strcmp(call->method, "GET") == 0)
        return true;
    if (strcmp(call->method, "HEAD") == 0)
        return SET(NOBODY, 1L);
    /* When a connection that was used before dies, libcurl sends the request again without a word. */
    return SET(FRESH_CONNECT, 1L) && SET(FORBID_REUSE, 1L) && SET(CUSTOMREQUEST, call->method) &&
           SET(POSTFIELDS, call->body ? call->body : "");
}

static bool set_route(struct transfer *transfer)
{
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    bool only_http = SET(PROTOCOLS_STR, "http,https");
#else
    bool only_http = SET(PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
    /* The empty proxy overrides the environment. The deadline is ours to keep, so libcurl's must lie past it.
     */
    long timeout_s = clock_ms_until(transfer->order->bounds->deadline_ns) / 1000 + 60;
    return only_http && SET(CURLU, url_handle(transfer->call->url)) && SET(PROXY, "") &&
           SET(FOLLOWLOCATION, 0L) && SET(NOSIGNAL, 1L) &&
           SET(CONNECTTIMEOUT, timeout_s < 86400 ? timeout_s : 86400L);
}

static bool set_tls(struct transfer *transfer)
{
    /* A folder of authorities would be trusted beside ca_file, and keeps libcurl from caching the parsed
     * file. */
    const char *ca_file = transfer->order->source->http.ca_file;
    return SET(SSL_VERIFYPEER, 1L) && SET(SSL_VERIFYHOST, 2L) &&
           SET(SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) && SET(CAPATH, (char *)NULL) &&
           (!ca_file || SET(CAINFO, ca_file));
}

static bool set_callbacks(struct transfer *transfer)
{
    return SET(RESOLVER_START_FUNCTION, on_resolver_start) && SET(RESOLVER_START_DATA, transfer) &&
           SET(OPENSOCKETFUNCTION, on_open_socket) && SET(OPENSOCKETDATA, transfer) &&
           SET(PREREQFUNCTION, on_connected) && SET(PREREQDATA, transfer) && SET(HEADERFUNCTION, on_header) &&
           SET(HEADERDATA, transfer) && SET(WRITEFUNCTION, on_body) && SET(WRITEDATA, transfer);
}

/* The outcome. libcurl's own error text can hold the URL, so only its fixed descriptions are used. */

static int explain_refusal(const struct transfer *transfer)
{
    const char *name = transfer->order->source->name;
    if (transfer->refused == ADDRESS_NEVER)
        return problem_set(
            transfer->problem, PROBLEM_DENIED,
            "The source '%s' is at a link-local, metadata or other address that no source may use.", name);
    problem_set(transfer->problem, PROBLEM_DENIED, "The source '%s' is at an address that is not public.",
                name);
    return problem_hint(transfer->problem,
                        "The operator can allow that with \"allow_private_addresses\": true.");
}

static int explain_failure(const struct transfer *transfer, CURLcode code)
{
    const char *name = transfer->order->source->name;
    if (transfer->refused != ADDRESS_PUBLIC && (!transfer->connecting || code == CURLE_ABORTED_BY_CALLBACK))
        return explain_refusal(transfer);
    if (transfer->head.status >= 200)
        return problem_set(
            transfer->problem, PROBLEM_SOURCE_FAILED,
            "The source '%s' answered with status %ld, but its reply was cut off or damaged: %s.", name,
            transfer->head.status, curl_easy_strerror(code));
    if (code == CURLE_PEER_FAILED_VERIFICATION) {
        problem_set(transfer->problem, PROBLEM_SOURCE_FAILED,
                    "The TLS certificate of the source '%s' is not trusted, or is not for its host.", name);
        return problem_hint(transfer->problem, "The operator can name a private authority in \"ca_file\".");
    }
    return problem_set(transfer->problem, PROBLEM_SOURCE_FAILED, "The source '%s' gave no answer: %s.", name,
                       curl_easy_strerror(code));
}

static int conclude(struct transfer *transfer, CURLcode code)
{
    if (transfer->failed)
        return PROBLEM;
    /* libcurl takes a connection that closes among the headers for an empty reply. */
    if (code == CURLE_OK && !transfer->head_ended)
        code = CURLE_PARTIAL_FILE;
    if (transfer->inflater &&
        (code == CURLE_WRITE_ERROR || (code == CURLE_OK && !inflater_is_whole(transfer->inflater))))
        code = CURLE_BAD_CONTENT_ENCODING;
    bool body_matters = !transfer->head_ended || transfer_status_is_whole(transfer->head.status);
    if (code != CURLE_OK && body_matters)
        return explain_failure(transfer, code);

    char *content_type = NULL;
    if (curl_easy_getinfo(transfer->easy, CURLINFO_CONTENT_TYPE, &content_type) != CURLE_OK || !content_type)
        return 0;
    transfer->head.content_type = arena_text(transfer->order->arena, content_type);
    return transfer->head.content_type ? 0 : problem_no_memory(transfer->problem);
}

static int libcurl_failed(const struct transfer *transfer, const char *why)
{
    return problem_set(transfer->problem, PROBLEM_INTERNAL, "The gateway's HTTP client failed: %s.", why);
}

static int drive(struct transfer *transfer, CURLM *multi)
{
    const struct fetch_bounds *bounds = transfer->order->bounds;
    struct curl_waitfd cancel = {.fd = bounds->cancel_fd, .events = CURL_WAIT_POLLIN};
    CURLMcode code = curl_multi_add_handle(multi, transfer->easy);
    while (code == CURLM_OK) {
        if (check_bounds(transfer) < 0)
            return PROBLEM;
        int count = 0;
        code = curl_multi_perform(multi, &count);
        const CURLMsg *message = curl_multi_info_read(multi, &count);
        if (message && message->msg == CURLMSG_DONE)
            return conclude(transfer, message->data.result);
        if (code == CURLM_OK)
            code = curl_multi_poll(multi, &cancel, cancel.fd >= 0, clock_ms_until(bounds->deadline_ns), NULL);
    }
    return libcurl_failed(transfer, curl_multi_strerror(code));
}

int transfer_run(const struct transfer_order *order, const struct endpoint_call *call,
                 struct transfer_head *out, struct problem *problem)
{
    struct handles *handles = handles_take(order->pool);
    if (!handles)
        return problem_no_memory(problem);
    struct transfer transfer = {.order = order, .call = call, .problem = problem, .easy = handles->easy};
    bool ready = set_route(&transfer) && set_tls(&transfer) && set_method(&transfer) &&
                 set_headers(&transfer) && set_callbacks(&transfer);
    int r = ready ? drive(&transfer, handles->multi) : libcurl_failed(&transfer, "it refused an option");

    if (transfer.resolving)
        handles_abandon(handles);
    else
        handles_give_back(order->pool, handles);
    curl_slist_free_all(transfer.headers);
    inflater_free(transfer.inflater);
    if (r == 0)
        *out = transfer.head;
    return r;
}
