/* Keeps web pages away from the gateway, whether they call across origins or rebind a name of their own to
 * it. */
#pragma once

#include "gateway/policy/policy.h"

struct authority {
    char host[256]; /* without brackets */
    char port[6];   /* empty if there is none */
};

/* Splits HOST or HOST:PORT. -EINVAL if it is neither. */
MUST_CHECK int authority_split(const char *text, struct authority *out);

enum host_kind {
    HOST_LOOPBACK, /* localhost too */
    HOST_OTHER_ADDRESS,
    HOST_NAME
};

enum host_kind host_kind_of(const char *host);

/* `host` and `origin` are the request's headers, or NULL. */
MUST_CHECK int browser_guard_check(const struct server_policy *policy, bool listens_on_loopback, bool has_tls,
                                   const char *host, const char *origin, struct problem *problem);
