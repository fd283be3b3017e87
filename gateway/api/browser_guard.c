#include "gateway/api/browser_guard.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

int authority_split(const char *text, struct authority *out)
{
    bool brackets = text[0] == '[';
    const char *host = text + brackets;
    size_t host_len = strcspn(host, brackets ? "]" : ":");
    if (host_len == 0 || host_len >= sizeof out->host || (brackets && host[host_len] != ']'))
        return -EINVAL;

    const char *rest = host + host_len + brackets, *port = rest + (rest[0] == ':');
    size_t port_len = strspn(port, "0123456789");
    bool port_is_valid =
        port > rest && port_len > 0 && port_len < sizeof out->port && strtol(port, NULL, 10) <= 65535;
    if (port[port_len] != '\0' || (rest[0] && !port_is_valid))
        return -EINVAL;
    snprintf(out->host, sizeof out->host, "%.*s", (int)host_len, host);
    snprintf(out->port, sizeof out->port, "%.5s", port);
    return 0;
}

enum host_kind host_kind_of(const char *host)
{
    struct in_addr four;
    struct in6_addr six;
    if (inet_pton(AF_INET, host, &four) == 1)
        return ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ? HOST_LOOPBACK : HOST_OTHER_ADDRESS;
    if (inet_pton(AF_INET6, host, &six) == 1)
        return IN6_IS_ADDR_LOOPBACK(&six) ? HOST_LOOPBACK : HOST_OTHER_ADDRESS;
    return strcasecmp(host, "localhost") == 0 ? HOST_LOOPBACK : HOST_NAME;
}

static bool is_listed(const struct text_list *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcasecmp(list->items[i], text) == 0)
            return true;
    return false;
}

static bool is_own_origin(const char *origin, const char *host, bool has_tls)
{
    const char *scheme = has_tls ? "https://" : "http://";
    return strncmp(origin, scheme, strlen(scheme)) == 0 && strcasecmp(origin + strlen(scheme), host) == 0;
}

int browser_guard_check(const struct server_policy *policy, bool listens_on_loopback, bool has_tls,
                        const char *host, const char *origin, struct problem *problem)
{
    struct authority asked;
    if (!host || authority_split(host, &asked) < 0)
        return problem_set(problem, PROBLEM_INVALID_REQUEST, "The Host header is missing or malformed.");

    /* An address can't be rebound. The port isn't compared, since a container's is published under another.
     */
    enum host_kind kind = host_kind_of(asked.host);
    bool is_own = kind == HOST_LOOPBACK || (kind == HOST_OTHER_ADDRESS && !listens_on_loopback);
    if (!is_own && !is_listed(&policy->allowed_hosts, asked.host)) {
        problem_set(problem, PROBLEM_DENIED, "The gateway doesn't answer to the host \"%s\".", asked.host);
        return problem_hint(problem, "The operator can list it in the policy, under server.allowed_hosts.");
    }
    if (origin && !is_own_origin(origin, host, has_tls) && !is_listed(&policy->allowed_origins, origin)) {
        problem_set(problem, PROBLEM_DENIED, "The gateway takes no requests from the origin \"%.200s\".",
                    origin);
        return problem_hint(problem, "The operator can list it in the policy, under server.allowed_origins.");
    }
    return 0;
}
