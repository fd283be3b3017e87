#include "gateway/guard/engine.h"

#include "common/clock.h"
#include "gateway/base/wait.h"
#include "gateway/guard/protocol/messages.h"

#include <curl/curl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

enum {
    /* 1.41 is Docker 20.10's newest, and 1.44 the oldest that 29.0 takes. */
    OLDEST_MINOR_VERSION = 41,
    NEWEST_MINOR_VERSION = 44,
    CALL_TIMEOUT_MS = 60000,
    PING_TIMEOUT_MS = 10000,
    HEAD_MAX_BYTES = 8192
};

#define unavailable(problem, ...) problem_set(problem, PROBLEM_EVALUATOR_UNAVAILABLE, __VA_ARGS__)

int engine_set_up(void)
{
    return curl_global_init(CURL_GLOBAL_NOTHING) == CURLE_OK ? 0 : -ENOMEM;
}

struct engine engine_at(const char *socket_path)
{
    return (struct engine){.socket_path = socket_path, .text = buf_with_limit(16 * MEGABYTE)};
}

void engine_close(struct engine *engine)
{
    curl_easy_cleanup(engine->curl);
    buf_free(&engine->text);
    *engine = engine_at(engine->socket_path);
}

static size_t on_body(char *data, size_t size, size_t count, void *context)
{
    return buf_append(&((struct engine *)context)->text, data, size * count) < 0 ? 0 : size * count;
}

static size_t on_ping_header(char *line, size_t size, size_t count, void *context)
{
    static const char version[] = "Api-Version: 1.", podman[] = "Libpod-";
    struct engine *engine = context;
    char text[64];
    snprintf(text, sizeof text, "%.*s", (int)(size * count), line);
    if (strncasecmp(text, version, strlen(version)) == 0)
        engine->minor_version = (unsigned)strtoul(text + strlen(version), NULL, 10);
    engine->is_podman |= strncasecmp(text, podman, strlen(podman)) == 0;
    return size * count;
}

#define SET(option, value) (curl_easy_setopt(engine->curl, CURLOPT_##option, value) == CURLE_OK)

static CURLcode exchange(struct engine *engine, const char *method, const char *url, const char *body)
{
    bool is_ping = engine->minor_version == 0;
    struct curl_slist no_waiting = {"Expect:", NULL},
                      headers = {"Content-Type: application/json", &no_waiting};
    if (!engine->curl && !(engine->curl = curl_easy_init()))
        return CURLE_OUT_OF_MEMORY;
    curl_easy_reset(engine->curl);
    /* A connection for each call, since libcurl repeats a request when one that it kept turns out to be dead.
     */
    bool ready =
        SET(UNIX_SOCKET_PATH, engine->socket_path) && SET(URL, url) && SET(PROXY, "") && SET(NOSIGNAL, 1L) &&
        SET(FORBID_REUSE, 1L) && SET(TIMEOUT_MS, (long)(is_ping ? PING_TIMEOUT_MS : CALL_TIMEOUT_MS)) &&
        SET(CUSTOMREQUEST, method) && SET(HTTPHEADER, &headers) && SET(WRITEFUNCTION, on_body) &&
        SET(WRITEDATA, engine) && (strcmp(method, "POST") != 0 || SET(POSTFIELDS, body ? body : "")) &&
        (!is_ping || (SET(HEADERFUNCTION, on_ping_header) && SET(HEADERDATA, engine)));
    return ready ? curl_easy_perform(engine->curl) : CURLE_FAILED_INIT;
}

static int call_url(struct engine *engine, const char *aim, const char *method, const char *url,
                    const char *body, struct problem *problem)
{
    buf_free(&engine->text);
    engine->reply = (struct json){0};
    engine->status = 0;
    CURLcode code = exchange(engine, method, url, body);
    if (code != CURLE_OK) {
        long error = 0;
        curl_easy_getinfo(engine->curl, CURLINFO_OS_ERRNO, &error);
        return unavailable(problem, "The container engine at %s doesn't answer: %s.", engine->socket_path,
                           code == CURLE_COULDNT_CONNECT && error ? strerror((int)error)
                                                                  : curl_easy_strerror(code));
    }
    curl_easy_getinfo(engine->curl, CURLINFO_RESPONSE_CODE, &engine->status);
    struct json_fault fault;
    if (json_parse(engine->text.data, engine->text.len, JSON_ANY_KEYS, &engine->reply, &fault) < 0)
        engine->reply = (struct json){0};
    if (engine->status >= 200 && engine->status <= 299)
        return 0;

    AUTO_ARENA struct arena arena = {0};
    const char *message = "it gave no reason";
    if (json_text(json_member(engine->reply, "message"), &arena, &message) < 0 && engine->text.len > 0)
        message = engine->text.data;
    return unavailable(problem, "The container engine can't %s: %.600s (status %ld).", aim, message,
                       engine->status);
}

int engine_greet(struct engine *engine, struct problem *problem)
{
    if (engine->minor_version > 0)
        return 0;
    int r = call_url(engine, "answer a ping", "GET", "http://engine/_ping", NULL, problem);
    unsigned offered = engine->minor_version;
    engine->minor_version = r < 0 || offered < OLDEST_MINOR_VERSION ? 0
                            : offered < NEWEST_MINOR_VERSION        ? offered
                                                                    : NEWEST_MINOR_VERSION;
    if (r == 0 && engine->minor_version == 0)
        return unavailable(problem,
                           "The container engine's API is version 1.%u, and Sluis needs 1.%d (Docker 20.10).",
                           offered, OLDEST_MINOR_VERSION);
    return r;
}

int engine_call(struct engine *engine, const char *aim, const char *method, const char *body,
                struct problem *problem, const char *path_format, ...)
{
    if (engine_greet(engine, problem) < 0)
        return PROBLEM;
    AUTO_BUF struct buf url = buf_with_limit(MEGABYTE);
    buf_printf(&url, "http://engine/v1.%u", engine->minor_version);
    va_list args;
    va_start(args, path_format);
    int r = buf_vprintf(&url, path_format, args);
    va_end(args);
    return r < 0 ? problem_no_memory(problem) : call_url(engine, aim, method, url.data, body, problem);
}

/* Byte by byte, since what follows the head is the stream. */
static int read_head(int fd, struct buf *head)
{
    uint64_t deadline_ns = clock_deadline_ns(CALL_TIMEOUT_MS);
    while (head->len < 4 || strcmp(head->data + head->len - 4, "\r\n\r\n") != 0) {
        char byte = 0;
        int r = wait_for(fd, POLLIN, -1, deadline_ns);
        if (r >= 0)
            r = checked(recv(fd, &byte, 1, 0));
        if (r <= 0)
            return r < 0 ? r : -EPIPE;
        if (buf_append_byte(head, byte) < 0)
            return head->error;
    }
    return 0;
}

/* Without libcurl, which can't hand over a connection that has been upgraded. */
int engine_attach(struct engine *engine, const char *container, struct problem *problem)
{
    static const char upgraded[] = "HTTP/1.1 101 ";
    AUTO_BUF struct buf request = buf_with_limit(HEAD_MAX_BYTES);
    AUTO_BUF struct buf head = buf_with_limit(HEAD_MAX_BYTES);
    /* With no detach keys, so that no bytes of a bundle can mean anything to the engine. */
    buf_printf(&request,
               "POST /v1.%u/containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1&detachKeys= HTTP/1.1\r\n"
               "Host: engine\r\nConnection: Upgrade\r\nUpgrade: tcp\r\nContent-Length: 0\r\n\r\n",
               engine->minor_version, container);
    AUTO_CLOSE int fd =
        request.error < 0 ? request.error : guard_unix_socket(engine->socket_path, SOCK_STREAM, false);
    int r =
        fd < 0 ? fd : wait_send_all(fd, request.data, request.len, -1, clock_deadline_ns(CALL_TIMEOUT_MS));
    if (r == 0)
        r = read_head(fd, &head);
    if (r == 0 && strncmp(head.data, upgraded, strlen(upgraded)) == 0)
        return move_fd(&fd);
    const char *why = r < 0 ? strerror(-r) : buf_text(&head);
    return unavailable(problem, "The container engine can't attach to a container: %.*s.",
                       (int)strcspn(why, "\r"), why);
}
