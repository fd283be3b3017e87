/* The REST door. */
#pragma once

#include "gateway/api/file_store.h"
#include "gateway/api/http_server.h"
#include "gateway/api/listener.h"
#include "gateway/run/pipeline.h"

enum {
    API_FILE_LIFETIME_MINUTES = 15
};

struct api {
    struct pipeline *pipeline;
    struct file_store *files;
    struct http_server *server;
    bool listens_on_loopback;
};

/* Takes over the listener's socket. */
MUST_CHECK int api_start(struct api *api, struct pipeline *pipeline, struct listener *listener,
                         struct problem *problem);

/* Housekeeping. Call it every second or so. */
void api_tick(struct api *api);

/* Cancels the requests that are left, and waits for them. */
void api_stop(struct api *api);
