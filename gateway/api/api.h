/* The gateway's port, which its HTTP doors share. */
#pragma once

#include "gateway/api/file_store.h"
#include "gateway/api/http_server.h"
#include "gateway/api/listener.h"
#include "gateway/run/pipeline.h"

enum {
    API_FILE_LIFETIME_MINUTES = 15
};

struct door;

struct api {
    const struct door *const *doors; /* ends with NULL */
    struct pipeline *pipeline;
    struct file_store *files;
    struct http_server *server;
    bool listens_on_loopback;
    pthread_mutex_t large_parse_lock; /* checking a large body takes several times its size */

    /* Anyone can send requests without a key, so only so many get a record of their own. */
    atomic_int_fast64_t keyless_allowance;
    atomic_uint_fast64_t keyless_unrecorded;
    unsigned ticks;
};

/* Takes over the listener's socket. */
MUST_CHECK int api_start(struct api *api, const struct door *const *doors, struct pipeline *pipeline,
                         struct listener *listener, struct problem *problem);

/* Records a request that was refused before the pipeline. False if it was only counted. */
bool api_record_refusal(struct api *api, const struct run *run, const struct problem *problem);

/* Housekeeping. Call it every second or so. */
void api_tick(struct api *api);

/* Cancels the requests that are left, and waits for them. */
void api_stop(struct api *api);
