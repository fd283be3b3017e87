/* One request and its reply. It follows no redirect, and checks each address before it is dialled. */
#pragma once

#include "gateway/sources/driver.h"
#include "gateway/sources/http/download.h"
#include "gateway/sources/http/endpoint.h"

struct handles_pool;

/* The texts lie in the transfer's arena, and are NULL where the reply has none. */
struct transfer_head {
    long status;
    const char *content_type;
    const char *location;
};

struct transfer_order {
    const struct source *source;
    struct handles_pool *pool;
    const struct fetch_bounds *bounds;
    struct download *download; /* gets the decoded body, if the status is that of a whole answer */
    struct arena *arena;
};

/* 2xx, but not a part of the answer. */
bool transfer_status_is_whole(long status);

/* Succeeds with any status, which the caller judges. */
MUST_CHECK int transfer_run(const struct transfer_order *order, const struct endpoint_call *call,
                            struct transfer_head *out, struct problem *problem);
